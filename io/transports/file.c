#include "io/transports/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    sf_op op;
    sf_attempt *attempt;
    int fd;
} file_read;

static void file_abort(sf_attempt *attempt)
{
    file_read *reading = attempt->transfer;
    sf_reactor_cancel(attempt->reactor, &reading->op);
    close(reading->fd);
    free(reading);
}

static void fail_errno(sf_attempt *attempt, int number)
{
    bool transient = number == EINTR || number == EAGAIN || number == ESTALE || number == ENOMEM;
    sf_attempt_fail(attempt, transient ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL, "%s",
                    strerror(number));
}

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool check_file(sf_attempt *attempt, int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0) {
        fail_errno(attempt, errno);
        return false;
    }
    if (!S_ISREG(info.st_mode)) {
        sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "%s",
                        S_ISDIR(info.st_mode) ? "is a folder, although it is named like a shard"
                                              : "is not a regular file; read streams with pipe:");
        return false;
    }
    /* Reproducible builds set the modification time to 0, which must not stand for "none". */
    const sf_validator validator = {.tag = nanoseconds_of(info.st_mtim) + 1,
                                    .inode = info.st_ino,
                                    .ctime_ns = nanoseconds_of(info.st_ctim)};
    return sf_attempt_pin(attempt, (uint64_t)info.st_size, &validator);
}

static void read_more(file_read *reading)
{
    const sf_attempt *attempt = reading->attempt;
    sf_reactor_read(attempt->reactor, &reading->op, reading->fd, sf_attempt_space(attempt),
                    attempt->body_bytes, attempt->request->offset + attempt->request->received);
}

static void on_read(sf_op *op, int result)
{
    file_read *reading = SF_CONTAINER(op, file_read, op);
    sf_attempt *attempt = reading->attempt;
    if (result > 0)
        sf_attempt_stored(attempt, (uint64_t)result);
    if (result > 0 && attempt->body_bytes > 0) {
        read_more(reading);
        return;
    }
    /* Checked again, to catch a writer that came in between. */
    if (result < 0)
        fail_errno(attempt, -result);
    else if (check_file(attempt, reading->fd) && result == 0)
        sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "ends before its stated size");
    file_abort(attempt);
    attempt->ended(attempt);
}

bool sf_file_start(sf_attempt *attempt)
{
    /* Without O_NONBLOCK a FIFO would stop the reactor. With it, io_uring would not wait. */
    int fd = open(attempt->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0) {
        fail_errno(attempt, errno);
    } else if (check_file(attempt, fd) && attempt->request->bytes > 0) {
        file_read *reading = malloc(sizeof *reading);
        if (reading) {
            *reading = (file_read){.op.done = on_read, .attempt = attempt, .fd = fd};
            attempt->transfer = reading;
            attempt->abort = file_abort;
            attempt->body_bytes = attempt->request->bytes - attempt->request->received;
            read_more(reading);
            return true;
        }
        fail_errno(attempt, ENOMEM);
    }
    sf_fd_close(&fd);
    return false;
}
