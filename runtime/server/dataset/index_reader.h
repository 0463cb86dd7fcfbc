/* Reads a dataset's index. It gives the answers that a scan of the shards would, and fetches a
 * shard's table when that is first needed.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, a negative
 * cause, or SF_PENDING: call it again after the reader's waker is called. */
#ifndef SF_RUNTIME_SERVER_DATASET_INDEX_READER_H
#define SF_RUNTIME_SERVER_DATASET_INDEX_READER_H

#include "io/formats/sample_table.h"
#include "io/index/index_file.h"
#include "sampler/order.h"

typedef struct sf_index_reader sf_index_reader;

/** Takes over the arrays of `index`, on failure too. Either the index has all of its tables, or it
 * has none and they are fetched from `file`. `file` and `requirement` must outlive the reader.
 * If the entries have a filter_hash, the samples which that filter dropped are left out.
 * Returns NULL if memory is short. */
sf_index_reader *sf_index_reader_open(sf_index *index, sf_shard *file, const char *requirement,
                                      sf_waker waker);
/** Cancel the fetches and free the reader, which may be NULL. */
void sf_index_reader_close(sf_index_reader *index_reader);

/** The number of all samples, whatever fields they have. Ids count them in storage order. */
uint64_t sf_index_reader_samples(const sf_index_reader *index_reader);
/** Count the samples that meet the requirement, pass the filter and are not next to damage. This
 * may read every table. */
int sf_index_reader_count_kept(sf_index_reader *index_reader, uint64_t *samples,
                               sf_failure *failure);
/** How many shards start with damage. Each counts as losing one sample. */
uint32_t sf_index_reader_damaged_starts(const sf_index_reader *index_reader);

typedef struct {
    uint32_t shard;
    sf_range range;
    bool kept; /* the sample meets the requirement and passes the filter */
    /* In an uncompressed shard, another sample starts right after this one. If the client finds
     * zeros there, the shard is damaged, perhaps from inside this sample on. */
    bool is_followed;
    struct sf_spool *spool; /* that has the range, for a row of Parquet; it is borrowed */
} sf_sample_location;

/** Look up a sample. Its shard's table stays in memory from then on. */
int sf_index_reader_sample(sf_index_reader *index_reader, uint64_t id, sf_sample_location *location,
                           sf_failure *failure);
/** The id of the sample that starts at `offset` in a shard. */
int sf_index_reader_find_id(sf_index_reader *index_reader, uint32_t shard, uint64_t offset,
                            uint64_t *id, sf_failure *failure);
/** The mean size of the dataset's first samples, of which there must be at least one. */
int sf_index_reader_head(sf_index_reader *index_reader, uint64_t *sample_bytes,
                         sf_failure *failure);

/** Fill `result` as a scan of `piece` by `plan` would. `order` must be the same in every call. If
 * `origin` is not NULL, the spans are filled too, and count from *origin; the caller frees them. A
 * piece's count alone is remembered, so it seldom needs the table again. */
int sf_index_reader_window(sf_index_reader *index_reader, const sf_order *order,
                           const sf_piece *piece, const sf_scan_plan *plan, sf_scan_result *result,
                           uint64_t *origin, sf_failure *failure);

#endif
