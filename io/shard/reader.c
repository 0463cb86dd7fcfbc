#include "io/shard/reader.h"

#include "io/shard/content_check.h"
#include "io/shard/stored_reader.h"

#include <inttypes.h>
#include <stdlib.h>

uint64_t sf_shard_likely_bytes(const sf_shard *shard)
{
    if (shard->decoded_bytes || !shard->pinned)
        return sf_shard_decoded_bytes(shard);
    if (sf_shard_is_plain(shard))
        return shard->bytes;
    double bytes = (double)shard->bytes * sf_decompressor_ratio(shard->tenant);
    return bytes < (double)SF_UNSIZED ? (uint64_t)bytes : SF_UNSIZED;
}

uint64_t sf_shard_bytes_in_the_way(const sf_shard *shard, uint64_t offset)
{
    if (!shard->tenant->damages || shard->decoding.frames_are_checked)
        return sf_decompressors_distance(shard, offset);
    uint64_t whole = sf_shard_likely_bytes(shard);
    return sf_decompressors_distance(shard, whole < SF_UNSIZED ? sf_max(whole, offset) : offset) +
           offset - sf_frames_find(&shard->decoding.frames, offset).decoded;
}

void sf_shard_clear(sf_shard *shard)
{
    sf_content_check_clear(shard);
    sf_spool_disown(&shard->spools.decoded);
    sf_decompressors_close_idle(shard);
    sf_spool_disown(&shard->spools.stored);
    sf_shard_forget_origin(shard);
}

static void on_nothing_to_read(sf_timer *timer)
{
    sf_request_finish(SF_CONTAINER(timer, sf_request, finish_timer), NULL);
}

static void decompress(sf_request *request)
{
    sf_decompressor_read(request, sf_stored_read);
}

sf_spool *sf_shard_spool_decoded(sf_shard *shard, uint64_t start, uint64_t goal)
{
    return sf_spool_open_decoded(shard, start, goal, decompress);
}

/* A read that has to precede the waiter's: of the file's first bytes, or past all its frames. */
typedef struct {
    sf_request own, *waiter;
    bool resumes_read, awaits_end;
    uint8_t head[SF_SNIFF_BYTES];
} pre_read;

static void end_pre_read(sf_request *waiter)
{
    pre_read *self = waiter->holder;
    sf_request_cancel(&self->own);
    sf_shard_release(waiter->shard);
    free(self);
}

static void on_sniffed(sf_request *own, const sf_failure *cause)
{
    pre_read *self = own->owner;
    sf_request *waiter = self->waiter;
    sf_shard *shard = own->shard;
    if (!cause && !self->awaits_end)
        sf_shard_sniff(shard, self->head, own->received);
    if (!cause && !shard->pinned && !sf_url_is_pipe(shard->location)) {
        /* Without a length, the only way to a file's size is to read it. */
        self->awaits_end = true;
        own->kind = SF_REQUEST_RANGE;
        own->offset = SF_UNSIZED;
        sf_origin_read(own);
        return;
    }
    sf_failure failure = cause ? *cause : (sf_failure){0};
    if (!cause && self->resumes_read) {
        free(self);
        sf_shard_read(waiter);
        sf_shard_release(shard);
        return;
    }
    end_pre_read(waiter);
    sf_request_finish(waiter, failure.cause ? &failure : NULL);
}

static void start_pre_read(sf_request *waiter, bool resumes_read)
{
    sf_shard *shard = waiter->shard;
    pre_read *self = malloc(sizeof *self);
    if (!self) {
        sf_request_fail_for_memory(waiter);
        return;
    }
    /* A probe is a ranged GET, because presigned URLs refuse HEAD. */
    bool probes = (!resumes_read || !shard->pinned) && !sf_url_is_pipe(shard->location);
    *self = (pre_read){.waiter = waiter, .resumes_read = resumes_read};
    self->own = (sf_request){
        .shard = shard,
        .bytes =
            !probes && shard->pinned ? sf_min(shard->bytes, sizeof self->head) : sizeof self->head,
        .buffer = self->head,
        .deadline_ms = waiter->deadline_ms,
        .owner = self,
        .done = on_sniffed,
        .kind = probes ? SF_REQUEST_PROBE : SF_REQUEST_RANGE,
    };
    waiter->holder = self;
    waiter->cancel = end_pre_read;
    sf_shard_hold(shard);
    (probes ? sf_request_submit : sf_stored_read)(&self->own);
}

