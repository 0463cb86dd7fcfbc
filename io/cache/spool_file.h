/* The bytes of a spool on disk. Spools share a few nameless files, so that thousands of them fit
 * within the limit on open descriptors. A spool is a row of extents in those files, each twice as
 * large as the one before. */
#ifndef SF_IO_CACHE_SPOOL_FILE_H
#define SF_IO_CACHE_SPOOL_FILE_H

#include "io/reactor/lent_buffer.h"

#define SF_SPOOL_EXTENTS 28

/** A zeroed one is empty. All calls block, and only one thread at a time may write or close it. */
typedef struct {
    struct {
        struct sf_shared_file *file;
        uint64_t offset;
    } extents[SF_SPOOL_EXTENTS];
    const char *folder; /* where its last extent lies, or could not be made */
} sf_spool_file;

/** Write in `folder`, or else in a temporary folder. `folder` may be NULL, and must outlive
 * `spool`. Returns false with errno set. */
bool sf_spool_file_write(sf_spool_file *spool, const char *folder, const uint8_t *data,
                         uint64_t bytes, uint64_t offset);
/** Read bytes that have been written. Any thread may call this. Returns false with errno set. */
bool sf_spool_file_read(const sf_spool_file *spool, sf_lent_buffer *lent, uint64_t bytes,
                        uint64_t offset);
/** The free space on the spool's disk, or 0 if the spool is empty. */
uint64_t sf_spool_file_free_bytes(const sf_spool_file *spool);
/** Free the spool's extents, and leave it empty. */
void sf_spool_file_close(sf_spool_file *spool);

#endif
