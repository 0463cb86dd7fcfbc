/* Reads, writes and removes small files in the cache folder, on other threads. What is asked of one
 * path happens in the sequence of the calls, whoever asks. An empty path stands for no file. Call
 * these functions on the reactor's thread. */
#ifndef SF_IO_CACHE_CACHE_FILES_H
#define SF_IO_CACHE_CACHE_FILES_H

#include "io/base/fs.h"
#include "io/reactor/thread_pool.h"

/** The owner sets the first three members, and leaves the rest zero. It must not move afterwards.
 */
typedef struct {
    const char *folder; /* may be empty */
    sf_thread_pool *threads;
    sf_waker waker; /* is called from the reactor after each read or write, and may close this */

    sf_failure failure; /* of a write that is worth a warning */
    size_t writes;      /* and removals, that are not done yet */
} sf_cache_files;

/** Who hears of a write that fails. */
typedef enum {
    SF_CACHE_WARN, /* the owner, through `failure` */
    SF_CACHE_LOG,  /* only the log, since the user has not asked for the file */
} sf_cache_complaint;

/** Returns 0 with *data, which the caller frees and which is NULL if the file is missing; or
 * SF_PENDING. */
int sf_cache_files_read(sf_cache_files *files, const char *path, uint8_t **data, size_t *bytes);
/** `write` runs at once, into memory. */
void sf_cache_files_write(sf_cache_files *files, const char *path, sf_fs_writer *write,
                          const void *content, sf_cache_complaint complaint);
/** The same for bytes from the heap, which this takes over. Does nothing if `data` is NULL. */
void sf_cache_files_put(sf_cache_files *files, const char *path, uint8_t *data, size_t bytes,
                        sf_cache_complaint complaint);
void sf_cache_files_remove(sf_cache_files *files, const char *path);

/** Returns SF_PENDING while any of the owner's files has yet to be written, and otherwise 0. */
static inline int sf_cache_files_flush(const sf_cache_files *files)
{
    return files->writes > 0 ? SF_PENDING : 0;
}

/** The writes that are left go on without their owner. */
void sf_cache_files_close(sf_cache_files *files);

#endif
