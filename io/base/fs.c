#include "io/base/fs.h"

#include "io/base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

int sf_fs_open_own(int folder_fd, const char *path, int flags)
{
    int fd = openat(folder_fd, path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    struct stat info;
    if (fd >= 0 && (fstat(fd, &info) < 0 || info.st_uid != geteuid() || !S_ISREG(info.st_mode))) {
        sf_fd_close(&fd);
        errno = EACCES;
    }
    return fd;
}

static FILE *stream_of(int fd, const char *mode)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (!stream)
        sf_fd_close(&fd);
    return stream;
}

/* Closes the stream. A NULL stream is a failure whose errno is already set. */
static uint8_t *read_stream(FILE *stream, size_t max_bytes, size_t *bytes)
{
    if (!stream)
        return NULL;
    uint8_t *data = NULL;
    size_t capacity = 0;
    int number = 0;
    *bytes = 0;
    do {
        if (!sf_vector_reserve(&data, &capacity, *bytes + 4 * SF_KIB, 1)) {
            number = ENOMEM;
            break;
        }
        *bytes += fread(data + *bytes, 1, sf_min(capacity, max_bytes) - *bytes, stream);
        number = ferror(stream) ? errno : 0;
    } while (!feof(stream) && !ferror(stream) && *bytes < max_bytes);
    fclose(stream);
    if (number == 0)
        return data;
    free(data);
    errno = number;
    return NULL;
}

uint8_t *sf_fs_read(const char *path, size_t max_bytes, size_t *bytes)
{
    return read_stream(fopen(path, "rbe"), max_bytes, bytes);
}

uint8_t *sf_fs_read_own(const char *path, size_t max_bytes, size_t *bytes)
{
    return read_stream(stream_of(sf_fs_open_own(AT_FDCWD, path, O_RDONLY), "rb"), max_bytes, bytes);
}

/* Closes the stream. A NULL stream is a failure whose errno is already set. */
static bool write_stream(FILE *stream, sf_fs_writer *write, const void *content, bool syncs)
{
    if (!stream)
        return false;
    bool written = write(stream, content) && fflush(stream) == 0 &&
                   (!syncs || fsync(fileno(stream)) == 0 || errno == EINVAL);
    int number = errno;
    if (fclose(stream) != 0)
        return false;
    errno = number;
    return written;
}

static int replace(const char *path, bool is_own, sf_fs_writer *write, const void *content,
                   sf_failure *failure)
{
    char *partial;
    if (asprintf(&partial, "%s.%" PRIx64 ".partial", path, sf_unique_number()) < 0)
        return sf_fail_memory(failure);
    int rc = 0;
    int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_own ? 0600 : 0666);
    if (!write_stream(stream_of(fd, "w"), write, content, !is_own) || rename(partial, path) < 0) {
        rc = sf_fail_errno(failure, errno, "cannot write %s", path);
        unlink(partial);
    }
    free(partial);
    return rc;
}

int sf_fs_replace(const char *path, sf_fs_writer *write, const void *content, sf_failure *failure)
{
    struct stat info;
    if (lstat(path, &info) < 0 || S_ISREG(info.st_mode))
        return replace(path, false, write, content, failure);
    return write_stream(fopen(path, "we"), write, content, true)
               ? 0
               : sf_fail_errno(failure, errno, "cannot write %s", path);
}

int sf_fs_replace_own(const char *folder, const char *path, sf_fs_writer *write,
                      const void *content, sf_failure *failure)
{
    if (!sf_fs_make_folder(folder))
        return sf_fail_errno(failure, errno, "cannot make the folder %s", folder);
    return replace(path, true, write, content, failure);
}

bool sf_fs_make_folder(const char *path)
{
    char *copy = strdup(path);
    for (char *slash = copy; slash && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(copy, 0700);
        *slash = '/';
    }
    free(copy);
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

int sf_fs_open_nameless(const char *folder)
{
    sf_fs_make_folder(folder);
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    char *path = fd < 0 ? sf_printed("%s/spool-XXXXXX", folder) : NULL; /* NFS has no O_TMPFILE */
    if (path && (fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    free(path);
    return fd;
}

bool sf_fs_read_at(int fd, void *data, uint64_t bytes, uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        ssize_t count = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (count == 0)
            errno = EIO;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? (uint64_t)count : 0;
    }
    return true;
}

bool sf_fs_write_at(int fd, const void *data, uint64_t bytes, uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        ssize_t count = pwrite(fd, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (uint64_t)count : 0;
    }
    return true;
}
