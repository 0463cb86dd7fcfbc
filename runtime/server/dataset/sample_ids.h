/* Finds a dataset's samples by their ids, which count them in storage order. For Parquet the
 * footers tell that, and for the other formats an index does.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, a negative
 * cause, or SF_PENDING: call it again after the dataset's waker is called. */
#ifndef SF_RUNTIME_SERVER_DATASET_SAMPLE_IDS_H
#define SF_RUNTIME_SERVER_DATASET_SAMPLE_IDS_H

#include "runtime/server/dataset/dataset.h"

/** Number the samples, which the other functions need. It can fail as sf_dataset_index() does. */
int sf_sample_ids_make(sf_dataset *dataset, const char *purpose, sf_failure *failure);

/** The number of all samples, whether or not they are kept. It is 0 until they are numbered. */
uint64_t sf_sample_ids_count(const sf_dataset *dataset);
/** Count the samples that are not left out before the weave. */
int sf_sample_ids_count_kept(sf_dataset *dataset, uint64_t *samples, sf_failure *failure);
/** Find out whether a sample is one of those, once they have been counted. */
int sf_sample_ids_is_kept(sf_dataset *dataset, uint64_t id, bool *is_kept, sf_failure *failure);

/** Find a sample's bytes. */
int sf_sample_ids_locate(sf_dataset *dataset, uint64_t id, sf_sample_location *location,
                         sf_failure *failure);
/** The id for the descriptor of the sample at `offset` in a shard. For Parquet it is that of the
 * file's first row, since a record has the number of its own. */
int sf_sample_ids_for_descriptor(sf_dataset *dataset, uint32_t shard, uint64_t offset, uint64_t *id,
                                 sf_failure *failure);

#endif
