/* Files that name shards: text with a URL on each line, and the JSON of wids. */
#ifndef SF_IO_LOCATIONS_LIST_FILE_H
#define SF_IO_LOCATIONS_LIST_FILE_H

#include "io/locations/shard_list.h"

/** Append the locations that the list at `location` names. They may still be globs or folders.
 * *has_counts tells whether the file can serve as their index. Returns 0 or a negative cause. */
int sf_list_file_parse(const char *location, const char *data, size_t bytes, sf_shard_list *list,
                       bool *has_counts, sf_failure *failure);

#endif
