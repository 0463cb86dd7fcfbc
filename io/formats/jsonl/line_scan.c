#include "io/formats/jsonl/line_scan.h"

#include "io/base/vector.h"
#include "io/formats/fields.h"
#include "io/formats/jsonl/json_values.h"
#include "io/formats/values/value_reader.h"

#include <inttypes.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define MARK_BYTES (sizeof UTF8_MARK - 1)

/* A line belongs to the piece that has the line feed before it. So the scans on both sides of a cut
 * agree, and each needs only the bytes from its own cut on.
 *
 *                 cut
 *     {"n": 6}\n{"n": 7}\n{"n": 8}\n
 *     ----- piece 2 ----->|<- piece 3
 */
typedef enum {
    IN_FOREIGN_LINE, /* which belongs to an earlier piece */
    AT_LINE_START,
    IN_BLANKS, /* the line has had only white space so far */
    IN_ROW,
    FINISHED,
} phase;

typedef struct {
    sf_scan base;
    phase phase;
    uint64_t at; /* the next byte to examine */
    uint64_t line_start;
    size_t span_capacity;
    uint64_t required; /* the clauses of the requirement */

    uint8_t bucket; /* of the latest row */

    bool parses;
    uint8_t *partial; /* what earlier views had of the row, if it is to be parsed */
    size_t partial_bytes, partial_capacity;
} line_scan;

bool sf_line_scan_parses(const sf_scan_plan *plan)
{
    /* A head's size counts the rows that are left out too, so it need not tell them apart. */
    bool may_leave_out = plan->skips_damage || (plan->requirement && *plan->requirement);
    return plan->observe || plan->filter || (may_leave_out && !plan->is_head);
}

sf_scan *sf_line_scan_open(const sf_scan_plan *plan)
{
    line_scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return NULL;
    scan->base.plan = *plan;
    scan->base.result = (sf_scan_result){.unit_bytes = 1, .next_start = plan->shard_bytes};
    scan->phase = plan->end && plan->start > 0 ? IN_FOREIGN_LINE : AT_LINE_START;
    scan->at = scan->line_start = plan->start;
    scan->required = plan->requirement ? sf_requirement_parts(plan->requirement) : 0;
    scan->parses = sf_line_scan_parses(plan);
    return &scan->base;
}

void sf_line_scan_close(sf_scan *base)
{
    line_scan *scan = SF_CONTAINER(base, line_scan, base);
    free(scan->base.result.spans);
    free(scan->partial);
    free(scan);
}

static bool has_required_fields(const line_scan *scan, const sf_packed_value *row)
{
    uint64_t met = 0;
    for (sf_items items = sf_items_of(row); met != scan->required && sf_items_remain(&items);) {
        const sf_packed_value *name = sf_items_take(&items);
        sf_items_take(&items);
        met |= sf_requirement_met(scan->base.plan.requirement,
                                  (const char *)sf_packed_payload(name), name->bytes);
    }
    return met == scan->required;
}

/* Tell the observer of a row's fields, or of a bad line's fault if `row` is NULL. Returns false if
 * memory is short. */
static bool report(const line_scan *scan, const sf_packed_value *row, const sf_failure *fault)
{
    const sf_scan_plan *plan = &scan->base.plan;
    const sf_range line = {scan->line_start, scan->at - scan->line_start};
    sf_scan_event event = {.role = SF_ROLE_NEW_KEY, .range = line};
    for (sf_items items = row ? sf_items_of(row) : (sf_items){0}; row && sf_items_remain(&items);) {
        const sf_packed_value *name = sf_items_take(&items);
        const sf_packed_value *value = sf_items_take(&items);
        if (name->bytes > SF_MAX_FIELD_NAME_BYTES)
            continue;
        event.field = (const char *)sf_packed_payload(name);
        event.field_bytes = name->bytes;
        event.data_bytes = value->bytes;
        if (!plan->observe(plan->observer, &event))
            return false;
        event.role = SF_ROLE_FIELD;
    }
    if (event.role == SF_ROLE_NEW_KEY && !plan->observe(plan->observer, &event))
        return false;
    return row ||
           plan->observe(plan->observer, &(sf_scan_event){.role = SF_ROLE_DAMAGE, .fault = fault});
}

