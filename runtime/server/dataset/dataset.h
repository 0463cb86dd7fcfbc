/* A dataset is a list of shards, and what is known of them: their sizes, and perhaps an index.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0 when it is
 * done, a negative cause, or SF_PENDING: call it again after the dataset's waker is called. */
#ifndef SF_RUNTIME_SERVER_DATASET_DATASET_H
#define SF_RUNTIME_SERVER_DATASET_DATASET_H

#include "io/formats/values/filter.h"
#include "io/index/indexer.h"
#include "io/parquet/column_search.h"
#include "io/parquet/row_ids.h"
#include "io/parquet/run_cache.h"
#include "io/shard/inspection.h"
#include "io/shard/path_search.h"
#include "runtime/ipc/protocol.h"
#include "runtime/server/dataset/discovery.h"
#include "runtime/server/dataset/index_loader.h"
#include "runtime/server/dataset/index_reader.h"

typedef struct {
    const sf_dataset_spec *spec;
    sf_waker waker;
    uint32_t counts_missed; /* of the files in the cache, by the count under way */
    bool has_kept_count;
    sf_tenant tenant;
    sf_tenant anonymous; /* for hosts that the caller did not name, which get no headers */
    sf_access anonymous_access;
    sf_shard *shard_files; /* the shards, then the files of the given index */

    uint64_t cache_bytes;
    uint32_t order_version;
    sf_adjacency adjacency;

    sf_discovery discovery;
    sf_inspection *inspection;
    sf_index_loader given;         /* reads the index or the counts that the user gave */
    sf_indexer *indexer;           /* makes an index on demand */
    sf_index made;                 /* its result, until index_reader takes it over */
    sf_index_reader *index_reader; /* NULL until there is an index, which may be in mid-run */

    sf_filter *filter; /* NULL if there is none */
    sf_path_search *path_search;
    bool filter_is_checked;
    /* Parquet has these in place of an index. They are NULL until sf_dataset_open_parquet(). */
    struct {
        sf_footers *footers;
        sf_row_ids *ids;
        sf_run_cache *runs;
        sf_column_search column_search;
    } parquet;
} sf_dataset;

/** Open the stream's `nth` dataset. Its tenant is a copy of `tenant`, with the access and the spool
 * folder from `stream`, which must outlive it. The dataset must not be moved afterwards. Returns
 * false if memory is short; close the dataset in either case. */
bool sf_dataset_open(sf_dataset *dataset, const sf_stream_spec *stream, uint32_t nth,
                     sf_tenant tenant, sf_waker waker);
/** Cancel what is under way, and free everything. A zeroed dataset may be closed. */
void sf_dataset_close(sf_dataset *dataset);

/** Find the sizes and the format, and read the index that was given. The functions below need it to
 * be done. */
int sf_dataset_discover(sf_dataset *dataset, sf_failure *failure);

/** The format of all its shards, or SF_CONTAINER_UNKNOWN while discovery has not found that. */
static inline sf_container sf_dataset_container(const sf_dataset *dataset)
{
    return dataset->shard_files->type.container;
}

/** Whether only a scan can give a window's table, since no index or footer has the buckets. */
static inline bool sf_dataset_has_buckets(const sf_dataset *dataset)
{
    return sf_filter_buckets(dataset->filter) != NULL;
}

/** The fields that a sample must have, in the form that suits the format. */
static inline const char *sf_dataset_required(const sf_dataset *dataset)
{
    return sf_dataset_requirement(dataset->spec, sf_dataset_container(dataset));
}

/** Get a dataset of Parquet ready to be read, unless it is. Its fingerprints must have been read.
 * `datasets` is how many share the memory for footers. */
int sf_dataset_open_parquet(sf_dataset *dataset, uint32_t datasets, sf_failure *failure);

/** Fail if a path of the filter is unknown. The fingerprints must have been read, and a dataset of
 * Parquet must be open. */
int sf_dataset_check_filter(sf_dataset *dataset, sf_failure *failure);

/** Whether the index that was given is not used, because it lacks the outcome of the filter. */
static inline bool sf_dataset_ignores_index(const sf_dataset *dataset)
{
    const sf_index_entry *entries = dataset->given.index.entries;
    return entries && dataset->filter && entries->filter_hash != sf_filter_hash(dataset->filter);
}

/** Look for unsorted and nested tars, unless there is an index, whose making has checked every
 * sample. */
int sf_dataset_inspect(sf_dataset *dataset, sf_failure *failure);

/** Whether discovery or the inspection has seen a member that is a tar. */
static inline bool sf_dataset_is_nested(const sf_dataset *dataset)
{
    return dataset->discovery.nested ||
           (dataset->inspection && sf_inspection_saw_nested(dataset->inspection));
}

/** Whether samples may be left out before the weave. */
static inline bool sf_dataset_may_skip(const sf_dataset *dataset)
{
    return *dataset->spec->requirement || dataset->filter || dataset->tenant.damages;
}

/** Keep few idle spools, because each shard will be read through only once in a pass. */
void sf_dataset_expect_whole_shards(sf_dataset *dataset);

/** Whether the dataset is local or small enough to be read through for the sake of its counts. */
bool sf_dataset_can_be_read_through(const sf_dataset *dataset);
/** Whether the dataset has an index, or can be given one. */
bool sf_dataset_can_be_indexed(const sf_dataset *dataset);
/** Make sure that there is an index_reader, by indexing the shards if need be. If they cannot be
 * indexed on demand, fails with SF_CAUSE_SETTING and a text that starts with `purpose`.
 */
int sf_dataset_index(sf_dataset *dataset, const char *purpose, sf_failure *failure);

/** The samples of a pass according to the user's files of counts, or 0 if those do not tell. */
uint64_t sf_dataset_stated_samples(const sf_dataset *dataset);
/** A hash of the fingerprints, the required fields and the filter. With the shards' sizes and
 * versions, it says which samples a scan finds. The fingerprints must have been read. */
uint64_t sf_dataset_scan_key(const sf_dataset *dataset);
/** Keep in the cache what the scans of a whole pass have added up to, or delete that. */
void sf_dataset_keep_count(sf_dataset *dataset, uint64_t kept, uint64_t skipped, bool is_damaged);
void sf_dataset_forget_count(sf_dataset *dataset);
/** Count the samples of a pass. Unless the cache knows them, that may take an index, and then it
 * can fail as sf_dataset_index() does. */
int sf_dataset_count(sf_dataset *dataset, uint64_t *samples, sf_failure *failure);

#endif
