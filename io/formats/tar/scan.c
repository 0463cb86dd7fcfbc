#include "io/formats/tar/scan.h"

#include "io/base/vector.h"
#include "io/formats/fields.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/padding.h"

#include <inttypes.h>

/* The way from a cut to the start of its piece. Both neighbours of a cut follow it. */
typedef enum {
    BEFORE_FOOTING,
    BEFORE_ANCHOR, /* the anchor is the first member of any sample after the footing */
    IN_ANCHOR_KEY,
    PASSED,
} boundary;

typedef enum {
    FIND_FOOTING,
    FIND_HEADER,
    CROSS_DAMAGE,
    READ_MEMBERS,
    CHECK_PADDING,
    CHECK_END_CUT,
    FINISHED,
} phase;

typedef struct {
    uint64_t hash;  /* of its name in lower case */
    size_t name_at; /* of the member's whole name, in the scan's names */
} sample_field;

struct sf_scan {
    sf_scan_plan plan;
    phase phase;
    uint64_t search_at;   /* next block to test for a header */
    uint64_t end_footing; /* the end cut's footing on the chain of headers */
    uint64_t peek_at;     /* data to test for a nested tar, or 0 */
    boundary opening, closing;

    /* Damage may take members of the sample before it, and the long name of the member after it.
     * So the samples up to where a piece would start, if it were cut there, are left out. */
    boundary recovery;
    bool is_tainted, key_is_tainted; /* the current sample, and any with its key */
    uint64_t empty_footing_end;      /* or 0 */

    sf_failure damage, first_damage;

    sf_scan_result result;
    size_t span_capacity;

    sample_field *fields; /* of the current sample */
    size_t field_count, field_capacity;
    char *names;
    size_t names_bytes, names_capacity;
    uint64_t required, met; /* parts of the requirement: all, and the current sample's */
    uint64_t field_bits;    /* of the samples with the current key, for the strays */
    size_t key_bytes;
    char key[SF_TAR_MAX_NAME];
    sf_tar tar;
    sf_padding_check padding;
};

static void enter_tar(sf_scan *scan, uint64_t offset)
{
    sf_tar_init(&scan->tar, offset, scan->plan.shard_bytes, true);
    scan->tar.admits_cut = scan->plan.skips_damage;
    scan->tar.reports_zeros = true;
}

sf_scan *sf_scan_open(const sf_scan_plan *plan)
{
    sf_scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return NULL;
    bool from_cut = plan->end && plan->start > 0;
    scan->plan = *plan;
    scan->phase = from_cut ? FIND_FOOTING : READ_MEMBERS;
    scan->opening = from_cut ? BEFORE_FOOTING : PASSED;
    scan->search_at = plan->start;
    scan->required = plan->requirement ? sf_requirement_parts(plan->requirement) : 0;
    scan->end_footing = scan->result.next_start = plan->shard_bytes;
    scan->recovery = PASSED;
    enter_tar(scan, plan->start);
    return scan;
}

void sf_scan_close(sf_scan *scan)
{
    if (!scan)
        return;
    free(scan->result.spans);
    free(scan->fields);
    free(scan->names);
    free(scan);
}

sf_scan_result sf_scan_take(sf_scan *scan)
{
    sf_scan_result result = scan->result;
    scan->result.spans = NULL;
    sf_span *fitted = result.count ? realloc(result.spans, result.count * sizeof *fitted) : NULL;
    if (fitted)
        result.spans = fitted;
    return result;
}

const sf_failure *sf_scan_damage(const sf_scan *scan)
{
    return scan->first_damage.cause ? &scan->first_damage : NULL;
}

typedef enum {
    FOUND,
    NOT_FOUND,
    STARVED,
} search_result;

/* Move search_at to the next block before `limit` that passes `test`. */
static search_result search(sf_scan *scan, const sf_view *view, uint64_t limit,
                            bool (*test)(const uint8_t *), sf_range *need)
{
    for (; scan->search_at + SF_TAR_BLOCK <= limit; scan->search_at += SF_TAR_BLOCK) {
        if (!sf_view_holds(view, scan->search_at, SF_TAR_BLOCK)) {
            *need = (sf_range){scan->search_at, SF_TAR_BLOCK};
            return STARVED;
        }
        if (test(view->data + (scan->search_at - view->offset)))
            return FOUND;
    }
    return NOT_FOUND;
}

