#include "io/shard/decompressor.h"

#include "io/codecs/codec.h"
#include "io/shard/input_queue.h"
#include "io/shard/reader.h"
#include "io/shard/spool.h"

#include <inttypes.h>
#include <stdlib.h>

/* A cancelled read waits for the job that is running. */
#define MAX_JOB_BYTES (2 * SF_MIB)

enum {
    MAX_IDLE_DECODERS = 3 /* of one shard, for feeds that are at different places in it */
};

typedef struct sf_decompressor {
    struct sf_decompressor *next; /* of the source; newer ones come first */
    sf_shard *shard;
    sf_link reads; /* by offset */
    sf_input_queue input_queue;
    sf_timer turn;
    uint64_t position; /* in the tar */
    bool has_ended;
    sf_failure failure;

    /* The crew's, while `served` is set. */
    sf_request *served;
    sf_job job;
    sf_codec *codec;
    sf_codec_io io; /* with no `out`, it only passes over out_bytes */
    size_t in_bytes, out_bytes;
    int result;
    size_t history_bytes;
    uint8_t history[SF_DECOMPRESSOR_HISTORY_BYTES]; /* what comes before `position` */
} sf_decompressor;

double sf_decompressor_ratio(const sf_tenant *tenant)
{
    return (double)(tenant->decoded_bytes + 1) / (double)(tenant->encoded_bytes + 1);
}

static void remember(sf_decompressor *decoder, const uint8_t *data, size_t bytes)
{
    size_t added = sf_min(bytes, sizeof decoder->history);
    size_t kept = sf_min(decoder->history_bytes, sizeof decoder->history - added);
    memmove(decoder->history, decoder->history + decoder->history_bytes - kept, kept);
    memcpy(decoder->history + kept, data + bytes - added, added);
    decoder->history_bytes = kept + added;
}

static void decode(sf_job *job)
{
    sf_decompressor *decoder = SF_CONTAINER(job, sf_decompressor, job);
    uint8_t unwanted[256 * SF_KIB];
    sf_codec_io *io = &decoder->io;
    bool is_wanted = io->out != NULL;
    size_t left = io->out_bytes;
    do {
        uint8_t *start = io->out = is_wanted ? io->out : unwanted;
        io->out_bytes = is_wanted ? left : sf_min(left, sizeof unwanted);
        decoder->result = decoder->codec->run(decoder->codec, io, &decoder->failure);
        remember(decoder, start, (size_t)(io->out - start));
        left -= (size_t)(io->out - start);
    } while (decoder->result == 0 && io->out_bytes == 0 && left > 0);
    io->out = NULL;
    io->out_bytes = left;
}

static void wake(void *owner)
{
    sf_decompressor *decoder = owner;
    sf_timer_start(sf_pool_reactor(decoder->shard->tenant->pool), &decoder->turn, 0);
}

static void close_codec(sf_decompressor *decoder)
{
    if (decoder->codec)
        decoder->codec->close(decoder->codec);
    decoder->codec = NULL;
    sf_input_queue_clear(&decoder->input_queue);
}

static void note_last_frame(sf_decompressor *decoder)
{
    sf_shard *shard = decoder->shard;
    uint64_t bad_bytes = decoder->codec->unchecked_bytes;
    shard->frames_are_checked |= decoder->result == SF_CODEC_END;
    if (decoder->failure.cause && decoder->failure.error_class == SF_CLASS_DAMAGE &&
        bad_bytes > 0) {
        shard->has_bad_frame = true;
        shard->bad_frame_start = decoder->position - bad_bytes;
    }
}

