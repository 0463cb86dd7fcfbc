/* The warnings that a feed passes to its client. */
#ifndef SF_RUNTIME_SERVER_REPORT_WARNINGS_H
#define SF_RUNTIME_SERVER_REPORT_WARNINGS_H

#include "runtime/server/stream/consumer.h"

/** Of the cost of the place and the settings that the feed has just started with. */
void sf_warn_of_start(sf_consumer *consumer, bool has_cursors);
/** Of an epoch that is too short for a single batch. */
void sf_warn_of_no_batch(sf_consumer *consumer, uint64_t samples);
/** Of each damaged shard. Call it before planning, so that no client is done before it hears. */
void sf_warn_of_damage(sf_consumer *consumer);
/** Of a rank in one of `streams` that seems to be of the same job, as with seed + rank. Call it
 * now and then. */
void sf_warn_of_other_orders(sf_consumer *consumer, sf_link *streams);
/** Of a rank in the feed's own stream that has got into another epoch. Likewise. */
void sf_warn_of_other_epochs(sf_consumer *consumer);
/** Of what else the stream has met. Call it in each pump. */
void sf_warnings_pass_on(sf_consumer *consumer);

/** Whether a wait is to be explained now: after 10 s, and then ever more seldom. *told_ms starts as
 * 0, and is how long it had lasted the last time. */
bool sf_warnings_wait_is_long(uint64_t waited_ms, uint64_t *told_ms);
/** Of what a client waits for. `feed` is NULL while it has none yet. */
void sf_warn_of_wait(const sf_stream *stream, const sf_consumer *consumer, sf_ring *ring,
                     uint64_t waited_ms);

/** Tell of each setting of a ready stream that is wasteful on so many machines. */
void sf_warn_of_machines(const sf_stream *stream, const sf_split *split, uint64_t machines,
                         void (*tell)(void *listener, const char *text), void *listener);

#endif
