/* Appends to a spool's file in the background, so that the control thread does not wait for the
 * disk. Call these functions on the reactor's thread. */
#ifndef SF_IO_CACHE_SPOOL_WRITER_H
#define SF_IO_CACHE_SPOOL_WRITER_H

#include "io/cache/spool_file.h"
#include "io/requests/pool.h"

typedef struct sf_spool_writer sf_spool_writer;

typedef struct {
    uint64_t written_bytes, queued_bytes;
    uint64_t free_bytes; /* on the disk, after the latest write */
    int error;          /* the errno of a write that failed, after which nothing is written; or 0 */
    const char *folder; /* that the latest write went to */
} sf_spool_progress;

/** `progressed` is called from the reactor after each write. `folder` is copied, and may be NULL.
 * Returns NULL if memory is short. */
sf_spool_writer *sf_spool_writer_open(sf_pool *pool, const char *folder, sf_waker progressed);
/** Drop what is queued, and free the file in the background once it has been returned. */
void sf_spool_writer_close(sf_spool_writer *writer);

/** Queue a copy of the bytes. */
void sf_spool_writer_append(sf_spool_writer *writer, const uint8_t *data, uint64_t bytes);

/** Whether so much is queued in all spools together that the heap is at risk. Whoever has much to
 * append should then look again in SF_SPOOL_LAG_MS. */
bool sf_spool_writers_lag(void);
#define SF_SPOOL_LAG_MS 10

sf_spool_progress sf_spool_writer_progress(const sf_spool_writer *writer);
/** The file, of which any thread may read the written bytes until it is returned. That may be after
 * the writer has been closed. */
const sf_spool_file *sf_spool_writer_lend_file(sf_spool_writer *writer);
void sf_spool_writer_return_file(sf_spool_writer *writer);

#endif
