/* For LD_PRELOAD: every pwrite() waits while the file that $STUCK_WHILE names exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int fd, const void *buf, size_t n, off_t offset)
{
    const char *path = getenv("STUCK_WHILE");
    for (int waits = 0; path && waits < 6000 && access(path, F_OK) == 0; waits++)
        usleep(10000);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
