/* An index under construction, as one file for each shard in the folder FILE.parts. Each fragment
 * is itself an index of one shard, and appears in one step. So a run can be interrupted and
 * continued, and several processes can share the work without locks.
 * These functions block on the disk. They keep no state apart from the files. */
#ifndef SF_IO_INDEX_FRAGMENTS_H
#define SF_IO_INDEX_FRAGMENTS_H

#include "io/formats/values/filter.h"
#include "io/index/index_file.h"

#include <limits.h>

typedef struct {
    const char *index_path; /* borrowed */
    const sf_shard *shards; /* borrowed, with their sizes and versions known */
    uint32_t count;
    const sf_filter *filter; /* borrowed, or NULL */
    char folder[PATH_MAX];
} sf_fragments;

enum {
    SF_FRAGMENTS_MISSING = 1
};

/** Touches no file, and needs no closing. Returns 0, or a negative cause if the path is too long.
 */
int sf_fragments_init(sf_fragments *fragments, const char *index_path, const sf_shard *shards,
                      uint32_t count, const sf_filter *filter, sf_failure *failure);

/** Call this before the first save. Returns 0, also if the folder exists, or a negative cause. */
int sf_fragments_make_folder(const sf_fragments *fragments, sf_failure *failure);

/** Whether there is a valid fragment for this version of the shard, and for this filter. */
bool sf_fragments_has(const sf_fragments *fragments, uint32_t shard);

/** The caller keeps `table`. Returns 0 or a negative cause. */
int sf_fragments_save(const sf_fragments *fragments, uint32_t shard, const sf_index_entry *entry,
                      uint8_t *table, sf_failure *failure);

/** Write the whole index in one step, set *samples to its number of samples, remove the folder, and
 * return 0. Returns SF_FRAGMENTS_MISSING if a fragment is not there yet, or if another process has
 * merged and removed them meanwhile. It fails if no sample has one of the filter's paths. After a
 * negative cause the fragments stay. */
int sf_fragments_merge(const sf_fragments *fragments, uint64_t *samples, sf_failure *failure);

#endif
