/* Globs and folders. As in a shell, "*", "?" and "[...]" stay within a component, "**" stands for
 * any number of folders, and none of them matches a name that starts with a dot. */
#ifndef SF_IO_LOCATIONS_GLOB_H
#define SF_IO_LOCATIONS_GLOB_H

#include "io/base/failure.h"
#include "io/base/vector.h"

/** How much of the path comes before any wildcard. */
static inline size_t sf_glob_literal_bytes(const char *path)
{
    return strcspn(path, "*?[");
}

static inline bool sf_glob_is_wild(const char *path)
{
    return path[sf_glob_literal_bytes(path)] != 0;
}

bool sf_glob_matches(const char *glob, const char *path);

/** Whether the rest of a path, after its folder's name and slash, is one of that folder's shards.
 * Those of its subfolders are not: they may well be other splits. */
bool sf_glob_is_folders_shard(const char *rest);

/** The failure of a glob or a folder, named by its location, that stands for no shard. */
int sf_glob_fail_empty(const char *location, bool is_folder, sf_failure *failure);

/** sf_glob_literal_bytes() of an absolute path, in which a file or folder that has exactly a
 * component's name is no wildcard. */
size_t sf_glob_local_literal_bytes(const char *path);

/** Append the files that an absolute path stands for, sorted by their bytes: itself, a folder's
 * shards, or a glob's matches. */
int sf_glob_local(const char *path, sf_strings *found, sf_failure *failure);

#endif
