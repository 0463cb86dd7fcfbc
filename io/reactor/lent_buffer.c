#include "io/reactor/lent_buffer.h"

#include "io/base/fs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>

void sf_lent_buffer_take_back(sf_lent_buffer *lent)
{
    pthread_mutex_lock(&lent->lock);
    lent->is_taken_back = true;
    pthread_mutex_unlock(&lent->lock);
}

bool sf_lent_buffer_is_taken_back(sf_lent_buffer *lent)
{
    pthread_mutex_lock(&lent->lock);
    bool is_taken_back = lent->is_taken_back;
    pthread_mutex_unlock(&lent->lock);
    return is_taken_back;
}

static bool copy(sf_lent_buffer *lent, uint8_t *to, const uint8_t *from, uint64_t bytes)
{
    pthread_mutex_lock(&lent->lock);
    bool is_lent = !lent->is_taken_back;
    if (is_lent)
        memcpy(to, from, bytes);
    pthread_mutex_unlock(&lent->lock);
    return is_lent;
}

bool sf_lent_buffer_put(sf_lent_buffer *lent, uint64_t at, const uint8_t *data, uint64_t bytes)
{
    return copy(lent, lent->data + at, data, bytes);
}

bool sf_lent_buffer_get(sf_lent_buffer *lent, uint64_t at, uint8_t *data, uint64_t bytes)
{
    return copy(lent, data, lent->data + at, bytes);
}

uint64_t sf_lent_buffer_read_cached(sf_lent_buffer *lent, uint64_t at, int fd, uint64_t bytes,
                                    uint64_t offset)
{
    uint64_t done = 0;
    for (ssize_t step = 1; step > 0 && done < bytes; done += step > 0 ? (uint64_t)step : 0) {
        const struct iovec space = {lent->data + at + done, sf_min(bytes - done, SF_MIB)};
        pthread_mutex_lock(&lent->lock);
        step = lent->is_taken_back ? 0 : preadv2(fd, &space, 1, (off_t)(offset + done), RWF_NOWAIT);
        pthread_mutex_unlock(&lent->lock);
    }
    return done;
}

bool sf_lent_buffer_read(sf_lent_buffer *lent, uint64_t at, int fd, uint64_t bytes, uint64_t offset)
{
    uint64_t done = sf_lent_buffer_read_cached(lent, at, fd, bytes, offset);
    uint8_t *own = done < bytes ? malloc(sf_min(bytes - done, SF_LENT_STEP_BYTES)) : NULL;
    while (own && done < bytes) {
        uint64_t step = sf_min(bytes - done, SF_LENT_STEP_BYTES);
        if (!sf_fs_read_at(fd, own, step, offset + done))
            break;
        if (!sf_lent_buffer_put(lent, at + done, own, step)) {
            errno = ECANCELED;
            break;
        }
        done += step;
    }
    free(own);
    return done == bytes;
}
