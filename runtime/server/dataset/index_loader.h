/* Reads what a user gave as the index: the head of an index file, or files with counts. It runs on
 * the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_INDEX_LOADER_H
#define SF_RUNTIME_SERVER_DATASET_INDEX_LOADER_H

#include "io/index/counts.h"
#include "io/index/index_file.h"
#include "io/shard/probe.h"

typedef struct {
    /* The owner sets these, and zeroes all other members. */
    sf_shard *files;
    uint32_t file_count;
    const sf_shard *shards; /* with their sizes */
    uint32_t shard_count;
    sf_waker waker;

    /* When reading is done, one of these is set. */
    sf_index index; /* without its tables */
    uint64_t stated_samples;

    /* The work in progress. */
    bool started, done;
    sf_failure failure;
    sf_probe *probe;
    sf_counts *counts;
    struct sf_download *downloads;
    uint32_t downloading;
} sf_index_loader;

/** Returns 0 when reading is done, a negative cause, or SF_PENDING: call it again after the waker
 * is called. */
int sf_index_loader_read(sf_index_loader *loader, sf_failure *failure);
/** Cancel what is under way, and free the results. A zeroed loader may be closed. */
void sf_index_loader_close(sf_index_loader *loader);

#endif
