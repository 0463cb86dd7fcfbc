#include "io/shard/layer.h"

#include <inttypes.h>

int sf_shard_check_format(const sf_shard *shard, sf_failure *failure)
{
    sf_container format = shard->type.container;
    sf_file_type found = {shard->type.compression,
                          shard->is_sniffed ? shard->found : SF_CONTAINER_UNKNOWN};
    int rc = format == SF_CONTAINER_UNKNOWN
                 ? 0
                 : sf_file_type_check(found, format, sf_url_is_pipe(shard->location), failure);
    /* JSON Lines may be empty, but a compressed file never is. */
    if (rc == 0 && format == SF_CONTAINER_JSONL && found.container == SF_CONTAINER_EMPTY &&
        !found.compression && sf_name_is_compressed(sf_url_file_name(shard->location).text))
        rc = sf_fail_damage(failure, "truncated: it is empty (0 bytes)");
    if (rc < 0)
        sf_failure_prefix(failure, "%s", sf_url_redact(shard->location).text);
    return rc;
}

void sf_shard_judge_format(sf_shard *shard)
{
    sf_failure failure;
    shard->is_refused = sf_shard_check_format(shard, &failure) < 0;
    if (shard->is_refused && failure.error_class == SF_CLASS_DAMAGE && shard->tenant->damages) {
        sf_shard_note_damage(shard, &failure);
        shard->found = SF_CONTAINER_UNKNOWN;
        shard->is_refused = false;
    }
}

void sf_shard_sniff(sf_shard *shard, const uint8_t *head, size_t bytes)
{
    sf_file_type type = sf_file_type_of(head, sf_min(bytes, SF_SNIFF_BYTES));
    shard->type.compression = type.compression;
    shard->found = type.container;
    shard->is_sniffed = true;
    sf_shard_judge_format(shard);
}

uint64_t sf_shard_decoded_bytes(const sf_shard *shard)
{
    if (shard->found == SF_CONTAINER_EMPTY && shard->type.container == SF_CONTAINER_JSONL)
        return 0;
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
