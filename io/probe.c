#include "io/probe.h"

#include <stdlib.h>

enum {
    AT_ONCE = 256
};

struct sf_probe {
    sf_source *sources;
    uint32_t count, next, under_way, delay_ms;
    void (*done)(void *owner, const sf_failure *failure);
    void *owner;
    sf_failure failure;
    sf_request requests[AT_ONCE]; /* under way where `source` is set */
};

static void on_probed(sf_request *request, const sf_failure *failure);

static void start_next(sf_probe *probe, sf_request *request)
{
    if (probe->next == probe->count)
        return;
    *request = (sf_request){
        .source = &probe->sources[probe->next++],
        .deadline_ms = sf_now_ms() + probe->delay_ms,
        .owner = probe,
        .done = on_probed,
    };
    probe->under_way++;
    sf_request_submit(request);
}

static void retire(sf_probe *probe, sf_request *request)
{
    sf_request_cancel(request);
    request->source = NULL;
    probe->under_way--;
}

static void on_probed(sf_request *request, const sf_failure *failure)
{
    sf_probe *probe = request->owner;
    if (failure) { /* only earlier shards still matter, so every run names the same one */
        probe->failure = *failure;
        probe->next = probe->count;
        for (size_t i = 0; i < AT_ONCE; i++) {
            if (probe->requests[i].source && probe->requests[i].source > request->source)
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

sf_probe *sf_probe_open(sf_source *sources, uint32_t count, uint32_t delay_ms,
                        void (*done)(void *owner, const sf_failure *failure), void *owner)
{
    sf_probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return NULL;
    probe->sources = sources;
    probe->count = count;
    probe->delay_ms = delay_ms;
    probe->done = done;
    probe->owner = owner;
    for (size_t i = 0; i < AT_ONCE; i++)
        start_next(probe, &probe->requests[i]);
    return probe;
}

void sf_probe_close(sf_probe *probe)
{
    for (size_t i = 0; probe && i < AT_ONCE; i++)
        sf_request_cancel(&probe->requests[i]);
    free(probe);
}

uint32_t sf_probe_progress(const sf_probe *probe)
{
    return probe->next - probe->under_way;
}
