/* Starting a server from a client. */
#ifndef SF_RUNTIME_LAUNCH_H
#define SF_RUNTIME_LAUNCH_H

#include "runtime/endpoint.h"

/** Run `program serve --detach`, and wait until a server listens or another holds the lock.
 * A name without a slash is looked up in PATH. */
int sf_launch_server(const char *program, const sf_endpoint *endpoint, uint32_t timeout_ms,
                     sf_failure *failure);

#endif
