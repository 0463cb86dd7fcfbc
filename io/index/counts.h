/* The JSON files in which other tools note how many samples each shard has. */
#ifndef SF_IO_INDEX_COUNTS_H
#define SF_IO_INDEX_COUNTS_H

#include "io/requests/pool.h"

/** Shards' counts by their names. */
typedef struct json_t sf_counts;

/** Add a file's counts to *counts, which starts as NULL. Errors do not name the file. */
int sf_counts_add(sf_counts **counts, const char *location, const uint8_t *text, size_t bytes,
                  sf_failure *failure);
/** The samples of all `shards`, each of which must be listed. */
int sf_counts_sum(const sf_counts *counts, const sf_shard *shards, uint32_t count,
                  uint64_t *samples, sf_failure *failure);
void sf_counts_free(sf_counts *counts);

#endif
