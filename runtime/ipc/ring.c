/* Each side stores its own counter and then loads the other's, all sequentially consistent. When
 * one side goes to sleep just as the other makes progress, at least one of them therefore sees the
 * other's store, and no wake-up is lost. */
#include "runtime/ipc/ring.h"

#include "io/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

static size_t lay_out(sf_ring *ring, uint32_t batch_size, uint32_t lanes)
{
    /* Small batches get more slots, so that a wake-up is shared by many samples. */
    enum {
        MAX_SLOTS = 1024,
        SAMPLES = 4096
    };
    *ring = (sf_ring){.doorbell_fd = -1, .batch_size = batch_size, .slots = SF_RING_MIN_SLOTS};
    while (ring->slots < MAX_SLOTS && (uint64_t)ring->slots * batch_size < SAMPLES)
        ring->slots *= 2;
    size_t body = batch_size * sizeof(sf_descriptor) + lanes * sizeof(sf_lane_cursor);
    ring->slot_bytes = sf_round_up(sizeof(sf_slot) + sf_max(body, sizeof(sf_failure)), 64);
    return sizeof(sf_ring_control) + ring->slots * ring->slot_bytes;
}

int sf_ring_create(sf_ring *ring, uint32_t batch_size, uint32_t lanes, int client_fds[SF_RING_FDS],
                   sf_failure *failure)
{
    int fd = sf_memfd_create("shardfeed-ring", lay_out(ring, batch_size, lanes), failure);
    if (fd < 0)
        return fd;
    int doorbell[2] = {-1, -1};
    int rc = sf_mapping_open(&ring->mapping, fd, true, failure);
    if (rc == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, doorbell) < 0)
        rc = sf_fail_errno(failure, errno, "create a ring's doorbell");
    if (rc < 0) {
        sf_mapping_close(&ring->mapping);
        close(fd);
        return rc;
    }
    ring->control = (void *)ring->mapping.data;
    ring->doorbell_fd = doorbell[0];
    client_fds[SF_RING_MEMORY_FD] = fd;
    client_fds[SF_RING_DOORBELL_FD] = doorbell[1];
    return 0;
}

int sf_ring_attach(sf_ring *ring, uint32_t batch_size, uint32_t lanes, int fds[SF_RING_FDS],
                   sf_failure *failure)
{
    size_t bytes = lay_out(ring, batch_size, lanes);
    int rc = sf_mapping_open(&ring->mapping, fds[SF_RING_MEMORY_FD], true, failure);
    if (rc == 0 && ring->mapping.bytes != bytes)
        rc = sf_fail(failure, SF_CAUSE_SYSTEM, "the server's ring has another layout");
    sf_fd_close(&fds[SF_RING_MEMORY_FD]);
    if (rc < 0) {
        sf_mapping_close(&ring->mapping);
        sf_fd_close(&fds[SF_RING_DOORBELL_FD]);
        return rc;
    }
    ring->control = (void *)ring->mapping.data;
    ring->doorbell_fd = fds[SF_RING_DOORBELL_FD];
    return 0;
}

void sf_ring_close(sf_ring *ring)
{
    if (ring->control)
        close(ring->doorbell_fd);
    sf_mapping_close(&ring->mapping);
    ring->control = NULL;
}

