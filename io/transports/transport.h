/* The ways in which a transfer can run. */
#ifndef SF_IO_TRANSPORTS_TRANSPORT_H
#define SF_IO_TRANSPORTS_TRANSPORT_H

#include "io/transports/http_curl.h"
#include "io/transports/http_fast.h"

typedef enum {
    SF_TRANSPORT_CURL,
    SF_TRANSPORT_FAST,
    SF_TRANSPORT_FILE,
    SF_TRANSPORT_PIPE,
} sf_transport;

/** `fast` and `curl` are those of the transfer's reactor. Returns false, with the outcome set, if
 * the transfer is already over. */
bool sf_transport_start(sf_transport transport, sf_transfer *transfer, sf_http_fast *fast,
                        sf_curl *curl);

#endif