/* Take in what a job has done, and return how many bytes it made. */
static uint64_t collect(sf_decompressor *decoder)
{
    sf_shard *shard = decoder->shard;
    size_t taken = decoder->in_bytes - decoder->io.in_bytes;
    size_t made = decoder->out_bytes - decoder->io.out_bytes;
    decoder->served = NULL;
    decoder->position += made;
    shard->tenant->encoded_bytes += taken;
    shard->tenant->decoded_bytes += made;
    sf_input_queue_take(&decoder->input_queue, taken);
    if (decoder->result != 0 && decoder->failure.cause)
        sf_failure_prefix(&decoder->failure, "%s, near byte %" PRIu64,
                          sf_url_redact(shard->location).text, decoder->input_queue.taken);
    /* Damage cannot be passed over if an index has fixed the order of the sound shard. */
    bool contradicts_index = shard->tar_bytes && shard->tar_bytes != decoder->position;
    if (decoder->result == SF_CODEC_END && decoder->failure.cause && contradicts_index)
        decoder->result = decoder->failure.cause;
    if (decoder->result != 0)
        note_last_frame(decoder);
    if (decoder->result == SF_CODEC_END && decoder->failure.cause) {
        sf_shard_note_damage(shard, &decoder->failure);
        decoder->failure.cause = 0;
    }
    if (decoder->result == SF_CODEC_END && decoder->position == 0)
        sf_failure_set(&decoder->failure, SF_CAUSE_DATA,
                       "%s: not a tar file: it unpacks to 0 bytes",
                       sf_url_redact(shard->location).text);
    else if (decoder->result == SF_CODEC_END)
        decoder->has_ended = sf_shard_found_end(shard, decoder->position, &decoder->failure) == 0;
    if (decoder->result != 0)
        close_codec(decoder);
    return made;
}

static void take_turn(sf_timer *timer);

static void on_decoded(sf_job *job)
{
    sf_decompressor *decoder = SF_CONTAINER(job, sf_decompressor, job);
    sf_request *request = decoder->served;
    bool was_wanted = request->offset + request->received == decoder->position;
    uint64_t made = collect(decoder);
    sf_request_advance(request, was_wanted ? made : 0);
    take_turn(&decoder->turn);
}

static void close_decoder(sf_decompressor *decoder)
{
    sf_decompressor **place = &decoder->shard->decoders;
    while (*place != decoder)
        place = &(*place)->next;
    sf_timer_stop(&decoder->turn);
    close_codec(decoder);
    *place = decoder->next;
    free(decoder);
}

static void close_idle(sf_shard *shard, unsigned spared)
{
    for (sf_decompressor *decoder = shard->decoders, *next; decoder; decoder = next) {
        next = decoder->next;
        if (!sf_list_empty(&decoder->reads))
            continue;
        if (spared > 0)
            spared--;
        else
            close_decoder(decoder);
    }
}

void sf_decompressors_close_idle(sf_shard *shard)
{
    close_idle(shard, 0);
}

static void start_job(sf_decompressor *decoder, sf_request *request)
{
    uint64_t at = request->offset + request->received;
    uint64_t end = request->offset + sf_max(request->bytes, request->likely_bytes);
    /* A little more than it takes, since finding a window's end goes on in small steps. */
    double stored_bytes =
        (double)(end - decoder->position) / sf_decompressor_ratio(decoder->shard->tenant);
    sf_input_queue_ask(&decoder->input_queue, (uint64_t)(stored_bytes * 1.02),
                       request->deadline_ms);
    sf_codec_io *io = &decoder->io;
    if (sf_input_queue_peek(&decoder->input_queue, &io->in, &io->in_bytes, &decoder->failure) != 0)
        return;
    io->is_last = io->in_bytes == 0;
    io->out = at > decoder->position ? NULL : request->buffer + request->received;
    io->out_bytes = sf_min(io->out ? request->bytes - request->received : at - decoder->position,
                           MAX_JOB_BYTES);
    decoder->in_bytes = io->in_bytes;
    decoder->out_bytes = io->out_bytes;
    decoder->served = request;
    decoder->result = 0;
    decoder->job.deadline_ms = request->deadline_ms;
    sf_thread_pool_submit(sf_pool_cpu_thread_pool(decoder->shard->tenant->pool), &decoder->job);
}