void sf_shard_probe(sf_request *request)
{
    start_pre_read(request, false);
}

static void on_no_shard(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, finish_timer);
    sf_failure failure;
    sf_shard_check_format(request->shard, &failure);
    sf_request_finish(request, &failure);
}

static void on_bad_frame(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, finish_timer);
    const sf_shard *shard = request->shard;
    sf_failure failure;
    (void)sf_fail_damage(
        &failure,
        "%s: damaged %s data: the frame that starts at byte %" PRIu64 " of its %s is corrupt",
        sf_url_redact(shard->location).text, sf_compression_name(shard->type.compression),
        shard->decoding.bad_frame_start, sf_shard_format(shard)->name);
    sf_request_finish(request, &failure);
}

static void read_scattered(sf_request *request)
{
    sf_shard *shard = request->shard;
    shard->tenant->decoding.has_spooled_shard = true;
    if (!shard->spools.decoded)
        shard->spools.decoded = sf_shard_spool_decoded(shard, 0, SF_UNSIZED);
    sf_spool_read(shard->spools.decoded, request);
}

static void read_compressed(sf_request *request)
{
    const sf_shard *shard = request->shard;
    if (request->bytes == 0)
        sf_request_defer(request, on_nothing_to_read);
    else if (shard->decoding.has_bad_frame && request->decode.purpose == SF_READ_SAMPLES &&
             request->offset + request->bytes > shard->decoding.bad_frame_start)
        sf_request_defer(request, on_bad_frame);
    else if (request->decode.spool)
        sf_spool_read(request->decode.spool, request);
    else if (request->decode.is_scattered)
        read_scattered(request);
    else
        decompress(request);
}

static void on_frames_checked(sf_request *own, const sf_failure *cause)
{
    pre_read *self = own->owner;
    sf_request *waiter = self->waiter;
    sf_shard *shard = own->shard;
    if (cause) {
        sf_failure failure = *cause;
        end_pre_read(waiter);
        sf_request_finish(waiter, &failure);
        return;
    }
    free(self);
    read_compressed(waiter);
    sf_shard_release(shard);
}

static bool decodes_whole_shard(const sf_request *request)
{
    return request->decode.is_scattered && !request->decode.spool;
}

/* A frame's checksum comes at its end, and does not say which sample is wrong. So bad samples can
 * only be left out if the frames are checked before any sample is delivered. */
static bool needs_frames_checked(const sf_request *request)
{
    const sf_shard *shard = request->shard;
    return !shard->decoding.frames_are_checked && request->decode.purpose != SF_READ_DISCOVERY &&
           (shard->tenant->damages || decodes_whole_shard(request));
}

static void check_frames(sf_request *waiter)
{
    pre_read *self = malloc(sizeof *self);
    if (!self) {
        sf_request_fail_for_memory(waiter);
        return;
    }
    *self = (pre_read){.waiter = waiter};
    self->own = (sf_request){
        .shard = waiter->shard,
        .offset = SF_PAST_ALL_FRAMES,
        .bytes = 1,
        .buffer = self->head,
        .deadline_ms = waiter->deadline_ms,
        .owner = self,
        .done = on_frames_checked,
    };
    waiter->holder = self;
    waiter->cancel = end_pre_read;
    sf_shard_hold(waiter->shard);
    (decodes_whole_shard(waiter) ? read_scattered : decompress)(&self->own);
}

void sf_shard_read(sf_request *request)
{
    const sf_shard *shard = request->shard;
    if (shard->type.container == SF_CONTAINER_PARQUET && request->decode.is_scattered)
        sf_spool_read(request->decode.spool, request); /* which has the rows' records */
    else if (shard->content.unchecked)
        sf_content_check_before(request, sf_shard_read);
    else if (!shard->is_sniffed)
        start_pre_read(request, true);
    else if (shard->is_refused)
        sf_request_defer(request, on_no_shard);
    else if (sf_shard_is_compressed(shard))
        (needs_frames_checked(request) ? check_frames : read_compressed)(request);
    else if (request->bytes == 0)
        sf_request_defer(request, on_nothing_to_read);
    else
        sf_stored_read(request);
}
