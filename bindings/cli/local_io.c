#include "bindings/cli/local_io.h"

#include "bindings/cli/progress.h"
#include "runtime/server/listing_job.h"

#include <signal.h>

static void do_nothing(sf_timer *timer)
{
    (void)timer;
}

void direct_keep_turning(void *owner)
{
    (void)owner;
}

static int inquire(sf_informant *self, sf_message_type type, const sf_open *question,
                   char **finding, size_t *bytes, sf_failure *failure)
{
    direct *io = SF_CONTAINER(self, direct, informant);
    sf_inquiry inquiry;
    int rc = sf_inquiry_start(&inquiry, type, question, io->pool,
                              (sf_waker){direct_keep_turning, NULL}, failure);
    while (rc == 0 && !inquiry.has_ended)
        sf_reactor_turn(io->reactor);
    if (rc == 0 && (rc = inquiry.failure.cause) < 0) {
        *failure = inquiry.failure;
    } else if (rc == 0) {
        *finding = inquiry.finding;
        *bytes = inquiry.bytes;
        inquiry.finding = NULL;
    }
    sf_inquiry_close(&inquiry);
    return rc;
}

int direct_open(direct *io, const sf_settings *settings, sf_failure *failure)
{
    *io = (direct){.informant = {inquire}, .tick.fire = do_nothing};
    signal(SIGPIPE, SIG_IGN); /* a connection may break */
    sf_reactor_kind kind;
    int rc = sf_reactor_kind_from_environment(&kind, failure);
    if (rc == 0)
        rc = sf_reactor_open(kind, &io->reactor, failure);
    if (rc == 0)
        rc = sf_pool_open(io->reactor, &io->pool, failure);
    return rc < 0 ? rc : sf_settings_encode(settings, &io->informant, &io->open, failure);
}

void direct_close(direct *io)
{
    progress_clear();
    sf_timer_stop(&io->tick);
    sf_pool_close(io->pool);
    sf_reactor_close(io->reactor);
    sf_open_free(&io->open);
    signal(SIGPIPE, SIG_DFL);
}

void direct_wait(direct *io, const char *activity, uint64_t done, uint64_t total, const char *unit)
{
    progress_show(activity, done, total, unit);
    if (!sf_timer_running(&io->tick))
        sf_timer_start(io->reactor, &io->tick, sf_now_ms() + PROGRESS_MS);
    sf_reactor_turn(io->reactor);
}

void direct_wait_for_survey(direct *io, const sf_dataset *dataset)
{
    const sf_survey *survey = &dataset->survey;
    uint32_t done = survey->has_sizes ? survey->shards : 0;
    direct_wait(io, "sizing", survey->probe ? sf_probe_progress(survey->probe) : done,
                survey->shards, "shards");
}
