#include "io/shard/reader.h"

#include "io/cache/block_cache.h"
#include "io/shard/content_check.h"
#include "io/shard/decompressor.h"
#include "io/shard/spool.h"

#include <inttypes.h>
#include <stdlib.h>

uint64_t sf_source_tar_bytes(const sf_source *source)
{
    if (source->format == SF_FORMAT_TAR && source->pinned)
        return source->bytes;
    return source->tar_bytes ? source->tar_bytes : SF_UNSIZED;
}

uint64_t sf_source_likely_bytes(const sf_source *source)
{
    if (source->tar_bytes || !source->pinned)
        return sf_source_tar_bytes(source);
    if (source->format == SF_FORMAT_TAR)
        return source->bytes;
    double bytes = (double)source->bytes * sf_decoder_ratio(source->tenant);
    return bytes < (double)SF_UNSIZED ? (uint64_t)bytes : SF_UNSIZED;
}

int sf_source_found_end(sf_source *source, uint64_t tar_bytes, sf_failure *failure)
{
    if (source->tar_bytes && source->tar_bytes != tar_bytes)
        return sf_fail(failure, SF_CAUSE_SOURCE,
                       "%s: changed during the run, or since it was indexed: its tar had %" PRIu64
                       " bytes, and now has %" PRIu64 "; " SF_CHANGE_REMEDY,
                       sf_url_redact(source->location).text, source->tar_bytes, tar_bytes);
    source->tar_bytes = tar_bytes;
    return 0;
}

void sf_source_note_damage(sf_source *source, const sf_failure *damage)
{
    if (!source->is_damaged)
        source->is_damaged = sf_strings_adopt(source->tenant->damages, strdup(damage->text));
}

void sf_source_release(sf_source *source)
{
    if (--source->holders > 0)
        return;
    sf_decoders_close_idle(source);
    sf_spools_tidy(source);
}

void sf_source_clear(sf_source *source)
{
    sf_content_check_clear(source);
    sf_spool_disown(&source->decoded);
    sf_decoders_close_idle(source);
    sf_spool_disown(&source->spool);
    free(source->target);
    source->target = NULL;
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
    sf_timer_start(sf_pool_reactor(request->source->tenant->pool), &request->retry_timer, 0);
}

void sf_request_fail_for_memory(sf_request *request)
{
    finish_soon(request, on_no_memory);
}

void sf_origin_read(sf_request *request)
{
    sf_source *source = request->source;
    if (!source->spool && source->pinned && !source->ignores_range) {
        sf_request_submit(request);
        return;
    }
    if (!source->spool)
        source->spool = sf_spool_open_stored(source);
    sf_spool_read(source->spool, request);
}

void sf_stored_read(sf_request *request)
{
    if (request->source->tenant->cache && request->source->pinned)
        sf_disk_cache_read(request);
    else
        sf_origin_read(request);
}

/* A look at a file's first bytes, or at its frames' checksums, on behalf of a request. */
typedef struct {
    sf_request own, *asker;
    bool then_read, awaits_end;
    uint8_t head[SF_FORMAT_HEAD_BYTES];
} look;

static void end_look(sf_request *asker)
{
    look *at = asker->holder;
    sf_request_cancel(&at->own);
    sf_source_release(asker->source);
    free(at);
}

static void on_looked(sf_request *own, const sf_failure *cause)
{
    look *at = own->owner;
    sf_request *asker = at->asker;
    sf_source *source = own->source;
    if (!cause && !at->awaits_end)
        source->format = sf_format_of(at->head, own->received);
    sf_failure damage;
    if (source->format == SF_FORMAT_EMPTY && source->pinned && source->tenant->damages) {
        sf_source_check_format(source, &damage);
        sf_source_note_damage(source, &damage);
        source->format = SF_FORMAT_TAR;
    }
    if (!cause && !source->pinned && !sf_url_is_pipe(source->location)) {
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
        sf_shard_read(asker);
        sf_source_release(source);
        return;
    }
    end_look(asker);
    sf_request_finish(asker, failure.cause ? &failure : NULL);
}

