/* What is read of a dataset before its order is known: each shard's size, their format, the
 * fingerprints of a few shards, and the size of the first samples, which are called the head.
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_DISCOVERY_H
#define SF_RUNTIME_SERVER_DATASET_DISCOVERY_H

#include "io/cache/cache_files.h"
#include "io/shard/fingerprinter.h"
#include "io/shard/format_search.h"
#include "io/shard/probe.h"
#include "io/shard/window_load.h"

/* This many remote shards are asked again before sizes that were found earlier are trusted. */
#define SF_RECHECKED_SHARDS 16

/** The read of one shard's fingerprint. */
typedef struct {
    struct sf_discovery *discovery;
    sf_fingerprinter *fingerprinter;
    bool head_only;
} sf_discovery_read;

typedef struct sf_discovery {
    /* The owner sets these, and zeroes all other members. */
    sf_shard *shard_files;
    uint32_t shards;
    sf_cache_files cache;
    sf_adjacency *adjacency;
    uint32_t fingerprint_count; /* from 1 to `shards`, and at most SF_MAX_DATASET_FINGERPRINTS */
    sf_waker waker;

    /* The results. */
    bool has_pipes, has_compressed_names;
    bool has_sizes;
    sf_shard_fingerprint fingerprints[SF_MAX_DATASET_FINGERPRINTS];
    uint64_t total_bytes;  /* as they are stored; a pipe has none */
    uint64_t sample_bytes; /* the mean over the dataset's head, once that is read */
    bool nested;           /* a member of the head is a tar */

    /* A failure may come after the sizes, since cached ones are checked in the background. */
    sf_failure failure;

    /* The work in progress. */
    sf_probe *probe, *recheck;
    sf_format_search format_search;
    bool is_listed, sizes_from_cache;
    sf_load *load;
    uint32_t head_shard;
    sf_discovery_read reads[SF_MAX_DATASET_FINGERPRINTS];
    uint32_t reads_started, reads_under_way, failed_shard;
} sf_discovery;

/* Each of these three returns 0 when it is done, a negative cause, or SF_PENDING: call it again
 * after the waker is called. The sizes must be done before the other two. */

/** Find each shard's size and version, from its listing, the metadata cache or its host. Then
 * set each shard's format, unless the owner has. */
int sf_discovery_sizes(sf_discovery *discovery, sf_failure *failure);
/** Fingerprint a few shards, and compare those that have content.unchecked with it. */
int sf_discovery_fingerprints(sf_discovery *discovery, sf_failure *failure);
/** Scan the first samples of a format that is scanned, to set sample_bytes and nested. */
int sf_discovery_head(sf_discovery *discovery, sf_failure *failure);

/** Whether shards cannot be cut into pieces, by the rule in docs/order.md. It needs the head, or an
 * index. */
bool sf_discovery_needs_whole_shards(const sf_discovery *discovery);

/** Fill in the failure of a dataset without samples, and return its cause. */
int sf_discovery_fail_empty(const sf_discovery *discovery, sf_failure *failure);
/** Delete the cached sizes if they were used, because a shard has failed and may have changed. */
void sf_discovery_distrust_cache(sf_discovery *discovery);
/** Cancel the requests that are under way. The results stay. */
void sf_discovery_stop(sf_discovery *discovery);

#endif
