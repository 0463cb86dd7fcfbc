/* What each of some locations turned out to be, and the files that it stands for. Which of those
 * files are shards is decided later, in data_files.h and repository.h. */
#ifndef SF_IO_LOCATIONS_MATCHES_H
#define SF_IO_LOCATIONS_MATCHES_H

#include "io/locations/shard_list.h"

typedef enum {
    SF_MATCH_FILE,   /* has the file itself, which need not exist */
    SF_MATCH_GLOB,   /* has the matching files, which may be none */
    SF_MATCH_FOLDER, /* has the folder itself, with a slash at its end, and then its own files */
} sf_match_kind;

typedef struct {
    uint32_t kind;
    uint32_t first; /* its files end where those of the next match begin */
} sf_match;

/** All zero is empty. */
typedef struct {
    sf_match *each;
    size_t count, capacity;
    sf_shard_list files;
} sf_matches;

/** Begin a match, to which the files that are added next belong. Returns 0 or a negative cause. */
int sf_matches_begin(sf_matches *matches, sf_match_kind kind, sf_failure *failure);
/** Append a match of SF_MATCH_FILE with a copy of the location. Returns 0 or a negative cause. */
int sf_matches_add_file(sf_matches *matches, const char *location, sf_hint hint,
                        sf_failure *failure);
size_t sf_matches_file_count(const sf_matches *matches, size_t nth);
/** Move the files of a match to the end of `files`. Returns 0 or a negative cause. */
int sf_matches_take(sf_matches *matches, size_t nth, sf_shard_list *files, sf_failure *failure);
void sf_matches_free(sf_matches *matches);

/** Serialise the matches for another process. The caller frees the block. Returns NULL if memory is
 * short. */
char *sf_matches_pack(const sf_matches *matches, size_t *bytes);
/** Fill empty `matches` from a block that holds `count` of them. Returns 0 or a negative cause. */
int sf_matches_unpack(sf_matches *matches, size_t count, const char *block, size_t bytes,
                      sf_failure *failure);

#endif
