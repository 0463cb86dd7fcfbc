/* Sizes a stream's memory: its limit, and how that is divided between windows and batches.
 *
 * Windows may fill all of the limit but a reserve, which keeps batches moving. A budget is used
 * only on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_BUDGET_H
#define SF_RUNTIME_SERVER_MEMORY_BUDGET_H

#include "io/base/base.h"

/** How far a stream reads ahead. An automatic budget starts near, to spare memory. */
typedef enum {
    SF_REACH_NEAR,
    SF_REACH_FAR,
    SF_REACH_ALL_REQUESTS, /* far, and with few lanes far enough to keep all requests busy */
} sf_reach;

typedef struct {
    bool automatic;
    sf_reach reach;
    uint64_t starved_since_ms; /* when a client began to wait for a batch, or 0 */
    uint64_t cpu_ms_then;      /* the server's CPU time at that moment */
    unsigned cpus;
    uint64_t max_bytes;     /* the `memory` setting, or a share of the machine */
    uint64_t space_bytes;   /* the size of the arena's memfd */
    uint64_t machine_bytes; /* the memory of the machine, or of the server's cgroup */

    /* Set by sf_budget_resize(). */
    uint64_t limit_bytes;
    uint64_t recommended_bytes; /* would hold the whole demand */
    uint64_t batches_bytes;     /* the batches' part of that */
    uint64_t window_bytes;      /* the limit less the reserve */
    uint64_t queue_bytes;       /* each consumer's share of the reserve */

    bool under_pressure; /* something that is due has found no memory in this pump */
    bool awaits_disk;    /* in this pump, a window could not be evicted because spools lag */
} sf_budget;

/** What a stream's consumers need. */
typedef struct {
    uint64_t windows_bytes; /* a window of every owned lane, and those that are read ahead */
    uint64_t batches_bytes; /* the batch queues of all consumers */
    uint32_t consumers;
    bool has_active_straggler; /* it reads at a position of its own, so it needs its own windows */
} sf_stream_demand;

/** What one consumer's batches need. */
typedef struct {
    uint64_t largest_batch_bytes;
    uint64_t short_since_ms; /* when it began to wait for memory for a batch, or 0 */
} sf_batch_demand;

/** `memory_bytes` is the setting, and 0 means automatic. `client_address_bytes` is the first
 * client's free address space, or 0 if that has no limit. */
void sf_budget_init(sf_budget *budget, uint64_t memory_bytes, uint64_t client_address_bytes);
/** Return the budget's memory to the server's other streams. A zeroed budget may be closed. */
void sf_budget_close(sf_budget *budget);

/** Divide the limit anew. An automatic limit first grows towards the demand; it never shrinks. */
void sf_budget_resize(sf_budget *budget, sf_stream_demand demand);

/** Say whether any client is waiting for a batch. */
void sf_budget_note_starved(sf_budget *budget, bool is_starved, uint64_t now_ms);
/** Note that a window could not be read ahead for lack of room. If a client has been waiting for
 * long, the origin is too far for a near reach. But if the server has been busy meanwhile, it
 * lacks cores, and more memory would not help. */
void sf_budget_note_postponed(sf_budget *budget, uint64_t now_ms);

/** The largest `memory` setting that is worth advising on this machine. */
static inline uint64_t sf_budget_attainable_bytes(const sf_budget *budget)
{
    return budget->machine_bytes / 4 * 3; /* the trainers need memory too */
}

/** The bytes of a batch queue whose client keeps `held_batches`, with a few more ready for it. */
uint64_t sf_budget_queue_bytes(uint64_t held_batches, uint64_t batch_bytes);
/** The limit that leaves so many bytes for windows beside the batches. */
uint64_t sf_budget_recommended_bytes(uint64_t windows_bytes, uint64_t batches_bytes);

#endif