void sf_ring_doorbell(const sf_ring *ring)
{
    /* A full socket needs no retry, since the other side then has wake-ups to read. */
    send(ring->doorbell_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool sf_ring_drain_doorbell(const sf_ring *ring)
{
    char rings[256];
    ssize_t bytes = recv(ring->doorbell_fd, rings, sizeof rings, MSG_DONTWAIT);
    return bytes > 0 || (bytes < 0 && (errno == EAGAIN || errno == EINTR));
}

/* Move a counter forward, and ring if it passes the value that the other side waits for. */
static void advance(const sf_ring *ring, uint64_t *own, _Atomic uint64_t *shared,
                    _Atomic uint64_t *awaited, uint64_t count)
{
    uint64_t before = *own;
    *own = count;
    atomic_store(shared, count);
    uint64_t threshold = atomic_load(awaited);
    if (before < threshold && threshold <= count)
        sf_ring_doorbell(ring);
}

void sf_ring_publish(sf_ring *ring, uint64_t count)
{
    advance(ring, &ring->published, &ring->control->published, &ring->control->wanted, count);
}

void sf_ring_release(sf_ring *ring, uint64_t count)
{
    advance(ring, &ring->released, &ring->control->released, &ring->control->wake_at, count);
}

uint64_t sf_ring_collect(sf_ring *ring)
{
    /* Acquires the client's reads of the slots, released by sf_ring_release(). */
    ring->released =
        sf_clamp(atomic_load(&ring->control->released), ring->released, ring->published);
    return ring->released;
}

bool sf_ring_wake_at(sf_ring *ring, uint64_t count)
{
    atomic_store(&ring->control->wake_at, count);
    return sf_min(atomic_load(&ring->control->released), ring->published) < count;
}

bool sf_ring_starved(const sf_ring *ring)
{
    return atomic_load(&ring->control->wanted) > ring->published;
}

uint64_t sf_ring_search_steps(const sf_ring *ring)
{
    return sf_min(atomic_load(&ring->control->search_steps), SF_RING_MAX_SEARCH_STEPS);
}

bool sf_ring_has(sf_ring *ring, uint64_t sequence)
{
    /* Acquires the slots' contents, released by sf_ring_publish(). */
    if (sequence >= ring->published)
        ring->published = atomic_load(&ring->control->published);
    return sequence < ring->published;
}

bool sf_ring_await(sf_ring *ring, uint64_t sequence)
{
    if (sf_ring_has(ring, sequence))
        return true;
    bool is_new = atomic_exchange(&ring->control->wanted, sequence + 1) != sequence + 1;
    ring->published = atomic_load(&ring->control->published);
    /* The server favours a starved client, so it has to hear of one. */
    if (is_new && sequence >= ring->published)
        sf_ring_doorbell(ring);
    return sequence < ring->published;
}

void sf_ring_announce(sf_ring *ring, sf_announcement kind, const sf_failure *failure)
{
    ring->control->failures[kind].cause = 0;
    if (failure)
        ring->control->failures[kind] = *failure;
    ring->announced |= 1U << kind;
    atomic_store(&ring->control->announced, ring->announced);
    sf_ring_doorbell(ring);
}

void sf_ring_forget(sf_ring *ring, sf_announcement kind)
{
    atomic_fetch_and(&ring->control->announced, ~(UINT64_C(1) << kind));
}

static uint64_t unread_warnings(const sf_ring *ring)
{
    return ring->warnings - sf_min(atomic_load(&ring->control->warnings_read), ring->warnings);
}

bool sf_ring_takes_warning(const sf_ring *ring)
{
    return unread_warnings(ring) < SF_RING_WARNINGS / 2;
}

void sf_ring_warn(sf_ring *ring, const char *format, ...)
{
    char text[sizeof *ring->control->warnings];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sf_log("consumer %" PRIu32 " is warned: %s", ring->consumer_id, text);
    if (unread_warnings(ring) >= SF_RING_WARNINGS)
        return;
    memcpy(ring->control->warnings[ring->warnings % SF_RING_WARNINGS], text, strlen(text) + 1);
    atomic_store(&ring->control->warning_count, ++ring->warnings);
}

const char *sf_ring_next_warning(sf_ring *ring)
{
    if (atomic_load(&ring->control->warnings_read) != ring->warnings)
        atomic_store(&ring->control->warnings_read, ring->warnings);
    if (ring->warnings >= atomic_load(&ring->control->warning_count))
        return NULL;
    return ring->control->warnings[ring->warnings++ % SF_RING_WARNINGS];
}
