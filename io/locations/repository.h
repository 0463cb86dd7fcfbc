/* Finds the shards that a folder stands for. The folder may be a repository on the Hub, a copy of
 * one, or any other folder, and has configs and splits as it has in `datasets`. */
#ifndef SF_IO_LOCATIONS_REPOSITORY_H
#define SF_IO_LOCATIONS_REPOSITORY_H

#include "io/formats/sniff.h"
#include "io/locations/matches.h"

/** Does the I/O, for local and remote locations. Both functions block, and return 0 or a negative
 * cause. */
typedef struct sf_finder {
    /** Fill empty `matches` with one match for each location. The caller frees them in any case. */
    int (*find)(struct sf_finder *self, const sf_shard_list *locations, sf_matches *matches);
    /** Read a file, of which a local one is cut off after max_bytes. The caller frees *text. */
    int (*read)(struct sf_finder *self, char *location, sf_hint hint, size_t max_bytes, char **text,
                size_t *bytes);
    sf_failure *failure; /* which both fill */
} sf_finder;

/** What the user has asked for. */
typedef struct {
    const char *config, *split; /* or NULL */
    sf_container format;        /* or SF_CONTAINER_UNKNOWN */
} sf_repository_choice;

/** Append the shards of a folder to `shards`. `files` are those of its SF_MATCH_FOLDER, and are
 * left in no certain state. Returns 0, or a negative cause in finder->failure. */
int sf_repository_resolve(sf_finder *finder, sf_shard_list *files,
                          const sf_repository_choice *choice, sf_shard_list *shards);

#endif