/* While a job runs, the history is the crew's and is about to move on. */
static bool can_reach(const sf_decompressor *decoder, uint64_t offset)
{
    return offset + (decoder->served ? 0 : decoder->history_bytes) >= decoder->position;
}

static void assign(sf_request *request);

static void rest(sf_decompressor *decoder)
{
    sf_shard *shard = decoder->shard;
    if (shard->holders > 0) {
        sf_input_queue_shrink(&decoder->input_queue);
        return;
    }
    close_decoder(decoder);
    sf_spools_tidy(shard);
}

/* Ends at most one read, and last of all, since its owner may close this decoder. */
static void take_turn(sf_timer *timer)
{
    sf_decompressor *decoder = SF_CONTAINER(timer, sf_decompressor, turn);
    if (decoder->served)
        return;
    if (sf_list_empty(&decoder->reads)) {
        rest(decoder);
        return;
    }
    sf_request *request = SF_CONTAINER(decoder->reads.next, sf_request, link);
    uint64_t at = request->offset + request->received;
    if (!can_reach(decoder, at)) { /* a read that came before it has gone past */
        sf_link_remove(&request->link);
        wake(decoder);
        assign(request);
        return;
    }
    if (at < decoder->position) {
        uint64_t back = decoder->position - at;
        uint64_t bytes = sf_min(back, request->bytes - request->received);
        memcpy(request->buffer + request->received,
               decoder->history + decoder->history_bytes - back, bytes);
        sf_request_advance(request, bytes);
    }
    bool is_complete = request->received == request->bytes || decoder->has_ended;
    if (!is_complete && !decoder->failure.cause)
        start_job(decoder, request);
    if (!is_complete && (decoder->served || !decoder->failure.cause))
        return;
    sf_failure failure = decoder->failure;
    sf_link_remove(&request->link);
    wake(decoder);
    sf_request_finish(request, is_complete ? NULL : &failure);
}

static void cancel(sf_request *request)
{
    sf_decompressor *decoder = request->holder;
    if (decoder->served == request) {
        sf_thread_pool_cancel(sf_pool_cpu_thread_pool(decoder->shard->tenant->pool), &decoder->job);
        collect(decoder);
    }
    sf_link_remove(&request->link);
    wake(decoder);
}

static sf_decompressor *open_decoder(sf_shard *shard)
{
    close_idle(shard, MAX_IDLE_DECODERS);
    sf_decompressor *decoder = malloc(sizeof *decoder);
    sf_codec *codec = decoder ? sf_codec_open(shard->format) : NULL;
    if (codec && shard->tenant->damages)
        codec = sf_codec_open_fixed_step(codec);
    if (!codec) {
        free(decoder);
        return NULL;
    }
    memset(decoder, 0, offsetof(sf_decompressor, history));
    decoder->next = shard->decoders;
    decoder->shard = shard;
    decoder->codec = codec;
    decoder->turn.fire = take_turn;
    decoder->job = (sf_job){.run = decode, .done = on_decoded};
    decoder->input_queue = (sf_input_queue){.shard = shard, .waker = {wake, decoder}};
    sf_input_queue_init(&decoder->input_queue);
    sf_list_init(&decoder->reads);
    shard->decoders = decoder;
    return decoder;
}

static void assign(sf_request *request)
{
    uint64_t at = request->offset + request->received;
    sf_decompressor *nearest = NULL;
    for (sf_decompressor *each = request->shard->decoders; each; each = each->next) {
        if (can_reach(each, at) && (!nearest || each->position > nearest->position))
            nearest = each;
    }
    if (!nearest && !(nearest = open_decoder(request->shard))) {
        sf_request_fail_for_memory(request);
        return;
    }
    SF_LIST_INSERT_BY(sf_request, request, &nearest->reads, offset);
    request->holder = nearest;
    request->cancel = cancel;
    wake(nearest);
}

void sf_decompressor_read(sf_request *request)
{
    request->received = 0;
    assign(request);
}
