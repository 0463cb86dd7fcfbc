/* Shares windows' tables with the other machines of a job, in order 2.
 *
 * A machine scans the lanes whose nominal owner is one of its ranks, and publishes each table that
 * it scans. It leaves the other lanes to its peers. If a table has not come when it is needed, the
 * machine asks for it, and in the end scans the window itself; exchange/roster.h has the times.
 *
 * An owner that knows its tables already scans nothing. Once it has had to answer a question, it
 * therefore *offers* the tables of its lanes as its read-ahead reaches them.
 *
 * Peers change only the cost, never the order. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_PEERS_H
#define SF_RUNTIME_SERVER_LANES_PEERS_H

#include "runtime/server/exchange/channel.h"
#include "runtime/server/lanes/lanes.h"
#include "runtime/server/lanes/shared_targets.h"
#include "runtime/server/memory/lane_ownership.h"

#define SF_RECENT_ASKS 1024

typedef struct {
    uint64_t tables_received; /* that were new to this machine */
    uint64_t tables_published;
    uint64_t messages_rejected; /* as damaged, or as being of other data */
    uint64_t timeouts;
} sf_peer_counters;

/** Zeroed peers share nothing, and every function may be called on them. */
typedef struct {
    sf_channel *channel; /* NULL until it is joined; the rest are borrowed too */
    sf_mix_source *sources;
    uint32_t source_count;
    sf_window_cache *window_cache;
    sf_lane_ownership *ownership;

    sf_roster roster;
    sf_peer_counters counters;
    sf_shared_targets targets;

    /* The rest belongs to peers.c. */
    uint64_t key, sender;
    sf_channel_state state; /* as of the latest update */
    bool has_ranks;
    bool shares_tables; /* otherwise the channel carries only the Hub's targets */
    sf_encoder message; /* the next to be published, or empty */
    bool has_pinged;    /* in that message */
    bool is_awaiting;   /* a table that is needed soon, in this pump */
    uint64_t wake_ms;   /* what this pump's waits need, or 0 */

    uint64_t attentive_until_ms; /* questions are likely, so messages are awaited */
    uint64_t offers_left;
    uint64_t offers_since_ms; /* tables that were published before this are offered again */
    bool is_missed;           /* a peer takes this machine for absent */

    uint64_t *live_senders; /* that have answered a ping */
    size_t live_count, live_capacity;
    struct {
        uint64_t hash, at_ms;
    } recent_asks[SF_RECENT_ASKS];
} sf_peers;

/** Begin to share the tables of a ready stream's sources through `channel`, unless that is NULL or
 * all of them have an index, and the Hub's targets. The peers must not be moved afterwards. */
void sf_peers_join(sf_peers *peers, sf_channel *channel, sf_mix_source *sources,
                   uint32_t source_count, sf_window_cache *window_cache,
                   sf_lane_ownership *ownership);
/** Free their memory. Close the channel first. */
void sf_peers_close(sf_peers *peers);

/** The first step of a pump. If the channel has opened or closed, the ownership is not current. */
void sf_peers_update(sf_peers *peers);
/** Take this machine's ranks from the ownership, and set its roster. `machines` is 0 if unknown. */
void sf_peers_set_ranks(sf_peers *peers, uint32_t machines);

/** How badly a consumer needs a table. */
typedef enum {
    SF_NEED_LATER,
    SF_NEED_SOON,
    SF_NEED_NOW,     /* its next batch cannot be planned without the table */
    SF_NEED_WAITING, /* and its client is waiting for that batch */
} sf_table_need;

/** A window of a lane, whose count or spans a consumer lacks. */
typedef struct {
    const sf_feed_spec *feed;
    const sf_lanes *lanes;
    uint32_t turn;
    const sf_piece *piece;
    uint64_t nth, offset; /* as in sf_lane_cursor */
    sf_table_need need;
    sf_table_wait *wait; /* zeroed at first, and kept for as long as the table is lacking */
} sf_lacking_table;

/** Whether the table is left to a peer. Otherwise the caller scans the window. For as long as it is
 * lacking, call this in each pump. */
bool sf_peers_await(sf_peers *peers, const sf_lacking_table *lacking);
/** Whether the windows of a lane are left to a peer at present. This neither asks nor gives up. */
bool sf_peers_will_scan(const sf_peers *peers, const sf_feed_spec *feed, const sf_lanes *lanes,
                        uint32_t turn);

/** Publish the tables in a consumer's lanes that peers may lack. Call it in each pump. */
void sf_peers_offer(sf_peers *peers, const sf_lanes *lanes);
/** The last step of a pump: publish the message. Returns when to pump again, or 0. */
uint64_t sf_peers_flush(sf_peers *peers);

#endif
