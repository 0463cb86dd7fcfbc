/* Files that name shards: text with a URL on each line, and the JSON of wids. */
#ifndef SF_IO_LOCATIONS_LIST_FILE_H
#define SF_IO_LOCATIONS_LIST_FILE_H

#include "io/locations/shard_list.h"

/* So much of a .json file is read to tell whether it is a list. */
#define SF_LIST_HEAD_BYTES (256 * SF_KIB)

/** Whether a .json file is meant as a shard, by its first SF_LIST_HEAD_BYTES or all of a shorter
 * one. A short file with one object may be either a row or a faulty list, and `expects_data`
 * decides. */
bool sf_list_file_is_data(const char *head, size_t bytes, bool expects_data);

/** Append the locations that the list at `location` names. They may still be globs or folders.
 * *has_counts tells whether the file can serve as their index. Returns 0 or a negative cause. */
int sf_list_file_parse(const char *location, const char *data, size_t bytes, sf_shard_list *list,
                       bool *has_counts, sf_failure *failure);

#endif
