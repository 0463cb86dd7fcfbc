/* Reads, writes and removes a dataset's small files in the cache folder, on another thread and in
 * the sequence of the calls. An empty path stands for no file. Call these functions on the
 * reactor's thread, except where noted. */
#ifndef SF_IO_CACHE_CACHE_FILES_H
#define SF_IO_CACHE_CACHE_FILES_H

#include "io/base/fs.h"
#include "io/reactor/thread_pool.h"

/** The owner sets the first three members, and leaves the rest zero. */
typedef struct {
    const char *folder; /* may be empty */
    sf_thread_pool *threads;
    sf_waker waker; /* is called after each read or write */

    bool is_quiet; /* while the owner sets this, the writes that it asks for may fail unseen */

    sf_failure failure;         /* of a write, for a warning */
    struct sf_file_task *tasks; /* those that are done come first, and are reads yet to be taken */
} sf_cache_files;

/** Returns 0 with *data, which the caller frees and which is NULL if the file is missing; or
 * SF_PENDING. */
int sf_cache_files_read(sf_cache_files *files, const char *path, uint8_t **data, size_t *bytes);
/** `write` runs at once, into memory. */
void sf_cache_files_write(sf_cache_files *files, const char *path, sf_fs_writer *write,
                          const void *content);
void sf_cache_files_remove(sf_cache_files *files, const char *path);

/** Returns SF_PENDING while any file has yet to be written, and otherwise 0. */
int sf_cache_files_flush(const sf_cache_files *files);
/** This waits for the writes that are left. */
void sf_cache_files_close(sf_cache_files *files);

/** Write a file in `folder` now. This blocks, and any thread may call it. */
void sf_cache_file_store(const char *folder, const char *path, sf_fs_writer *write,
                         const void *content, sf_failure *failure);

#endif
