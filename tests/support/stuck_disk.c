/* For LD_PRELOAD: a disk that hangs while the file that $STUCK_WHILE names exists. Every pwrite()
 * waits then, and so does opening a file whose path has "stuck.tar" in it, after it has left a
 * link to that file at $STUCK_SIGN. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CURRENT_FOLDER = -100 /* AT_FDCWD, whose header would declare open64() with other names */
};

int open64(const char *path, int flags, ...);

static void hang(void)
{
    const char *path = getenv("STUCK_WHILE");
    for (int waits = 0; path && waits < 6000 && access(path, F_OK) == 0; waits++)
        usleep(10000);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off_t offset)
{
    hang();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (strstr(path, "stuck.tar")) {
        const char *sign = getenv("STUCK_SIGN");
        symlink(path, sign ? sign : "");
        hang();
    }
    return (int)syscall(SYS_openat, CURRENT_FOLDER, path, flags, mode);
}
