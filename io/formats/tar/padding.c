#include "io/formats/tar/padding.h"

#include <inttypes.h>

/* Programs that imitate `tar -b 2048` do not always align the end of their padding. */
#define MAX_UNALIGNED_BYTES (SF_MIB + SF_TAR_USUAL_ZEROS)

/* A run of zeros starts inside a member if this many of the member's last bytes are zeros, and its
 * first block is not. */
#define MEMBER_END_BYTES (2 * SF_TAR_BLOCK)

/* Large records are a multiple of one of these, as with -b 2048 and -b 1000. */
static const uint64_t record_units[] = {256 * SF_TAR_BLOCK, 500 * SF_TAR_BLOCK};

static bool fills_a_record(sf_range zeros, uint64_t archive_start)
{
    uint64_t archive_bytes = zeros.offset + zeros.bytes - archive_start;
    for (size_t i = 0; i < SF_COUNT(record_units); i++) {
        uint64_t unit = record_units[i];
        for (uint64_t record = unit; record <= SF_TAR_MAX_RECORD; record += unit) {
            if (archive_bytes % record == 0 && zeros.bytes <= record + 2 * SF_TAR_BLOCK)
                return true;
        }
    }
    return false;
}

static int fail_zeros(sf_range zeros, sf_failure *failure)
{
    return sf_fail_damage(failure,
                          "damaged: a tar header is due at byte %" PRIu64 ", but %s%" PRIu64
                          " zeros follow, which are no tar's padding; an interrupted download or "
                          "copy leaves such zeros",
                          zeros.offset, zeros.bytes > SF_TAR_MAX_ZEROS ? "over " : "",
                          sf_min(zeros.bytes, SF_TAR_MAX_ZEROS));
}

int sf_padding_judge(sf_range zeros, uint64_t archive_start, bool starts_in_member,
                     sf_failure *failure)
{
    bool is_suspect = starts_in_member || zeros.offset == 0 || zeros.bytes > MAX_UNALIGNED_BYTES;
    return is_suspect && !fills_a_record(zeros, archive_start) ? fail_zeros(zeros, failure) : 0;
}

void sf_padding_check_init(sf_padding_check *check, const sf_tar *reader)
{
    check->zeros = reader->zeros;
    check->data = reader->latest_data;
    check->step = SF_PADDING_LENGTH;
    sf_tar_init(&check->tar, 0, reader->zeros.offset, true);
}

/* Returns false if the view lacks the range. */
static bool test_for_zeros(const sf_view *view, sf_range range, sf_range *need, bool *is_zero)
{
    *need = range;
    if (!sf_view_holds(view, range.offset, range.bytes))
        return false;
    *is_zero = sf_tar_is_zero(view->data + (range.offset - view->offset), range.bytes);
    return true;
}

static int judge_by_archive(sf_padding_check *check, const sf_view *view, sf_range *need,
                            sf_failure *failure)
{
    sf_member member;
    int rc;
    while ((rc = sf_tar_next(&check->tar, view, &member, failure)) == SF_TAR_MEMBER) {
    }
    *need = check->tar.need;
    if (rc == SF_TAR_NEED)
        return rc;
    /* Damage earlier in the shard hides the archive's start, so nothing explains the zeros. */
    return rc < 0 ? fail_zeros(check->zeros, failure)
                  : sf_padding_judge(check->zeros, check->tar.archive_start, true, failure);
}

int sf_padding_check_run(sf_padding_check *check, const sf_view *view, sf_range *need,
                         sf_failure *failure)
{
    sf_range zeros = check->zeros;
    bool is_zero = false;
    if (check->step == SF_PADDING_LENGTH) {
        if (zeros.bytes > SF_TAR_MAX_ZEROS)
            return fail_zeros(zeros, failure);
        if (fills_a_record(zeros, 0))
            return 0;
        bool is_suspect = zeros.offset == 0 || zeros.bytes > MAX_UNALIGNED_BYTES;
        if (!is_suspect && check->data.bytes <= MEMBER_END_BYTES)
            return 0;
        check->step = is_suspect ? SF_PADDING_ARCHIVE_START : SF_PADDING_DATA_END;
    }
    if (check->step == SF_PADDING_DATA_END) {
        sf_range end = {zeros.offset - MEMBER_END_BYTES, MEMBER_END_BYTES};
        if (!test_for_zeros(view, end, need, &is_zero))
            return SF_TAR_NEED;
        if (!is_zero)
            return 0;
        check->step = SF_PADDING_DATA_START;
    }
    if (check->step == SF_PADDING_DATA_START) {
        if (!test_for_zeros(view, (sf_range){check->data.offset, SF_TAR_BLOCK}, need, &is_zero))
            return SF_TAR_NEED;
        if (is_zero) /* A member that holds only zeros is probably intended. */
            return 0;
        check->step = SF_PADDING_ARCHIVE_START;
    }
    return judge_by_archive(check, view, need, failure);
}
