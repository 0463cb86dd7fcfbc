/* Parses the JSON files in which other tools record how many samples each shard has. These
 * functions do no I/O, and those that return int give 0 or a negative cause. */
#ifndef SF_IO_INDEX_COUNTS_H
#define SF_IO_INDEX_COUNTS_H

#include "io/requests/pool.h"

/** Shards' counts by their names. */
typedef struct json_t sf_counts;

/** Add a file's counts to *counts, which starts as NULL. Errors do not name the file. */
int sf_counts_add(sf_counts **counts, const char *location, const uint8_t *text, size_t bytes,
                  sf_failure *failure);
/** Add up the samples of all `shards`. It fails if one of them is not listed. */
int sf_counts_sum(const sf_counts *counts, const sf_shard *shards, uint32_t count,
                  uint64_t *samples, sf_failure *failure);
void sf_counts_free(sf_counts *counts);

#endif
