/* One dataset, or mix of them, in one order on this machine, and the feeds that share its reads.
 * Everything here runs on the reactor's thread. An event only asks for a pump, which then does all
 * that can be done: planner.c plans batches, readahead.c picks windows, and budget.c finds them
 * memory. */
#ifndef SF_RUNTIME_SERVER_STREAM_STREAM_H
#define SF_RUNTIME_SERVER_STREAM_STREAM_H

#include "runtime/ipc/protocol.h"
#include "runtime/server/memory/budget.h"
#include "runtime/server/memory/window_cache.h"
#include "runtime/server/stream/sharing.h"

typedef struct sf_stream {
    sf_link link; /* in the server's list, while new feeds may join */
    uint32_t id;  /* to be shown */
    uint32_t holders;
    sf_reactor *reactor;
    sf_open_request open;
    sf_sharers sharers;
    uint32_t max_requests; /* the lowest of its feeds' */
    sf_dataset *datasets;
    sf_mix_source *sources;
    uint32_t source_count;
    sf_schedule schedule;

    bool ready;         /* all orders are open */
    sf_failure failure; /* of the survey, if its cause is not 0 */
    sf_dataset_identity identity;
    sf_strings damages; /* that have been passed over, one for each shard */
    sf_window_cache window_cache;
    sf_budget budget;
    sf_rate byte_rate;
    uint32_t keep_ms; /* after its last holder, for a later job */

    uint32_t visits_in_run; /* of read-ahead */
    sf_link consumers;
    sf_timer pump_timer, linger_timer;
} sf_stream;

/** Start a stream with one holder. It copies `open`. */
int sf_stream_open(const sf_open_request *open, sf_reactor *reactor, sf_pool *pool, sf_stream **out,
                   sf_failure *failure);
/** The last holder's release closes it; if ranks have yet to come, or with keep_ms, only after a
 * while in the server's list. Its feeds must be closed by then. Takes NULL. */
void sf_stream_release(sf_stream *stream);
/** Close a stream that has no holder, now. */
void sf_stream_close(sf_stream *stream);

/** The samples of an epoch of a ready stream, indexing what can be. Returns 0, SF_PENDING or a
 * negative cause; SF_CAUSE_SETTING if they cannot be counted. */
int sf_stream_count(sf_stream *stream, uint64_t *samples, sf_failure *failure);

/** Of all its datasets. */
sf_traffic sf_stream_traffic(const sf_stream *stream);

/** Ask for a pump, at due_ms or earlier. 0 means in this turn of the reactor. */
void sf_stream_wake(sf_stream *stream, uint64_t due_ms);

#endif
