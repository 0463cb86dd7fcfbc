#include "runtime/server/stream/consumer.h"

#include "runtime/server/stream/mixer_sequencer.h"
#include "runtime/server/stream/round_sequencer.h"
#include "runtime/server/stream/weave_sequencer.h"

#include <stdlib.h>

sf_consumer *sf_consumer_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring)
{
    sf_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return NULL;
    consumer->stream = stream;
    consumer->spec = *spec;
    consumer->refs = calloc(sf_slot_samples(spec, &stream->open.stream), sizeof *consumer->refs);
    if (!consumer->refs || !sf_sequencer_open(&consumer->sequencer, stream, &consumer->spec) ||
        !sf_batch_queue_open(&consumer->batch_queue, ring, &stream->window_cache)) {
        sf_consumer_close(consumer);
        return NULL;
    }
    sf_list_append(&stream->consumers, &consumer->link);
    stream->ownership.is_current = false;
    sf_stream_wake(stream, 0);
    return consumer;
}

void sf_consumer_stop(sf_consumer *consumer)
{
    if (consumer->shaper)
        consumer->shaper->stop(consumer->shaper);
    sf_sequencer_stop(&consumer->sequencer);
    consumer->running = false;
    consumer->demand.short_since_ms = 0;
}

void sf_consumer_close(sf_consumer *consumer)
{
    if (!consumer)
        return;
    sf_link_remove(&consumer->link);
    consumer->stream->ownership.is_current = false;
    sf_stream_wake(consumer->stream, 0);
    sf_consumer_stop(consumer);
    sf_batch_queue_close(&consumer->batch_queue);
    sf_sequencer_close(&consumer->sequencer);
    if (consumer->shaper)
        consumer->shaper->close(consumer->shaper);
    free(consumer->refs);
    free(consumer->start);
    free(consumer);
}

void sf_consumer_start(sf_consumer *consumer, sf_start *start)
{
    sf_straggler_wait *wait = &consumer->stream->straggler_wait;
    wait->started += !consumer->standing.has_started && !consumer->spec.is_search;
    wait->expected = (uint32_t)sf_max(wait->expected, consumer->spec.local_ranks);
    consumer->standing.has_started = true;
    sf_consumer_stop(consumer);
    sf_batch_queue_retract(&consumer->batch_queue);
    free(consumer->start);
    consumer->start = start;
    consumer->generation = start->generation;
    consumer->failure.cause = 0;
    sf_stream_wake(consumer->stream, 0);
}

void sf_consumer_fail(sf_consumer *consumer, const sf_failure *failure)
{
    consumer->failure = *failure;
    sf_consumer_stop(consumer);
    sf_stream_wake(consumer->stream, 0);
}

void sf_consumer_fail_for_memory(sf_consumer *consumer)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "the server is out of memory");
    sf_consumer_fail(consumer, &failure);
}

static const sf_sequencer_ops *choose_sequencer(const sf_stream *stream)
{
    if (sf_stream_has_rounds(stream))
        return &sf_round_sequencer;
    bool lanes_end = !stream->open.stream.order.epoch_size && !stream->sources->by_sample;
    return lanes_end ? &sf_weave_sequencer : &sf_mixer_sequencer;
}

bool sf_consumer_start_sequencer(sf_consumer *consumer, const sf_start *start)
{
    return sf_sequencer_start(&consumer->sequencer, choose_sequencer(consumer->stream), start);
}

/* A lookup jumps about in the order, so each of its batches is planned only when it is asked for.
 */
static bool is_lookup(const sf_consumer *consumer)
{
    return consumer->spec.is_search || consumer->stream->open.stream.order.mode == SF_ORDER_LOOKUP;
}

