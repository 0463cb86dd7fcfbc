/* Keeps the tables of a whole pass as a file in the cache folder. It is decoded and encoded on the
 * CPU pool, since it can have tens of megabytes. A file that is missing, damaged or cannot be
 * written costs only bytes. Call these functions on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_TABLE_CACHE_H
#define SF_RUNTIME_SERVER_DATASET_TABLE_CACHE_H

#include "io/cache/cache_files.h"
#include "io/requests/pool.h"
#include "runtime/server/dataset/table_store.h"

typedef struct {
    /* The owner sets these, and zeroes all other members. */
    sf_table_store *store;
    sf_pool *pool;
    const char *folder;
    sf_waker waker; /* is called when reading has ended */

    enum {
        SF_TABLE_CACHE_UNUSED,  /* no file is read or written any more */
        SF_TABLE_CACHE_READING, /* another thread fills the store, so nobody else may touch it */
        SF_TABLE_CACHE_MISSING, /* there was no valid file */
        SF_TABLE_CACHE_WRITING, /* the store is frozen */
        SF_TABLE_CACHE_KEPT,
    } state;
    char *path;
    sf_cache_files files;

    /* These belong to the job while there is one. */
    sf_job job;
    uint8_t *file;
    size_t file_bytes;
} sf_table_cache;

/** Start to fill the empty store from the file at `path`. With an empty path the cache is unused.
 */
void sf_table_cache_read(sf_table_cache *table_cache, const char *path);
/** Start to write the store, which must be complete. The cache must be SF_TABLE_CACHE_MISSING. */
void sf_table_cache_write(sf_table_cache *table_cache);
/** Delete the file and close the cache, because its tables have turned out to be wrong. */
void sf_table_cache_discard(sf_table_cache *table_cache);
/** Stop reading. A file that is being written is finished. A zeroed cache may be closed. */
void sf_table_cache_close(sf_table_cache *table_cache);

#endif
