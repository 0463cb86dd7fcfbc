/* A stream's shards, and what is known of them. Functions that return int give 0, SF_PENDING or a
 * negative cause. */
#ifndef SF_RUNTIME_SERVER_DATASET_DATASET_H
#define SF_RUNTIME_SERVER_DATASET_DATASET_H

#include "io/index/indexer.h"
#include "io/shard/inspection.h"
#include "runtime/ipc/protocol.h"
#include "runtime/server/dataset/discovery.h"
#include "runtime/server/dataset/index_loader.h"
#include "runtime/server/dataset/piece_counts.h"

typedef struct {
    const sf_dataset_spec *spec;
    sf_waker waker;
    sf_tenant tenant;
    sf_tenant anonymous; /* for hosts that the caller did not name, which get no headers */
    sf_access anonymous_access;
    sf_shard *shard_files; /* the shards, then the files of the given index */

    uint64_t cache_bytes;
    sf_adjacency adjacency;

    sf_discovery discovery;
    sf_inspection *inspection;
    sf_index_loader given;
    sf_indexer *indexer;
    sf_index made;
    sf_index_reader *index_reader; /* if there is an index; it may come at any time */
    sf_piece_counts counts;
} sf_dataset;

/** `tenant` gets its access and spool folder from the stream. The dataset must not be moved
 * afterwards. Returns false if memory is short; close it in any case. */
bool sf_dataset_open(sf_dataset *dataset, const sf_stream_spec *stream, uint32_t nth,
                     sf_tenant tenant, sf_waker waker);
/** Does nothing to a zeroed one. */
void sf_dataset_close(sf_dataset *dataset);

/** Find the sizes, and read the index that was given. This comes before all else. */
int sf_dataset_discovery(sf_dataset *dataset, sf_failure *failure);

/** Look for unsorted and nested tars, unless an index has ruled on all samples. */
int sf_dataset_inspect(sf_dataset *dataset, sf_failure *failure);

/** Whether the survey or the inspection has seen a member that is a tar. */
static inline bool sf_dataset_is_nested(const sf_dataset *dataset)
{
    return dataset->discovery.nested ||
           (dataset->inspection && sf_inspection_saw_nested(dataset->inspection));
}

/** Whether samples may be left out before the weave. */
static inline bool sf_dataset_may_skip(const sf_dataset *dataset)
{
    return *dataset->spec->requirement || dataset->tenant.damages;
}

/** Each shard will be read through once a pass, so few of their spools are worth keeping. */
void sf_dataset_expect_whole_shards(sf_dataset *dataset);

/** Whether it has an index, or is local or small enough to be given one. */
bool sf_dataset_can_be_indexed(const sf_dataset *dataset);
/** Make sure of the catalog. If that cannot be, a failure of SF_CAUSE_SETTING names the `purpose`.
 */
int sf_dataset_index(sf_dataset *dataset, const char *purpose, sf_failure *failure);

/** What files with counts say that a pass delivers, or 0. */
uint64_t sf_dataset_stated_samples(const sf_dataset *dataset);
/** The samples of a pass. Fails as sf_dataset_index() does. */
int sf_dataset_count(sf_dataset *dataset, uint64_t *samples, sf_failure *failure);

#endif