static int keep_row(line_scan *scan, sf_failure *failure)
{
    const sf_scan_plan *plan = &scan->base.plan;
    sf_scan_result *result = &scan->base.result;
    if (!plan->observe) {
        if (scan->at - plan->start > UINT32_MAX)
            return sf_fail(failure, SF_CAUSE_DATA, SF_LONG_WINDOW_TEXT, plan->start);
        if (!sf_vector_reserve(&result->spans, &scan->span_capacity, (size_t)result->count + 1,
                               sizeof *result->spans))
            return sf_fail_memory(failure);
        result->spans[result->count] = (sf_span){(uint32_t)(scan->line_start - plan->start),
                                                 (uint32_t)(scan->at - plan->start), scan->bucket};
    }
    result->count++;
    return 0;
}

static bool goes_past_bad_lines(const line_scan *scan)
{
    return scan->base.plan.skips_damage || scan->base.plan.passes_bad_lines;
}

static bool is_too_long(const line_scan *scan)
{
    return scan->at - scan->line_start > SF_MAX_JSON_BYTES;
}

static bool is_filtered(const void *filter, const char *name, size_t name_bytes)
{
    return sf_filter_reads(filter, name, name_bytes);
}

/* Sets *row if the scan parses. `text` is the line without the white space at its start. */
static int check_row(const line_scan *scan, const uint8_t *text, size_t bytes,
                     const sf_packed_value **row, sf_failure *failure)
{
    const sf_scan_plan *plan = &scan->base.plan;
    if (is_too_long(scan))
        return sf_fail_damage(failure, "the line is longer than the limit of 256 MiB%s",
                              bytes > 0 && memchr(text, 0, bytes) ? ", and has zero bytes" : "");
    if (plan->bad_frame_bytes > 0 && scan->at + plan->bad_frame_bytes > plan->shard_bytes)
        return sf_fail_damage(failure, "the line reaches into a corrupt frame");
    const sf_json_choice filtered = {is_filtered, plan->filter};
    const sf_json_choice *choice = plan->observe || scan->required ? NULL : &filtered;
    int rc = scan->parses ? sf_json_parse_object(text, bytes, choice, row, failure) : 0;
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "bad line");
    return rc;
}

/* Returns 1 if the filter keeps the row, 0 if it drops it, or a negative cause. */
static int test_row(line_scan *scan, const sf_packed_value *row, sf_failure *failure)
{
    const sf_scan_plan *plan = &scan->base.plan;
    uint64_t *paths = &scan->base.result.filter_paths;
    if (*paths != sf_filter_all_paths(plan->filter))
        *paths |= sf_filter_paths_in(plan->filter, row);
    /* A row that lacks a required field is left out anyway, and needs no bucket. */
    int rc = has_required_fields(scan, row)
                 ? sf_filter_sort(plan->filter, row, &scan->bucket, failure)
                 : sf_filter_test(plan->filter, row, failure);
    if (rc < 0)
        sf_failure_prefix(failure, "at byte %" PRIu64, scan->line_start);
    if (rc == 0 && plan->observe &&
        !plan->observe(plan->observer, &(sf_scan_event){.role = SF_ROLE_DROPPED}))
        return sf_fail_memory(failure);
    return rc;
}

static int end_row(line_scan *scan, const uint8_t *text, size_t bytes, sf_failure *failure)
{
    const sf_scan_plan *plan = &scan->base.plan;
    sf_scan_result *result = &scan->base.result;
    const sf_packed_value *row = NULL;
    int rc = check_row(scan, text, bytes, &row, failure);
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "at byte %" PRIu64, scan->line_start);
    if (rc < 0 && (rc != SF_CAUSE_DATA || !goes_past_bad_lines(scan)))
        return rc;
    if (rc < 0 && plan->skips_damage && !scan->base.first_damage.cause)
        scan->base.first_damage = *failure;
    if (plan->observe && !report(scan, row, failure))
        return sf_fail_memory(failure);
    result->sample_bytes += scan->at - scan->line_start;
    result->largest_bytes = sf_max(result->largest_bytes, scan->at - scan->line_start);
    scan->partial_bytes = 0;
    int is_kept = row && plan->filter ? test_row(scan, row, failure) : rc == 0;
    if (is_kept < 0)
        return is_kept;
    if (is_kept && (!row || has_required_fields(scan, row)))
        return keep_row(scan, failure);
    result->skipped++;
    return 0;
}

static void start_line(line_scan *scan)
{
    bool is_foreign = scan->base.plan.end && scan->at > scan->base.plan.end;
    scan->line_start = scan->at;
    scan->phase = is_foreign ? FINISHED : AT_LINE_START;
    if (is_foreign)
        scan->base.result.next_start = scan->at;
}

