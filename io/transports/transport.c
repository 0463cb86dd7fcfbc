#include "io/transports/transport.h"

#include "io/transports/file.h"
#include "io/transports/pipe.h"

bool sf_transport_start(sf_transport transport, sf_transfer *transfer, sf_http_fast *fast,
                        sf_curl *curl)
{
    switch (transport) {
    case SF_TRANSPORT_FILE:
        return sf_file_start(transfer);
    case SF_TRANSPORT_PIPE:
        return sf_pipe_start(transfer);
    case SF_TRANSPORT_FAST:
        return sf_http_fast_start(fast, transfer);
    default:
        return sf_http_curl_start(curl, transfer);
    }
}
