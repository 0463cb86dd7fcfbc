#include "io/shard/decompressor.h"

#include "io/codecs/codec.h"
#include "io/shard/input_queue.h"
#include "io/shard/layer.h"
#include "io/shard/spool.h"

#include <inttypes.h>
#include <stdlib.h>

/* Jobs are kept short, because cancelling a read waits for its running job. */
#define MAX_JOB_BYTES (2 * SF_MIB)
/* A new decompressor has to wait for its input, so it is only worth a jump of this length. */
#define MIN_JUMP_BYTES SF_MIB

enum {
    MAX_IDLE_DECOMPRESSORS = 3 /* of one shard, for consumers that read different parts of it */
};

typedef struct sf_decompressor {
    struct sf_decompressor *older; /* the next one in the shard's list */
    sf_shard *shard;
    sf_link reads; /* by offset */
    sf_input_queue input_queue;
    sf_timer step_timer;
    sf_frame_start start;
    uint64_t position; /* in the decoded bytes */
    bool has_ended;
    sf_failure failure;

    /* While `served` is set, a job on the thread pool owns the members below. */
    sf_request *served;
    sf_job job;
    sf_codec *codec;
    sf_codec_io io; /* Without `out`, the job decodes out_bytes and discards them. */
    size_t in_bytes, out_bytes;
    sf_frames passed;
    int result;
    size_t head_bytes;
    uint8_t head[SF_SNIFF_BYTES]; /* the first bytes that this decompressor has decoded */
    size_t history_bytes;
    uint8_t history[SF_DECOMPRESSOR_HISTORY_BYTES]; /* what comes before `position` */
} sf_decompressor;

double sf_decompressor_ratio(const sf_tenant *tenant)
{
    return (double)(tenant->decoding.decoded_bytes + 1) /
           (double)(tenant->decoding.encoded_bytes + 1);
}

static void add_to_history(sf_decompressor *self, const uint8_t *data, size_t bytes)
{
    size_t missing = sf_min(bytes, sizeof self->head - self->head_bytes);
    memcpy(self->head + self->head_bytes, data, missing);
    self->head_bytes += missing;

    size_t added = sf_min(bytes, sizeof self->history);
    size_t kept = sf_min(self->history_bytes, sizeof self->history - added);
    memmove(self->history, self->history + self->history_bytes - kept, kept);
    memcpy(self->history + kept, data + bytes - added, added);
    self->history_bytes = kept + added;
}

static void decode(sf_job *job)
{
    sf_decompressor *self = SF_CONTAINER(job, sf_decompressor, job);
    uint8_t unwanted[256 * SF_KIB];
    sf_codec_io *io = &self->io;
    bool is_wanted = io->out != NULL;
    size_t left = io->out_bytes;
    do {
        uint8_t *start = io->out = is_wanted ? io->out : unwanted;
        io->out_bytes = is_wanted ? left : sf_min(left, sizeof unwanted);
        self->result = self->codec->run(self->codec, io, &self->failure);
        add_to_history(self, start, (size_t)(io->out - start));
        left -= (size_t)(io->out - start);
    } while (self->result == 0 && io->out_bytes == 0 && left > 0);
    io->out = NULL;
    io->out_bytes = left;
}

static void wake(void *owner)
{
    sf_decompressor *self = owner;
    sf_timer_start(sf_pool_reactor(self->shard->tenant->pool), &self->step_timer, 0);
}

static void close_codec(sf_decompressor *self)
{
    if (self->codec)
        self->codec->close(self->codec);
    self->codec = NULL;
    sf_input_queue_clear(&self->input_queue);
}

static void open_codec(sf_decompressor *self, sf_frame_start start)
{
    const sf_shard *shard = self->shard;
    self->start = start;
    self->head_bytes = 0;
    self->position = start.decoded;
    sf_input_queue_seek(&self->input_queue, sf_codec_input_start(start));
    self->codec = sf_codec_open_at(shard->type.compression, start, &self->passed);
    if (shard->tenant->damages && start.stored == 0)
        self->codec = sf_codec_open_fixed_step(self->codec);
    if (!self->codec)
        sf_failure_set(&self->failure, SF_CAUSE_SYSTEM, "out of memory");
}

