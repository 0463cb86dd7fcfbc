/* Shares the Hub's signed URLs with the other machines of a job, which all draw on one quota.
 *
 * A machine publishes each target that it resolves, and keeps those that it receives. Two machines
 * seldom first need a tar at the same moment. But all need a Parquet file's footer at once, so each
 * such file has an owner, for whose target the others wait briefly. Everything here runs on the
 * reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_SHARED_TARGETS_H
#define SF_RUNTIME_SERVER_LANES_SHARED_TARGETS_H

#include "runtime/server/dataset/mix_source.h"
#include "runtime/server/dataset/table_message.h"
#include "runtime/server/exchange/roster.h"

/* With more shards, a machine would spend its memory on targets that expire unused. */
#define SF_MAX_SHARED_TARGETS 65536

/** All zero shares nothing. */
typedef struct {
    sf_target_sharing sharing;
    sf_mix_source *sources;
    uint32_t source_count;
    const sf_roster *roster;
    bool is_open; /* the owner sets this while messages can travel */

    uint64_t known_origin; /* a hash of the origin of the latest target that the Hub has given */
    uint64_t waited_ms;    /* when a request last waited for a peer */
    bool is_unanswered;    /* a wait has run out, and no target has come since */
    uint64_t received;
    struct sf_unsent_target {
        uint32_t source, shard;
    } *unsent;
    size_t unsent_count, unsent_capacity;
} sf_shared_targets;

/** Begin to share the targets of those sources that are on the Hub. Returns whether there are any.
 * The targets must not be moved afterwards. */
bool sf_shared_targets_open(sf_shared_targets *targets, sf_mix_source *sources,
                            uint32_t source_count, const sf_roster *roster);
void sf_shared_targets_close(sf_shared_targets *targets);

/** Make the item for a target that has not been published yet. Returns what the caller frees once
 * it has sent the item, or NULL if there is none. */
void *sf_shared_targets_next(sf_shared_targets *targets, sf_table_message_item *item);
void sf_shared_targets_receive(sf_shared_targets *targets, const sf_table_message_item *item);

/** Whether some request is waiting for a peer's target. */
bool sf_shared_targets_are_awaited(const sf_shared_targets *targets, uint64_t now_ms);

#endif
