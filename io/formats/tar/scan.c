#include "io/formats/tar/scan.h"

#include "io/base/vector.h"
#include "io/formats/fields.h"
#include "io/formats/tar/filter_row.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/padding.h"

#include <inttypes.h>

_Static_assert(SF_TAR_MAX_NAME - 2 <= SF_MAX_FIELD_NAME_BYTES, "observers rely on this limit");

/* The steps from a cut to the first sample of its piece. The scans on both sides of a cut take the
 * same steps, so they agree on who has each sample.
 *
 *          cut
 *   ... 6.cls | 7.jpg    7.cls    7.txt    8.jpg ...
 *               first    first             the piece
 *               header   sample member     starts here
 *
 * The first header is the first member's header at or after the cut. Its name cannot be trusted,
 * because an extension header before the cut may replace it. The first sample member is the next
 * member that belongs to any sample. The piece starts where the key changes after that. */
typedef enum {
    BEFORE_FIRST_HEADER,
    BEFORE_FIRST_SAMPLE_MEMBER,
    IN_FIRST_KEY,
    PASSED,
} boundary;

typedef enum {
    FIND_FIRST_HEADER,
    FIND_NEXT_HEADER,
    CROSS_DAMAGE,
    READ_MEMBERS,
    READ_FOR_FILTER,
    CHECK_PADDING,
    CHECK_END_CUT,
    FINISHED,
} phase;

typedef struct {
    uint64_t hash;  /* of its name in lower case */
    size_t name_at; /* of the member's whole name, in the scan's names */
} sample_field;

typedef struct {
    sf_scan base;
    phase phase;
    uint64_t search_at;        /* next block to test for a header */
    uint64_t end_first_header; /* the first header after the end cut, by the chain of headers */
    uint64_t peek_at;          /* data to test for a nested tar, or 0 */
    boundary opening, closing; /* the steps from the start cut, and from the end cut */

    /* Damage may have destroyed members of the sample before it, and the long name of the member
     * after it. So damage is treated like a cut, and the samples up to where its piece would start
     * are left out. Such samples are called tainted. */
    boundary recovery;
    bool is_tainted, key_is_tainted; /* the current sample, and any with its key */
    uint64_t empty_first_end; /* where the first header's member ends, if it claims to be empty */

    sf_failure damage; /* the latest fault, until the scan has found a header after it */

    size_t span_capacity;
    uint64_t cut_limit; /* the offset of the latest reported member's header, plus 1 */

    sample_field *fields; /* of the current sample */
    size_t field_count, field_capacity;
    char *names;
    size_t names_bytes, names_capacity;
    uint64_t required, met; /* clauses of the requirement: all, and the current sample's */
    uint64_t field_bits;    /* of the samples with the current key, for the adjacency check */
    sf_filter_row filter_row;
    uint64_t filter_header; /* of the member whose data the filter reads */
    bool is_unparsed;       /* The filter could not parse a member of the current sample. */
    size_t key_bytes;
    char key[SF_TAR_MAX_NAME];
    sf_tar tar;
    sf_padding_check padding;
} tar_scan;

static void enter_tar(tar_scan *scan, uint64_t offset)
{
    sf_tar_init(&scan->tar, offset, scan->base.plan.shard_bytes, true);
    scan->tar.admits_cut = scan->base.plan.skips_damage;
    scan->tar.reports_zeros = true;
}

sf_scan *sf_tar_scan_open(const sf_scan_plan *plan)
{
    tar_scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return NULL;
    bool from_cut = plan->end && plan->start > 0;
    scan->base.plan = *plan;
    scan->base.result.unit_bytes = SF_TAR_BLOCK;
    scan->phase = from_cut ? FIND_FIRST_HEADER : READ_MEMBERS;
    scan->opening = from_cut ? BEFORE_FIRST_HEADER : PASSED;
    scan->search_at = plan->start;
    scan->required = plan->requirement ? sf_requirement_parts(plan->requirement) : 0;
    scan->end_first_header = scan->base.result.next_start = plan->shard_bytes;
    scan->recovery = PASSED;
    scan->filter_row.filter = plan->filter;
    enter_tar(scan, plan->start);
    return &scan->base;
}

