#include "io/shard/layer.h"

#include <inttypes.h>

uint64_t sf_shard_decoded_bytes(const sf_shard *shard)
{
    if (sf_shard_is_plain(shard) && shard->pinned)
        return shard->bytes;
    return shard->decoded_bytes ? shard->decoded_bytes : SF_UNSIZED;
}

int sf_shard_found_end(sf_shard *shard, uint64_t decoded_bytes, sf_failure *failure)
{
    if (shard->decoded_bytes && shard->decoded_bytes != decoded_bytes)
        return sf_fail(failure, SF_CAUSE_SOURCE,
                       "%s: changed during the run, or since it was indexed: its %s had %" PRIu64
                       " bytes, and now has %" PRIu64 "; " SF_CHANGE_REMEDY,
                       sf_url_redact(shard->location).text, sf_shard_format(shard)->name,
                       shard->decoded_bytes, decoded_bytes);
    shard->decoded_bytes = decoded_bytes;
    return 0;
}

void sf_shard_note_damage(sf_shard *shard, const sf_failure *damage)
{
    if (!shard->is_damaged)
        shard->is_damaged = sf_strings_adopt(shard->tenant->damages, strdup(damage->text));
}

static void stop_timer(sf_request *request)
{
    sf_timer_stop(&request->finish_timer);
}

void sf_request_defer(sf_request *request, void (*finish)(sf_timer *timer))
{
    request->received = 0;
    request->cancel = stop_timer;
    request->finish_timer.fire = finish;
    sf_timer_start(sf_pool_reactor(request->shard->tenant->pool), &request->finish_timer, 0);
}

static void on_no_memory(sf_timer *timer)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "out of memory");
    sf_request_finish(SF_CONTAINER(timer, sf_request, finish_timer), &failure);
}

void sf_request_fail_for_memory(sf_request *request)
{
    sf_request_defer(request, on_no_memory);
}
