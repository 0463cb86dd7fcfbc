#include "io/parquet/buffers.h"

#include "io/base/base.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MIN_KEPT_BYTES (64 * SF_KIB) /* malloc() reuses smaller blocks by itself */
#define MAX_IDLE_BYTES (320 * SF_MIB)

enum {
    MAX_IDLE_BUFFERS = 256
};

static struct {
    pthread_mutex_t lock;
    unsigned users;
    size_t count, bytes;
    sf_heap_buffer idle[MAX_IDLE_BUFFERS]; /* the latest last */
} kept = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sf_heap_buffer take_idle(size_t nth)
{
    sf_heap_buffer buffer = kept.idle[nth];
    memmove(&kept.idle[nth], &kept.idle[nth + 1], (--kept.count - nth) * sizeof buffer);
    kept.bytes -= buffer.capacity;
    return buffer;
}

/* The latest buffer that fits is the likeliest to be in the CPU's cache. */
static sf_heap_buffer find_idle(size_t bytes)
{
    sf_heap_buffer found = {0};
    pthread_mutex_lock(&kept.lock);
    for (size_t nth = kept.count; nth-- > 0 && !found.data;) {
        if (kept.idle[nth].capacity >= bytes && kept.idle[nth].capacity / 2 <= bytes)
            found = take_idle(nth);
    }
    pthread_mutex_unlock(&kept.lock);
    return found;
}

bool sf_heap_buffer_fit(sf_heap_buffer *buffer, size_t bytes)
{
    if (buffer->data && buffer->capacity >= bytes)
        return true;
    sf_heap_buffer_release(buffer);
    if (bytes >= MIN_KEPT_BYTES) {
        *buffer = find_idle(bytes);
        if (buffer->data)
            return true;
        bytes += bytes / 4; /* so that it will also take a page that is a little larger */
    }
    buffer->data = malloc(sf_max(bytes, 1));
    buffer->capacity = buffer->data ? bytes : 0;
    return buffer->data != NULL;
}

void sf_heap_buffer_release(sf_heap_buffer *buffer)
{
    sf_heap_buffer own = *buffer;
    *buffer = (sf_heap_buffer){0};
    if (own.capacity < MIN_KEPT_BYTES || own.capacity > MAX_IDLE_BYTES) {
        free(own.data);
        return;
    }
    pthread_mutex_lock(&kept.lock);
    while (kept.count == MAX_IDLE_BUFFERS || kept.bytes + own.capacity > MAX_IDLE_BYTES)
        free(take_idle(0).data);
    kept.idle[kept.count++] = own;
    kept.bytes += own.capacity;
    pthread_mutex_unlock(&kept.lock);
}

static void *acquire(void *owner, size_t *bytes)
{
    (void)owner;
    sf_heap_buffer buffer = {0};
    sf_heap_buffer_fit(&buffer, *bytes);
    *bytes = buffer.capacity;
    return buffer.data;
}

static void release(void *owner, void *data, size_t bytes)
{
    (void)owner;
    sf_heap_buffer_release(&(sf_heap_buffer){data, bytes});
}

sf_page_allocator sf_heap_buffers_allocator(void)
{
    return (sf_page_allocator){.acquire = acquire, .release = release};
}

void sf_heap_buffers_join(void)
{
    pthread_mutex_lock(&kept.lock);
    kept.users++;
    pthread_mutex_unlock(&kept.lock);
}

void sf_heap_buffers_leave(void)
{
    pthread_mutex_lock(&kept.lock);
    kept.users--;
    while (kept.users == 0 && kept.count > 0)
        free(take_idle(kept.count - 1).data);
    pthread_mutex_unlock(&kept.lock);
}