static int find_start(sf_scan *scan, const sf_view *view, sf_range *need)
{
    /* With no footing before the end cut, both cuts have the same one: the piece is empty. */
    search_result found = scan->phase == FIND_FOOTING
                              ? search(scan, view, scan->plan.end, sf_tar_is_footing, need)
                              : search(scan, view, scan->plan.shard_bytes, sf_tar_is_header, need);
    if (found == STARVED)
        return SF_SCAN_NEED;
    scan->phase = found == FOUND ? READ_MEMBERS : FINISHED;
    enter_tar(scan, scan->search_at);
    return 0;
}

/* The next piece's reader takes the first thing after the cut that looks like a header. Only
 * this reader, which came along the chain of headers, can tell whether it is one. */
static int check_end_cut(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    search_result found = search(scan, view, scan->end_footing, sf_tar_is_footing, need);
    if (found == STARVED)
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

/* Call it while scan->key is still that of the sample. */
static int check_adjacency(sf_scan *scan, sf_failure *failure)
{
    uint64_t field_bits = scan->field_bits;
    bool is_whole = !scan->key_is_tainted;
    scan->field_bits = 0;
    scan->key_is_tainted = false;
    if (!field_bits || !is_whole || !scan->plan.adjacency)
        return 0;
    uint64_t hash =
        sf_hash_bytes(SF_HASH_START ^ (uint64_t)scan->plan.shard << 32, scan->key, scan->key_bytes);
    if (sf_adjacency_note(scan->plan.adjacency, hash, field_bits))
        return 0;
    return sf_fail(
        failure, SF_CAUSE_DATA,
        "the members of sample '%.*s' are not adjacent: some lie at byte %" PRIu64
        ", and others elsewhere; sort it with shardfeed pack, or make it with tar --sort=name",
        (int)sf_min(scan->key_bytes, 200), scan->key,
        sf_span_range(scan->result.spans[scan->result.count - 1], scan->plan.start).offset);
}

static void end_sample(sf_scan *scan)
{
    sf_scan_result *result = &scan->result;
    if (scan->field_count == 0)
        return;
    result->sample_bytes += sf_span_range(result->spans[result->count - 1], 0).bytes;
    if (scan->met != scan->required || scan->is_tainted) {
        result->count--;
        result->skipped++;
    }
    scan->field_count = scan->names_bytes = 0;
    scan->met = 0;
    scan->is_tainted = false;
}

static void end_members(sf_scan *scan)
{
    end_sample(scan);
    scan->phase = scan->plan.end ? CHECK_END_CUT : FINISHED;
    scan->search_at = scan->plan.end;
}

static boundary follow(boundary state, bool in_sample, bool new_key)
{
    if (state == BEFORE_FOOTING)
        return BEFORE_ANCHOR;
    if (state == BEFORE_ANCHOR && in_sample)
        return IN_ANCHOR_KEY;
    return state == IN_ANCHOR_KEY && new_key ? PASSED : state;
}

/* The name of the current sample's member with that field, which is not terminated; or NULL. */
static const char *find_field(const sf_scan *scan, uint64_t field, const sf_member *member)
{
    for (size_t i = 0; i < scan->field_count; i++) {
        size_t at = scan->fields[i].name_at;
        size_t end = i + 1 < scan->field_count ? scan->fields[i + 1].name_at : scan->names_bytes;
        if (scan->fields[i].hash == field && end - at == member->name_bytes)
            return scan->names + at;
    }
    return NULL;
}

static int refuse(const sf_member *member, const char *problem, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA, "member '%.*s' at byte %" PRIu64 " %s",
                   (int)sf_min(member->name_bytes, 200), member->name, member->header, problem);
}

