/* Gathers those members of a tar's sample that a filter reads, as a row that it can test. As in
 * decoding, a field's last extension says whether it is JSON, an integer or text. A filter reads no
 * other members. One thread at a time may use a row. */
#ifndef SF_IO_FORMATS_TAR_FILTER_ROW_H
#define SF_IO_FORMATS_TAR_FILTER_ROW_H

#include "io/base/range.h"
#include "io/formats/values/filter.h"

/** Start with all members zero except `filter`, which must outlive the row. */
typedef struct {
    const sf_filter *filter;
    bool is_kept;   /* by the sample's members so far */
    uint64_t paths; /* that any sample has had, as sf_filter_paths_in() gives them */

    sf_measurement measured; /* of the sample so far, for buckets */
    int measured_choice;     /* which of the rule's alternatives that is of, plus 1 */
    bool reads_image;        /* the current member is read only as far as its size */

    sf_range unread; /* of the current member's data */
    char field[SF_MAX_FILTER_PATH_BYTES + 1];
    size_t field_bytes;
    uint8_t *data;
    size_t data_bytes, data_capacity;
    sf_packed_value *values; /* the struct; its sizes count in heads of values */
    size_t used, capacity;
} sf_filter_row;

void sf_filter_row_free(sf_filter_row *row);

/** Forget the current sample. */
static inline void sf_filter_row_clear(sf_filter_row *row)
{
    row->is_kept = false;
    row->used = 0;
    row->measured = (sf_measurement){0};
    row->measured_choice = 0;
}

/** Whether the filter's conditions keep the current sample. */
static inline bool sf_filter_row_is_kept(const sf_filter_row *row)
{
    return row->is_kept || sf_filter_path_count(row->filter) == 0;
}

/** Offer a member of the current sample, whose data lies at `data` in the shard. Returns whether
 * the filter reads it. If so, call sf_filter_row_read() next. */
bool sf_filter_row_offer(sf_filter_row *row, const char *field, size_t field_bytes, sf_range data);

/** Take what the view has of the member's data. Returns SF_PENDING while row->unread is not empty,
 * 0 once the member is in the row, or a negative cause. A member that cannot be parsed is damage.
 * The failure does not name the member. */
int sf_filter_row_read(sf_filter_row *row, const sf_view *view, sf_failure *failure);

#endif
