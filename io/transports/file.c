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
    uint64_t step_bytes;
    uint8_t step[]; /* for bytes on their way to a lent buffer */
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
    sf_reactor_read(transfer->reactor, &reading->op, reading->fd,
                    transfer->lent ? reading->step : sf_transfer_space(transfer),
                    transfer->lent ? sf_min(transfer->body_bytes, reading->step_bytes)
                                   : transfer->body_bytes,
                    transfer->offset + transfer->stored_bytes);
}

/* The file is checked again, in case it was written while it was being read. */
static void conclude(sf_transfer *transfer, int fd)
{
    bool is_short = transfer->body_bytes > 0;
    if (check_file(transfer, fd) && is_short)
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "ends before its stated size");
}

static void on_read(sf_op *op, int result)
{
    file_read *reading = SF_CONTAINER(op, file_read, op);
    sf_transfer *transfer = reading->transfer;
    if (result > 0 && transfer->lent &&
        !sf_lent_buffer_put(transfer->lent, transfer->stored_bytes, reading->step,
                            (uint64_t)result))
        result = -ECANCELED;
    if (result > 0)
        sf_transfer_stored(transfer, (uint64_t)result);
    if (result > 0 && transfer->body_bytes > 0) {
        read_more(reading);
        return;
    }
    if (result < 0)
        fail_errno(transfer, -result);
    else
        conclude(transfer, reading->fd);
    file_abort(transfer);
    transfer->ended(transfer);
}

/* Returns false if the transfer is over. */
static bool start_reading(sf_transfer *transfer, int fd)
{
    if (transfer->lent)
        sf_transfer_stored(transfer,
                           sf_lent_buffer_read_cached(transfer->lent, 0, fd, transfer->body_bytes,
                                                      transfer->offset));
    if (transfer->body_bytes == 0) {
        conclude(transfer, fd);
        return false;
    }
    uint64_t step_bytes = transfer->lent ? sf_min(transfer->body_bytes, SF_LENT_STEP_BYTES) : 0;
    file_read *reading = malloc(sizeof *reading + step_bytes);
    if (!reading) {
        fail_errno(transfer, ENOMEM);
        return false;
    }
    *reading =
        (file_read){.op.done = on_read, .transfer = transfer, .fd = fd, .step_bytes = step_bytes};
    transfer->state = reading;
    transfer->abort = file_abort;
    read_more(reading);
    return true;
}

bool sf_file_start(sf_transfer *transfer)
{
    /* Opening a FIFO without O_NONBLOCK would block the reactor. The flag is cleared afterwards,
     * since io_uring would otherwise not wait for data. */
    int fd = open(transfer->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
        fail_errno(transfer, errno);
    else if (check_file(transfer, fd) && transfer->body_bytes > 0 && start_reading(transfer, fd))
        return true;
    sf_fd_close(&fd);
    return false;
}
