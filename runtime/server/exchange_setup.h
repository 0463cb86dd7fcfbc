/* Decides which transport a client offers to its stream's channel. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_SETUP_H
#define SF_RUNTIME_SERVER_EXCHANGE_SETUP_H

#include "runtime/server/stream/stream.h"

/** If the client should relay torch.distributed's store, send it a RELAY message on client_fd.
 * Returns the server's end of that relay, or -1. */
int sf_exchange_setup_send_relay(int client_fd, const sf_open_request *open);

/** Offer the client's folder or relay to the stream, which the client has just joined as a
 * consumer. Takes over relay_fd, which may be -1. */
void sf_exchange_setup_offer(sf_stream *stream, const sf_open_request *open, int relay_fd);

#endif
