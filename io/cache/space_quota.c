#include "io/cache/space_quota.h"

#include "io/base/fs.h"
#include "io/base/vector.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#define ENTRY ".shard"
#define CLAIM ".claim" /* a job's sorted keys, valid while the job locks the file */
#define SLACK_BYTES (4 * SF_SPACE_QUOTA_UNIT) /* for the folder itself, and the lock */

/* A file system needs blocks to map a sparse file that is filled out of order. It allocates them at
 * writeback, long after the reservation, so they are counted beforehand: one for each entry,
 * however small, and a share of the limit for the further ones that large entries need. */
#define ENTRY_MAP_BYTES SF_SPACE_QUOTA_UNIT

enum {
    BYTES_PER_MAP_BYTE = 1024,
    LOCK_PATIENCE_MS = 1000, /* The lock's holder may be a stopped process. */
    RECOUNT_MS = 5000,
};

typedef struct {
    uint64_t key;
    int64_t used_ns;
    bool is_own, is_claimed; /* by this job, and by another */
} entry;

struct sf_space_quota {
    const char *folder;
    uint64_t limit_bytes;
    uint64_t *keys;
    size_t key_count;
    int claim_fd;
    uint64_t claim_key;
    entry *entries; /* as of the latest count, in the order of eviction */
    size_t entry_count, entry_capacity, evicted;
    uint64_t counted_ms;
    bool is_full;

    /* These are valid while the folder is locked. The lock file stores the total. */
    int folder_fd, lock_fd;
    uint64_t total_bytes;
};

typedef struct {
    char text[32];
} file_name;

static file_name name_of(uint64_t key, const char *ending)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%s", key, ending);
    return name;
}

static int open_in(const char *folder, const char *name)
{
    char *path = sf_printed("%s/%s", folder, name);
    int fd = path ? sf_fs_open_own(AT_FDCWD, path, O_RDWR) : -1;
    free(path);
    return fd;
}

int sf_space_quota_open_entry(const char *folder, uint64_t key)
{
    return open_in(folder, name_of(key, ENTRY).text);
}

static uint64_t room_of(const struct stat *info)
{
    return sf_round_up((uint64_t)info->st_size, SF_SPACE_QUOTA_UNIT);
}

static void write_total(const sf_space_quota *space_quota)
{
    sf_fs_write_at(space_quota->lock_fd, &space_quota->total_bytes, sizeof space_quota->total_bytes,
                   0);
}

static void unlock(sf_space_quota *space_quota)
{
    if (space_quota->lock_fd >= 0)
        flock(space_quota->lock_fd, LOCK_UN); /* A pipe command that is starting may hold a copy of
                                                 the descriptor, so closing is not enough. */
    sf_fd_close(&space_quota->lock_fd);
    sf_fd_close(&space_quota->folder_fd);
}

