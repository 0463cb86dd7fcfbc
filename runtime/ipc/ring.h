/* The ring through which the server hands one client its batches. It lies in shared memory, and
 * each of its slots describes one batch. Slots are numbered from 0 without end:
 *
 *     ... released | held by the client | ready | being filled ...
 *                  ^ `released`                 ^ `published`
 *
 * The server publishes slots in order, and the client releases them in order. Neither side spins.
 * Each sleeps on its end of a socket pair, the doorbell, after saying which count it waits for, and
 * the other side rings only when that count is reached. Each side uses its sf_ring from one thread.
 *
 * A client that wants a batch's bytes for longer takes a loan before it releases the slot. The
 * server then keeps those bytes, but not the slot, until the loan is returned.
 *
 * The client can write all of this memory, so the server reads only a few counters from it, and
 * clamps those. */
#ifndef SF_RUNTIME_IPC_RING_H
#define SF_RUNTIME_IPC_RING_H

#include "io/formats/fingerprint.h"
#include "io/formats/frame.h"
#include "runtime/ipc/memfd.h"
#include "runtime/ipc/wait_stats.h"

#include <stdatomic.h>

#define SF_RING_MIN_SLOTS 64
#define SF_RING_LOANS 64
#define SF_RING_MAX_SEARCH_STEPS 24
#define SF_RING_WARNINGS 32

/** A sample: a range of its shard, as it stands there, headers and all. */
typedef struct {
    uint64_t arena_offset, bytes;
    uint64_t shard_offset;
    uint64_t position; /* in the epoch */
    uint64_t id;       /* in its dataset, if that is opened with_ids */
    uint32_t shard;
    uint8_t container; /* an sf_container, which says what format unpacks it */
    uint8_t pad;
    uint8_t unscanned;       /* It was found by an index, so the client has to check its headers. */
    uint8_t has_next_header; /* after its bytes the arena has a block that the index says is one */
} sf_descriptor;

/** Names a lane's current window, so that a server can resume the lane without reading the pieces
 * before it. A cursor whose `before` is 0 stands for the beginning.
 *
 * In order 2, each source's first cursor names its current round instead: `nth` is the pass, and
 * `offset` the round. Its lanes' cursors follow, and are set only where a piece is a whole shard.
 */
typedef struct {
    uint64_t turn;
    uint64_t nth;         /* of the lane's pieces */
    uint64_t offset;      /* of the window in that piece */
    uint64_t before;      /* the samples before it; for a lane of order 2, the ticks of its pass */
    sf_frame_start frame; /* at which to enter a compressed shard; it may be zero, or wrong */
} sf_lane_cursor;

/** The head of a slot. The batch's descriptors follow it, and then the cursors of the lanes that
 * moved to a new window in this step. If `failed` is set, an sf_failure follows instead. */
typedef struct {
    uint64_t generation;   /* of the START message that it answers */
    uint64_t end_position; /* in the epoch, after the global batch */
    uint64_t skipped;      /* this rank's share of the samples that were left out */
    uint32_t count, cursor_count;
    uint32_t last; /* The rank has no further step in this epoch. */
    uint16_t failed;
    uint16_t bucket;
} sf_slot;

/** What discovery has found out about a stream's shards. A client compares it with what a new
 * server finds, and with a loaded state. */
typedef struct {
    /* The first is the sum of a hash of each shard's size and version. In the second, the hash of
     * shard n counts n + 1 times. If one shard changes, the ratio of the two differences names it.
     */
    uint64_t versions_hash, weighted_versions_hash;
    uint64_t sizes_hash, total_bytes;
    uint64_t piece_bytes; /* with the automatic value filled in */
    uint32_t lanes;       /* that all sources with windows use together */
    uint32_t fingerprint_count;
    sf_shard_fingerprint fingerprints[SF_MAX_STATE_FINGERPRINTS];
} sf_dataset_identity;

typedef enum {
    SF_ANNOUNCE_DISCOVERY, /* `identity`; comes before the first slot */
    SF_ANNOUNCE_COUNT,     /* `epoch_samples`; comes if it is asked for */
    SF_ANNOUNCE_KINDS,
} sf_announcement;

typedef enum {
    SF_METRIC_REQUESTS,
    SF_METRIC_RETRIES,
    SF_METRIC_THROTTLED,
    SF_METRIC_BYTES,
    SF_METRIC_DIRECT_BYTES,
    SF_METRIC_CACHED_BYTES,
    SF_METRIC_MEMORY,
    SF_METRIC_MEMORY_LIMIT,
    SF_METRIC_IN_FLIGHT,
    SF_METRIC_REQUEST_LIMIT,
    SF_METRIC_COUNT,
} sf_metric;

typedef struct {
    /* Written by the server. */
    _Atomic uint64_t published;
    _Atomic uint64_t wake_at;   /* The client rings when `released` reaches this. */
    _Atomic uint64_t heartbeat; /* rises at each ring of the doorbell, to show a live server */
    _Atomic uint64_t warning_count;
    _Atomic uint64_t announced; /* a bit for each sf_announcement; see sf_ring_forget() */
    /* Written by the client. */
    _Alignas(64) _Atomic uint64_t released;
    _Atomic uint64_t wanted;     /* The server rings when `published` reaches this. */
    _Atomic uint64_t generation; /* of its latest START message, which may be on its way */
    _Atomic uint64_t warnings_read;
    _Atomic uint64_t waited_ms;    /* for the slot that it wants, as of its latest ring */
    _Atomic uint64_t search_steps; /* that it needs on each side of its batches, for substitutes */
    sf_wait_stats wait_stats;      /* It is only reported, so a torn read does no harm. */
    /* Each is 0, or sf_loan_of() a slot, to which the client adds SF_LOAN_RETURNED when it is done.
     * The server then sets it to 0 again. */
    _Alignas(64) _Atomic uint64_t loans[SF_RING_LOANS];
    /* Written by the server. */
    _Alignas(64) _Atomic uint64_t metrics[SF_METRIC_COUNT];
    sf_rate byte_rate; /* It is only reported too. */
    _Alignas(64) char warnings[SF_RING_WARNINGS][768];
    sf_dataset_identity identity;
    uint64_t epoch_samples;
    sf_failure failures[SF_ANNOUNCE_KINDS]; /* A cause of 0 means that there was none. */
} sf_ring_control;

