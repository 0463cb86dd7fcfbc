#include "runtime/server/shaping/window_supply.h"

#include "runtime/server/readahead/loads.h"
#include "runtime/server/stream/admission.h"

static bool may_load(const sf_stream *stream, const sf_window_demand *demand)
{
    return stream->window_cache.loading < sf_readahead_max_loads(stream) * (demand->is_due ? 2 : 1);
}

static int find(sf_consumer *consumer, const sf_window_demand *demand, sf_window **window,
                sf_failure *failure)
{
    sf_window_cache *cache = &consumer->stream->window_cache;
    *window = sf_window_cache_find(cache, demand->source, &demand->piece, demand->offset);
    int rc = *window ? 0
                     : sf_window_cache_look_up(cache, demand->source, &demand->piece,
                                               demand->offset, window, failure);
    if (rc != SF_NEEDS_SCAN)
        return rc;
    if (!may_load(consumer->stream, demand))
        return SF_PENDING;
    sf_range room = {0};
    if (demand->wants_bytes) {
        uint64_t capacity =
            sf_mix_source_room_bytes(demand->source, &demand->piece, demand->offset);
        sf_admission answer = sf_admit_window(consumer, capacity, demand->is_due, &room.offset);
        if (answer == SF_ADMISSION_LATER)
            return SF_PENDING;
        room.bytes = answer == SF_ADMISSION_GRANTED ? capacity : 0;
    }
    *window = sf_window_cache_scan(cache, demand->source, &demand->piece, demand->offset, room,
                                   sf_load_deadline_ms(consumer->stream, demand->is_due));
    return *window ? 0 : sf_fail_memory(failure);
}

int sf_window_supply(sf_consumer *consumer, const sf_window_demand *demand, sf_window **held,
                     sf_failure *failure)
{
    sf_stream *stream = consumer->stream;
    sf_window *window = *held;
    int rc = window ? 0 : find(consumer, demand, &window, failure);
    if (rc != 0)
        return rc;
    if (!*held)
        sf_window_hold(*held = window);
    rc = window->table_state == SF_WINDOW_SCANNING ? SF_PENDING
                                                   : sf_window_tabulate(window, failure);
    if (rc == SF_NEEDS_SCAN && may_load(stream, demand))
        sf_admit_rescan(consumer, window, demand->wants_bytes, demand->is_due,
                        sf_load_deadline_ms(stream, demand->is_due));
    if (rc != 0)
        return rc < 0 ? rc : SF_PENDING;
    if (demand->wants_bytes && sf_window_is_unfetched(window)) {
        sf_range room = {.bytes = sf_window_room_bytes(window)};
        sf_admission answer =
            may_load(stream, demand)
                ? sf_admit_window(consumer, room.bytes, demand->is_due, &room.offset)
                : SF_ADMISSION_LATER;
        if (answer == SF_ADMISSION_LATER)
            return SF_PENDING;
        if (answer == SF_ADMISSION_GRANTED)
            sf_window_refill(window, room, sf_load_deadline_ms(stream, demand->is_due));
    }
    return window->bytes_state == SF_BYTES_LOADING ? SF_PENDING : 0;
}
