#include "runtime/server/exchange/folder.h"

#include "io/base/fs.h"
#include "io/base/vector.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    KEPT_SEGMENTS = 3,
    MIN_SEGMENT_MS = 5000, /* so that a burst is read before its segment is deleted */
    SWEEP_MS = 60000,
    STALE_SECONDS = 600,
    MAX_LISTED = 16384,
};
#define MAX_SEGMENT_BYTES (16 * SF_MIB)
#define READ_BYTES (2 * SF_BUNDLE_MAX_BYTES)
#define HAS_LEFT UINT32_MAX

typedef struct {
    sf_sender sender;
    uint32_t number;
    bool is_read;    /* to its end, which no longer moves */
    uint64_t offset; /* up to which it has been read */
} segment;

typedef struct {
    segment *items; /* sorted by writer and number */
    size_t count, capacity;
} segment_list;

typedef struct {
    sf_carrier carrier;
    char *path;
    bool is_temporary;
    uid_t user; /* as the file system sees it */
    uint64_t swept_ms;

    segment own; /* Its offset is its size. */
    uint64_t begun_ms, segment_bytes;

    segment_list listed;
} folder;

typedef struct {
    char text[PATH_MAX];
} file_path;

static file_path path_of(const folder *self, const segment *file)
{
    file_path path;
    snprintf(path.text, sizeof path.text, "%s/%016" PRIx64 "-%016" PRIx64 "-%08" PRIx32 ".sfx",
             self->path, file->sender.key, file->sender.writer, file->number);
    return path;
}

static bool take_hex(const char **text, size_t digits, const char *ending, uint64_t *value)
{
    if (strspn(*text, "0123456789abcdef") != digits || !sf_starts_with(*text + digits, ending))
        return false;
    *value = strtoull(*text, NULL, 16);
    *text += digits + strlen(ending);
    return true;
}

static bool parse_name(const char *name, segment *file)
{
    uint64_t number = 0;
    *file = (segment){0};
    bool is_segment = take_hex(&name, 16, "-", &file->sender.key) &&
                      take_hex(&name, 16, "-", &file->sender.writer) &&
                      take_hex(&name, 8, ".sfx", &number) && !*name;
    file->number = (uint32_t)number;
    return is_segment;
}

static int compare_segments(const void *left, const void *right)
{
    const segment *a = left;
    const segment *b = right;
    if (a->sender.writer != b->sender.writer)
        return a->sender.writer < b->sender.writer ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* Replace self->listed with the segments that the key has now, keeping what is known of each. */
static bool list_segments(folder *self)
{
    DIR *entries = opendir(self->path);
    if (!entries)
        return false;
    const segment_list *old = &self->listed;
    segment_list list = {0};
    segment file;
    for (const struct dirent *entry; list.count < MAX_LISTED && (entry = readdir(entries));) {
        if (!parse_name(entry->d_name, &file) || file.sender.key != self->own.sender.key ||
            !sf_vector_reserve(&list.items, &list.capacity, list.count + 1, sizeof file))
            continue;
        const segment *known =
            old->count ? bsearch(&file, old->items, old->count, sizeof file, compare_segments)
                       : NULL;
        list.items[list.count++] = known ? *known : file;
    }
    closedir(entries);
    if (list.count)
        qsort(list.items, list.count, sizeof file, compare_segments);
    free(self->listed.items);
    self->listed = list;
    return true;
}

static bool is_writers_last(const segment_list *list, size_t at)
{
    return at + 1 == list->count ||
           list->items[at + 1].sender.writer != list->items[at].sender.writer;
}

static bool is_users(const folder *self, const struct stat *info)
{
    return S_ISREG(info->st_mode) && info->st_uid == self->user;
}

static bool find_users(const folder *self, const segment *file, struct stat *info)
{
    return lstat(path_of(self, file).text, info) == 0 && is_users(self, info);
}

/* Returns -1 with errno set, which is EACCES for a file of another user. */
static int open_segment(const folder *self, const segment *file, int flags, struct stat *info)
{
    int fd = open(path_of(self, file).text, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd >= 0 && (fstat(fd, info) < 0 || !(flags & O_EXCL || is_users(self, info)))) {
        sf_fd_close(&fd);
        errno = EACCES;
    }
    return fd;
}

static bool begin_segment(folder *self, uint32_t number, uint64_t now_ms)
{
    const segment next = {.sender = self->own.sender, .number = number};
    struct stat info;
    int fd = open_segment(self, &next, O_WRONLY | O_CREAT | O_EXCL, &info);
    if (fd < 0)
        return false;
    close(fd);
    self->user = info.st_uid;
    self->own = next;
    self->begun_ms = now_ms;
    return true;
}

/* Show that this writer lives, and delete the user's stale segments of any key. */
static bool sweep(folder *self, uint64_t now_ms)
{
    struct stat own;
    int fd = open_segment(self, &self->own, O_WRONLY, &own);
    bool is_touched = fd >= 0 && futimens(fd, NULL) == 0 && fstat(fd, &own) == 0;
    sf_fd_close(&fd);
    DIR *entries = is_touched ? opendir(self->path) : NULL;
    if (!entries)
        return false;
    segment file;
    struct stat info;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (parse_name(entry->d_name, &file) && find_users(self, &file, &info) &&
            info.st_mtime < own.st_mtime - STALE_SECONDS)
            unlink(path_of(self, &file).text);
    }
    closedir(entries);
    self->swept_ms = now_ms;
    return true;
}

