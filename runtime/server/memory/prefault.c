#include "runtime/server/memory/prefault.h"

#include "io/base/base.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it, and nothing is warmed */
#endif

enum {
    MOST_THREADS = 4,
    CHUNK_BYTES = 1 << 20
};

struct sf_warmer {
    uint8_t *data;
    _Atomic int64_t chunks_left;
    unsigned thread_count;
    pthread_t threads[MOST_THREADS];
};

/* From the end down, since the reactor fills the range from its start. */
static void *warm(void *argument)
{
    sf_warmer *warmer = argument;
    for (int64_t chunk; (chunk = --warmer->chunks_left) >= 0;) {
        if (madvise(warmer->data + chunk * CHUNK_BYTES, CHUNK_BYTES, MADV_POPULATE_WRITE) < 0)
            break;
    }
    return NULL;
}

sf_warmer *sf_warmer_start(uint8_t *data, size_t bytes)
{
    unsigned spare_cpus = sf_usable_cpus() - 1;
    sf_warmer *warmer = calloc(1, sizeof *warmer);
    if (!warmer)
        return NULL;
    warmer->data = data;
    warmer->chunks_left = (int64_t)(bytes / CHUNK_BYTES);
    while (warmer->thread_count < sf_min(spare_cpus, MOST_THREADS) &&
           pthread_create(&warmer->threads[warmer->thread_count], NULL, warm, warmer) == 0)
        warmer->thread_count++;
    return warmer;
}

void sf_warmer_stop(sf_warmer *warmer)
{
    if (!warmer)
        return;
    warmer->chunks_left = 0;
    for (unsigned i = 0; i < warmer->thread_count; i++)
        pthread_join(warmer->threads[i], NULL);
    free(warmer);
}