void sf_tar_scan_close(sf_scan *base)
{
    tar_scan *scan = SF_CONTAINER(base, tar_scan, base);
    free(scan->base.result.spans);
    free(scan->fields);
    free(scan->names);
    sf_filter_row_free(&scan->filter_row);
    free(scan);
}

typedef enum {
    FOUND,
    NOT_FOUND,
    NEEDS_BYTES,
} search_result;

/* Move search_at to the next block before `limit` that passes `test`. */
static search_result search(tar_scan *scan, const sf_view *view, uint64_t limit,
                            bool (*test)(const uint8_t *), sf_range *need)
{
    for (; scan->search_at + SF_TAR_BLOCK <= limit; scan->search_at += SF_TAR_BLOCK) {
        if (!sf_view_holds(view, scan->search_at, SF_TAR_BLOCK)) {
            *need = (sf_range){scan->search_at, SF_TAR_BLOCK};
            return NEEDS_BYTES;
        }
        if (test(view->data + (scan->search_at - view->offset)))
            return FOUND;
    }
    return NOT_FOUND;
}

static int find_start(tar_scan *scan, const sf_view *view, sf_range *need)
{
    /* If no header lies before the end cut, both cuts have the same first header, and the piece is
     * empty. */
    search_result found =
        scan->phase == FIND_FIRST_HEADER
            ? search(scan, view, scan->base.plan.end, sf_tar_is_member_header, need)
            : search(scan, view, scan->base.plan.shard_bytes, sf_tar_is_header, need);
    if (found == NEEDS_BYTES)
        return SF_SCAN_NEED;
    scan->phase = found == FOUND ? READ_MEMBERS : FINISHED;
    enter_tar(scan, scan->search_at);
    return 0;
}

/* The next piece's scan takes the first block after the cut that looks like a header. Only this
 * scan, which has followed the chain of headers, can tell whether that block is really one. */
static int check_end_cut(tar_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    search_result found = search(scan, view, scan->end_first_header, sf_tar_is_member_header, need);
    if (found == NEEDS_BYTES)
        return SF_SCAN_NEED;
    if (found == FOUND)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "a member holds a tar header at byte %" PRIu64
                       ", so the shard cannot be entered in the middle; give it an index, or use "
                       "shuffle=\"shards\"",
                       scan->search_at);
    scan->phase = FINISHED;
    return 0;
}

/* Call this before scan->key changes to the next sample's. */
static int check_adjacency(tar_scan *scan, sf_failure *failure)
{
    uint64_t field_bits = scan->field_bits;
    bool is_whole = !scan->key_is_tainted;
    scan->field_bits = 0;
    scan->key_is_tainted = false;
    if (!field_bits || !is_whole || !scan->base.plan.adjacency)
        return 0;
    uint64_t hash = sf_hash_bytes(SF_HASH_START ^ (uint64_t)scan->base.plan.shard << 32, scan->key,
                                  scan->key_bytes);
    const sf_adjacency_sample sample = {scan->base.plan.shard, hash, field_bits};
    if (sf_adjacency_check(scan->base.plan.adjacency, sample, true))
        return 0;
    return sf_fail(
        failure, SF_CAUSE_DATA,
        "the members of sample '%.*s' are not adjacent: some lie at byte %" PRIu64
        ", and others elsewhere; sort it with shardfeed pack, or make it with tar --sort=name",
        (int)sf_min(scan->key_bytes, 200), scan->key,
        sf_scan_range(&scan->base.result, scan->base.result.count - 1, scan->base.plan.start)
            .offset);
}

/* Returns as sf_bucket_choose() does. */
static int sort_sample(tar_scan *scan, sf_failure *failure)
{
    const sf_bucket_rule *rule = sf_filter_buckets(scan->base.plan.filter);
    if (!rule || scan->met != scan->required || scan->is_tainted)
        return 1;
    sf_span *span = &scan->base.result.spans[scan->base.result.count - 1];
    int rc = sf_bucket_choose(rule, scan->filter_row.measured, &span->bucket, failure);
    size_t name_bytes = scan->field_count > 1 ? scan->fields[1].name_at : scan->names_bytes;
    if (rc < 0)
        sf_failure_prefix(failure, "the sample of member '%.*s'", (int)sf_min(name_bytes, 200),
                          scan->names);
    return rc;
}

