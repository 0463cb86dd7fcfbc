/* Who gets a stream's memory, and who loses it.
 *
 * Windows may fill all but a reserve, which keeps batches moving. A window that is due evicts
 * those of little worth, and failing that goes without bytes. A batch evicts any window.
 *
 * A feed that runs ahead of the others would make them lose windows and fetch them again, so it
 * waits for them, but only so long. Then they are stragglers, whose read-ahead is fair game. */
#ifndef SF_RUNTIME_SERVER_MEMORY_BUDGET_H
#define SF_RUNTIME_SERVER_MEMORY_BUDGET_H

#include "runtime/server/dataset/mix_source.h"

struct sf_stream;
struct sf_consumer;

typedef struct {
    bool automatic;
    uint64_t max_bytes;   /* the setting, or a share of the machine */
    uint64_t space_bytes; /* of the arena's memfd */
    uint64_t machine_bytes;
    uint64_t limit_bytes;  /* now */
    uint64_t ample_bytes;  /* would hold two windows of every lane */
    uint64_t window_bytes; /* the limit less the reserve */
    uint64_t queue_bytes;  /* for each feed's batches */
    bool knows_lanes;      /* the parts' `wanted` suit the feeds and indexes that there are */
    bool short_of_lanes;   /* some that are wanted get no memory for windows */
    bool all_buffered;
    bool pressed; /* something due found no memory in this pump */

    uint32_t consumers_started, consumers_expected; /* ever, on this machine */
    bool peers_given_up;
    bool held_up; /* a starved feed waits for the others */
    uint64_t impatience, updated_ms;
} sf_budget;

typedef enum {
    SF_ROOM_GRANTED,
    SF_ROOM_LATER, /* a pump will follow when it is worth asking again */
    SF_ROOM_NONE,  /* for a window that is due: go on without its bytes */
} sf_room;

/** memory_bytes is the setting; 0 is automatic. client_address_bytes is as in sf_feed_spec. */
void sf_budget_init(sf_budget *budget, uint64_t memory_bytes, uint64_t client_address_bytes);
/** Return its memory to the server's other streams. Does nothing to a zeroed one. */
void sf_budget_close(sf_budget *budget);
/** Call before planning, in each pump of a ready stream. */
void sf_budget_update(struct sf_stream *stream);

/** Whether a machine with these ranks reads a lane whole. Of the others it fetches single samples,
 * if any. */
bool sf_budget_wants_lane(const sf_mix_source *source, const sf_split *splits, size_t count,
                          uint32_t turn);
/** Enough for two windows of so many bytes of lanes, beside the batches. */
uint64_t sf_budget_ample_bytes(uint64_t lanes_bytes, uint64_t batches_bytes);

/** Whether ranks that are expected on this machine have yet to start. */
static inline bool sf_budget_misses_peers(const sf_budget *budget)
{
    return budget->consumers_started < budget->consumers_expected && !budget->peers_given_up;
}

/** Whether windows that no feed holds are likely to be wanted again. */
bool sf_budget_keeps_orphans(const struct sf_stream *stream);
/** Whether the feed is a straggler whose client has stopped taking batches. */
bool sf_budget_is_abandoned(const struct sf_consumer *consumer);

sf_room sf_budget_reserve_window(struct sf_consumer *consumer, uint64_t bytes, bool due,
                                 uint64_t *offset);

/** Whether the feed may queue another batch. */
bool sf_budget_allows_batch(const struct sf_consumer *consumer);
/** Find room for what is missing of the feed's `count` parcels, which are `bytes` in all.
 * Returns false if the batch has to wait, or can never fit and has failed the feed. */
bool sf_budget_reserve_batch(struct sf_consumer *consumer, uint32_t count, uint64_t bytes,
                             sf_range *room);

#endif
