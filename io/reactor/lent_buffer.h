/* A buffer that the reactor's thread lends to a thread that works on files, and can take back at
 * any time. The borrower reaches it only through these functions, none of which waits for a disk
 * while it uses the buffer. So taking it back never waits for a file that hangs. */
#ifndef SF_IO_REACTOR_LENT_BUFFER_H
#define SF_IO_REACTOR_LENT_BUFFER_H

#include "io/base/base.h"

#include <pthread.h>
#include <sys/types.h>

/* How much a borrower reads at a time into memory of its own, if it has to wait for the bytes. */
#define SF_LENT_STEP_BYTES (512 * SF_KIB)

typedef struct {
    pthread_mutex_t lock;
    uint8_t *data;
    bool is_taken_back;
} sf_lent_buffer;

static inline sf_lent_buffer sf_lent_buffer_of(uint8_t *data)
{
    sf_lent_buffer lent = {.lock = PTHREAD_MUTEX_INITIALIZER};
    lent.data = data;
    return lent;
}

/** On return the buffer is no longer read or written. */
void sf_lent_buffer_take_back(sf_lent_buffer *lent);
bool sf_lent_buffer_is_taken_back(sf_lent_buffer *lent);

/* These copy to or from the buffer at `at`, and return false if it has been taken back. */
bool sf_lent_buffer_put(sf_lent_buffer *lent, uint64_t at, const uint8_t *data, uint64_t bytes);
bool sf_lent_buffer_get(sf_lent_buffer *lent, uint64_t at, uint8_t *data, uint64_t bytes);

/** Read the start of a file's range straight into the buffer at `at`, as far as it is in the page
 * cache and the file system can tell so. Returns the number of bytes, which may be 0. */
uint64_t sf_lent_buffer_read_cached(sf_lent_buffer *lent, uint64_t at, int fd, uint64_t bytes,
                                    uint64_t offset);
/** Read all of the range, or return false with errno set. This blocks. */
bool sf_lent_buffer_read(sf_lent_buffer *lent, uint64_t at, int fd, uint64_t bytes,
                         uint64_t offset);

#endif
