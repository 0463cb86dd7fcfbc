#include "runtime/server/shaping/bucket_marks.h"

#include "runtime/ipc/bucket_cursors.h"
#include "runtime/server/lanes/cursors.h"

static void forget_oldest(sf_bucket_marks *marks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        free(marks->unsent[i].cursors);
    marks->unsent_count -= count;
    memmove(marks->unsent, marks->unsent + count, marks->unsent_count * sizeof *marks->unsent);
}

void sf_bucket_marks_clear(sf_bucket_marks *marks)
{
    forget_oldest(marks, marks->unsent_count);
    free(marks->current);
    marks->current = NULL;
    marks->listed = 0;
}

void sf_bucket_marks_restart(sf_bucket_marks *marks)
{
    forget_oldest(marks, marks->unsent_count);
    marks->listed = 0;
    for (uint32_t turn = 0; turn < marks->first_cursor; turn++)
        marks->current[turn] = (sf_lane_cursor){.turn = turn};
}

static int add_listed(sf_bucket_marks *marks, const sf_lane_cursor *cursor)
{
    const sf_stream *stream = marks->queues->consumer->stream;
    uint64_t source = cursor->frame.check / SF_MAX_BUCKETS;
    const sf_order *order = source < stream->source_count ? &stream->sources[source].order : NULL;
    if (!order || cursor->nth >= order->pieces || cursor->offset > SF_UNSIZED ||
        (order->settings.mode == SF_ORDER_PIECES && cursor->offset > 0))
        return SF_CAUSE_SETTING;
    const sf_waiting_sample sample = {.position = cursor->before - 1,
                                      .piece = cursor->nth,
                                      .offset = cursor->offset,
                                      .slot = (uint32_t)(cursor->frame.stored - 1),
                                      .source = (uint16_t)source,
                                      .place = (uint16_t)cursor->frame.decoded};
    sf_failure ignored;
    return sf_bucket_queues_add(marks->queues, cursor->frame.check % SF_MAX_BUCKETS, &sample,
                                &ignored);
}

/* Returns the mark's position, or 0 if there is no mark with a whole list. */
static uint64_t read_own_cursors(sf_bucket_marks *marks, const sf_start *start, uint64_t *delivered)
{
    sf_bucket_queues *queues = marks->queues;
    const sf_lane_cursor *cursors = (const void *)(start + 1);
    sf_lane_cursor mark = {0};
    uint64_t found = 0;
    uint64_t delivered_to[SF_MAX_BUCKETS] = {0};
    for (const sf_lane_cursor *cursor = cursors; cursor < cursors + start->cursor_count; cursor++) {
        uint64_t kind = cursor->turn - marks->first_cursor;
        if (cursor->turn < marks->first_cursor)
            continue;
        if (kind == SF_BUCKET_CURSOR_DELIVERED)
            *delivered = cursor->before;
        else if (kind < SF_BUCKET_CURSOR_FIRST_BUCKET + queues->count)
            queues->each[kind - SF_BUCKET_CURSOR_FIRST_BUCKET].delivered_to =
                delivered_to[kind - SF_BUCKET_CURSOR_FIRST_BUCKET] = cursor->before;
        else if (kind == SF_BUCKET_CURSOR_MARK)
            mark = *cursor;
        else if (kind >= SF_BUCKET_CURSOR_FIRST_LISTED) {
            marks->listed = kind - SF_BUCKET_CURSOR_FIRST_LISTED + 1;
            found += add_listed(marks, cursor) == 0;
        }
    }
    if (mark.before == found + 1 && mark.offset <= SF_MAX_POSITION)
        return mark.offset;
    sf_bucket_queues_clear(queues);
    for (uint32_t bucket = 0; bucket < queues->count; bucket++)
        queues->each[bucket].delivered_to = delivered_to[bucket];
    return 0;
}

