/* What is read of a dataset before its order is known: each shard's size, the fingerprints of a few
 * shards, and how large the first samples are. */
#ifndef SF_RUNTIME_SERVER_DATASET_DISCOVERY_H
#define SF_RUNTIME_SERVER_DATASET_DISCOVERY_H

#include "io/requests/probe.h"
#include "io/shard/fingerprinter.h"
#include "io/shard/window_load.h"

/* Of remote shards, before sizes that were found earlier are used again. */
#define SF_RECHECKED_SHARDS 16

/** The read of one shard's fingerprint. */
typedef struct {
    struct sf_discovery *discovery;
    sf_fingerprinter *fingerprinter;
    bool head_only;
} sf_discovery_read;

/** Set the first group, and zero the rest. */
typedef struct sf_discovery {
    sf_shard *shard_files;
    uint32_t shards;
    const char *cache_folder; /* may be empty */
    sf_adjacency *adjacency;
    uint32_t fingerprint_count; /* from 1 to `shards`, and at most SF_MAX_DATASET_FINGERPRINTS */
    sf_waker waker;

    bool has_pipes, has_compressed_names;
    bool has_sizes;
    sf_shard_fingerprint fingerprints[SF_MAX_DATASET_FINGERPRINTS];
    uint64_t total_bytes;     /* as they are stored; a pipe has none */
    uint64_t sample_bytes;    /* the mean over the dataset's head, once that is read */
    sf_failure cache_failure; /* if sizes or an index could not be stored */
    bool nested;              /* a member of the head is a tar */

    sf_failure
        failure; /* may come late, since sizes from the cache are checked in the background */
    sf_probe *probe, *recheck;
    bool is_listed, sizes_from_cache;
    sf_load *load;
    uint32_t head_shard;
    sf_discovery_read reads[SF_MAX_DATASET_FINGERPRINTS];
    uint32_t reads_started, reads_under_way, failed_shard;
} sf_discovery;

/* Each returns 0, SF_PENDING or a negative cause. The others need the sizes. */
int sf_discovery_sizes(sf_discovery *discovery, sf_failure *failure);
/** Those shards that have content.unchecked are compared with it. */
int sf_discovery_fingerprints(sf_discovery *discovery, sf_failure *failure);
int sf_discovery_head(sf_discovery *discovery, sf_failure *failure);

/** Whether shards cannot be cut into pieces, by the rule in docs/order.md. It needs the head, or an
 * index. */
bool sf_discovery_needs_whole_shards(const sf_discovery *discovery);

/** The failure of a dataset without samples. */
int sf_discovery_fail_empty(const sf_discovery *discovery, sf_failure *failure);
/** After a shard has failed, which may have changed: make the next survey ask the shards. */
void sf_discovery_distrust_cache(sf_discovery *discovery);
/** Cancels what is under way. */
void sf_discovery_stop(sf_discovery *discovery);

#endif
