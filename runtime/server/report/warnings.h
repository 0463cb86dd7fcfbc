/* The warnings that the server sends to a client through its ring. Unless a function says
 * otherwise, each consumer gets each warning once. All of them run on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_REPORT_WARNINGS_H
#define SF_RUNTIME_SERVER_REPORT_WARNINGS_H

#include "runtime/server/stream/consumer.h"

/** Warn if the position or the settings that the consumer has just started with are costly. */
void sf_warn_of_start(sf_consumer *consumer);
/** Name each damaged shard. Call it before planning, so that no client finishes unwarned. */
void sf_warn_of_damage(sf_consumer *consumer);
/** Warn of low memory, skipped samples, what is wasteful on several machines, and trouble with
 * hosts or the cache. Call it at the end of each pump. */
void sf_warn_of_conditions(sf_consumer *consumer);

/** Warn if a rank of the same job seems to use another order, as it does with seed + rank.
 * `streams` is the server's list. Call it periodically. */
void sf_warn_of_other_orders(sf_consumer *consumer, sf_link *streams);
/** Warn if a rank of the same job seems to be in another epoch. Call it periodically. */
void sf_warn_of_other_epochs(sf_consumer *consumer);

/** Whether a wait of `waited_ms` should be explained now: after 10 s, and then at growing
 * intervals. *warned_at_ms starts as 0, and keeps the wait's length at the last warning. */
bool sf_warnings_wait_is_long(uint64_t waited_ms, uint64_t *warned_at_ms);
/** Say what a client is waiting for, on every call. `consumer` is NULL if it has none yet. */
void sf_warn_of_wait(const sf_stream *stream, const sf_consumer *consumer, sf_ring *ring,
                     uint64_t waited_ms);

/** Call `warn` for each setting of a ready stream that is wasteful on so many machines.
 * `has_exchange` says whether they can share windows' tables. */
void sf_warn_of_machines(const sf_stream *stream, const sf_split *split, uint64_t machines,
                         bool has_exchange, void (*warn)(void *context, const char *text),
                         void *context);

#endif
