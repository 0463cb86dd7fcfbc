/* Runs transfers on threads of their own, each with a reactor, so that TLS and copying use all
 * cores and no file system holds up the control thread. Call all functions on the control thread.
 */
#ifndef SF_IO_TRANSPORTS_IO_THREADS_H
#define SF_IO_TRANSPORTS_IO_THREADS_H

#include "io/transports/shadow.h"

#define SF_MAX_IO_THREADS 64

typedef struct sf_io_threads sf_io_threads;

typedef struct {
    uint32_t most; /* for HTTP, and as many again for files and for pipes */
    bool is_fixed; /* use them all, and not only as many as the load needs */
} sf_io_thread_count;

/** Read SHARDFEED_IO_THREADS. Returns 0 or SF_CAUSE_SETTING. */
int sf_io_thread_count_from_environment(unsigned cpus, sf_io_thread_count *count,
                                        sf_failure *failure);

/** Threads start as they are needed. Returns NULL if the system refuses. */
sf_io_threads *sf_io_threads_open(sf_reactor *reactor, sf_io_thread_count count);
/** No transfer may be running. This waits for the reads of files that were aborted. Does nothing if
 * `all` is NULL. */
void sf_io_threads_close(sf_io_threads *all);

/** Start a transfer that has no `header`. `leader` is the transfer that it follows,
 * or NULL. Returns false, having done nothing, if no thread can take it. */
bool sf_io_threads_start(sf_io_threads *all, sf_transfer *transfer, sf_transport transport,
                         const sf_transfer *leader, sf_stand_in_judge judge);

#endif
