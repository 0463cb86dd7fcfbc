/* Tells the zeros that end an archive from those of a hole or an interrupted download.
 *
 * A writer ends an archive with two zero blocks, and fills up its last record: 10 KiB by default,
 * and 1 MiB with `tar -b 2048`. A run of zeros where a header is due is judged by its length:
 *
 *   up to 64 KiB       padding
 *   up to about 1 MiB  padding, unless it starts inside a member or at byte 0; then as below
 *   up to 4 MiB        padding only if it fills up a record of a round size
 *   more               damage
 *
 * Records count from the start of their archive, which in joined tars is not byte 0. So a check
 * may have to follow the headers from the shard's start. It does no I/O, like a scan. */
#ifndef SF_IO_FORMATS_TAR_PADDING_H
#define SF_IO_FORMATS_TAR_PADDING_H

#include "io/formats/tar/tar.h"

typedef struct {
    sf_range zeros;
    sf_range data; /* of the member before them, with its padding */
    enum {
        SF_PADDING_LENGTH,
        SF_PADDING_DATA_END,
        SF_PADDING_DATA_START,
        SF_PADDING_ARCHIVE_START,
    } step;
    sf_tar tar;
} sf_padding_check;

/** Start a check for a reader that has just returned SF_TAR_ZEROS. */
void sf_padding_check_init(sf_padding_check *check, const sf_tar *reader);

/** Returns 0 for padding, a failure with SF_CLASS_DAMAGE, or SF_TAR_NEED: call again with a view
 * that holds *need, which lies before the zeros. */
int sf_padding_check_run(sf_padding_check *check, const sf_view *view, sf_range *need,
                         sf_failure *failure);

/** Judge the zeros without reading anything, for a caller that knows where the archive started and
 * cannot go back. Returns 0 for padding, or a failure with SF_CLASS_DAMAGE. */
int sf_padding_judge(sf_range zeros, uint64_t archive_start, bool starts_in_member,
                     sf_failure *failure);

#endif
