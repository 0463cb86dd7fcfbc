/* A carrier is one way to move bundles between machines: a shared folder, or torch's store. Its
 * functions may block for any time, so only a channel's own thread calls them. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_CARRIER_H
#define SF_RUNTIME_SERVER_EXCHANGE_CARRIER_H

#include "runtime/server/exchange/bundle.h"

/** Where a carrier puts the messages of other writers. */
typedef struct sf_inbox {
    /** Copies a list of messages. Returns false if it has no room now; the carrier then stops, and
     * offers the list again in its next receive. */
    bool (*take)(struct sf_inbox *inbox, sf_part messages);
} sf_inbox;

/** `send` and `receive` return false if the carrier is of no more use, and should be closed. */
typedef struct sf_carrier {
    /** `messages` is a list of at most SF_BUNDLE_MAX_LIST_BYTES. */
    bool (*send)(struct sf_carrier *carrier, sf_part messages, uint64_t now_ms);
    /** Passes on what has come since the last call. It does not wait for more. */
    bool (*receive)(struct sf_carrier *carrier, sf_inbox *inbox, uint64_t now_ms);
    /** Cleans up, and frees the carrier. */
    void (*close)(struct sf_carrier *carrier);
} sf_carrier;

/** How many bytes of its latest bundles one of so many machines keeps for those that come late. */
static inline uint64_t sf_carrier_history_bytes(uint32_t machines)
{
    return sf_clamp(64 * SF_MIB / sf_max(machines, 1), SF_MIB, 12 * SF_MIB);
}

#endif