static void start_row(line_scan *scan)
{
    const sf_scan_plan *plan = &scan->base.plan;
    sf_scan_result *result = &scan->base.result;
    scan->phase = IN_ROW;
    if (plan->end || result->count + result->skipped < plan->min_samples ||
        scan->line_start - plan->start < plan->min_bytes)
        return;
    result->next_start = scan->line_start;
    result->piece_goes_on = true;
    scan->phase = FINISHED;
}

/* Each of the next three functions is given the bytes from scan->at on, and takes some of them. */

static void pass_foreign_line(line_scan *scan, const uint8_t *data, size_t bytes)
{
    bytes = sf_min(bytes, scan->base.plan.end - scan->at);
    const uint8_t *feed = memchr(data, '\n', bytes);
    scan->at += feed ? (size_t)(feed - data) + 1 : bytes;
    if (feed)
        start_line(scan);
    else if (scan->at == scan->base.plan.end)
        scan->phase = FINISHED;
}

static void pass_blanks(line_scan *scan, const uint8_t *data, size_t bytes)
{
    /* Files that were joined with cat may have a mark at the start of any line. */
    bool has_mark = scan->phase == AT_LINE_START && bytes >= MARK_BYTES &&
                    memcmp(data, UTF8_MARK, MARK_BYTES) == 0;
    size_t taken = has_mark ? MARK_BYTES : 0;
    while (taken < bytes && (data[taken] == ' ' || data[taken] == '\t' || data[taken] == '\r'))
        taken++;
    scan->at += taken;
    scan->phase = IN_BLANKS;
    if (taken < bytes && data[taken] == '\n') {
        scan->at++;
        start_line(scan);
    } else if (taken < bytes) {
        start_row(scan);
    }
}

static int pass_row(line_scan *scan, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    const uint8_t *feed = memchr(data, '\n', bytes);
    bytes = feed ? (size_t)(feed - data) + 1 : bytes;
    scan->at += bytes;
    if (scan->parses && !is_too_long(scan) && (!feed || scan->partial_bytes > 0)) {
        if (!sf_vector_reserve(&scan->partial, &scan->partial_capacity, scan->partial_bytes + bytes,
                               1))
            return sf_fail_memory(failure);
        memcpy(scan->partial + scan->partial_bytes, data, bytes);
        data = scan->partial;
        bytes = scan->partial_bytes += bytes;
    }
    if (!feed && (goes_past_bad_lines(scan) || !is_too_long(scan)))
        return 0;
    int rc = end_row(scan, data, bytes, failure);
    start_line(scan);
    return rc;
}

static int end_file(line_scan *scan, sf_failure *failure)
{
    if (scan->at > scan->base.plan.shard_bytes)
        return sf_fail_damage(failure,
                              "truncated: it ends at byte %" PRIu64 ", before byte %" PRIu64,
                              scan->base.plan.shard_bytes, scan->at);
    int rc = scan->phase == IN_ROW ? end_row(scan, scan->partial, scan->partial_bytes, failure) : 0;
    scan->phase = FINISHED;
    return rc;
}

int sf_line_scan_run(sf_scan *base, const sf_view *view, sf_range *need, sf_failure *failure)
{
    line_scan *scan = SF_CONTAINER(base, line_scan, base);
    int rc = 0;
    while (rc == 0 && scan->phase != FINISHED) {
        if (scan->at >= base->plan.shard_bytes)
            return end_file(scan, failure);
        uint64_t left = base->plan.shard_bytes - scan->at;
        *need = (sf_range){scan->at, sf_min(scan->phase == AT_LINE_START ? MARK_BYTES : 1, left)};
        if (!sf_view_holds(view, need->offset, need->bytes))
            return SF_SCAN_NEED;
        const uint8_t *data = view->data + (scan->at - view->offset);
        size_t bytes = sf_min(view->offset + view->bytes - scan->at, left);
        if (scan->phase == IN_ROW)
            rc = pass_row(scan, data, bytes, failure);
        else if (scan->phase == IN_FOREIGN_LINE)
            pass_foreign_line(scan, data, bytes);
        else
            pass_blanks(scan, data, bytes);
    }
    return rc;
}

int sf_line_scan_end_at(sf_scan *base, uint64_t shard_bytes, sf_range *need, sf_failure *failure)
{
    (void)failure;
    base->plan.shard_bytes = base->result.next_start = shard_bytes;
    need->bytes = sf_min(need->bytes, shard_bytes - sf_min(need->offset, shard_bytes));
    return SF_SCAN_NEED;
}