static int end_sample(tar_scan *scan, sf_failure *failure)
{
    sf_scan_result *result = &scan->base.result;
    if (scan->field_count == 0)
        return 0;
    uint64_t bytes = sf_scan_range(result, result->count - 1, 0).bytes;
    result->sample_bytes += bytes;
    result->largest_bytes = sf_max(result->largest_bytes, bytes);
    const sf_scan_plan *plan = &scan->base.plan;
    bool is_dropped =
        plan->filter && (!sf_filter_row_is_kept(&scan->filter_row) || scan->is_unparsed);
    int is_sorted = is_dropped ? 0 : sort_sample(scan, failure);
    if (is_sorted < 0)
        return is_sorted;
    is_dropped = !is_sorted;
    if (is_dropped && plan->observe &&
        !plan->observe(plan->observer, &(sf_scan_event){.role = SF_ROLE_DROPPED}))
        return sf_fail_memory(failure);
    if (scan->met != scan->required || scan->is_tainted || is_dropped) {
        result->count--;
        result->skipped++;
    }
    scan->field_count = scan->names_bytes = 0;
    scan->met = 0;
    scan->is_tainted = scan->is_unparsed = false;
    sf_filter_row_clear(&scan->filter_row);
    return 0;
}

static int end_members(tar_scan *scan, sf_failure *failure)
{
    scan->phase = scan->base.plan.end ? CHECK_END_CUT : FINISHED;
    scan->search_at = scan->base.plan.end;
    return end_sample(scan, failure);
}

static boundary follow(boundary state, bool in_sample, bool new_key)
{
    if (state == BEFORE_FIRST_HEADER)
        return BEFORE_FIRST_SAMPLE_MEMBER;
    if (state == BEFORE_FIRST_SAMPLE_MEMBER && in_sample)
        return IN_FIRST_KEY;
    return state == IN_FIRST_KEY && new_key ? PASSED : state;
}

/* Where the current sample's member with that field has its name in `names`; or SIZE_MAX. */
static size_t find_field(const tar_scan *scan, uint64_t field, const sf_member *member)
{
    for (size_t i = 0; i < scan->field_count; i++) {
        size_t at = scan->fields[i].name_at;
        size_t end = i + 1 < scan->field_count ? scan->fields[i + 1].name_at : scan->names_bytes;
        if (scan->fields[i].hash == field && end - at == member->name_bytes)
            return at;
    }
    return SIZE_MAX;
}

static int refuse(const sf_member *member, const char *problem, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA, "member '%.*s' at byte %" PRIu64 " %s",
                   (int)sf_min(member->name_bytes, 200), member->name, member->header, problem);
}

static int add_field(tar_scan *scan, const sf_member *member, uint64_t field, bool new_sample,
                     sf_failure *failure)
{
    sf_scan_result *result = &scan->base.result;
    uint64_t end = (member->end - scan->base.plan.start) / SF_TAR_BLOCK;
    if (member->type == SF_MEMBER_LINK)
        return refuse(member,
                      "is a link, which has no data; "
                      "make the shard with tar --dereference --hard-dereference",
                      failure);
    if (member->type == SF_MEMBER_SPARSE)
        return refuse(member, "is a sparse file; make the shard without tar --sparse", failure);
    if (end > UINT32_MAX)
        return refuse(member, "ends more than 2 TiB after the start of its window", failure);

    if (new_sample) {
        if (end_sample(scan, failure) < 0)
            return failure->cause;
        if (!sf_vector_reserve(&result->spans, &scan->span_capacity, (size_t)result->count + 1,
                               sizeof *result->spans))
            return sf_fail_memory(failure);
        uint64_t first = (member->start - scan->base.plan.start) / SF_TAR_BLOCK;
        result->spans[result->count++].first = (uint32_t)first;
    }
    if (scan->field_count == SF_MAX_FIELDS)
        return refuse(member, "is past the limit of 16384 fields in one sample", failure);
    if (!sf_vector_reserve(&scan->fields, &scan->field_capacity, scan->field_count + 1,
                           sizeof *scan->fields) ||
        !sf_vector_reserve(&scan->names, &scan->names_capacity,
                           scan->names_bytes + member->name_bytes, 1))
        return sf_fail_memory(failure);
    scan->fields[scan->field_count++] = (sample_field){field, scan->names_bytes};
    memcpy(scan->names + scan->names_bytes, member->name, member->name_bytes);
    scan->names_bytes += member->name_bytes;
    scan->field_bits |= sf_adjacency_field_bits(field);
    result->spans[result->count - 1].end = (uint32_t)end;
    return 0;
}

