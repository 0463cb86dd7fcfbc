/* A server reads files, runs commands and allocates memory on a client's behalf, but with the
 * mounts, network and limits of the process that started it. Containers that share /tmp reach each
 * other's servers, so a client checks that a server suits it before it sends its request. */
#ifndef SF_RUNTIME_IPC_SANDBOX_H
#define SF_RUNTIME_IPC_SANDBOX_H

#include "runtime/ipc/protocol.h"

/** Describe this process. */
sf_sandbox sf_sandbox_read(void);

/** Whether a server would read for `stream` what this process itself would, within its limits.
 * root_fd is the server's root directory. In another mount namespace, this stats each local file.
 */
bool sf_sandbox_suits(const sf_sandbox *server, int root_fd, const sf_stream_spec *stream);

#endif
