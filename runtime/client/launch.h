/* Starting a server from a client. */
#ifndef SF_RUNTIME_CLIENT_LAUNCH_H
#define SF_RUNTIME_CLIENT_LAUNCH_H

#include "runtime/ipc/endpoint.h"

enum {
    SF_LAUNCH_KILLED = 1
};

/** Run `program serve --detach`, and wait until a server listens or another holds the lock.
 * A name without a slash is looked up in PATH. SF_LAUNCH_KILLED comes with a failure too, but
 * another try may work. */
int sf_launch_server(const char *program, const sf_endpoint *endpoint, uint32_t timeout_ms,
                     sf_failure *failure);

#endif