static void delete_own(const folder *self, uint32_t number)
{
    unlink(path_of(self, &(segment){.sender = self->own.sender, .number = number}).text);
}

static bool send_bundle(sf_carrier *carrier, sf_part messages, uint64_t now_ms)
{
    folder *self = SF_CONTAINER(carrier, folder, carrier);
    bool is_young = now_ms < self->begun_ms + MIN_SEGMENT_MS;
    if (self->own.offset >= (is_young ? MAX_SEGMENT_BYTES : self->segment_bytes)) {
        if (!begin_segment(self, self->own.number + 1, now_ms))
            return false;
        if (self->own.number >= KEPT_SEGMENTS)
            delete_own(self, self->own.number - KEPT_SEGMENTS);
    }
    sf_part_buffer bundle = {0};
    struct stat info;
    int fd = open_segment(self, &self->own, O_WRONLY, &info);
    bool is_written = fd >= 0 && sf_bundle_write(&bundle, self->own.sender, messages) &&
                      sf_fs_write_at(fd, bundle.data, bundle.bytes, self->own.offset);
    /* NFS sends the bytes to its server at the close, and reports a full disk there. */
    if (fd >= 0 && close(fd) < 0)
        is_written = false;
    self->own.offset += bundle.bytes;
    sf_part_buffer_free(&bundle);
    return is_written;
}

/* Pass on the bundles in `chunk`, which starts at file->offset. Bytes that are no bundle are left
 * for the next receive unless a bundle follows, since the writer may be in the middle of them.
 * Returns false if the inbox is full. */
static bool deliver(segment *file, sf_part chunk, sf_inbox *inbox)
{
    uint64_t end = file->offset + chunk.bytes;
    sf_sender sender;
    for (sf_part messages; sf_bundle_find(&chunk, &sender, &messages);) {
        if (sender.key == file->sender.key && !inbox->take(inbox, messages))
            return false;
        file->offset = end - chunk.bytes;
    }
    if (chunk.bytes > SF_BUNDLE_MAX_BYTES)
        file->offset = end - SF_BUNDLE_MAX_BYTES;
    return true;
}