static int add_field(sf_scan *scan, const sf_member *member, uint64_t field, bool new_sample,
                     sf_failure *failure)
{
    sf_scan_result *result = &scan->result;
    uint64_t end = (member->end - scan->plan.start) / SF_TAR_BLOCK;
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
        end_sample(scan);
        if (!sf_vector_reserve(&result->spans, &scan->span_capacity, (size_t)result->count + 1,
                               sizeof *result->spans))
            return sf_fail_memory(failure);
        uint64_t first = (member->start - scan->plan.start) / SF_TAR_BLOCK;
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

static bool window_is_full(const sf_scan *scan, const sf_member *next)
{
    if (scan->plan.end)
        return scan->closing == PASSED;
    if (scan->is_tainted && !scan->plan.is_head) /* the next window would not know of the damage */
        return false;
    return scan->result.count + scan->result.skipped >= scan->plan.min_samples &&
           next->start - scan->plan.start >= scan->plan.min_bytes;
}

static int report(const sf_scan *scan, const sf_member *member, sf_role role, sf_failure *failure)
{
    bool fine = !scan->plan.observe || scan->plan.observe(scan->plan.observer, member, role);
    return fine ? 0 : sf_fail_memory(failure);
}

static int taint(sf_scan *scan, sf_failure *failure)
{
    scan->is_tainted = scan->key_is_tainted = scan->field_count > 0;
    scan->result.starts_damaged |= scan->plan.start == 0 && scan->field_count == 0;
    return report(scan, NULL, SF_ROLE_DAMAGE, failure);
}

static bool reaches_bad_frame(const sf_scan *scan, uint64_t end)
{
    uint64_t bad_bytes = scan->plan.bad_frame_bytes;
    return bad_bytes > 0 && end + bad_bytes > scan->plan.shard_bytes;
}

/* Returns `rc`, or 0 if it is damage to pass over. A bad frame's bytes may look like anything. */
static int meet_fault(sf_scan *scan, int rc, const sf_failure *failure)
{
    bool is_damage = failure->error_class == SF_CLASS_DAMAGE ||
                     reaches_bad_frame(scan, scan->tar.offset + SF_TAR_BLOCK);
    if (!scan->plan.skips_damage || !is_damage)
        return rc;
    scan->damage = *failure;

    scan->search_at = scan->tar.offset + SF_TAR_BLOCK;
    scan->phase = CROSS_DAMAGE;
    return 0;
}

static int cross_damage(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    search_result found = search(scan, view, scan->plan.shard_bytes, sf_tar_is_header, need);
    if (found == STARVED)
        return SF_SCAN_NEED;
    scan->phase = READ_MEMBERS;
    enter_tar(scan, scan->search_at);
    if (scan->empty_footing_end && scan->search_at - scan->empty_footing_end >= 8 * SF_GIB) {
        scan->phase = found == FOUND ? READ_MEMBERS : FINISHED; /* it was the footing's own data */
        return 0;
    }
    if (!scan->first_damage.cause)
        scan->first_damage = scan->damage;
    scan->recovery = BEFORE_FOOTING;
    int rc = taint(scan, failure);
    if (found == NOT_FOUND)
        end_members(scan);
    return rc;
}

/* For a member of one of the window's samples, or of the first sample after it. */
static int accept_field(sf_scan *scan, const sf_member *member, size_t key_bytes, bool new_key,
                        sf_failure *failure)
{
    uint64_t field = sf_member_field_hash(member, key_bytes);
    const char *earlier = new_key ? NULL : find_field(scan, field, member);
    if (earlier && memcmp(earlier, member->name, member->name_bytes) != 0)
        return sf_fail_same_field(earlier, member->name, member->name_bytes, failure);
    bool new_sample = new_key || earlier;
    if (new_sample && window_is_full(scan, member)) {
        scan->result.next_start = member->start;
        scan->result.piece_goes_on = !scan->plan.end;
        end_members(scan);
        return 0;
    }
    int rc = add_field(scan, member, field, new_sample, failure);
    if (scan->met != scan->required)
        scan->met |= sf_requirement_met(scan->plan.requirement, member->name + key_bytes + 1,
                                        member->name_bytes - key_bytes - 1);
    sf_role role = new_key ? SF_ROLE_NEW_KEY : new_sample ? SF_ROLE_SAME_KEY : SF_ROLE_FIELD;
    if (rc == 0)
        rc = report(scan, member, role, failure);
    bool is_suspect = scan->recovery != PASSED || reaches_bad_frame(scan, member->end);
    return rc == 0 && is_suspect ? taint(scan, failure) : rc;
}

static int accept_member(sf_scan *scan, const sf_member *member, sf_failure *failure)
{
    if (scan->plan.is_head && member->data_bytes >= SF_TAR_BLOCK)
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
    bool may_be_huge = scan->opening == BEFORE_FOOTING && member->data_bytes == 0;
    scan->empty_footing_end = may_be_huge ? member->end : 0;
    if (may_be_huge && !scan->plan.skips_damage) {
        scan->phase = FIND_HEADER;
        scan->search_at = member->end;
    }
    if (scan->recovery == BEFORE_FOOTING && member->start < member->header)
        scan->recovery = BEFORE_ANCHOR; /* it has its extension, so its name is right */
    scan->recovery = follow(scan->recovery, key_bytes > 0, new_key);
    scan->opening = follow(scan->opening, key_bytes > 0, new_key);
    if (scan->plan.end && member->header >= scan->plan.end) {
        if (scan->closing == BEFORE_FOOTING)
            scan->end_footing = member->header;
        scan->closing = follow(scan->closing, key_bytes > 0, new_key);
    }
    if (!key_bytes || scan->opening != PASSED)
        return report(scan, member, SF_ROLE_NONE, failure);
    return accept_field(scan, member, key_bytes, new_key, failure);
}

static int fail_truncated(const sf_scan *scan, sf_failure *failure)
{
    if (scan->tar.offset > scan->plan.shard_bytes)
        return sf_fail_damage(failure,
                              "truncated: it ends at byte %" PRIu64
                              ", but its last member runs to byte %" PRIu64,
                              scan->plan.shard_bytes, scan->tar.offset);
    return sf_fail_damage(
        failure, "truncated: it ends at byte %" PRIu64 " without tar's end-of-archive blocks",
        scan->plan.shard_bytes);
}

static int read_member(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    if (scan->peek_at && scan->peek_at + SF_TAR_BLOCK <= scan->plan.shard_bytes) {
        *need = (sf_range){scan->peek_at, SF_TAR_BLOCK};
        if (!sf_view_holds(view, need->offset, need->bytes))
            return SF_SCAN_NEED;
        scan->result.nested |= sf_tar_is_header(view->data + (scan->peek_at - view->offset));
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
    end_members(scan);
    return rc;
}

static int check_padding(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    int rc = sf_padding_check_run(&scan->padding, view, need, failure);
    if (rc == SF_TAR_NEED)
        return SF_SCAN_NEED;
    scan->phase = READ_MEMBERS;
    if (rc == 0)
        return 0;
    /* The fault is the run's last block, since a sound header may follow it. */
    scan->tar.offset = sf_round_up(scan->tar.offset, SF_TAR_BLOCK) - SF_TAR_BLOCK;
    return meet_fault(scan, rc, failure);
}

int sf_scan_end_at(sf_scan *scan, uint64_t shard_bytes, sf_range *need, sf_failure *failure)
{
    scan->plan.shard_bytes = scan->tar.end = scan->result.next_start = shard_bytes;
    if (scan->tar.offset > shard_bytes && !scan->plan.skips_damage)
        return fail_truncated(scan, failure);
    /* With no bytes needed, the scan goes on to find what is missing. */
    need->bytes = need->offset + need->bytes <= shard_bytes ? need->bytes : 0;
    return SF_SCAN_NEED;
}

int sf_scan_run(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure)
{
    int rc = 0;
    while (rc == 0 && scan->phase != FINISHED) {
        if (scan->phase == READ_MEMBERS)
            rc = read_member(scan, view, need, failure);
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
