#include "io/glob.h"

#include "io/format.h"
#include "io/pattern.h"
#include "io/url.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static bool is_any_depth(const char *glob)
{
    return sf_starts_with(glob, "**") && (!glob[2] || glob[2] == '/');
}

/* The first components of both. */
static bool component_matches(const char *glob, const char *path)
{
    char texts[2][1025];
    snprintf(texts[0], sizeof texts[0], "%.*s", (int)strcspn(glob, "/"), glob);
    snprintf(texts[1], sizeof texts[1], "%.*s", (int)strcspn(path, "/"), path);
    return strcmp(texts[0], texts[1]) == 0 ||
           (*texts[1] && fnmatch(texts[0], texts[1], FNM_PERIOD | FNM_NOESCAPE) == 0);
}

bool sf_glob_matches(const char *glob, const char *path)
{
    const char *glob_slash = strchr(glob, '/');
    const char *path_slash = strchr(path, '/');
    if (is_any_depth(glob))
        return sf_glob_matches(glob_slash ? glob_slash + 1 : "*", path) ||
               (path_slash && *path != '.' && sf_glob_matches(glob, path_slash + 1));
    if (!component_matches(glob, path) || !glob_slash != !path_slash)
        return false;
    return !glob_slash || sf_glob_matches(glob_slash + 1, path_slash + 1);
}

bool sf_glob_is_folders_shard(const char *rest)
{
    return *rest != '.' && !strchr(rest, '/') && sf_name_is_shard(rest);
}

int sf_glob_fail_empty(const char *location, bool is_folder, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SOURCE, "%s: %s", sf_url_redact(location).text,
                   is_folder ? "the folder has no shard, such as a .tar or .tar.gz file; for those "
                               "in its subfolders, add /**/*.tar"
                             : "no file matches");
}

typedef struct {
    sf_strings *found;
    sf_failure *failure;
    char path[PATH_MAX]; /* ends in a slash wherever a folder is meant */
} walk;

static int follow(walk *w, size_t bytes, const char *glob);

static int follow_name(walk *w, size_t bytes, const char *name, int name_bytes, const char *rest)
{
    size_t room = sizeof w->path - bytes;
    size_t added =
        (size_t)snprintf(w->path + bytes, room, "%.*s%s", name_bytes, name, rest ? "/" : "");
    struct stat info;
    if (added >= room)
        return sf_fail_errno(w->failure, ENAMETOOLONG, "%.300s", w->path);
    if (rest)
        return follow(w, bytes + added, rest);
    /* A broken link stays, to be reported as the missing shard that it is. */
    if (lstat(w->path, &info) < 0 || (stat(w->path, &info) == 0 && S_ISDIR(info.st_mode)))
        return 0;
    if (sf_pattern_check_total(w->found->count + 1, 0, w->failure) < 0)
        return SF_CAUSE_SETTING;
    return sf_strings_adopt(w->found, strdup(w->path)) ? 0 : sf_fail_memory(w->failure);
}

/* `glob` is NULL for a folder's shards. */
static int follow_entry(walk *w, size_t bytes, DIR *folder, const char *name, const char *glob)
{
    int name_bytes = (int)strlen(name);
    const char *slash = glob ? strchr(glob, '/') : NULL;
    struct stat info;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 0;
    if (glob && is_any_depth(glob)) { /* not through links, which may form a loop */
        bool descends = *name != '.' &&
                        fstatat(dirfd(folder), name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                        S_ISDIR(info.st_mode);
        return descends ? follow_name(w, bytes, name, name_bytes, glob) : 0;
    }
    bool matches = glob ? component_matches(glob, name) : sf_glob_is_folders_shard(name);
    return matches ? follow_name(w, bytes, name, name_bytes, slash ? slash + 1 : NULL) : 0;
}

/* Go on from the folder that the first `bytes` of w->path name. */
static int follow(walk *w, size_t bytes, const char *glob)
{
    const char *slash = glob ? strchr(glob, '/') : NULL;
    size_t own_bytes = glob ? strcspn(glob, "/") : 0;
    if (glob && !*glob)
        return follow(w, bytes, NULL);
    if (glob && sf_glob_literal_bytes(glob) >= own_bytes)
        return follow_name(w, bytes, glob, (int)own_bytes, slash ? slash + 1 : NULL);
    int rc = glob && is_any_depth(glob) ? follow(w, bytes, slash ? slash + 1 : "*") : 0;
    w->path[bytes] = 0;
    DIR *folder = rc == 0 ? opendir(w->path) : NULL;
    if (rc < 0 || (!folder && (errno == ENOENT || errno == ENOTDIR)))
        return rc;
    /* A folder that cannot be read in full would silently lack shards. */
    for (const struct dirent *entry; folder && rc == 0 && (errno = 0, entry = readdir(folder));)
        rc = follow_entry(w, bytes, folder, entry->d_name, glob);
    if (rc == 0 && errno)
        rc = sf_fail(w->failure, SF_CAUSE_SOURCE, "cannot list %.*s: %s", (int)sf_min(bytes, 400),
                     w->path, strerror(errno));
    if (folder)
        closedir(folder);
    return rc;
}

int sf_glob_local(const char *path, sf_strings *found, sf_failure *failure)
{
    struct stat info;
    bool is_wild = sf_glob_is_wild(path);
    /* Most paths are plainly shards, and there may be a million. */
    bool exists = (is_wild || !sf_name_is_shard(path)) && stat(path, &info) == 0;
    if (exists ? !S_ISDIR(info.st_mode) : !is_wild)
        return sf_strings_adopt(found, strdup(path)) ? 0 : sf_fail_memory(failure);

    walk w = {.found = found, .failure = failure, .path = "/"};
    size_t first = found->count;
    size_t bytes = strlen(path);
    while (bytes > 0 && path[bytes - 1] == '/')
        bytes--;
    int rc = exists ? follow_name(&w, 0, path, (int)bytes, "") : follow(&w, 1, path + 1);
    if (rc == 0 && found->count == first)
        return sf_glob_fail_empty(path, exists, failure);
    if (rc == 0)
        qsort((void *)(found->items + first), found->count - first, sizeof(char *),
              sf_strings_compare);
    return rc;
}
