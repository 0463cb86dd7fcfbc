#include "io/shard/reader.h"

#include "io/cache/block_cache.h"
#include "io/shard/content_check.h"
#include "io/shard/decompressor.h"
#include "io/shard/spool.h"

#include <inttypes.h>
#include <stdlib.h>

uint64_t sf_shard_tar_bytes(const sf_shard *shard)
{
    if (shard->format == SF_FORMAT_TAR && shard->pinned)
        return shard->bytes;
    return shard->tar_bytes ? shard->tar_bytes : SF_UNSIZED;
}

uint64_t sf_shard_likely_bytes(const sf_shard *shard)
{
    if (shard->tar_bytes || !shard->pinned)
        return sf_shard_tar_bytes(shard);
    if (shard->format == SF_FORMAT_TAR)
        return shard->bytes;
    double bytes = (double)shard->bytes * sf_decompressor_ratio(shard->tenant);
    return bytes < (double)SF_UNSIZED ? (uint64_t)bytes : SF_UNSIZED;
}

int sf_shard_found_end(sf_shard *shard, uint64_t tar_bytes, sf_failure *failure)
{
    if (shard->tar_bytes && shard->tar_bytes != tar_bytes)
        return sf_fail(failure, SF_CAUSE_SOURCE,
                       "%s: changed during the run, or since it was indexed: its tar had %" PRIu64
                       " bytes, and now has %" PRIu64 "; " SF_CHANGE_REMEDY,
                       sf_url_redact(shard->location).text, shard->tar_bytes, tar_bytes);
    shard->tar_bytes = tar_bytes;
    return 0;
}

void sf_shard_note_damage(sf_shard *shard, const sf_failure *damage)
{
    if (!shard->is_damaged)
        shard->is_damaged = sf_strings_adopt(shard->tenant->damages, strdup(damage->text));
}

void sf_shard_release(sf_shard *shard)
{
    if (--shard->holders > 0)
        return;
    sf_decompressors_close_idle(shard);
    sf_spools_tidy(shard);
}

void sf_shard_clear(sf_shard *shard)
{
    sf_content_check_clear(shard);
    sf_spool_disown(&shard->decoded);
    sf_decompressors_close_idle(shard);
    sf_spool_disown(&shard->spool);
    free(shard->target);
    shard->target = NULL;
}

static void on_no_memory(sf_timer *timer)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "out of memory");
    sf_request_finish(SF_CONTAINER(timer, sf_request, retry_timer), &failure);
}

static void on_nothing_to_read(sf_timer *timer)
{
    sf_request_finish(SF_CONTAINER(timer, sf_request, retry_timer), NULL);
}

static void stop_timer(sf_request *request)
{
    sf_timer_stop(&request->retry_timer);
}

static void finish_soon(sf_request *request, void (*how)(sf_timer *))
{
    request->received = 0;
    request->cancel = stop_timer;
    request->retry_timer.fire = how;
    sf_timer_start(sf_pool_reactor(request->shard->tenant->pool), &request->retry_timer, 0);
}

void sf_request_fail_for_memory(sf_request *request)
{
    finish_soon(request, on_no_memory);
}

void sf_origin_read(sf_request *request)
{
    sf_shard *shard = request->shard;
    if (!shard->spool && shard->pinned && !shard->ignores_range) {
        sf_request_submit(request);
        return;
    }
    if (!shard->spool)
        shard->spool = sf_spool_open_stored(shard);
    sf_spool_read(shard->spool, request);
}

void sf_stored_read(sf_request *request)
{
    if (request->shard->tenant->cache && request->shard->pinned)
        sf_block_cache_read(request);
    else
        sf_origin_read(request);
}

/* A look at a file's first bytes, or at its frames' checksums, on behalf of a request. */
typedef struct {
    sf_request own, *waiter;
    bool then_read, awaits_end;
    uint8_t head[SF_FORMAT_HEAD_BYTES];
} look;

static void end_look(sf_request *waiter)
{
    look *at = waiter->holder;
    sf_request_cancel(&at->own);
    sf_shard_release(waiter->shard);
    free(at);
}

static void on_looked(sf_request *own, const sf_failure *cause)
{
    look *at = own->owner;
    sf_request *waiter = at->waiter;
    sf_shard *shard = own->shard;
    if (!cause && !at->awaits_end)
        shard->format = sf_format_of(at->head, own->received);
    sf_failure damage;
    if (shard->format == SF_FORMAT_EMPTY && shard->pinned && shard->tenant->damages) {
        sf_shard_check_format(shard, &damage);
        sf_shard_note_damage(shard, &damage);
        shard->format = SF_FORMAT_TAR;
    }
    if (!cause && !shard->pinned && !sf_url_is_pipe(shard->location)) {
        /* Without a length, the only way to a file's size is to read it. */
        at->awaits_end = true;
        own->kind = SF_REQUEST_RANGE;
        own->offset = SF_UNSIZED;
        sf_origin_read(own);
        return;
    }
    sf_failure failure = cause ? *cause : (sf_failure){0};
    if (!cause && at->then_read) {
        free(at);
        sf_shard_read(waiter);
        sf_shard_release(shard);
        return;
    }
    end_look(waiter);
    sf_request_finish(waiter, failure.cause ? &failure : NULL);
}