void sf_decompressors_add_frame(sf_shard *shard, sf_frame_start frame)
{
    if (frame.stored <= (shard->pinned ? shard->bytes : SF_UNSIZED))
        sf_frames_add(&shard->decoding.frames, frame);
}

/* Where damage ends a shard depends on where the decompressor has started. So a tenant that skips
 * damage enters a shard at a later frame only once the whole shard has proved to be sound. */
static sf_frame_start entry_before(const sf_shard *shard, uint64_t offset)
{
    if (shard->tenant->damages && (!shard->decoding.frames_are_checked || shard->is_damaged))
        return (sf_frame_start){0};
    return sf_frames_find(&shard->decoding.frames, offset);
}

static void start_earlier(sf_decompressor *self)
{
    sf_frames_remove(&self->shard->decoding.frames, self->start);
    close_codec(self);
    open_codec(self, entry_before(self->shard, self->start.decoded));
}

static void note_last_frame(sf_decompressor *self)
{
    sf_shard *shard = self->shard;
    uint64_t bad_bytes = self->codec->unchecked_bytes;
    shard->decoding.frames_are_checked |= self->result == SF_CODEC_END && self->start.stored == 0;
    if (self->failure.cause && self->failure.error_class == SF_CLASS_DAMAGE && bad_bytes > 0) {
        shard->decoding.has_bad_frame = true;
        shard->decoding.bad_frame_start = self->position - bad_bytes;
    }
}

static void sniff(const sf_decompressor *self)
{
    bool has_head = self->head_bytes == sizeof self->head || self->result == SF_CODEC_END;
    if (self->start.decoded > 0 || self->position >= sizeof self->head || !has_head)
        return;
    self->shard->found = sf_file_type_of(self->head, self->head_bytes).container;
    sf_shard_judge_format(self->shard);
}

/* Account for a finished job, and return how many bytes it has decoded. */
static uint64_t collect(sf_decompressor *self)
{
    sf_shard *shard = self->shard;
    size_t taken = self->in_bytes - self->io.in_bytes;
    size_t made = self->out_bytes - self->io.out_bytes;
    self->served = NULL;
    if (self->result == SF_CODEC_WRONG_START) {
        start_earlier(self);
        return 0;
    }
    for (size_t i = 0; i < self->passed.count; i++)
        sf_frames_add(&shard->decoding.frames, self->passed.items[i]);
    self->passed.count = 0;
    sniff(self);
    self->position += made;
    shard->tenant->decoding.encoded_bytes += taken;
    shard->tenant->decoding.decoded_bytes += made;
    sf_input_queue_take(&self->input_queue, taken);
    if (self->result != 0 && self->failure.cause)
        sf_failure_prefix(&self->failure, "%s, near byte %" PRIu64,
                          sf_url_redact(shard->location).text, self->input_queue.taken);
    /* Damage cannot be skipped if an index has fixed the order of the intact shard. */
    bool contradicts_index = shard->decoded_bytes && shard->decoded_bytes != self->position;
    if (self->result == SF_CODEC_END && self->failure.cause && contradicts_index)
        self->result = self->failure.cause;
    if (self->result != 0)
        note_last_frame(self);
    if (self->result == SF_CODEC_END && self->failure.cause) {
        sf_shard_note_damage(shard, &self->failure);
        self->failure.cause = 0;
    }
    if (self->result == SF_CODEC_END && self->position == 0 &&
        shard->type.container == SF_CONTAINER_TAR)
        sf_failure_set(&self->failure, SF_CAUSE_DATA, "%s: not a tar file: it unpacks to 0 bytes",
                       sf_url_redact(shard->location).text);
    else if (self->result == SF_CODEC_END)
        self->has_ended = sf_shard_found_end(shard, self->position, &self->failure) == 0;
    if (self->result != 0)
        close_codec(self);
    return made;
}

