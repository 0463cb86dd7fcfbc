/* The process that does all of a machine's I/O. */
#ifndef SF_RUNTIME_SERVER_SERVER_H
#define SF_RUNTIME_SERVER_SERVER_H

#include "runtime/ipc/endpoint.h"

/** Serve at an endpoint that is listening, on the calling thread. The server stops at SIGINT,
 * SIGTERM or SIGHUP, and with `leave_when_idle` soon after its last client. It changes the
 * process's signal handling and its limit on descriptors, and calls `ready` once the start can no
 * longer fail. Returns 0 or a negative cause, and withdraws the endpoint in either case. */
int sf_server_run(sf_endpoint *endpoint, bool leave_when_idle, void (*ready)(void),
                  sf_failure *failure);

#endif