static void start_look(sf_request *asker, bool then_read)
{
    sf_source *source = asker->source;
    look *at = malloc(sizeof *at);
    if (!at) {
        sf_request_fail_for_memory(asker);
        return;
    }
    /* A probe is a ranged GET, because presigned URLs refuse HEAD. */
    bool probes = (!then_read || !source->pinned) && !sf_url_is_pipe(source->location);
    *at = (look){.asker = asker, .then_read = then_read};
    at->own = (sf_request){
        .source = source,
        .bytes =
            !probes && source->pinned ? sf_min(source->bytes, sizeof at->head) : sizeof at->head,
        .buffer = at->head,
        .deadline_ms = asker->deadline_ms,
        .owner = at,
        .done = on_looked,
        .kind = probes ? SF_REQUEST_PROBE : SF_REQUEST_RANGE,
    };
    asker->holder = at;
    asker->cancel = end_look;
    sf_source_hold(source);
    (probes ? sf_request_submit : sf_stored_read)(&at->own);
}

void sf_source_probe(sf_request *request)
{
    start_look(request, false);
}

int sf_source_check_format(const sf_source *source, sf_failure *failure)
{
    int rc = sf_format_check(source->format, sf_url_is_pipe(source->location), failure);
    if (rc < 0)
        sf_failure_prefix(failure, "%s", sf_url_redact(source->location).text);
    return rc;
}

static void on_no_shard(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, retry_timer);
    sf_failure failure;
    sf_source_check_format(request->source, &failure);
    sf_request_finish(request, &failure);
}

static void on_bad_frame(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, retry_timer);
    const sf_source *source = request->source;
    sf_failure failure;
    (void)sf_fail_damage(&failure,
                         "%s: damaged %s data: the frame that starts at byte %" PRIu64
                         " of its tar is corrupt",
                         sf_url_redact(source->location).text, sf_format_name(source->format),
                         source->bad_frame_start);
    sf_request_finish(request, &failure);
}

static void read_scattered(sf_request *request)
{
    sf_source *source = request->source;
    source->tenant->saw_decoding_to_disk = true;
    if (!source->decoded)
        source->decoded = sf_spool_open_decoded(source, 0, SF_UNSIZED);
    sf_spool_read(source->decoded, request);
}

static void read_compressed(sf_request *request)
{
    const sf_source *source = request->source;
    if (request->bytes == 0)
        finish_soon(request, on_nothing_to_read);
    else if (source->has_bad_frame && request->purpose == SF_READ_SAMPLES &&
             request->offset + request->bytes > source->bad_frame_start)
        finish_soon(request, on_bad_frame);
    else if (request->spool)
        sf_spool_read(request->spool, request);
    else if (request->is_scattered)
        read_scattered(request);
    else
        sf_decoder_read(request);
}

static void on_frames_checked(sf_request *own, const sf_failure *cause)
{
    look *at = own->owner;
    sf_request *asker = at->asker;
    sf_source *source = own->source;
    if (cause) {
        sf_failure failure = *cause;
        end_look(asker);
        sf_request_finish(asker, &failure);
        return;
    }
    free(at);
    read_compressed(asker);
    sf_source_release(source);
}

static bool decodes_whole_shard(const sf_request *request)
{
    return request->is_scattered && !request->spool;
}

/* A frame's checksum stands at its end, and says nothing of which sample is wrong. So samples can
 * only be left out if the frames have been checked before any of them is delivered. */
static bool needs_frames_checked(const sf_request *request)
{
    const sf_source *source = request->source;
    return !source->frames_are_checked && request->purpose != SF_READ_SURVEY &&
           (source->tenant->damages || decodes_whole_shard(request));
}

static void check_frames(sf_request *asker)
{
    look *at = malloc(sizeof *at);
    if (!at) {
        sf_request_fail_for_memory(asker);
        return;
    }
    *at = (look){.asker = asker};
    at->own = (sf_request){
        .source = asker->source,
        .offset = SF_PAST_ALL_FRAMES,
        .bytes = 1,
        .buffer = at->head,
        .deadline_ms = asker->deadline_ms,
        .owner = at,
        .done = on_frames_checked,
    };
    asker->holder = at;
    asker->cancel = end_look;
    sf_source_hold(asker->source);
    (decodes_whole_shard(asker) ? read_scattered : sf_decoder_read)(&at->own);
}

void sf_shard_read(sf_request *request)
{
    const sf_source *source = request->source;
    if (source->unchecked_content)
        sf_content_check_before(request, sf_shard_read);
    else if (source->format == SF_FORMAT_UNSEEN)
        start_look(request, true);
    else if (source->format >= SF_FORMAT_EMPTY)
        finish_soon(request, on_no_shard);
    else if (sf_source_is_compressed(source))
        (needs_frames_checked(request) ? check_frames : read_compressed)(request);
    else if (request->bytes == 0)
        finish_soon(request, on_nothing_to_read);
    else
        sf_stored_read(request);
}
