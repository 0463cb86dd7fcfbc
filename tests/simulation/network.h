/* Stands in for the channels between machines. It loses, delays, repeats and damages messages, and
 * shows a channel that opens the messages from before, also those of earlier jobs. */
#ifndef SF_TESTS_SIMULATION_NETWORK_H
#define SF_TESTS_SIMULATION_NETWORK_H

#include "runtime/server/exchange/channel.h"

typedef struct {
    uint64_t max_delay_ms;
    uint64_t loss_percent, repeat_percent, damage_percent;
    uint64_t closed_ms;   /* after it has joined, a channel stays closed for up to so long */
    uint64_t outage_odds; /* at each message, one in so many that the channel closes for a while */
    bool keeps_history;   /* of the jobs before this one, whatever their keys */
} network_settings;

typedef struct {
    uint64_t messages, bytes; /* that were published */
} network_counts;

void network_begin(const network_settings *given);
network_counts network_so_far(void);

/** The channel neither sends nor receives before *frozen_until_ms. Returns NULL if memory is short.
 */
sf_channel *network_open_channel(const uint64_t *frozen_until_ms);

#endif
