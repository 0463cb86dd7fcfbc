/* A dataset's index in use. It answers what a scan of the shards would, and fetches a shard's table
 * when that is first needed. Functions that return int give 0, SF_PENDING or a negative cause. */
#ifndef SF_RUNTIME_SERVER_DATASET_INDEX_READER_H
#define SF_RUNTIME_SERVER_DATASET_INDEX_READER_H

#include "io/formats/tar/scan.h"
#include "io/index/index_file.h"
#include "sampler/order.h"

typedef struct sf_index_reader sf_index_reader;

/** Takes over the arrays of `index`, on failure too. Its tables are either all there, or all NULL
 * and lie in `file`. Returns NULL if memory is short. */
sf_index_reader *sf_index_reader_open(sf_index *index, sf_shard *file, const char *requirement,
                                      sf_waker waker);
/** Takes NULL. */
void sf_index_reader_close(sf_index_reader *index_reader);

/** All samples, whatever fields they have. Ids count them in storage order. */
uint64_t sf_index_reader_samples(const sf_index_reader *index_reader);
/** Those that meet the requirement and lie beside no damage. This may read every table. */
int sf_index_reader_count_kept(sf_index_reader *index_reader, uint64_t *samples,
                               sf_failure *failure);
/** The shards that start with damage, each of which counts as losing a sample. */
uint32_t sf_index_reader_damaged_starts(const sf_index_reader *index_reader);

typedef struct {
    uint32_t shard;
    sf_range range;
    bool kept; /* it meets the requirement */
    /* Another sample's header stands right after it, in a plain shard. If that has become zeros,
     * they may have begun inside this sample. */
    bool is_followed;
} sf_sample_location;

/** Look up a sample. Its shard's table stays in memory from then on. */
int sf_index_reader_sample(sf_index_reader *index_reader, uint64_t id, sf_sample_location *listing,
                           sf_failure *failure);
/** The id of the sample that starts at `offset` in a shard. */
int sf_index_reader_find_id(sf_index_reader *index_reader, uint32_t shard, uint64_t offset,
                            uint64_t *id, sf_failure *failure);
/** The mean size of the dataset's first samples, of which there must be one. */
int sf_index_reader_head(sf_index_reader *index_reader, uint64_t *sample_bytes,
                         sf_failure *failure);

/** What a scan by `plan` would find in `piece`, which is of the same order in every call. With
 * `origin` the spans are filled too, and count from there. Without, a piece needs only what is kept
 * of a table after its first use. */
int sf_index_reader_window(sf_index_reader *index_reader, const sf_order *order,
                           const sf_piece *piece, const sf_scan_plan *plan, sf_scan_result *result,
                           uint64_t *origin, sf_failure *failure);

#endif
