/* A reactor and a request pool inside the command's own process. index, info, pack, plan and verify
 * use them to read shards without a server. Everything here runs on the main thread. */
#ifndef SF_BINDINGS_CLI_COMMON_LOCAL_IO_H
#define SF_BINDINGS_CLI_COMMON_LOCAL_IO_H

#include "bindings/c/settings.h"
#include "runtime/server/dataset/dataset.h"

typedef struct {
    sf_resolver resolver;
    sf_open_request open;
    sf_reactor *reactor;
    sf_pool *pool;
    sf_timer tick; /* wakes the reactor regularly, so that progress is redrawn */
} local_io;

/** Resolve the settings' URLs into `io->open`, which blocks while lists and listings are fetched.
 * Returns 0 or a negative cause. Call local_io_close() either way. */
int local_io_open(local_io *io, const sf_settings *settings, sf_failure *failure);
void local_io_close(local_io *io);

/** A waker that does nothing, for callers that poll their status after each local_io_wait(). */
void local_io_ignore_wake(void *owner);

/** Show progress, and run the reactor once. Blocks for at most PROGRESS_MS. */
void local_io_wait(local_io *io, const char *activity, uint64_t done, uint64_t total,
                   const char *unit);
/** Call local_io_wait() with the number of shards whose sizes the discovery has learnt. */
void local_io_wait_for_discovery(local_io *io, const sf_dataset *dataset);

#endif