_Static_assert(sizeof(sf_descriptor) == 48 && sizeof(sf_lane_cursor) == 56 &&
                   sizeof(sf_slot) == 40 && offsetof(sf_ring_control, released) == 64 &&
                   sizeof(sf_ring_control) == 28608,
               "a new layout needs a new SF_PROTOCOL_VERSION");

#define SF_LOAN_RETURNED UINT64_C(1)

static inline uint64_t sf_loan_of(uint64_t sequence)
{
    return 2 * (sequence + 1);
}

/** One side's private view. */
typedef struct {
    sf_mapping mapping;
    sf_ring_control *control;
    int doorbell_fd;
    uint32_t batch_size, slots;
    size_t slot_bytes;
    uint64_t published, released; /* One is this side's, and the other as last seen. */
    uint64_t warnings;            /* written by the server, or read by the client */
    uint64_t announced;
    uint32_t consumer_id; /* The server's log names the ring by it. */
} sf_ring;

enum {
    SF_RING_MEMORY_FD,
    SF_RING_DOORBELL_FD,
    SF_RING_FDS
};

/** Make the server's side. The caller sends client_fds to the client, and then closes them. Returns
 * 0 or a negative cause. */
int sf_ring_create(sf_ring *ring, uint32_t batch_size, uint32_t lanes, int client_fds[SF_RING_FDS],
                   sf_failure *failure);
/** Make the client's side from those descriptors. It takes them over, on failure too. */
int sf_ring_attach(sf_ring *ring, uint32_t batch_size, uint32_t lanes, int fds[SF_RING_FDS],
                   sf_failure *failure);
/** Unmap the ring and close the doorbell. A zeroed ring is left alone. */
void sf_ring_close(sf_ring *ring);

static inline sf_slot *sf_ring_slot(const sf_ring *ring, uint64_t sequence)
{
    return (void *)(ring->mapping.data + sizeof *ring->control +
                    (sequence & (ring->slots - 1)) * ring->slot_bytes);
}

static inline sf_descriptor *sf_slot_descriptors(sf_slot *slot)
{
    return (void *)(slot + 1);
}

static inline sf_failure *sf_slot_failure(sf_slot *slot)
{
    return (void *)(slot + 1);
}

static inline sf_lane_cursor *sf_slot_cursors(const sf_ring *ring, sf_slot *slot)
{
    return (void *)(sf_slot_descriptors(slot) + ring->batch_size);
}

/** Wake the other side. */
void sf_ring_doorbell(const sf_ring *ring);
/** Read the wake-ups that have come so far. Returns false if the other side is gone. */
bool sf_ring_drain_doorbell(const sf_ring *ring);

/* For the server. */

/** Hand over all slots before `count`. */
void sf_ring_publish(sf_ring *ring, uint64_t count);
/** Read how many slots the client has released into ring->released, and return that. */
uint64_t sf_ring_collect(sf_ring *ring);
/** Ask for the doorbell when `count` slots have been released. Returns false if they already are.
 */
bool sf_ring_wake_at(sf_ring *ring, uint64_t count);
/** Whether the client is waiting for a slot that is not published. */
bool sf_ring_starved(const sf_ring *ring);
/** The client's search_steps, clamped to SF_RING_MAX_SEARCH_STEPS. */
uint64_t sf_ring_search_steps(const sf_ring *ring);
/** Tell the client that a result in ring->control is final. If getting the result has failed,
 * `failure` says why; otherwise it is NULL or has a cause of 0. Call it once for each time that the
 * client asks. */
void sf_ring_announce(sf_ring *ring, sf_announcement kind, const sf_failure *failure);

static inline bool sf_ring_has_announced(const sf_ring *ring, sf_announcement kind)
{
    return ring->announced >> kind & 1;
}

/** Whether there is room for a warning of a kind that can repeat. Half of the room is kept for
 * warnings that come only once. */
bool sf_ring_takes_warning(const sf_ring *ring);
/** Pass on a warning. It is dropped if SF_RING_WARNINGS are unread. */
SF_PRINTF(2) void sf_ring_warn(sf_ring *ring, const char *format, ...);

/* For the client. */

/** Whether slot `sequence` is published. */
bool sf_ring_has(sf_ring *ring, uint64_t sequence);
/** As sf_ring_has(). If the slot is not published, the server learns that the client is starved,
 * and rings the doorbell when it is. */
bool sf_ring_await(sf_ring *ring, uint64_t sequence);
/** Give back all slots before `count`. */
void sf_ring_release(sf_ring *ring, uint64_t count);
/** Clear an announcement that has come, before asking for it again. */
void sf_ring_forget(sf_ring *ring, sf_announcement kind);
/** The next warning not read yet, or NULL. It is valid until the next call. */
const char *sf_ring_next_warning(sf_ring *ring);

#endif
