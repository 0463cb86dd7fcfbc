/* Measures the first samples of a few shards that are spread evenly over a dataset's bytes. Order 2
 * sizes its pieces by them, so that a dataset whose first shard is unusual is still cut well. An
 * index gives the same results as the scans. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_SIZE_PROBES_H
#define SF_RUNTIME_SERVER_DATASET_SIZE_PROBES_H

#include "runtime/server/dataset/dataset.h"

typedef struct {
    struct sf_size_probes *probes;
    uint32_t shard;
    bool is_done;
    sf_load *load;
} sf_size_probe;

/** Start with all members zero, and do not move it afterwards. */
typedef struct sf_size_probes {
    uint32_t count;
    sf_probe_result results[SF_MAX_PROBES + SF_EXTRA_PROBES]; /* once all are done */

    sf_dataset *dataset;
    sf_size_probe each[SF_MAX_PROBES + SF_EXTRA_PROBES];
    sf_failure failure;
    uint32_t failed_shard;
} sf_size_probes;

/** Go on with `count` probes, and any extra ones, of a dataset whose sizes are known. Returns 0
 * when all are done, a negative cause, or SF_PENDING: call it again after the dataset's waker is
 * called. */
int sf_size_probes_run(sf_size_probes *probes, sf_dataset *dataset, uint32_t count,
                       sf_failure *failure);
/** Cancel the scans that are under way. */
void sf_size_probes_close(sf_size_probes *probes);

/** Estimate the dataset's bytes over its samples, or return `fallback` if no probe has a sample. */
uint64_t sf_size_probes_mean_bytes(const sf_size_probes *probes, uint64_t fallback);

#endif
