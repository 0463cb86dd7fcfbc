#include "io/locations/glob.h"

#include "io/locations/data_files.h"
#include "io/locations/pattern.h"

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

/* Whether the glob's first component matches the path's first component. */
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

bool sf_glob_is_folders_file(const char *rest)
{
    return !strchr(rest, '/') && sf_data_files_is_relevant(rest);
}

/* The folders that "**" has gone through, since links may form a loop. */
typedef struct trail {
    dev_t device;
    ino_t inode;
    const struct trail *outer;
} trail;

typedef struct {
    sf_strings *found;
    sf_failure *failure;
    const trail *trail;
    char path[PATH_MAX]; /* ends in a slash wherever a folder is meant */
} walk;

static int follow(walk *w, size_t bytes, const char *glob);

static bool is_absent(int number)
{
    return number == ENOENT || number == ENOTDIR;
}

/* An unreadable entry is an error, since its shards would otherwise go missing silently. */
static int fail_to_list(const walk *w, size_t bytes, int number)
{
    return sf_fail(w->failure, SF_CAUSE_SOURCE, "cannot list %.*s: %s", (int)sf_min(bytes, 400),
                   w->path, strerror(number));
}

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
    /* A broken link is kept, so that it is reported later as a missing shard. */
    if (lstat(w->path, &info) < 0)
        return is_absent(errno) ? 0 : fail_to_list(w, bytes + added, errno);
    if (stat(w->path, &info) == 0 && S_ISDIR(info.st_mode))
        return 0;
    if (sf_pattern_check_total(w->found->count + 1, 0, w->failure) < 0)
        return SF_CAUSE_SETTING;
    return sf_strings_adopt(w->found, strdup(w->path)) ? 0 : sf_fail_memory(w->failure);
}

/* A NULL `glob` selects the folder's own files. */
static int follow_entry(walk *w, size_t bytes, DIR *folder, const char *name, const char *glob)
{
    int name_bytes = (int)strlen(name);
    const char *slash = glob ? strchr(glob, '/') : NULL;
    struct stat info;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 0;
    if (glob && is_any_depth(glob)) {
        if (*name == '.')
            return 0;
        int fd = dirfd(folder);
        if (fd < 0 || fstatat(fd, name, &info, 0) < 0)
            return is_absent(errno) || errno == ELOOP ? 0 : fail_to_list(w, bytes, errno);
        return S_ISDIR(info.st_mode) ? follow_name(w, bytes, name, name_bytes, glob) : 0;
    }
    bool matches = glob ? component_matches(glob, name) : sf_glob_is_folders_file(name);
    return matches ? follow_name(w, bytes, name, name_bytes, slash ? slash + 1 : NULL) : 0;
}

static int follow_entries(walk *w, size_t bytes, const char *glob)
{
    w->path[bytes] = 0;
    DIR *folder = opendir(w->path);
    if (!folder)
        return is_absent(errno) ? 0 : fail_to_list(w, bytes, errno);
    int rc = 0;
    while (rc == 0) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            rc = errno ? fail_to_list(w, bytes, errno) : 0;
            break;
        }
        rc = follow_entry(w, bytes, folder, entry->d_name, glob);
    }
    closedir(folder);
    return rc;
}

static int follow_any_depth(walk *w, size_t bytes, const char *glob)
{
    struct stat info;
    w->path[bytes] = 0;
    if (stat(w->path, &info) < 0)
        return is_absent(errno) ? 0 : fail_to_list(w, bytes, errno);
    for (const trail *each = w->trail; each; each = each->outer) {
        if (each->device == info.st_dev && each->inode == info.st_ino)
            return 0;
    }
    while (glob[2] && is_any_depth(glob + strlen("**/")))
        glob += strlen("**/");
    const trail here = {info.st_dev, info.st_ino, w->trail};
    w->trail = &here;
    int rc = follow(w, bytes, glob[2] ? glob + strlen("**/") : "*");
    if (rc == 0)
        rc = follow_entries(w, bytes, glob);
    w->trail = here.outer;
    return rc;
}

/* Continue the walk in the folder that the first `bytes` of w->path name. */
static int follow(walk *w, size_t bytes, const char *glob)
{
    const char *slash = glob ? strchr(glob, '/') : NULL;
    size_t own_bytes = glob ? strcspn(glob, "/") : 0;
    if (glob && !*glob)
        return follow(w, bytes, NULL);
    if (glob && sf_glob_literal_bytes(glob) >= own_bytes)
        return follow_name(w, bytes, glob, (int)own_bytes, slash ? slash + 1 : NULL);
    return (glob && is_any_depth(glob) ? follow_any_depth : follow_entries)(w, bytes, glob);
}

size_t sf_glob_local_literal_bytes(const char *path)
{
    char start[PATH_MAX];
    size_t bytes = sf_glob_literal_bytes(path);
    while (path[bytes]) {
        size_t end = bytes + strcspn(path + bytes, "/");
        snprintf(start, sizeof start, "%.*s", (int)end, path);
        if (access(start, F_OK) < 0)
            break;
        bytes = end + sf_glob_literal_bytes(path + end);
    }
    return bytes;
}

/* A tar or a file of JSON Lines needs no stat(), and there may be a million of them. Spark, though,
 * names its folders like Parquet files. */
static bool is_folder(const char *path)
{
    struct stat info;
    sf_container format = sf_data_files_format(path);
    return format != SF_CONTAINER_TAR && format != SF_CONTAINER_JSONL && stat(path, &info) == 0 &&
           S_ISDIR(info.st_mode);
}

int sf_glob_local(const char *path, sf_matches *matches, sf_failure *failure)
{
    size_t bytes = sf_glob_local_literal_bytes(path);
    if (!path[bytes] && !is_folder(path))
        return sf_matches_add_file(matches, path, (sf_hint){0}, failure);
    sf_match_kind kind = path[bytes] ? SF_MATCH_GLOB : SF_MATCH_FOLDER;
    int rc = sf_matches_begin(matches, kind, failure);
    if (rc < 0)
        return rc;

    while (kind == SF_MATCH_GLOB && path[bytes - 1] != '/')
        bytes--;
    const char *glob = path + bytes;
    while (bytes > 0 && path[bytes - 1] == '/')
        bytes--;
    sf_strings found = {0};
    walk w = {.found = &found, .failure = failure};
    if (kind == SF_MATCH_FOLDER && !sf_strings_adopt(&found, sf_printed("%.*s/", (int)bytes, path)))
        return sf_fail_memory(failure);
    rc = follow_name(&w, 0, path, (int)bytes, glob);
    sf_strings_sort_unique(&found, 0); /* several "**" can reach one file in several ways */
    for (size_t i = 0; rc == 0 && i < found.count; i++) {
        rc = sf_shard_list_add(&matches->files, found.items[i], (sf_hint){0}, failure);
        found.items[i] = NULL;
    }
    sf_strings_free(&found);
    return rc;
}
