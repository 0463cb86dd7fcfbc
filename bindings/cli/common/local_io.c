#include "bindings/cli/common/local_io.h"

#include "bindings/cli/common/progress.h"
#include "runtime/ipc/process_limits.h"
#include "runtime/server/listing_job.h"

#include <signal.h>

static void do_nothing(sf_timer *timer)
{
    (void)timer;
}

void local_io_ignore_wake(void *owner)
{
    (void)owner;
}

static int resolve(sf_resolver *self, sf_message_type type, const sf_open_request *request,
                   char **result, size_t *bytes, sf_failure *failure)
{
    local_io *io = SF_CONTAINER(self, local_io, resolver);
    sf_listing_job listing_job;
    int rc = sf_listing_job_start(&listing_job, type, request, io->pool,
                                  (sf_waker){local_io_ignore_wake, NULL}, failure);
    while (rc == 0 && !listing_job.has_ended)
        sf_reactor_run_once(io->reactor);
    if (rc == 0 && (rc = listing_job.failure.cause) < 0) {
        *failure = listing_job.failure;
    } else if (rc == 0) {
        *result = listing_job.result;
        *bytes = listing_job.bytes;
        listing_job.result = NULL;
    }
    sf_listing_job_close(&listing_job);
    return rc;
}

int local_io_open(local_io *io, const sf_settings *settings, sf_failure *failure)
{
    *io = (local_io){.resolver = {resolve}, .tick.fire = do_nothing};
    signal(SIGPIPE, SIG_IGN); /* a broken connection must not end the process */
    sf_reactor_kind kind;
    int rc = sf_reactor_kind_from_environment(&kind, failure);
    if (rc == 0)
        rc = sf_reactor_open(kind, &io->reactor, failure);
    if (rc == 0)
        rc = sf_pool_open_as_set(io->reactor, sf_process_cpus(), &io->pool, failure);
    return rc < 0 ? rc
                  : sf_settings_encode(settings, (sf_token_settings){0}, &io->resolver, &io->open,
                                       failure);
}

void local_io_close(local_io *io)
{
    progress_clear();
    sf_timer_stop(&io->tick);
    sf_pool_close(io->pool);
    sf_reactor_close(io->reactor);
    sf_open_request_free(&io->open);
    signal(SIGPIPE, SIG_DFL);
}

void local_io_wait(local_io *io, const char *activity, uint64_t done, uint64_t total,
                   const char *unit)
{
    progress_show(activity, done, total, unit);
    if (!sf_timer_running(&io->tick))
        sf_timer_start(io->reactor, &io->tick, sf_now_ms() + PROGRESS_MS);
    sf_reactor_run_once(io->reactor);
}

void local_io_wait_for_discovery(local_io *io, const sf_dataset *dataset)
{
    const sf_discovery *discovery = &dataset->discovery;
    uint32_t done = discovery->has_sizes ? discovery->shards : 0;
    local_io_wait(io, "sizing", discovery->probe ? sf_probe_progress(discovery->probe) : done,
                  discovery->shards, "shards");
}
