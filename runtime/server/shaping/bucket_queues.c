#include "runtime/server/shaping/bucket_queues.h"

#include "runtime/server/stream/batch_planner.h"
#include "sampler/arithmetic.h"

void sf_bucket_queues_remove(sf_bucket_queues *queues, uint32_t bucket, size_t samples)
{
    sf_bucket_queue *queue = &queues->each[bucket];
    if (samples == 0)
        return;
    for (sf_waiting_sample *sample = queue->samples; sample < queue->samples + samples; sample++) {
        sf_window_let_go(&sample->window);
        sf_kept_samples_release(&queues->consumer->stream->window_cache.kept, sample->kept);
    }
    queue->delivered_to = queue->samples[samples - 1].position + 1;
    queue->count -= samples;
    memmove(queue->samples, queue->samples + samples, queue->count * sizeof *queue->samples);
}

void sf_bucket_queues_clear(sf_bucket_queues *queues)
{
    for (uint32_t bucket = 0; bucket < queues->count; bucket++) {
        sf_bucket_queues_remove(queues, bucket, queues->each[bucket].count);
        free(queues->each[bucket].samples);
        queues->each[bucket] = (sf_bucket_queue){0};
    }
}

int sf_bucket_queues_add(sf_bucket_queues *queues, uint32_t bucket, const sf_waiting_sample *sample,
                         sf_failure *failure)
{
    if (bucket >= queues->count)
        return sf_fail(failure, SF_CAUSE_DATA, "a table has a bucket that does not exist");
    sf_bucket_queue *queue = &queues->each[bucket];
    if (sample->position < queue->delivered_to)
        return 0;
    if (!sf_vector_reserve(&queue->samples, &queue->capacity, queue->count + 1, sizeof *sample))
        return sf_fail_memory(failure);
    queue->samples[queue->count++] = *sample;
    if (sample->window)
        sf_window_hold(sample->window);
    return 0;
}

int sf_bucket_queues_add_pick(sf_bucket_queues *queues, const sf_pick *pick, sf_failure *failure)
{
    const sf_lanes *lanes = queues->consumer->sequencer.lanes[pick->source];
    const sf_window_ref *queued = sf_lanes_find(lanes, pick->turn, pick->index);
    if (!queued)
        return sf_fail(failure, SF_CAUSE_SETTING, "the position does not fit the lanes' cursors");
    sf_window *window = queued->window;
    const uint8_t *buckets = sf_window_buckets(window);
    if (!buckets)
        return sf_fail_memory(failure);
    const sf_order *order = &lanes->source->order;
    const sf_waiting_sample sample = {
        .position = pick->position,
        .piece = order->first_piece[window->piece.shard] + window->piece.nth,
        .offset = queued->offset,
        .index = pick->index,
        .slot = (uint32_t)sf_order_window_slot(order, queued->key, window->table.count,
                                               pick->index - queued->base),
        .turn = pick->turn,
        .source = (uint16_t)pick->source,
        .place = (uint16_t)sf_lane_reverse(pick->turn, SF_MAX_LANES),
        .is_in_lane = true,
        .window = window,
    };
    return sf_bucket_queues_add(queues, buckets[sample.slot], &sample, failure);
}

void sf_bucket_queues_detach(sf_bucket_queues *queues)
{
    for (const sf_bucket_queue *queue = queues->each; queue < queues->each + queues->count;
         queue++) {
        for (size_t i = 0; i < queue->count; i++) {
            sf_waiting_sample *sample = &queue->samples[i];
            const sf_lanes *lanes = queues->consumer->sequencer.lanes[sample->source];
            if (!sample->is_in_lane || (lanes && sf_lanes_find(lanes, sample->turn, sample->index)))
                continue;
            sample->is_in_lane = false;
            sample->kept = sf_window_keep_sample(sample->window, sample->slot);
            sf_window_let_go(&sample->window);
        }
    }
}

uint32_t sf_bucket_queues_first_with(const sf_bucket_queues *queues, uint64_t samples)
{
    uint32_t first = queues->count;
    uint64_t first_position = UINT64_MAX;
    for (uint32_t bucket = 0; bucket < queues->count; bucket++) {
        const sf_bucket_queue *queue = &queues->each[bucket];
        if (queue->count >= samples && queue->samples[samples - 1].position < first_position) {
            first = bucket;
            first_position = queue->samples[samples - 1].position;
        }
    }
    return first;
}

uint64_t sf_bucket_queues_batches(const sf_bucket_queues *queues, uint64_t samples)
{
    uint64_t batches = 0;
    for (uint32_t bucket = 0; bucket < queues->count; bucket++)
        batches += queues->each[bucket].count / samples;
    return batches;
}

uint64_t sf_bucket_queues_before(const sf_bucket_queues *queues, uint64_t position)
{
    uint64_t count = 0;
    for (const sf_bucket_queue *queue = queues->each; queue < queues->each + queues->count;
         queue++) {
        if (queue->count > 0 && queue->samples->position < position)
            count += 1 + (uint64_t)sf_last_up_to(&queue->samples->position, sizeof *queue->samples,
                                                 (uint32_t)queue->count, position - 1);
    }
    return count;
}

int sf_bucket_queues_locate(sf_bucket_queues *queues, sf_waiting_sample *sample, sf_sample_ref *ref,
                            sf_failure *failure)
{
    sf_consumer *consumer = queues->consumer;
    sf_mix_source *source = &consumer->stream->sources[sample->source];
    ref->dataset = source->dataset;
    if (sample->is_in_lane)
        return sf_batch_planner_locate(
            consumer,
            &(sf_pick){.index = sample->index, .turn = sample->turn, .source = sample->source}, ref,
            failure);
    const sf_window_demand demand = {
        .source = source,
        .piece = sf_order_numbered_piece(&source->order, 0, sample->piece),
        .offset = sample->offset,
        .wants_bytes = sf_mix_source_is_parquet(source) ||
                       sf_discovery_needs_whole_shards(&source->dataset->discovery),
        .is_due = true,
    };
    if (sample->kept && sample->kept->data) {
        ref->shard = demand.piece.shard;
        ref->range = (sf_range){sample->kept->offset, sample->kept->bytes};
        ref->copy = sample->kept->data;
        return 0;
    }
    int rc = sf_window_supply(consumer, &demand, &sample->window, failure);
    if (rc == 0 && sample->slot >= sample->window->table.count)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a waiting sample of the state is not in the data");
    if (rc == 0)
        sf_sample_ref_locate(ref, sample->window, sample->slot);
    return rc;
}
