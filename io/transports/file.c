#include "io/transports/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    sf_op op;
    sf_transfer *transfer;
    int fd;
} file_read;

static void file_abort(sf_transfer *transfer)
{
    file_read *reading = transfer->state;
    sf_reactor_cancel(transfer->reactor, &reading->op);
    close(reading->fd);
    free(reading);
}

static void fail_errno(sf_transfer *transfer, int number)
{
    bool transient = number == EINTR || number == EAGAIN || number == ESTALE || number == ENOMEM;
    sf_transfer_fail(transfer, transient ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL, "%s",
                     strerror(number));
}

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool check_file(sf_transfer *transfer, int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0) {
        fail_errno(transfer, errno);
        return false;
    }
    if (!S_ISREG(info.st_mode)) {
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "%s",
                         S_ISDIR(info.st_mode) ? "is a folder, although it is named like a shard"
                                               : "is not a regular file; read streams with pipe:");
        return false;
    }
    /* Reproducible builds set the modification time to 0, which must not stand for "none". */
    transfer->reply.validator = (sf_validator){.tag = nanoseconds_of(info.st_mtim) + 1,
                                               .inode = info.st_ino,
                                               .ctime_ns = nanoseconds_of(info.st_ctim)};
    transfer->reply.content_bytes = (uint64_t)info.st_size;
    transfer->judge(transfer);
    return transfer->outcome == SF_OUTCOME_BODY;
}

static void read_more(file_read *reading)
{
    const sf_transfer *transfer = reading->transfer;
    sf_reactor_read(transfer->reactor, &reading->op, reading->fd, sf_transfer_space(transfer),
                    transfer->body_bytes, transfer->offset + transfer->stored_bytes);
}

static void on_read(sf_op *op, int result)
{
    file_read *reading = SF_CONTAINER(op, file_read, op);
    sf_transfer *transfer = reading->transfer;
    if (result > 0)
        sf_transfer_stored(transfer, (uint64_t)result);
    if (result > 0 && transfer->body_bytes > 0) {
        read_more(reading);
        return;
    }
    /* The file is checked again, in case it was written while it was being read. */
    if (result < 0)
        fail_errno(transfer, -result);
    else if (check_file(transfer, reading->fd) && result == 0)
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "ends before its stated size");
    file_abort(transfer);
    transfer->ended(transfer);
}

bool sf_file_start(sf_transfer *transfer)
{
    /* Opening a FIFO without O_NONBLOCK would block the reactor. The flag is cleared afterwards,
     * since io_uring would otherwise not wait for data. */
    int fd = open(transfer->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0) {
        fail_errno(transfer, errno);
    } else if (check_file(transfer, fd) && transfer->body_bytes > 0) {
        file_read *reading = malloc(sizeof *reading);
        if (reading) {
            *reading = (file_read){.op.done = on_read, .transfer = transfer, .fd = fd};
            transfer->state = reading;
            transfer->abort = file_abort;
            read_more(reading);
            return true;
        }
        fail_errno(transfer, ENOMEM);
    }
    sf_fd_close(&fd);
    return false;
}
