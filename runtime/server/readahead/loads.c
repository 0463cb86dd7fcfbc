#include "runtime/server/readahead/loads.h"

#include "runtime/server/stream/admission.h"

sf_window *sf_want_find(const sf_want *wanted)
{
    const sf_lanes *lanes = wanted->lanes;
    const sf_lane *lane = &lanes->lane[wanted->turn];
    return sf_window_cache_find(&wanted->consumer->stream->window_cache, lanes->source,
                                &lane->piece, lane->offset);
}

bool sf_want_enqueue(const sf_want *wanted, sf_window *window)
{
    if (!window || !sf_lanes_append(wanted->lanes, wanted->turn, window)) {
        sf_consumer_fail_for_memory(wanted->consumer);
        return false;
    }
    wanted->consumer->stream->windows_in_run++;
    /* If the count is known already, no scan will finish and wake the planner. */
    if (sf_window_has_count(window)) {
        sf_lanes_count_one(wanted->lanes, wanted->turn);
        sf_stream_wake(wanted->consumer->stream, 0);
    }
    return true;
}

/* Whether the sequencer is stalled on this very window. */
static bool is_awaited(const sf_want *wanted)
{
    const sf_lanes *lanes = wanted->lanes;
    return wanted->turn == lanes->stalled_turn && !lanes->lane[wanted->turn].uncounted;
}

static bool may_start_load(const sf_stream *stream, const sf_want *wanted)
{
    return stream->window_cache.loading < sf_readahead_max_loads(stream) || is_awaited(wanted);
}

bool sf_want_scan(const sf_want *wanted)
{
    sf_stream *stream = wanted->consumer->stream;
    sf_mix_source *source = wanted->lanes->source;
    const sf_lane *lane = &wanted->lanes->lane[wanted->turn];
    if (!may_start_load(stream, wanted))
        return false;
    sf_range room = {0};
    if (source->buffered[wanted->turn]) {
        uint64_t capacity = sf_mix_source_room_bytes(source, &lane->piece, lane->offset);
        sf_admission answer =
            sf_admit_window(wanted->consumer, capacity, wanted->distance == 0, &room.offset);
        if (answer == SF_ADMISSION_LATER)
            return false;
        room.bytes = answer == SF_ADMISSION_GRANTED ? capacity : 0;
    }
    return sf_want_enqueue(
        wanted, sf_window_cache_scan(&stream->window_cache, source, &lane->piece, lane->offset,
                                     room, sf_load_deadline_ms(stream, wanted->distance == 0)));
}

sf_fetch_result sf_want_fetch(const sf_want *wanted, sf_window *window)
{
    sf_stream *stream = wanted->consumer->stream;
    sf_failure failure;
    int rc = sf_window_tabulate(window, &failure);
    if (rc != 0 && rc != SF_NEEDS_SCAN)
        return rc < 0 ? SF_FETCH_SETTLED : SF_FETCH_NEEDS_TABLE;
    if (!may_start_load(stream, wanted))
        return SF_FETCH_NEEDS_ROOM;
    bool is_due = wanted->distance == 0;
    uint64_t deadline_ms = sf_load_deadline_ms(stream, is_due);
    if (rc == SF_NEEDS_SCAN)
        return sf_admit_rescan(wanted->consumer, window, window->source->buffered[wanted->turn],
                               is_due, deadline_ms) == SF_ADMISSION_LATER
                   ? SF_FETCH_NEEDS_ROOM
                   : SF_FETCH_SETTLED;
    sf_range room = {.bytes = sf_window_room_bytes(window)};
    sf_window_hold(window); /* making room drops unreferenced windows */
    sf_admission answer = sf_admit_window(wanted->consumer, room.bytes, is_due, &room.offset);
    sf_window_release(window);
    if (answer == SF_ADMISSION_GRANTED)
        sf_window_refill(window, room, deadline_ms);
    return answer == SF_ADMISSION_LATER ? SF_FETCH_NEEDS_ROOM : SF_FETCH_SETTLED;
}
