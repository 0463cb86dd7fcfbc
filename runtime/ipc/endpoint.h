/* The server's Unix socket: where it is, and who may be at its other end. */
#ifndef SF_RUNTIME_IPC_ENDPOINT_H
#define SF_RUNTIME_IPC_ENDPOINT_H

#include "io/base/base.h"
#include "io/base/failure.h"

#include <limits.h>

typedef struct {
    char path[PATH_MAX]; /* absolute */
    int listen_fd, lock_fd;
} sf_endpoint;

/** Choose the socket's path: `path` unless that is NULL, or else SHARDFEED_SERVER. The default is
 * one for this user, protocol version, and scheduler's job and step, in a private folder that is
 * made if need be. */
int sf_endpoint_locate(sf_endpoint *endpoint, const char *path, sf_failure *failure);
/** The same, but if no socket is at the default path, choose that of the Slurm job's latest step
 * that has one. Whoever watches a job does so from a step of their own. */
int sf_endpoint_locate_to_watch(sf_endpoint *endpoint, const char *path, sf_failure *failure);

/** Where the nth server of a path listens: at the path itself for 1, then at PATH.2 and so on. */
sf_endpoint sf_endpoint_nth(const sf_endpoint *first, unsigned nth);

enum {
    SF_ENDPOINT_TAKEN = 1,
    SF_ENDPOINT_SILENT
};

/** Lock the path and listen at it. Returns SF_ENDPOINT_TAKEN if another holds the lock. */
int sf_endpoint_listen(sf_endpoint *endpoint, sf_failure *failure);
/** After sf_endpoint_listen() returned 0: remove the socket and the lock. */
void sf_endpoint_withdraw(sf_endpoint *endpoint);
/** Remove the socket and the lock if a killed server has left them. */
void sf_endpoint_tidy(const sf_endpoint *endpoint);

/** Returns SF_ENDPOINT_SILENT if no server listens. Sends and receives on *fd wait at most
 * timeout_ms. */
int sf_endpoint_connect(const sf_endpoint *endpoint, uint32_t timeout_ms, int *fd,
                        sf_failure *failure);

/** Whether the other end is this user's. Its pid is 0 if it lives in another namespace. */
bool sf_peer_is_trusted(int fd, pid_t *pid);

#endif
