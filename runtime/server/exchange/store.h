/* The carrier for torch.distributed's store, which it reaches through a relay.
 *
 * In a TCPStore, bundles form a log. A writer takes the next number from a counter, and sets the
 * key of that number modulo 1,024 to the number and the bundle. A reader gets the counter, and then
 * all that it lacks in one request. So a poll is a few requests, however many machines there are.
 *
 * A new bundle replaces the one from a lap before, and a writer empties its own oldest ones when
 * they take too much room. Keys are not removed: a read of a missing key waits in the store, and no
 * check beforehand could rule that out. There are eight logs for all of a job's streams, so the
 * number of keys has a bound although a killed job cannot clean up.
 *
 * A FileStore only ever grows, and each process keeps all of it in memory. But its file is on a
 * shared file system, so a temporary folder beside that file carries the bundles instead. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_STORE_H
#define SF_RUNTIME_SERVER_EXCHANGE_STORE_H

#include "runtime/server/exchange/carrier.h"
#include "runtime/server/exchange/relay.h"

/** Returns NULL if the relay's process has no store that can be used, or does not answer. The relay
 * must outlive the carrier. */
sf_carrier *sf_store_open(sf_relay *relay, uint64_t key, uint32_t machines, uint64_t now_ms);

#endif