static void begin(sf_consumer *consumer, const sf_start *start)
{
    sf_stream *stream = consumer->stream;
    consumer->standing.active_ms = sf_reactor_now_ms(stream->reactor);
    if (start->generation == 0 || start->epoch >= consumer->spec.end_epoch)
        return;
    consumer->running = consumer->shaper ? consumer->shaper->start(consumer->shaper, start)
                                         : sf_consumer_start_sequencer(consumer, start);
    bool starts_gently =
        sf_stream_has_rounds(stream) || start->cursor_count > 0 || is_lookup(consumer) ||
        (consumer->sequencer.is_seeking && sf_piece_counts_know_all(&stream->sources->counts));
    consumer->startup = starts_gently && !stream->open.stream.order.token_length
                            ? SF_STARTUP_FIRST_BATCH
                            : SF_STARTUP_DONE;
    if (!consumer->running)
        sf_consumer_fail_for_memory(consumer);
}

/* Answer the client: with the result of discovery, and with an epoch's samples if it has asked. */
static void announce(sf_consumer *consumer)
{
    sf_stream *stream = consumer->stream;
    sf_ring *ring = consumer->batch_queue.ring;
    if (!sf_ring_has_announced(ring, SF_ANNOUNCE_DISCOVERY)) {
        ring->control->identity = stream->identity;
        sf_ring_announce(ring, SF_ANNOUNCE_DISCOVERY, &stream->failure);
    }
    if (!consumer->count_asked)
        return;
    sf_failure failure = stream->failure;
    uint64_t samples = 0;
    int rc = stream->ready ? sf_stream_count(stream, &samples, &failure) : failure.cause;
    if (rc == SF_PENDING)
        return;
    consumer->count_asked = false;
    stream->window_cache.retire_stream |= rc < 0 && rc != SF_CAUSE_SETTING;
    ring->control->epoch_samples = samples;
    sf_ring_announce(ring, SF_ANNOUNCE_COUNT, rc < 0 ? &failure : NULL);
}

/* Whether the client wants a second batch. Its doorbell can arrive before the START message of a
 * new iteration, and it then only waits for the first batch of that one. */
static bool awaits_next_batch(const sf_consumer *consumer)
{
    const sf_batch_queue *queue = &consumer->batch_queue;
    return sf_batch_queue_is_awaited(queue) &&
           atomic_load(&queue->ring->control->generation) <= consumer->generation;
}

bool sf_consumer_refresh(sf_consumer *consumer)
{
    sf_stream *stream = consumer->stream;
    if (sf_batch_queue_collect(&consumer->batch_queue)) {
        consumer->standing.active_ms = sf_reactor_now_ms(stream->reactor);
        consumer->demand.short_since_ms = 0;
    }
    if (!stream->ready && !stream->failure.cause)
        return false;
    announce(consumer);
    if (consumer->startup == SF_STARTUP_PAUSED && awaits_next_batch(consumer))
        consumer->startup = is_lookup(consumer) ? SF_STARTUP_FIRST_BATCH : SF_STARTUP_DONE;
    bool is_starting = consumer->start != NULL;
    if (is_starting) {
        if (!stream->failure.cause)
            begin(consumer, consumer->start);
        else
            sf_consumer_fail(consumer, &stream->failure);
        free(consumer->start);
        consumer->start = NULL;
    }
    if (consumer->batch_queue.failed)
        sf_consumer_stop(consumer);
    sf_sequencer_count(&consumer->sequencer);
    return is_starting && consumer->running;
}

void sf_consumer_arm_doorbell(sf_consumer *consumer)
{
    sf_stream *stream = consumer->stream;
    sf_ring *ring = consumer->batch_queue.ring;

    /* Sleep until the client has used up half of the queue, or one batch if memory is short. */
    uint64_t queued = ring->published - consumer->batch_queue.freed;
    queued -= sf_min(queued, consumer->spec.held_batches - 1 + 2 * sf_ring_search_steps(ring));
    uint64_t releases = stream->budget.under_pressure ? 1 : sf_max(queued / 2, 1);
    if (!sf_ring_wake_at(ring, consumer->batch_queue.freed + releases))
        sf_stream_wake(stream, 0);
}

bool sf_consumer_needs_warning(sf_consumer *consumer, sf_warning warning)
{
    bool is_new = !consumer->warnings.kinds[warning];
    consumer->warnings.kinds[warning] = true;
    /* A client that searches for substitutes gets every other warning through its main feed. */
    return is_new && (!consumer->spec.is_search || warning == SF_WARNING_RECOUNT);
}
