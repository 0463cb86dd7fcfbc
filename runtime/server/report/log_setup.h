/* Opens the log that SHARDFEED_LOG names, and tells clients that ask for a log in vain. */
#ifndef SF_RUNTIME_SERVER_REPORT_LOG_SETUP_H
#define SF_RUNTIME_SERVER_REPORT_LOG_SETUP_H

#include "runtime/ipc/ring.h"

/** Open the log if SHARDFEED_LOG is set. Call it once, before the server changes its directory or
 * starts threads. Returns 0 or a negative cause, after which the server can run without a log. */
int sf_log_setup_open(sf_failure *failure);

/** Warn a client, whose sf_log_setting_hash() is `wanted_hash`, if it has asked for a log that this
 * server does not write. */
void sf_log_setup_warn_client(sf_ring *ring, uint64_t wanted_hash);

#endif
