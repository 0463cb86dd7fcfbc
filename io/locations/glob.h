/* Globs and folders. As in a shell, "*", "?" and "[...]" stay within a component, "**" stands for
 * any number of folders, and none of them matches a name that starts with a dot. */
#ifndef SF_IO_LOCATIONS_GLOB_H
#define SF_IO_LOCATIONS_GLOB_H

#include "io/base/failure.h"
#include "io/base/vector.h"

/** The length of the path before its first wildcard. */
static inline size_t sf_glob_literal_bytes(const char *path)
{
    return strcspn(path, "*?[");
}

static inline bool sf_glob_is_wild(const char *path)
{
    return path[sf_glob_literal_bytes(path)] != 0;
}

bool sf_glob_matches(const char *glob, const char *path);

/** Whether a path, relative to a folder, is one of that folder's shards. Shards in subfolders do
 * not count, since they may belong to other splits. */
bool sf_glob_is_folders_shard(const char *rest);

/** Report that a glob or a folder holds no shard. Returns a negative cause. */
int sf_glob_fail_empty(const char *location, bool is_folder, sf_failure *failure);

/** Like sf_glob_literal_bytes(), for an absolute local path. A component is taken literally if a
 * file or folder has exactly that name. */
size_t sf_glob_local_literal_bytes(const char *path);

/** Append the files that an absolute path stands for, in byte order: the file itself, a folder's
 * shards, or a glob's matches. Returns 0 or a negative cause. */
int sf_glob_local(const char *path, sf_strings *found, sf_failure *failure);

#endif