static void start_look(sf_request *waiter, bool then_read)
{
    sf_shard *shard = waiter->shard;
    look *at = malloc(sizeof *at);
    if (!at) {
        sf_request_fail_for_memory(waiter);
        return;
    }
    /* A probe is a ranged GET, because presigned URLs refuse HEAD. */
    bool probes = (!then_read || !shard->pinned) && !sf_url_is_pipe(shard->location);
    *at = (look){.waiter = waiter, .then_read = then_read};
    at->own = (sf_request){
        .shard = shard,
        .bytes = !probes && shard->pinned ? sf_min(shard->bytes, sizeof at->head) : sizeof at->head,
        .buffer = at->head,
        .deadline_ms = waiter->deadline_ms,
        .owner = at,
        .done = on_looked,
        .kind = probes ? SF_REQUEST_PROBE : SF_REQUEST_RANGE,
    };
    waiter->holder = at;
    waiter->cancel = end_look;
    sf_shard_hold(shard);
    (probes ? sf_request_submit : sf_stored_read)(&at->own);
}

void sf_shard_probe(sf_request *request)
{
    start_look(request, false);
}

int sf_shard_check_format(const sf_shard *shard, sf_failure *failure)
{
    int rc = sf_format_check(shard->format, sf_url_is_pipe(shard->location), failure);
    if (rc < 0)
        sf_failure_prefix(failure, "%s", sf_url_redact(shard->location).text);
    return rc;
}

static void on_no_shard(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, retry_timer);
    sf_failure failure;
    sf_shard_check_format(request->shard, &failure);
    sf_request_finish(request, &failure);
}

static void on_bad_frame(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, retry_timer);
    const sf_shard *shard = request->shard;
    sf_failure failure;
    (void)sf_fail_damage(
        &failure,
        "%s: damaged %s data: the frame that starts at byte %" PRIu64 " of its tar is corrupt",
        sf_url_redact(shard->location).text, sf_format_name(shard->format), shard->bad_frame_start);
    sf_request_finish(request, &failure);
}

static void read_scattered(sf_request *request)
{
    sf_shard *shard = request->shard;
    shard->tenant->saw_decoding_to_disk = true;
    if (!shard->decoded)
        shard->decoded = sf_spool_open_decoded(shard, 0, SF_UNSIZED);
    sf_spool_read(shard->decoded, request);
}

static void read_compressed(sf_request *request)
{
    const sf_shard *shard = request->shard;
    if (request->bytes == 0)
        finish_soon(request, on_nothing_to_read);
    else if (shard->has_bad_frame && request->purpose == SF_READ_SAMPLES &&
             request->offset + request->bytes > shard->bad_frame_start)
        finish_soon(request, on_bad_frame);
    else if (request->spool)
        sf_spool_read(request->spool, request);
    else if (request->is_scattered)
        read_scattered(request);
    else
        sf_decompressor_read(request);
}

static void on_frames_checked(sf_request *own, const sf_failure *cause)
{
    look *at = own->owner;
    sf_request *waiter = at->waiter;
    sf_shard *shard = own->shard;
    if (cause) {
        sf_failure failure = *cause;
        end_look(waiter);
        sf_request_finish(waiter, &failure);
        return;
    }
    free(at);
    read_compressed(waiter);
    sf_shard_release(shard);
}

static bool decodes_whole_shard(const sf_request *request)
{
    return request->is_scattered && !request->spool;
}

/* A frame's checksum stands at its end, and says nothing of which sample is wrong. So samples can
 * only be left out if the frames have been checked before any of them is delivered. */
static bool needs_frames_checked(const sf_request *request)
{
    const sf_shard *shard = request->shard;
    return !shard->frames_are_checked && request->purpose != SF_READ_DISCOVERY &&
           (shard->tenant->damages || decodes_whole_shard(request));
}

static void check_frames(sf_request *waiter)
{
    look *at = malloc(sizeof *at);
    if (!at) {
        sf_request_fail_for_memory(waiter);
        return;
    }
    *at = (look){.waiter = waiter};
    at->own = (sf_request){
        .shard = waiter->shard,
        .offset = SF_PAST_ALL_FRAMES,
        .bytes = 1,
        .buffer = at->head,
        .deadline_ms = waiter->deadline_ms,
        .owner = at,
        .done = on_frames_checked,
    };
    waiter->holder = at;
    waiter->cancel = end_look;
    sf_shard_hold(waiter->shard);
    (decodes_whole_shard(waiter) ? read_scattered : sf_decompressor_read)(&at->own);
}

void sf_shard_read(sf_request *request)
{
    const sf_shard *shard = request->shard;
    if (shard->unchecked_content)
        sf_content_check_before(request, sf_shard_read);
    else if (shard->format == SF_FORMAT_UNSEEN)
        start_look(request, true);
    else if (shard->format >= SF_FORMAT_EMPTY)
        finish_soon(request, on_no_shard);
    else if (sf_shard_is_compressed(shard))
        (needs_frames_checked(request) ? check_frames : read_compressed)(request);
    else if (request->bytes == 0)
        finish_soon(request, on_nothing_to_read);
    else
        sf_stored_read(request);
}