/* Returns false if the inbox is full. A file that cannot be read costs only its own messages. */
static bool read_segment(const folder *self, segment *file, bool is_complete, sf_inbox *inbox)
{
    struct stat info;
    int fd = open_segment(self, file, O_RDONLY, &info);
    if (fd < 0) {
        file->is_read = errno == EACCES;
        return true;
    }
    uint64_t size = sf_min((uint64_t)info.st_size, MAX_SEGMENT_BYTES + SF_BUNDLE_MAX_BYTES);
    bool has_room = true;
    bool is_at_end = file->offset >= size;
    uint8_t *chunk = is_at_end ? NULL : malloc(sf_min(size - file->offset, READ_BYTES));
    while (chunk && has_room && !is_at_end) {
        size_t bytes = sf_min(size - file->offset, READ_BYTES);
        if (!sf_fs_read_at(fd, chunk, bytes, file->offset))
            break;
        is_at_end = file->offset + bytes == size;
        has_room = deliver(file, (sf_part){chunk, bytes}, inbox);
    }
    free(chunk);
    close(fd);
    file->is_read = is_complete && is_at_end && has_room;
    return has_room;
}

static bool receive_bundles(sf_carrier *carrier, sf_inbox *inbox, uint64_t now_ms)
{
    folder *self = SF_CONTAINER(carrier, folder, carrier);
    if ((now_ms >= self->swept_ms + SWEEP_MS && !sweep(self, now_ms)) || !list_segments(self))
        return false;
    for (size_t at = 0; at < self->listed.count; at++) {
        segment *file = &self->listed.items[at];
        if (file->is_read || file->number == HAS_LEFT ||
            file->sender.writer == self->own.sender.writer)
            continue;
        if (!read_segment(self, file, !is_writers_last(&self->listed, at), inbox))
            break;
    }
    return true;
}

static bool have_all_left(const folder *self)
{
    struct stat info;
    for (size_t at = 0; at < self->listed.count; at++) {
        const segment *file = &self->listed.items[at];
        if (is_writers_last(&self->listed, at) && file->number != HAS_LEFT &&
            find_users(self, file, &info))
            return false;
    }
    return true;
}

/* The segments stay while a slower machine may still read them. Each writer says that it has left
 * before it looks at the others, so of two that leave at once, at least one sees both gone. */
static void leave(folder *self)
{
    uint32_t last = self->own.number;
    if (!begin_segment(self, HAS_LEFT, 0) || !list_segments(self)) {
        for (uint32_t back = 0; back < KEPT_SEGMENTS && back <= last; back++)
            delete_own(self, last - back);
        delete_own(self, HAS_LEFT);
    } else if (have_all_left(self)) {
        struct stat info;
        for (size_t at = 0; at < self->listed.count; at++) {
            if (find_users(self, &self->listed.items[at], &info))
                unlink(path_of(self, &self->listed.items[at]).text);
        }
    }
    if (self->is_temporary)
        rmdir(self->path);
}

static void free_folder(folder *self)
{
    free(self->listed.items);
    free(self->path);
    free(self);
}

static void close_folder(sf_carrier *carrier)
{
    folder *self = SF_CONTAINER(carrier, folder, carrier);
    leave(self);
    free_folder(self);
}

sf_carrier *sf_folder_open(const char *path, bool is_temporary, uint64_t key, uint32_t machines,
                           uint64_t now_ms)
{
    if (strlen(path) > PATH_MAX - NAME_MAX) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    if (is_temporary ? mkdir(path, 0700) < 0 && errno != EEXIST : !sf_fs_make_folder(path))
        return NULL;
    folder *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (folder){
        .carrier = {send_bundle, receive_bundles, close_folder},
        .path = strdup(path),
        .is_temporary = is_temporary,
        .own.sender = {key, sf_unique_number()},
        .segment_bytes = sf_carrier_history_bytes(machines) / KEPT_SEGMENTS,
    };
    bool has_begun = self->path && begin_segment(self, 0, now_ms);
    if (has_begun && sweep(self, now_ms))
        return &self->carrier;
    int number = errno;
    if (has_begun)
        delete_own(self, 0);
    free_folder(self);
    errno = number;
    return NULL;
}