static void step(sf_timer *timer);

static void on_decoded(sf_job *job)
{
    sf_decompressor *self = SF_CONTAINER(job, sf_decompressor, job);
    sf_request *request = self->served;
    bool was_wanted = request->offset + request->received == self->position;
    uint64_t made = collect(self);
    sf_request_advance(request, was_wanted ? made : 0);
    step(&self->step_timer);
}

static void forget_unused_frames(sf_shard *shard)
{
    if (shard->holders == 0 && !shard->decoding.decompressors)
        sf_frames_free(&shard->decoding.frames);
}

static void close_decompressor(sf_decompressor *self)
{
    sf_decompressor **place = &self->shard->decoding.decompressors;
    while (*place != self)
        place = &(*place)->older;
    sf_timer_stop(&self->step_timer);
    close_codec(self);
    *place = self->older;
    forget_unused_frames(self->shard);
    sf_frames_free(&self->passed);
    free(self);
}

static void close_idle(sf_shard *shard, unsigned spared)
{
    for (sf_decompressor *self = shard->decoding.decompressors, *next; self; self = next) {
        next = self->older;
        if (!sf_list_empty(&self->reads))
            continue;
        if (spared > 0)
            spared--;
        else
            close_decompressor(self);
    }
}

void sf_decompressors_close_idle(sf_shard *shard)
{
    close_idle(shard, 0);
    forget_unused_frames(shard);
}

static uint64_t likely_end_of(const sf_request *request)
{
    return request->offset + sf_max(request->bytes, request->decode.likely_bytes);
}

static void start_job(sf_decompressor *self, sf_request *request)
{
    uint64_t at = request->offset + request->received;
    uint64_t end = likely_end_of(request);
    /* Ask for a little more than the estimate, since a window's end is found in small reads. */
    double stored_bytes =
        (double)(end - self->position) / sf_decompressor_ratio(self->shard->tenant);
    sf_input_queue_ask(&self->input_queue, (uint64_t)(stored_bytes * 1.02), request->deadline_ms);
    sf_codec_io *io = &self->io;
    if (sf_input_queue_peek(&self->input_queue, &io->in, &io->in_bytes, &self->failure) != 0)
        return;
    io->is_last = io->in_bytes == 0;
    io->out = at > self->position ? NULL : request->buffer + request->received;
    io->out_bytes =
        sf_min(io->out ? request->bytes - request->received : at - self->position, MAX_JOB_BYTES);
    self->in_bytes = io->in_bytes;
    self->out_bytes = io->out_bytes;
    self->served = request;
    self->result = 0;
    self->job.deadline_ms = request->deadline_ms;
    sf_thread_pool_submit(sf_pool_cpu_thread_pool(self->shard->tenant->pool), &self->job);
}

/* A running job is changing the history, so the history does not count then. */
static bool can_reach(const sf_decompressor *self, uint64_t offset)
{
    return offset + (self->served ? 0 : self->history_bytes) >= self->position;
}

static void assign(sf_request *request, sf_reader *next);

static void go_idle(sf_decompressor *self)
{
    sf_shard *shard = self->shard;
    if (shard->holders > 0) {
        sf_input_queue_shrink(&self->input_queue);
        return;
    }
    close_decompressor(self);
    sf_spools_tidy(shard);
}

/* Work on the first read. This finishes at most one read, and does so last, because the read's
 * callback may close the decompressor. */
