#include "io/shard/probe.h"

#include "io/shard/reader.h"

#include <stdlib.h>

enum {
    AT_ONCE = 256
};

struct sf_probe {
    sf_shard *shard_files;
    sf_probe_choice choice;
    uint32_t count, next, under_way, delay_ms;
    void (*done)(void *owner, const sf_failure *failure);
    void *owner;
    sf_failure failure;
    sf_timer timer;
    sf_request requests[AT_ONCE]; /* a request is under way if its `shard` is set */
};

static void on_probed(sf_request *request, const sf_failure *failure);

static bool is_chosen(const sf_probe *probe, uint32_t nth)
{
    const sf_shard *shard = &probe->shard_files[nth];
    if (sf_url_is_pipe(shard->location))
        return false;
    return probe->choice == SF_PROBE_UNPINNED ? !shard->pinned : !shard->is_fixed;
}

static void start_next(sf_probe *probe, sf_request *request)
{
    while (probe->next < probe->count && !is_chosen(probe, probe->next))
        probe->next++;
    if (probe->next == probe->count)
        return;
    *request = (sf_request){
        .shard = &probe->shard_files[probe->next++],
        .deadline_ms = sf_now_ms() + probe->delay_ms,
        .owner = probe,
        .done = on_probed,
    };
    probe->under_way++;
    sf_shard_probe(request);
}

static void retire(sf_probe *probe, sf_request *request)
{
    sf_request_cancel(request);
    request->shard = NULL;
    probe->under_way--;
}

static void on_probed(sf_request *request, const sf_failure *failure)
{
    sf_probe *probe = request->owner;
    if (failure) { /* only earlier shards still matter, so that every run names the same shard */
        probe->failure = *failure;
        probe->next = probe->count;
        for (size_t i = 0; i < AT_ONCE; i++) {
            if (probe->requests[i].shard && probe->requests[i].shard > request->shard)
                retire(probe, &probe->requests[i]);
        }
    }
    retire(probe, request);
    start_next(probe, request);
    if (probe->under_way == 0) {
        sf_failure first = probe->failure;
        probe->done(probe->owner, first.cause ? &first : NULL);
    }
}

static void on_nothing_to_ask(sf_timer *timer)
{
    sf_probe *probe = SF_CONTAINER(timer, sf_probe, timer);
    probe->done(probe->owner, NULL);
}

sf_probe *sf_probe_open(sf_shard *shard_files, uint32_t count, sf_probe_choice choice,
                        uint32_t delay_ms, void (*done)(void *owner, const sf_failure *failure),
                        void *owner)
{
    sf_probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return NULL;
    probe->shard_files = shard_files;
    probe->count = count;
    probe->choice = choice;
    probe->timer.fire = on_nothing_to_ask;
    probe->delay_ms = delay_ms;
    probe->done = done;
    probe->owner = owner;
    for (size_t i = 0; i < AT_ONCE; i++)
        start_next(probe, &probe->requests[i]);
    if (probe->under_way == 0)
        sf_timer_start(sf_pool_reactor(shard_files->tenant->pool), &probe->timer, 0);
    return probe;
}

void sf_probe_close(sf_probe *probe)
{
    for (size_t i = 0; probe && i < AT_ONCE; i++)
        sf_request_cancel(&probe->requests[i]);
    if (probe)
        sf_timer_stop(&probe->timer);
    free(probe);
}

uint32_t sf_probe_progress(const sf_probe *probe)
{
    return probe->next - probe->under_way;
}
