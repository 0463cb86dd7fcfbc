/* For LD_PRELOAD: a disk that hangs while the file that $STUCK_WHILE names exists. The call that
 * $STUCK_CALL names waits then, if the path of its file matches the pattern $STUCK_PATH. A link at
 * $STUCK_WHILE.sign shows that one has begun to wait. */
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>

enum {
    MAX_WAITS = 12000,
    PATH_BYTES = 4096,
};

/* The usual headers would declare the replaced functions with other names for their parameters. */
long syscall(long number, ...);
int access(const char *path, int mode);
int symlink(const char *path, const char *sign);
ssize_t readlink(const char *link, char *path, size_t bytes);
int usleep(unsigned microseconds);
int openat64(int folder_fd, const char *path, int flags, ...);
int open64(const char *path, int flags, ...);
ssize_t pread64(int fd, void *data, size_t bytes, off_t offset);
ssize_t pwrite64(int fd, const void *data, size_t bytes, off_t offset);
ssize_t write(int fd, const void *data, size_t bytes);
ssize_t preadv64v2(void);

static bool is_chosen(const char *call)
{
    const char *chosen = getenv("STUCK_CALL");
    return chosen && strcmp(chosen, call) == 0;
}

static void hang_on_path(const char *call, const char *path)
{
    const char *pattern = getenv("STUCK_PATH");
    const char *cause = getenv("STUCK_WHILE");
    if (!is_chosen(call) || !pattern || !cause || fnmatch(pattern, path, 0) != 0 ||
        access(cause, 0) < 0)
        return;
    char sign[PATH_BYTES];
    snprintf(sign, sizeof sign, "%s.sign", cause);
    symlink(path, sign);
    for (int waits = 0; waits < MAX_WAITS && access(cause, 0) == 0; waits++)
        usleep(10000);
    remove(sign);
}

static void hang_on_fd(const char *call, int fd)
{
    char link[40];
    char path[PATH_BYTES] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (is_chosen(call) && readlink(link, path, sizeof path - 1) > 0)
        hang_on_path(call, path);
}

static int open_at(int folder_fd, const char *path, int flags, va_list rest)
{
    hang_on_path("open", path);
    return (int)syscall(SYS_openat, folder_fd, path, flags, va_arg(rest, mode_t));
}

int openat64(int folder_fd, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_at(folder_fd, path, flags, rest);
    va_end(rest);
    return fd;
}

int open64(const char *path, int flags, ...)
{
    enum {
        CURRENT_FOLDER = -100 /* AT_FDCWD */
    };
    va_list rest;
    va_start(rest, flags);
    int fd = open_at(CURRENT_FOLDER, path, flags, rest);
    va_end(rest);
    return fd;
}

ssize_t pread64(int fd, void *data, size_t bytes, off_t offset)
{
    hang_on_fd("pread", fd);
    return syscall(SYS_pread64, fd, data, bytes, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t bytes, off_t offset)
{
    hang_on_fd("pwrite", fd);
    return syscall(SYS_pwrite64, fd, data, bytes, offset);
}

ssize_t write(int fd, const void *data, size_t bytes)
{
    hang_on_fd("write", fd);
    return syscall(SYS_write, fd, data, bytes);
}

/* Like NFS, this disk cannot tell whether a read would wait. */
ssize_t preadv64v2(void)
{
    errno = EOPNOTSUPP;
    return -1;
}
