#include "io/formats/tar/tar_format.h"

#include "io/formats/tar/naming.h"
#include "io/formats/tar/scan.h"

static bool has_header_at(const sf_view *view, uint64_t offset)
{
    return sf_view_holds(view, offset, SF_TAR_BLOCK) &&
           sf_tar_is_header(view->data + (offset - view->offset));
}

/* Each header says where the next one is, so without this they would miss the CPU's cache one after
 * another. Small samples are mostly headers, of which the name, the size and the magic word are
 * read. With 1 kB samples this saves about a quarter of the C client's time. */
static void prefetch(const uint8_t *data, uint64_t bytes)
{
    for (uint64_t at = 0, end = sf_min(bytes, 12 * SF_TAR_BLOCK); at < end; at += SF_TAR_BLOCK) {
        __builtin_prefetch(data + at);
        __builtin_prefetch(data + at + 64);
        __builtin_prefetch(data + at + 128);
        __builtin_prefetch(data + at + 256);
        __builtin_prefetch(data + at + 320);
    }
}

/* The key of an unscanned sample's first member, which all its other members must have. */
typedef struct {
    size_t bytes;
    char text[SF_TAR_MAX_NAME];
} sample_key;

static bool continues_sample(sample_key *key, const sf_member *member, size_t key_bytes,
                             uint64_t sample_start)
{
    if (member->type != SF_MEMBER_FILE)
        return false;
    if (key->bytes > 0)
        return key->bytes == key_bytes && memcmp(key->text, member->name, key_bytes) == 0;
    key->bytes = key_bytes;
    memcpy(key->text, member->name, key_bytes);
    return member->start == sample_start;
}

/* A scan would have seen zeros in place of the next header, and left out the sample before them. */
static int check_next_header(const sf_stored_field *last, const uint8_t *header,
                             sf_failure *failure)
{
    if (last->bytes == 0 || last->data[last->bytes - 1] != 0 ||
        !sf_tar_is_zero(header, SF_TAR_BLOCK))
        return 0;
    return sf_fail_damage(failure, "the sample ends in zeros that run over the next one's header: "
                                   "the index is stale, or the shard is damaged");
}

static int unpack(const sf_stored_sample *sample, sf_field_sink *sink, void *owner,
                  sf_failure *failure)
{
    const sf_view *view = &sample->view;
    sf_tar tar;
    sf_tar_init(&tar, view->offset, view->offset + view->bytes, sample->is_unscanned);
    sample_key key;
    key.bytes = 0;
    sf_member member = {0};
    sf_stored_field field = {0};
    bool is_valid = true;
    int rc;
    while ((rc = sf_tar_next(&tar, view, &member, failure)) == SF_TAR_MEMBER) {
        size_t key_bytes = sf_member_key_bytes(&member);
        if (key_bytes == 0)
            continue;
        if (sample->is_unscanned)
            is_valid &= continues_sample(&key, &member, key_bytes, view->offset);
        field = (sf_stored_field){
            .key = member.name,
            .key_bytes = key_bytes,
            .name = member.name + key_bytes + 1,
            .name_bytes = member.name_bytes - key_bytes - 1,
            .data = view->data + (member.header + SF_TAR_BLOCK - view->offset),
            .bytes = member.data_bytes,
        };
        if (!sink(owner, &field))
            return sf_fail_memory(failure);
    }
    if (rc >= 0 && is_valid && field.data && member.end == tar.end)
        return sample->next_header ? check_next_header(&field, sample->next_header, failure) : 0;
    if (!sample->is_unscanned)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "changed during the run: a sample is no longer there; " SF_CHANGE_REMEDY);
    return sf_fail_damage(failure, "the index has a sample here, but the shard has not: the "
                                   "index is stale, or the shard is damaged");
}

static bool ignore_field(void *owner, const sf_stored_field *field)
{
    (void)owner;
    (void)field;
    return true;
}

static bool is_one_sample(const sf_view *view)
{
    sf_failure ignored;
    const sf_stored_sample sample = {.view = *view, .is_unscanned = true};
    return unpack(&sample, ignore_field, NULL, &ignored) == 0;
}

/* A filter makes the scan parse each sample's JSON. */
static bool scan_is_costly(const sf_scan_plan *plan)
{
    return plan->filter != NULL;
}

const sf_format sf_tar_format = {
    .name = "tar",
    .unit_bytes = SF_TAR_BLOCK,
    .overlap_samples = 2,                /* the one that the cut lands in, and often the next */
    .lookahead_bytes = 4 * SF_TAR_BLOCK, /* a pax header with its text, and the member's header */
    .next_header_bytes = SF_TAR_BLOCK,
    .needs_inspection = true,
    .has_header_at = has_header_at,
    .scan_is_costly = scan_is_costly,
    .scan_open = sf_tar_scan_open,
    .scan_run = sf_tar_scan_run,
    .scan_end_at = sf_tar_scan_end_at,
    .scan_close = sf_tar_scan_close,
    .is_one_sample = is_one_sample,
    .prefetch = prefetch,
    .unpack = unpack,
};