static bool window_is_full(const tar_scan *scan, const sf_member *next)
{
    if (scan->base.plan.end)
        return scan->closing == PASSED;
    if (scan->is_tainted &&
        !scan->base.plan.is_head) /* The next window would not know of the damage. */
        return false;
    return scan->base.result.count + scan->base.result.skipped >= scan->base.plan.min_samples &&
           next->start - scan->base.plan.start >= scan->base.plan.min_bytes;
}

/* Tell the observer of a member, or of damage if `member` is NULL. */
static int report(tar_scan *scan, const sf_member *member, size_t key_bytes, sf_role role,
                  sf_failure *failure)
{
    const sf_scan_plan *plan = &scan->base.plan;
    if (!plan->observe)
        return 0;
    sf_scan_event event = {.role = role};
    if (member) {
        event.range = (sf_range){member->start, member->end - member->start};
        event.data_bytes = member->data_bytes;
        event.cut_limit = scan->cut_limit;
        scan->cut_limit = member->header + 1;
    }
    if (member && key_bytes) {
        event.field = member->name + key_bytes + 1;
        event.field_bytes = member->name_bytes - key_bytes - 1;
    }
    return plan->observe(plan->observer, &event) ? 0 : sf_fail_memory(failure);
}

static int taint(tar_scan *scan, sf_failure *failure)
{
    scan->is_tainted = scan->key_is_tainted = scan->field_count > 0;
    scan->base.result.starts_damaged |= scan->base.plan.start == 0 && scan->field_count == 0;
    return report(scan, NULL, 0, SF_ROLE_DAMAGE, failure);
}

static bool reaches_bad_frame(const tar_scan *scan, uint64_t end)
{
    uint64_t bad_bytes = scan->base.plan.bad_frame_bytes;
    return bad_bytes > 0 && end + bad_bytes > scan->base.plan.shard_bytes;
}

/* Returns `rc`, or 0 if the fault is damage that is to be skipped. Any fault in a corrupt frame
 * counts as damage, because such bytes may look like anything. */
static int meet_fault(tar_scan *scan, int rc, const sf_failure *failure)
{
    bool is_damage = failure->error_class == SF_CLASS_DAMAGE ||
                     reaches_bad_frame(scan, scan->tar.offset + SF_TAR_BLOCK);
    if (!scan->base.plan.skips_damage || !is_damage)
        return rc;
    scan->damage = *failure;

    scan->search_at = scan->tar.offset + SF_TAR_BLOCK;
    scan->phase = CROSS_DAMAGE;
    return 0;
}

static int cross_damage(tar_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    search_result found = search(scan, view, scan->base.plan.shard_bytes, sf_tar_is_header, need);
    if (found == NEEDS_BYTES)
        return SF_SCAN_NEED;
    scan->phase = READ_MEMBERS;
    enter_tar(scan, scan->search_at);
    if (scan->empty_first_end && scan->search_at - scan->empty_first_end >= 8 * SF_GIB) {
        scan->phase =
            found == FOUND ? READ_MEMBERS : FINISHED; /* The gap was that member's data. */
        return 0;
    }
    if (!scan->base.first_damage.cause)
        scan->base.first_damage = scan->damage;
    scan->recovery = BEFORE_FIRST_HEADER;
    int rc = taint(scan, failure);
    return rc == 0 && found == NOT_FOUND ? end_members(scan, failure) : rc;
}

static void offer_to_filter(tar_scan *scan, const sf_member *member, size_t key_bytes)
{
    const sf_range data = {member->header + SF_TAR_BLOCK, member->data_bytes};
    if (!sf_filter_row_offer(&scan->filter_row, member->name + key_bytes + 1,
                             member->name_bytes - key_bytes - 1, data))
        return;
    scan->phase = READ_FOR_FILTER;
    scan->filter_header = member->header;
    scan->peek_at = 0;
}

