/* The process that does all of a machine's I/O. */
#ifndef SF_RUNTIME_SERVER_SERVER_H
#define SF_RUNTIME_SERVER_SERVER_H

#include "runtime/ipc/endpoint.h"

/** Serve at an endpoint that listens, until SIGINT, SIGTERM or SIGHUP, or with leave_when_idle
 * until soon after the last client. Withdraws the endpoint, on failure too. Takes over the process:
 * its signals and its limit on descriptors. `ready` runs once nothing can fail any more. */
int sf_server_run(sf_endpoint *endpoint, bool leave_when_idle, void (*ready)(void),
                  sf_failure *failure);

#endif
