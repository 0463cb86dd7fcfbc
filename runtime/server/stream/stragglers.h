/* Decides which consumers the others still wait for.
 *
 * A consumer that runs ahead would make those behind it lose windows and fetch them again. So when
 * memory is short it waits for them, for as long as memory/straggler_wait.h allows. After that they
 * are stragglers, and their read-ahead may be evicted, until they catch up. */
#ifndef SF_RUNTIME_SERVER_STREAM_STRAGGLERS_H
#define SF_RUNTIME_SERVER_STREAM_STRAGGLERS_H

#include "runtime/server/stream/consumer.h"

/** Account for the time since the last pump, and clear the stragglers that have caught up. */
void sf_stragglers_update(sf_stream *stream);

/** Whether `leader`, which is short of memory, should wait for consumers that are behind it or have
 * yet to start. If the time for that has run out, those behind it become stragglers. */
bool sf_stragglers_should_wait(const sf_consumer *leader);

/** If `consumer` is active, mark the consumers that have been idle for 2 s as stragglers, so that
 * their windows can be evicted. Returns whether it marked any. */
bool sf_stragglers_mark_idle(const sf_consumer *consumer);

/** Whether the consumer is a straggler whose client has stopped taking batches. */
bool sf_consumer_is_abandoned(const sf_consumer *consumer);

#endif
