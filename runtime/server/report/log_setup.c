#include "runtime/server/report/log_setup.h"

#include "io/base/log.h"
#include "io/locations/location.h"

#include <stdlib.h>

static sf_failure open_failure;

int sf_log_setup_open(sf_failure *failure)
{
    if (!sf_log_setting())
        return 0;
    char *path = sf_path_expand_home(sf_log_setting());
    int rc = path ? sf_log_open(path, &open_failure) : sf_fail_memory(&open_failure);
    free(path);
    if (rc < 0)
        *failure = open_failure;
    return rc;
}

void sf_log_setup_warn_client(sf_ring *ring, uint64_t wanted_hash)
{
    if (!wanted_hash)
        return;
    if (wanted_hash != sf_log_setting_hash())
        sf_ring_warn(
            ring,
            "SHARDFEED_LOG has no effect: the running server (pid %d) was started with "
            "%s%.300s. Set it for the first loader on this machine, or name another socket "
            "in SHARDFEED_SERVER",
            (int)getpid(), sf_log_setting() ? "the log " : "no log",
            sf_log_setting() ? sf_log_setting() : "");
    else if (open_failure.cause)
        sf_ring_warn(ring, "SHARDFEED_LOG has no effect: %.700s", open_failure.text);
    else if (sf_log_write_errno())
        sf_ring_warn(ring, "SHARDFEED_LOG has no effect: cannot write %.600s: %s", sf_log_setting(),
                     strerror(sf_log_write_errno()));
}
