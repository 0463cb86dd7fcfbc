#include "runtime/server/memory/prefault.h"

#include "io/base/base.h"
#include "runtime/ipc/process_limits.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it, which only costs time */
#endif

enum {
    MAX_THREADS = 4,
    CHUNK_BYTES = 1 << 20
};

struct sf_prefault {
    uint8_t *data;
    _Atomic int64_t chunks_left;
    unsigned thread_count;
    pthread_t threads[MAX_THREADS];
};

/* The threads work from the end down, since the reactor fills the range from its start. */
static void *touch_pages(void *argument)
{
    sf_prefault *prefault = argument;
    for (int64_t chunk; (chunk = --prefault->chunks_left) >= 0;) {
        if (madvise(prefault->data + chunk * CHUNK_BYTES, CHUNK_BYTES, MADV_POPULATE_WRITE) < 0)
            break;
    }
    return NULL;
}

sf_prefault *sf_prefault_start(uint8_t *data, size_t bytes)
{
    static unsigned cpus; /* only the control thread gets here */
    cpus = cpus ? cpus : sf_process_cpus();
    unsigned spare_cpus = cpus - 1;
    sf_prefault *prefault = calloc(1, sizeof *prefault);
    if (!prefault)
        return NULL;
    prefault->data = data;
    prefault->chunks_left = (int64_t)(bytes / CHUNK_BYTES);
    while (prefault->thread_count < sf_min(spare_cpus, MAX_THREADS) &&
           pthread_create(&prefault->threads[prefault->thread_count], NULL, touch_pages,
                          prefault) == 0)
        prefault->thread_count++;
    return prefault;
}

void sf_prefault_stop(sf_prefault *prefault)
{
    if (!prefault)
        return;
    prefault->chunks_left = 0;
    for (unsigned i = 0; i < prefault->thread_count; i++)
        pthread_join(prefault->threads[i], NULL);
    free(prefault);
}