bool sf_bucket_marks_start(sf_bucket_marks *marks, const sf_start *start, uint64_t *delivered)
{
    sf_consumer *consumer = marks->queues->consumer;
    marks->current = calloc(2 * (size_t)marks->first_cursor, sizeof *marks->current);
    sf_start *inner = marks->current
                          ? malloc(sizeof *inner + marks->first_cursor * sizeof(sf_lane_cursor))
                          : NULL;
    if (!inner)
        return false;
    *delivered = 0;
    uint64_t mark = read_own_cursors(marks, start, delivered);
    marks->listed = sf_min(marks->listed, sf_bucket_list_capacity(&consumer->spec.split));
    const sf_lane_cursor *given = (const void *)(start + 1);
    for (uint64_t i = 0; mark > 0 && i < start->cursor_count; i++) {
        if (given[i].turn < marks->first_cursor)
            marks->current[given[i].turn] = given[i];
    }
    uint64_t epoch_size = consumer->stream->open.stream.order.epoch_size;
    *inner = (sf_start){.epoch = epoch_size ? mark / epoch_size : start->epoch,
                        .position = epoch_size ? mark % epoch_size : mark};
    for (uint32_t turn = 0; turn < marks->first_cursor; turn++) {
        marks->current[turn].turn = turn;
        if (marks->current[turn].before > 0)
            ((sf_lane_cursor *)(void *)(inner + 1))[inner->cursor_count++] = marks->current[turn];
    }
    bool has_started = sf_consumer_start_sequencer(consumer, inner);
    free(inner);
    return has_started;
}

void sf_bucket_marks_note(sf_bucket_marks *marks)
{
    const sf_consumer *consumer = marks->queues->consumer;
    sf_lane_cursor *moved = marks->current + marks->first_cursor;
    uint32_t count = 0;
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        if (consumer->sequencer.lanes[i])
            count += sf_lanes_take_cursors(consumer->sequencer.lanes[i], moved + count);
    }
    for (uint32_t i = 0; i < count; i++)
        marks->current[moved[i].turn] = moved[i];
    size_t bytes = marks->first_cursor * sizeof *moved;
    sf_lane_cursor *copy = count > 0 && marks->unsent_count < SF_MAX_MARKS ? malloc(bytes) : NULL;
    if (!copy)
        return;
    marks->unsent[marks->unsent_count].position = consumer->sequencer.position;
    marks->unsent[marks->unsent_count++].cursors = memcpy(copy, marks->current, bytes);
}

static uint32_t write_list(const sf_bucket_marks *marks, uint64_t position, sf_lane_cursor *cursors)
{
    uint32_t count = 0;
    for (uint32_t bucket = 0; bucket < marks->queues->count; bucket++) {
        const sf_bucket_queue *queue = &marks->queues->each[bucket];
        for (size_t i = 0; i < queue->count && queue->samples[i].position < position;
             i++, count++) {
            const sf_waiting_sample *sample = &queue->samples[i];
            cursors[count] = (sf_lane_cursor){
                .turn = (uint64_t)marks->first_cursor + SF_BUCKET_CURSOR_FIRST_LISTED + count,
                .nth = sample->piece,
                .offset = sample->offset,
                .before = sample->position + 1,
                .frame = {(uint64_t)sample->slot + 1, sample->place,
                          (uint64_t)sample->source * SF_MAX_BUCKETS + bucket}};
        }
    }
    return count;
}

uint32_t sf_bucket_marks_write(sf_bucket_marks *marks, sf_lane_cursor *cursors)
{
    uint32_t capacity = sf_bucket_list_capacity(&marks->queues->consumer->spec.split);
    uint32_t usable = marks->unsent_count;
    while (usable > 0 &&
           sf_bucket_queues_before(marks->queues, marks->unsent[usable - 1].position) > capacity)
        usable--;
    if (usable == 0)
        return 0;
    uint64_t first = marks->first_cursor;
    uint64_t position = marks->unsent[usable - 1].position;
    memcpy(cursors, marks->unsent[usable - 1].cursors, first * sizeof *cursors);
    forget_oldest(marks, usable);
    sf_lane_cursor *list = cursors + first + 1;
    uint32_t count = write_list(marks, position, list);
    cursors[first] = (sf_lane_cursor){
        .turn = first + SF_BUCKET_CURSOR_MARK, .offset = position, .before = (uint64_t)count + 1};
    uint32_t written = count;
    for (; written < marks->listed; written++)
        list[written] = (sf_lane_cursor){.turn = first + SF_BUCKET_CURSOR_FIRST_LISTED + written};
    marks->listed = count;
    return marks->first_cursor + 1 + written;
}
