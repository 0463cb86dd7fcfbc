#include "runtime/server/stream/stragglers.h"

enum {
    IDLE_AFTER_MS = 2000
};

static bool is_idle(const sf_consumer *consumer)
{
    return !sf_ring_starved(consumer->batch_queue.ring) &&
           sf_reactor_now_ms(consumer->stream->reactor) - consumer->standing.active_ms >
               IDLE_AFTER_MS;
}

bool sf_consumer_is_abandoned(const sf_consumer *consumer)
{
    return consumer->standing.is_straggler && is_idle(consumer);
}

/* Whether `consumer` is more than `samples` behind `other`. */
static bool is_behind(const sf_consumer *consumer, const sf_consumer *other, uint64_t samples)
{
    if (!consumer->running || !other->running)
        return false;
    if (consumer->sequencer.epoch != other->sequencer.epoch)
        return consumer->sequencer.epoch < other->sequencer.epoch;
    return consumer->sequencer.reached + samples < other->sequencer.reached;
}

/* A straggler has caught up when it is within one global batch of every other consumer. */
static bool has_caught_up(const sf_consumer *consumer)
{
    const sf_split *split = &consumer->spec.split;
    SF_LIST_EACH(sf_consumer, other, &consumer->stream->consumers) {
        if (is_behind(consumer, other, (uint64_t)split->batch_size * split->world_size))
            return false;
    }
    return true;
}

void sf_stragglers_update(sf_stream *stream)
{
    uint64_t now_ms = sf_reactor_now_ms(stream->reactor);
    sf_straggler_wait_update(&stream->straggler_wait, now_ms);
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (consumer->standing.is_straggler && consumer->standing.active_ms == now_ms)
            consumer->standing.is_straggler = !has_caught_up(consumer);
    }
}

static bool holds_up(const sf_consumer *consumer, const sf_consumer *leader)
{
    return !consumer->standing.is_straggler && !consumer->spec.is_search &&
           is_behind(consumer, leader, 0);
}

bool sf_stragglers_should_wait(const sf_consumer *leader)
{
    sf_stream *stream = leader->stream;
    bool is_held_up = sf_straggler_wait_expects_more(&stream->straggler_wait);
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        is_held_up |= holds_up(consumer, leader);
    if (!is_held_up)
        return false;
    /* Waiting costs nothing, and is not timed, while the leader's client still has batches. */
    if (!sf_ring_starved(leader->batch_queue.ring) ||
        sf_straggler_wait_continue(&stream->straggler_wait))
        return true;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        consumer->standing.is_straggler |=
            holds_up(consumer, leader) && !sf_ring_starved(consumer->batch_queue.ring);
    return false;
}

bool sf_stragglers_mark_idle(const sf_consumer *consumer)
{
    bool any = false;
    SF_LIST_EACH(sf_consumer, other, &consumer->stream->consumers) {
        if (!other->standing.is_straggler && is_idle(other) && !is_idle(consumer))
            any = other->standing.is_straggler = true;
    }
    return any;
}
