/* Queues and starts the windows that read-ahead has chosen, in either order. Everything here runs
 * on the reactor's thread. A failure for memory stops the consumer, which frees its lanes. */
#ifndef SF_RUNTIME_SERVER_READAHEAD_LOADS_H
#define SF_RUNTIME_SERVER_READAHEAD_LOADS_H

#include "runtime/server/stream/consumer.h"

/* Empty windows bring a lane no further, so without this limit a run might never end. */
#define SF_MAX_WINDOWS_A_RUN 8192
/* The deadline of a window that is not needed yet. More urgent requests overtake it. */
#define SF_READAHEAD_DEADLINE_MS 1000

/** A window of a lane, which a consumer would like to have. */
typedef struct {
    sf_consumer *consumer;
    sf_lanes *lanes;
    uint32_t turn;
    uint64_t distance; /* as the sequencer measures it; 0 if the window is needed now */
} sf_want;

/** How many windows may be loading at once. This is only a little above max_requests, because a
 * window that reserved its memory sooner would take cold pages where warm ones are about to come
 * free. */
static inline uint32_t sf_readahead_max_loads(const sf_stream *stream)
{
    return stream->max_requests + stream->max_requests / 4 + 1;
}

static inline uint64_t sf_load_deadline_ms(const sf_stream *stream, bool is_due)
{
    return sf_reactor_now_ms(stream->reactor) + (is_due ? 0 : SF_READAHEAD_DEADLINE_MS);
}

/** The lane's next window, if it is in the window cache, and otherwise NULL. */
sf_window *sf_want_find(const sf_want *wanted);

/** Queue the lane's next window. Returns false, having failed the consumer, if `window` is NULL or
 * memory is short. */
bool sf_want_enqueue(const sf_want *wanted, sf_window *window);

/** Start to scan the lane's next window, with room for its bytes if the lane is buffered, and queue
 * it. Returns false if that has to wait, or has failed the consumer. */
bool sf_want_scan(const sf_want *wanted);

typedef enum {
    /* The fetch has started, or the window goes without bytes. If its table has failed, the planner
     * reports that when a batch needs the window. */
    SF_FETCH_SETTLED,
    SF_FETCH_NEEDS_TABLE, /* its spans have been asked for */
    SF_FETCH_NEEDS_ROOM,  /* it has to wait for memory, or for other loads to end */
} sf_fetch_result;

/** Fetch the bytes of a window of the lane that is known without them. */
sf_fetch_result sf_want_fetch(const sf_want *wanted, sf_window *window);

#endif