/* Returns false with errno set, to EWOULDBLOCK if another job keeps the lock. */
static bool lock(sf_space_quota *space_quota)
{
    if (!sf_fs_make_folder(space_quota->folder))
        return false;
    space_quota->folder_fd = open(space_quota->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (space_quota->folder_fd < 0)
        return false;
    space_quota->lock_fd = sf_fs_open_own(space_quota->folder_fd, "lock", O_RDWR | O_CREAT);
    uint64_t deadline_ms = sf_now_ms() + LOCK_PATIENCE_MS;
    for (; space_quota->lock_fd >= 0 && sf_now_ms() < deadline_ms; poll(NULL, 0, 1)) {
        if (flock(space_quota->lock_fd, LOCK_EX | LOCK_NB) < 0)
            continue;
        if (!sf_fs_read_at(space_quota->lock_fd, &space_quota->total_bytes, sizeof(uint64_t), 0))
            space_quota->counted_ms = 0;
        return true;
    }
    int number = errno;
    unlock(space_quota);
    errno = number;
    return false;
}

/* This also compares entries, whose first member is the key. */
static int compare_keys(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static int compare_for_eviction(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    int by_claims = (2 * a->is_claimed + a->is_own) - (2 * b->is_claimed + b->is_own);
    return by_claims ? by_claims : (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

/* Mark the entries that another job's claim lists, or delete the claim if its job has ended.
 * Returns the space that the claim's file takes. */
static uint64_t heed_claim(sf_space_quota *space_quota, const char *name)
{
    int fd = sf_fs_open_own(space_quota->folder_fd, name, O_RDWR);
    struct stat info;
    bool is_live = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && fstat(fd, &info) == 0;
    bool is_others = is_live && strcmp(name, name_of(space_quota->claim_key, CLAIM).text) != 0;
    uint64_t *keys = is_others ? malloc((size_t)info.st_size + 1) : NULL;
    bool is_read = keys && sf_fs_read_at(fd, keys, (uint64_t)info.st_size, 0);
    for (size_t i = 0; is_read && i < space_quota->entry_count; i++) {
        entry *each = &space_quota->entries[i];
        each->is_claimed |= bsearch(each, keys, (size_t)info.st_size / sizeof *keys, sizeof *keys,
                                    compare_keys) != NULL;
    }
    free(keys);
    if (fd >= 0 && !is_live)
        unlinkat(space_quota->folder_fd, name, 0);
    sf_fd_close(&fd);
    return is_live ? room_of(&info) : 0;
}

static bool is_named(const char *name, const char *ending)
{
    return strspn(name, "0123456789abcdef") == 16 && strcmp(name + 16, ending) == 0;
}

static uint64_t list_entry(sf_space_quota *space_quota, const char *name)
{
    struct stat info;
    if (fstatat(space_quota->folder_fd, name, &info, 0) < 0)
        return 0;
    uint64_t key = strtoull(name, NULL, 16);
    if (sf_vector_reserve(&space_quota->entries, &space_quota->entry_capacity,
                          space_quota->entry_count + 1, sizeof(entry)))
        space_quota->entries[space_quota->entry_count++] =
            (entry){key, info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec,
                    bsearch(&key, space_quota->keys, space_quota->key_count, sizeof key,
                            compare_keys) != NULL,
                    false};
    return room_of(&info) + ENTRY_MAP_BYTES;
}

/* List the entries and add up their sizes. This also corrects the total after a crash, or after
 * files were deleted by hand. */
static void recount(sf_space_quota *space_quota)
{
    DIR *listing = opendir(space_quota->folder);
    space_quota->entry_count = space_quota->evicted = 0;
    space_quota->counted_ms = sf_now_ms();
    space_quota->total_bytes = listing ? SLACK_BYTES + space_quota->limit_bytes / BYTES_PER_MAP_BYTE
                                       : space_quota->limit_bytes;
    if (!listing)
        return;
    for (const struct dirent *each; (each = readdir(listing));)
        space_quota->total_bytes +=
            is_named(each->d_name, ENTRY) ? list_entry(space_quota, each->d_name) : 0;
    rewinddir(listing);
    for (const struct dirent *each; (each = readdir(listing));)
        space_quota->total_bytes +=
            is_named(each->d_name, CLAIM) ? heed_claim(space_quota, each->d_name) : 0;
    closedir(listing);
    if (space_quota->entries)
        qsort(space_quota->entries, space_quota->entry_count, sizeof(entry), compare_for_eviction);
}

static void evict_for(sf_space_quota *space_quota, uint64_t bytes, bool own_too)
{
    for (; space_quota->total_bytes + bytes > space_quota->limit_bytes &&
           space_quota->evicted < space_quota->entry_count;
         space_quota->evicted++) {
        const entry *victim = &space_quota->entries[space_quota->evicted];
        file_name name = name_of(victim->key, ENTRY);
        struct stat info;
        if (victim->is_claimed || (victim->is_own && !own_too))
            return;
        if (fstatat(space_quota->folder_fd, name.text, &info, 0) == 0 &&
            unlinkat(space_quota->folder_fd, name.text, 0) == 0)
            space_quota->total_bytes -=
                sf_min(room_of(&info) + ENTRY_MAP_BYTES, space_quota->total_bytes);
    }
}

static void claim(sf_space_quota *space_quota)
{
    space_quota->claim_key = sf_unique_number();
    space_quota->claim_fd =
        openat(space_quota->folder_fd, name_of(space_quota->claim_key, CLAIM).text,
               O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (space_quota->claim_fd >= 0 && flock(space_quota->claim_fd, LOCK_EX | LOCK_NB) == 0)
        sf_fs_write_at(space_quota->claim_fd, space_quota->keys,
                       space_quota->key_count * sizeof(uint64_t), 0);
    recount(space_quota);
    evict_for(space_quota, 0, true);
    for (size_t i = space_quota->evicted; i < space_quota->entry_count; i++) {
        if (space_quota->entries[i].is_own)
            utimensat(space_quota->folder_fd, name_of(space_quota->entries[i].key, ENTRY).text,
                      NULL, 0);
    }
    write_total(space_quota);
}

sf_space_quota *sf_space_quota_open(const char *folder, uint64_t limit_bytes, uint64_t *keys,
                                    size_t count)
{
    sf_space_quota *space_quota = malloc(sizeof *space_quota);
    if (!space_quota) {
        free(keys);
        return NULL;
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    *space_quota = (sf_space_quota){.folder = folder,
                                    .limit_bytes = limit_bytes,
                                    .keys = keys,
                                    .key_count = count,
                                    .claim_fd = -1,
                                    .folder_fd = -1,
                                    .lock_fd = -1};
    if (lock(space_quota)) {
        claim(space_quota);
        unlock(space_quota);
    }
    return space_quota;
}

void sf_space_quota_close(sf_space_quota *space_quota)
{
    if (!space_quota)
        return;
    char *path =
        sf_printed("%s/%s", space_quota->folder, name_of(space_quota->claim_key, CLAIM).text);
    if (path && space_quota->claim_fd >= 0)
        unlink(path);
    free(path);
    sf_fd_close(&space_quota->claim_fd);
    free(space_quota->entries);
    free(space_quota->keys);
    free(space_quota);
}

/* Returns 0 or an errno value. */
static int grow(sf_space_quota *space_quota, uint64_t key, uint64_t bytes, bool is_stale)
{
    file_name name = name_of(key, ENTRY);
    struct stat info;
    bool exists = fstatat(space_quota->folder_fd, name.text, &info, 0) == 0;
    uint64_t had = exists ? room_of(&info) : 0;
    uint64_t map_bytes = exists ? 0 : ENTRY_MAP_BYTES;
    uint64_t more = bytes - sf_min(had, bytes);
    if (is_stale && (!space_quota->counted_ms ||
                     space_quota->total_bytes + map_bytes + more > space_quota->limit_bytes))
        recount(space_quota);
    evict_for(space_quota, map_bytes + more, false);
    uint64_t room = space_quota->limit_bytes -
                    sf_min(space_quota->total_bytes + map_bytes, space_quota->limit_bytes);
    space_quota->is_full = room < more;
    more = sf_min(more, room / SF_SPACE_QUOTA_UNIT * SF_SPACE_QUOTA_UNIT);
    space_quota->total_bytes += more > 0 ? map_bytes + more : 0;
    /* The total is written first, so that a crash leaves it too high and never too low. */
    write_total(space_quota);
    int fd =
        had + more > 0 ? sf_fs_open_own(space_quota->folder_fd, name.text, O_RDWR | O_CREAT) : -1;
    int number = had + more > 0 && (fd < 0 || ftruncate(fd, (off_t)(had + more)) < 0) ? errno : 0;
    space_quota->is_full |= number != 0;
    sf_fd_close(&fd);
    return number;
}

int sf_space_quota_reserve(sf_space_quota *space_quota, uint64_t key, uint64_t bytes)
{
    bool is_stale = !space_quota->counted_ms || sf_now_ms() - space_quota->counted_ms > RECOUNT_MS;
    if (space_quota->is_full && !is_stale)
        return 0;
    if (!lock(space_quota)) {
        int number = errno == EWOULDBLOCK ? 0 : errno;
        space_quota->is_full = true;
        space_quota->counted_ms = sf_now_ms();
        return number;
    }
    struct stat info;
    if (space_quota->claim_fd < 0 ||
        (fstat(space_quota->claim_fd, &info) == 0 && info.st_nlink == 0)) {
        /* The folder was cleared, or another job held the lock at the start. */
        sf_fd_close(&space_quota->claim_fd);
        claim(space_quota);
    }
    int number = grow(space_quota, key, sf_round_up(bytes, SF_SPACE_QUOTA_UNIT),
                      is_stale || !space_quota->counted_ms);
    unlock(space_quota);
    /* Someone may be clearing the folder, which is allowed. */
    return number == ENOENT ? 0 : number;
}
