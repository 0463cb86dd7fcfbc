/* Globs and folders. As in a shell, "*", "?" and "[...]" stay within a component, "**" stands for
 * any number of folders, and none of them matches a name that starts with a dot. */
#ifndef SF_IO_LOCATIONS_GLOB_H
#define SF_IO_LOCATIONS_GLOB_H

#include "io/locations/matches.h"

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

/** Whether a path, relative to a folder, is one of the files of that folder's match: it lies in no
 * subfolder, and is named like a shard or may declare configs. */
bool sf_glob_is_folders_file(const char *rest);

/** Like sf_glob_literal_bytes(), for an absolute local path. A component is taken literally if a
 * file or folder has exactly that name. */
size_t sf_glob_local_literal_bytes(const char *path);

/** Append the match of an absolute path, with its files in byte order. Returns 0 or a negative
 * cause. */
int sf_glob_local(const char *path, sf_matches *matches, sf_failure *failure);

#endif