static int read_for_filter(tar_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    const sf_range *unread = &scan->filter_row.unread;
    /* If the shard ends within the member, the search for the next header reports that. */
    bool is_whole = unread->offset + unread->bytes <= scan->base.plan.shard_bytes;
    int rc = is_whole ? sf_filter_row_read(&scan->filter_row, view, failure) : 0;
    if (rc == SF_PENDING) {
        *need = (sf_range){unread->offset, 1};
        return SF_SCAN_NEED;
    }
    scan->phase = READ_MEMBERS;
    scan->base.result.filter_paths = scan->filter_row.paths;
    if (rc == 0)
        return 0;
    size_t name_at = scan->fields[scan->field_count - 1].name_at;
    sf_failure_prefix(failure, "member '%.*s' at byte %" PRIu64,
                      (int)sf_min(scan->names_bytes - name_at, 200), scan->names + name_at,
                      scan->filter_header);
    if (!scan->base.plan.skips_damage || failure->error_class != SF_CLASS_DAMAGE)
        return rc;
    /* The headers are sound, so the neighbouring samples are not tainted. */
    scan->is_unparsed = true;
    if (!scan->base.first_damage.cause)
        scan->base.first_damage = *failure;
    return 0;
}

/* Take a member of one of the window's samples, or of the first sample after the window. */
static int accept_field(tar_scan *scan, const sf_member *member, size_t key_bytes, bool new_key,
                        sf_failure *failure)
{
    uint64_t field = sf_member_field_hash(member, key_bytes);
    size_t earlier = new_key ? SIZE_MAX : find_field(scan, field, member);
    bool is_repeated = earlier != SIZE_MAX;
    if (is_repeated && memcmp(scan->names + earlier, member->name, member->name_bytes) != 0)
        return sf_fail_same_field(scan->names + earlier, member->name, member->name_bytes, failure);
    bool new_sample = new_key || is_repeated;
    if (new_sample && window_is_full(scan, member)) {
        scan->base.result.next_start = member->start;
        scan->base.result.piece_goes_on = !scan->base.plan.end;
        return end_members(scan, failure);
    }
    int rc = add_field(scan, member, field, new_sample, failure);
    if (scan->met != scan->required)
        scan->met |= sf_requirement_met(scan->base.plan.requirement, member->name + key_bytes + 1,
                                        member->name_bytes - key_bytes - 1);
    sf_role role = new_key ? SF_ROLE_NEW_KEY : new_sample ? SF_ROLE_SAME_KEY : SF_ROLE_FIELD;
    if (rc == 0)
        rc = report(scan, member, key_bytes, role, failure);
    bool is_suspect = scan->recovery != PASSED || reaches_bad_frame(scan, member->end);
    if (rc == 0 && !is_suspect)
        offer_to_filter(scan, member, key_bytes);
    return rc == 0 && is_suspect ? taint(scan, failure) : rc;
}

static int accept_member(tar_scan *scan, const sf_member *member, sf_failure *failure)
{
    if (scan->base.plan.is_head && member->data_bytes >= SF_TAR_BLOCK)
        scan->peek_at = scan->tar.latest_data.offset;
    size_t key_bytes = sf_member_key_bytes(member);
    bool new_key = key_bytes && (key_bytes != scan->key_bytes ||
                                 memcmp(member->name, scan->key, key_bytes) != 0);
    if (new_key) {
        if (check_adjacency(scan, failure) < 0)
            return SF_CAUSE_DATA;
        memcpy(scan->key, member->name, key_bytes);
        scan->key_bytes = key_bytes;
    }
    /* A member over 8 GiB claims to be empty, and the pax header that says otherwise may lie
     * before the cut. */
    bool may_be_huge = scan->opening == BEFORE_FIRST_HEADER && member->data_bytes == 0;
    scan->empty_first_end = may_be_huge ? member->end : 0;
    if (may_be_huge && !scan->base.plan.skips_damage) {
        scan->phase = FIND_NEXT_HEADER;
        scan->search_at = member->end;
    }
    if (scan->recovery == BEFORE_FIRST_HEADER && member->start < member->header)
        scan->recovery =
            BEFORE_FIRST_SAMPLE_MEMBER; /* Its extension survived, so its name is right. */
    scan->recovery = follow(scan->recovery, key_bytes > 0, new_key);
    scan->opening = follow(scan->opening, key_bytes > 0, new_key);
    if (scan->base.plan.end && member->header >= scan->base.plan.end) {
        if (scan->closing == BEFORE_FIRST_HEADER)
            scan->end_first_header = member->header;
        scan->closing = follow(scan->closing, key_bytes > 0, new_key);
    }
    if (!key_bytes || scan->opening != PASSED)
        return report(scan, member, key_bytes, SF_ROLE_NONE, failure);
    return accept_field(scan, member, key_bytes, new_key, failure);
}