static void step(sf_timer *timer)
{
    sf_decompressor *self = SF_CONTAINER(timer, sf_decompressor, step_timer);
    if (self->served)
        return;
    if (sf_list_empty(&self->reads)) {
        go_idle(self);
        return;
    }
    sf_request *request = SF_CONTAINER(self->reads.next, sf_request, link);
    uint64_t at = request->offset + request->received;
    if (!can_reach(self, at)) { /* An earlier read has moved the position past this one. */
        sf_link_remove(&request->link);
        wake(self);
        assign(request, self->input_queue.next);
        return;
    }
    if (at < self->position) {
        uint64_t back = self->position - at;
        uint64_t bytes = sf_min(back, request->bytes - request->received);
        memcpy(request->buffer + request->received, self->history + self->history_bytes - back,
               bytes);
        sf_request_advance(request, bytes);
    }
    bool is_refused =
        self->shard->is_refused && sf_shard_check_format(self->shard, &self->failure) < 0;
    bool is_complete = !is_refused && (request->received == request->bytes || self->has_ended);
    if (!is_complete && !self->failure.cause)
        start_job(self, request);
    if (!is_complete && (self->served || !self->failure.cause))
        return;
    sf_failure failure = self->failure;
    sf_link_remove(&request->link);
    wake(self);
    sf_request_finish(request, is_complete ? NULL : &failure);
}

static void cancel(sf_request *request)
{
    sf_decompressor *self = request->holder;
    if (self->served == request) {
        sf_thread_pool_cancel(sf_pool_cpu_thread_pool(self->shard->tenant->pool), &self->job);
        collect(self);
    }
    sf_link_remove(&request->link);
    wake(self);
}

static sf_decompressor *open_decompressor(sf_shard *shard, sf_frame_start start, sf_reader *next)
{
    close_idle(shard, MAX_IDLE_DECOMPRESSORS);
    sf_decompressor *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    memset(self, 0, offsetof(sf_decompressor, history));
    self->older = shard->decoding.decompressors;
    self->shard = shard;
    self->step_timer.fire = step;
    self->job = (sf_job){.run = decode, .done = on_decoded};
    sf_input_queue_init(&self->input_queue, shard, next, (sf_waker){wake, self});
    sf_list_init(&self->reads);
    open_codec(self, start);
    shard->decoding.decompressors = self;
    return self;
}

/* How far the decompressor will get with the reads that it has. */
static uint64_t goal_of(sf_decompressor *self)
{
    uint64_t goal = self->position;
    SF_LIST_EACH(sf_request, request, &self->reads)
        goal = sf_max(goal, likely_end_of(request));
    return goal;
}

static void assign(sf_request *request, sf_reader *next)
{
    uint64_t at = request->offset + request->received;
    sf_decompressor *nearest = NULL;
    for (sf_decompressor *each = request->shard->decoding.decompressors; each; each = each->older) {
        if (can_reach(each, at) && (!nearest || each->position > nearest->position))
            nearest = each;
    }
    /* A read past all frames is meant to check them, so it jumps over none. */
    sf_frame_start entry =
        at >= SF_PAST_ALL_FRAMES ? (sf_frame_start){0} : entry_before(request->shard, at);
    if (nearest && entry.decoded >= goal_of(nearest) + MIN_JUMP_BYTES)
        nearest = NULL;
    if (!nearest && !(nearest = open_decompressor(request->shard, entry, next))) {
        sf_request_fail_for_memory(request);
        return;
    }
    SF_LIST_INSERT_BY(sf_request, request, &nearest->reads, offset);
    request->holder = nearest;
    request->cancel = cancel;
    wake(nearest);
}

uint64_t sf_decompressors_distance(const sf_shard *shard, uint64_t offset)
{
    uint64_t reached = entry_before(shard, offset).decoded;
    for (const sf_decompressor *each = shard->decoding.decompressors; each; each = each->older) {
        if (can_reach(each, offset) || !sf_list_empty(&each->reads))
            reached = sf_max(reached, each->position);
    }
    return offset - sf_min(reached, offset);
}

void sf_decompressor_read(sf_request *request, sf_reader *next)
{
    request->received = 0;
    assign(request, next);
}
