/* The server's channel, which uses what the stream's clients offer: a shared folder, or else a
 * relay to torch.distributed's store. It starts no thread until it has been joined and has an
 * offer. All calls are on the reactor's thread, and take only a channel that sf_exchange_open()
 * made. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_EXCHANGE_H
#define SF_RUNTIME_SERVER_EXCHANGE_EXCHANGE_H

#include "io/reactor/reactor.h"
#include "runtime/server/exchange/channel.h"

/** Returns NULL if the system refuses. */
sf_channel *sf_exchange_open(sf_reactor *reactor);

/** These two offer a transport for a job of so many machines, in place of the folder of an earlier
 * offer. The first copies `path`. The second takes over `fd`, the socket of relay.h; of several
 * relays, one is used at a time. */
void sf_exchange_offer_folder(sf_channel *channel, const char *path, uint32_t machines);
void sf_exchange_offer_relay(sf_channel *channel, int fd, uint32_t machines);
/** Close the transport and the relays, until the next offer. */
void sf_exchange_withdraw_offers(sf_channel *channel);

/** If the channel is closed, set it to opening and try again now. Call it when a client starts to
 * read, since that client may have started its process group just before. */
void sf_exchange_retry(sf_channel *channel);

#endif