static int fail_truncated(const tar_scan *scan, sf_failure *failure)
{
    if (scan->tar.offset > scan->base.plan.shard_bytes)
        return sf_fail_damage(failure,
                              "truncated: it ends at byte %" PRIu64
                              ", but its last member runs to byte %" PRIu64,
                              scan->base.plan.shard_bytes, scan->tar.offset);
    return sf_fail_damage(
        failure, "truncated: it ends at byte %" PRIu64 " without tar's end-of-archive blocks",
        scan->base.plan.shard_bytes);
}

static int read_member(tar_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    if (scan->peek_at && scan->peek_at + SF_TAR_BLOCK <= scan->base.plan.shard_bytes) {
        *need = (sf_range){scan->peek_at, SF_TAR_BLOCK};
        if (!sf_view_holds(view, need->offset, need->bytes))
            return SF_SCAN_NEED;
        scan->base.result.nested |= sf_tar_is_header(view->data + (scan->peek_at - view->offset));
        scan->peek_at = 0;
    }
    sf_member member;
    int rc = sf_tar_next(&scan->tar, view, &member, failure);
    if (rc < 0)
        return meet_fault(scan, rc, failure);
    if (rc == SF_TAR_MEMBER)
        return accept_member(scan, &member, failure);
    if (rc == SF_TAR_NEED) {
        *need = scan->tar.need;
        return SF_SCAN_NEED;
    }
    if (rc == SF_TAR_ZEROS) {
        sf_padding_check_init(&scan->padding, &scan->tar);
        scan->phase = CHECK_PADDING;
        return 0;
    }
    if (!scan->tar.closed)
        return meet_fault(scan, fail_truncated(scan, failure), failure);
    rc = check_adjacency(scan, failure);
    return rc < 0 ? rc : end_members(scan, failure);
}

static int check_padding(tar_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    int rc = sf_padding_check_run(&scan->padding, view, need, failure);
    if (rc == SF_TAR_NEED)
        return SF_SCAN_NEED;
    scan->phase = READ_MEMBERS;
    if (rc == 0)
        return 0;
    /* Put the fault at the run's last block, since a valid header may follow it. */
    scan->tar.offset = sf_round_up(scan->tar.offset, SF_TAR_BLOCK) - SF_TAR_BLOCK;
    return meet_fault(scan, rc, failure);
}

int sf_tar_scan_end_at(sf_scan *base, uint64_t shard_bytes, sf_range *need, sf_failure *failure)
{
    tar_scan *scan = SF_CONTAINER(base, tar_scan, base);
    scan->base.plan.shard_bytes = scan->tar.end = scan->base.result.next_start = shard_bytes;
    if (scan->tar.offset > shard_bytes && !scan->base.plan.skips_damage)
        return fail_truncated(scan, failure);
    /* An empty need makes the caller run the scan again, which then finds what is missing. */
    need->bytes = need->offset + need->bytes <= shard_bytes ? need->bytes : 0;
    return SF_SCAN_NEED;
}

int sf_tar_scan_run(sf_scan *base, const sf_view *view, sf_range *need, sf_failure *failure)
{
    tar_scan *scan = SF_CONTAINER(base, tar_scan, base);
    int rc = 0;
    while (rc == 0 && scan->phase != FINISHED) {
        if (scan->phase == READ_MEMBERS)
            rc = read_member(scan, view, need, failure);
        else if (scan->phase == READ_FOR_FILTER)
            rc = read_for_filter(scan, view, need, failure);
        else if (scan->phase == CHECK_PADDING)
            rc = check_padding(scan, view, need, failure);
        else if (scan->phase == CHECK_END_CUT)
            rc = check_end_cut(scan, view, need, failure);
        else if (scan->phase == CROSS_DAMAGE)
            rc = cross_damage(scan, view, need, failure);
        else
            rc = find_start(scan, view, need);
    }
    return rc;
}
