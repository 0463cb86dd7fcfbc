/* For the commands that do their own I/O, without a server. */
#ifndef SF_BINDINGS_CLI_LOCAL_IO_H
#define SF_BINDINGS_CLI_LOCAL_IO_H

#include "bindings/c/settings.h"
#include "runtime/server/dataset/dataset.h"

typedef struct {
    sf_resolver resolver;
    sf_open_request open;
    sf_reactor *reactor;
    sf_pool *pool;
    sf_timer tick; /* ends a turn now and then, so that progress can be shown */
} direct;

/** Close it in any case. */
int direct_open(direct *io, const sf_settings *settings, sf_failure *failure);
void direct_close(direct *io);

/** A waker's call, for those who look again after each turn anyway. */
void direct_keep_turning(void *owner);

/** Show progress, and wait for one turn of the reactor. */
void direct_wait(direct *io, const char *activity, uint64_t done, uint64_t total, const char *unit);
/** The same while a dataset is surveyed. */
void direct_wait_for_discovery(direct *io, const sf_dataset *dataset);

#endif
