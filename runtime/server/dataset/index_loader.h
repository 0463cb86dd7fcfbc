/* Reads what a user gave as the index: the head of one, or files with counts. */
#ifndef SF_RUNTIME_SERVER_DATASET_INDEX_LOADER_H
#define SF_RUNTIME_SERVER_DATASET_INDEX_LOADER_H

#include "io/index/counts.h"
#include "io/index/index_file.h"
#include "io/requests/probe.h"

/** Set the first group, and zero the rest. */
typedef struct {
    sf_shard *files;
    uint32_t file_count;
    const sf_shard *shards; /* with their sizes */
    uint32_t shard_count;
    sf_waker waker;

    /* When it is done, one of these is set. */
    sf_index index; /* without its tables */
    uint64_t stated_samples;

    bool started, done;
    sf_failure failure;
    sf_probe *probe;
    sf_counts *counts;
    struct sf_download *downloads;
    uint32_t downloading;
} sf_index_loader;

/** Returns 0, SF_PENDING or a negative cause. */
int sf_index_loader_read(sf_index_loader *given, sf_failure *failure);
/** Cancels what is under way. Does nothing to a zeroed one. */
void sf_index_loader_close(sf_index_loader *given);

#endif
