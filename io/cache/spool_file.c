#include "io/cache/spool_file.h"

#include "io/base/fs.h"
#include "io/base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define FIRST_EXTENT_BYTES (64 * SF_KIB)
#define MAX_FILE_BYTES (1024 * SF_GIB) /* which every common file system allows */

typedef struct sf_shared_file {
    struct sf_shared_file *next;
    char *folder;
    int fd;
    size_t extents_in_use;
    uint64_t top; /* no extent reaches past it */
    struct {
        uint64_t *offsets;
        size_t count, capacity;
    } spare[SF_SPOOL_EXTENTS]; /* by size */
} shared_file;

static shared_file *files;
static pthread_mutex_t files_lock =
    PTHREAD_MUTEX_INITIALIZER; /* of the list and its spare extents */

static uint64_t extent_bytes(unsigned nth)
{
    return FIRST_EXTENT_BYTES << nth;
}

/* Which extent holds a spool's byte, and where in it. */
static unsigned locate(uint64_t offset, uint64_t *within)
{
    unsigned nth = 63 - (unsigned)__builtin_clzll(offset / FIRST_EXTENT_BYTES + 1);
    *within = offset - (extent_bytes(nth) - FIRST_EXTENT_BYTES);
    return nth;
}

static bool has_room(const shared_file *file, unsigned nth)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return file->spare[nth].count > 0 ||
           file->top + extent_bytes(nth) <= sf_min(limit.rlim_cur, MAX_FILE_BYTES);
}

/* Returns NULL with errno set. */
static shared_file *find_file(const char *folder, unsigned nth)
{
    for (shared_file *file = files; file; file = file->next) {
        if (strcmp(file->folder, folder) == 0 && has_room(file, nth))
            return file;
    }
    int fd = sf_fs_open_nameless(folder);
    if (fd < 0)
        return NULL;
    shared_file *file = malloc(sizeof *file);
    char *copy = strdup(folder);
    if (!file || !copy) {
        free(copy);
        free(file);
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    *file = (shared_file){.next = files, .folder = copy, .fd = fd};
    files = file;
    return file;
}

static bool add_extent(sf_spool_file *spool, const char *folder, unsigned nth)
{
    if (nth >= SF_SPOOL_EXTENTS) {
        errno = EFBIG;
        return false;
    }
    const char *folders[] = {spool->folder, folder, getenv("TMPDIR"), "/var/tmp", "/tmp"};
    shared_file *file = NULL;
    for (size_t i = 0; !file && i < SF_COUNT(folders); i++) {
        if (folders[i] && *folders[i]) {
            spool->folder = folders[i];
            file = find_file(folders[i], nth);
        }
    }
    if (!file)
        return false;
    spool->extents[nth].file = file;
    if (file->spare[nth].count > 0) {
        spool->extents[nth].offset = file->spare[nth].offsets[--file->spare[nth].count];
    } else {
        spool->extents[nth].offset = file->top;
        file->top += extent_bytes(nth);
    }
    file->extents_in_use++;
    return true;
}

bool sf_spool_file_write(sf_spool_file *spool, const char *folder, const uint8_t *data,
                         uint64_t bytes, uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        uint64_t within;
        unsigned nth = locate(offset + done, &within);
        uint64_t step = sf_min(bytes - done, extent_bytes(nth) - within);
        bool exists = nth < SF_SPOOL_EXTENTS && spool->extents[nth].file;
        if (!exists) {
            pthread_mutex_lock(&files_lock);
            exists = add_extent(spool, folder, nth);
            pthread_mutex_unlock(&files_lock);
        }
        if (!exists || !sf_fs_write_at(spool->extents[nth].file->fd, data + done, step,
                                       spool->extents[nth].offset + within))
            return false;
        done += step;
    }
    return true;
}

bool sf_spool_file_read(const sf_spool_file *spool, sf_lent_buffer *lent, uint64_t bytes,
                        uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        uint64_t within;
        unsigned nth = locate(offset + done, &within);
        uint64_t step = sf_min(bytes - done, extent_bytes(nth) - within);
        if (!sf_lent_buffer_read(lent, done, spool->extents[nth].file->fd, step,
                                 spool->extents[nth].offset + within))
            return false;
        done += step;
    }
    return true;
}

uint64_t sf_spool_file_free_bytes(const sf_spool_file *spool)
{
    struct statvfs disk;
    const shared_file *file = spool->extents[0].file;
    return file && fstatvfs(file->fd, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

static void close_file(shared_file *file)
{
    shared_file **link = &files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    close(file->fd);
    for (size_t i = 0; i < SF_SPOOL_EXTENTS; i++)
        free(file->spare[i].offsets);
    free(file->folder);
    free(file);
}

/* Where the file system cannot punch holes, reusing extents still keeps the file from growing. */
static void release_extent(shared_file *file, unsigned nth, uint64_t offset)
{
    if (--file->extents_in_use == 0) {
        close_file(file);
        return;
    }
    fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)extent_bytes(nth));
    if (sf_vector_reserve(&file->spare[nth].offsets, &file->spare[nth].capacity,
                          file->spare[nth].count + 1, sizeof offset))
        file->spare[nth].offsets[file->spare[nth].count++] = offset;
}

void sf_spool_file_close(sf_spool_file *spool)
{
    pthread_mutex_lock(&files_lock);
    for (unsigned nth = 0; nth < SF_SPOOL_EXTENTS && spool->extents[nth].file; nth++)
        release_extent(spool->extents[nth].file, nth, spool->extents[nth].offset);
    pthread_mutex_unlock(&files_lock);
    *spool = (sf_spool_file){0};
}
