#include "runtime/server/shaping/lane_reader.h"

#include "runtime/server/shaping/window_supply.h"
#include "runtime/server/stream/batch_planner.h"

enum {
    /* With more pieces than this in each, lanes weigh the same. */
    MAX_WEIGHED_PIECES = 256,
};

typedef struct {
    sf_window *window; /* held, or NULL */
    uint64_t nth, offset;
} held_window;

typedef struct {
    held_window current, next;
} lane;

typedef struct {
    sf_shaper shaper;
    sf_consumer *consumer;
    uint32_t lane_count;
    lane *lanes;
    sf_lane_read *reads, *answers; /* as many as there are lanes */
    uint32_t read_count;
    bool is_asked;

    /* Of the batch that is being planned. */
    uint32_t documents;
    uint64_t skipped;
} lane_reader;

/* One read's lane. */
typedef struct {
    sf_mix_source *source;
    uint32_t turn;
    lane *held;
} named_lane;

static uint32_t first_name_of(const sf_mix_source *source)
{
    return source->spec->first_cursor / 2;
}

static bool find_lane(const lane_reader *self, uint32_t name, named_lane *out)
{
    const sf_stream *stream = self->consumer->stream;
    for (sf_mix_source *source = stream->sources; source < stream->sources + stream->source_count;
         source++) {
        if (name - first_name_of(source) < source->order.lanes) {
            *out = (named_lane){source, name - first_name_of(source), &self->lanes[name]};
            return true;
        }
    }
    return false;
}

static uint64_t pieces_of(const sf_order *order, uint32_t turn)
{
    return (order->pieces - turn + order->lanes - 1) / order->lanes;
}

static sf_piece piece_of(const sf_order *order, uint32_t turn, uint64_t nth)
{
    sf_piece piece = {0};
    uint64_t each = pieces_of(order, turn);
    bool has_passes = sf_order_has_rounds(&order->settings);
    sf_order_piece(order, has_passes ? nth / each : 0, turn, has_passes ? nth % each : nth, &piece);
    return piece;
}

static uint64_t weight_of(const sf_mix_source *source, uint32_t turn)
{
    const sf_order *order = &source->order;
    if (source->by_sample || order->pieces > (uint64_t)MAX_WEIGHED_PIECES * order->lanes)
        return 1;
    if (source->dataset->discovery.has_pipes)
        return pieces_of(order, turn);
    uint64_t bytes = 0;
    for (uint64_t nth = 0; nth < pieces_of(order, turn); nth++) {
        sf_piece piece = piece_of(order, turn, nth);
        bytes += piece.end - piece.start;
    }
    return bytes;
}

static uint32_t describe_lanes(const sf_stream *stream, sf_lane_cursor *cursors)
{
    uint32_t count = 0;
    for (const sf_mix_source *source = stream->sources;
         source < stream->sources + stream->source_count; source++) {
        for (uint32_t turn = 0; turn < source->order.lanes; turn++)
            cursors[count++] = (sf_lane_cursor){.turn = first_name_of(source) + turn,
                                                .nth = source->order.pieces,
                                                .offset = source->by_sample,
                                                .before = weight_of(source, turn)};
    }
    return count;
}

static bool is_at(const held_window *held, const sf_lane_place *place)
{
    return held->window && held->nth == place->nth && held->offset == place->offset;
}

static int supply(lane_reader *self, named_lane own, const sf_lane_place *place, held_window *held,
                  bool is_due, sf_failure *failure)
{
    sf_mix_source *source = own.source;
    const sf_window_demand demand = {source, piece_of(&source->order, own.turn, place->nth),
                                     place->offset, source->buffered[own.turn], is_due};
    sf_shard *shard = &source->dataset->shard_files[demand.piece.shard];
    if (!is_at(held, place)) {
        if (place->offset > 0 && (source->order.settings.mode == SF_ORDER_PIECES ||
                                  place->offset % sf_shard_format(shard)->unit_bytes != 0 ||
                                  place->offset >= sf_shard_decoded_bytes(shard)))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the position does not fit the lanes' cursors");
        sf_window_let_go(&held->window);
        *held = (held_window){NULL, place->nth, place->offset};
    }
    /* The hold keeps the frame, and the decompressor's place, until the window has the shard. */
    sf_shard_hold(shard);
    if (!held->window && place->frame.stored > 0 && place->frame.decoded <= place->offset)
        sf_decompressors_add_frame(shard, place->frame);
    int rc = sf_window_supply(self->consumer, &demand, &held->window, failure);
    sf_shard_release(shard);
    return rc;
}

static sf_lane_place place_after(const sf_lane_place *place, const sf_scan_result *table)
{
    if (!table->piece_goes_on)
        return (sf_lane_place){.nth = place->nth + 1};
    /* Without a shuffle, the size of a window depends on the memory, so a place may lie beyond it.
     */
    return (sf_lane_place){place->nth, table->next_start,
                           place->index - sf_min(place->index, table->count), table->next_frame};
}

/* A document's position is only a seed for its transform. */
static sf_sample_ref *add_document(lane_reader *self, const sf_mix_source *source, uint64_t key)
{
    sf_sample_ref *ref = &self->consumer->refs[self->documents++];
    *ref = (sf_sample_ref){.dataset = source->dataset, .position = key % SF_MAX_POSITION};
    return ref;
}

static int read_window(lane_reader *self, named_lane own, const sf_lane_read *read, uint32_t most,
                       sf_lane_read *answer, sf_failure *failure)
{
    lane *held = own.held;
    if (is_at(&held->next, &read->place)) {
        sf_window_let_go(&held->current.window);
        *held = (lane){.current = held->next};
    }
    int rc = supply(self, own, &read->place, &held->current, read->amount > 0, failure);
    if (rc != 0 || read->amount == 0)
        return read->amount > 0 ? rc : 0;
    sf_window *window = held->current.window;
    const sf_order *order = &own.source->order;
    sf_piece piece = piece_of(order, own.turn, read->place.nth);
    uint64_t key = sf_order_window_key(order, &piece, window->start);
    uint64_t pass_key = sf_order_window_key(order, &piece, 0);
    sf_lane_place *place = &answer->place;
    for (uint64_t bytes = 0;
         place->index < window->table.count && bytes < read->amount && answer->amount < most;
         answer->amount++) {
        uint64_t slot = sf_order_window_slot(order, key, window->table.count, place->index++);
        sf_range range = sf_scan_range(&window->table, slot, window->origin);
        sf_sample_ref_locate(add_document(self, own.source, sf_key_fold(pass_key, range.offset)),
                             window, slot);
        bytes += range.bytes;
    }
    const sf_lane_place next = place_after(place, &window->table);
    if (place->index >= window->table.count) {
        *place = next;
        self->skipped += sf_scan_lost_samples(&window->table);
    }
    return 0;
}

/* Load a lane's next window once it has given half of the current one. */
static void read_ahead(lane_reader *self, named_lane own)
{
    const held_window *current = &own.held->current;
    sf_failure ignored; /* it comes again when the window is needed */
    const sf_lane_place next =
        place_after(&(sf_lane_place){.nth = current->nth}, &current->window->table);
    supply(self, own, &next, &own.held->next, false, &ignored);
}

static int read_single_samples(lane_reader *self, named_lane own, const sf_lane_read *read,
                               uint32_t most, sf_lane_read *answer, sf_failure *failure)
{
    uint64_t sample_bytes = sf_mix_source_sample_bytes(own.source);
    answer->amount = (uint32_t)sf_min((read->amount + sample_bytes - 1) / sample_bytes, most);
    int rc = 0;
    for (uint32_t i = 0; i < answer->amount && rc >= 0; i++) {
        const sf_pick pick = {
            .index = answer->place.index++, .turn = own.turn, .source = own.source->number};
        sf_sample_ref *ref = add_document(self, own.source, sf_key_fold(read->lane, pick.index));
        int found = sf_batch_planner_locate(self->consumer, &pick, ref, failure);
        rc = found ? found : rc;
    }
    return rc;
}

/* The loop goes on past a read that has to wait, so that all that is missing is asked for at once.
 */
static int read_all(lane_reader *self, sf_failure *failure)
{
    int rc = 0;
    self->documents = 0;
    self->skipped = 0;
    for (uint32_t i = 0; i < self->read_count && rc >= 0; i++) {
        const sf_lane_read *read = &self->reads[i];
        sf_lane_read *answer = &self->answers[i];
        *answer = (sf_lane_read){read->lane, 0, read->place};
        named_lane own;
        if (!find_lane(self, read->lane, &own) ||
            read->place.nth > SF_MAX_POSITION / SF_MAX_LANES ||
            read->place.index > SF_MAX_POSITION / SF_MAX_LANES)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the position does not fit the lanes' cursors");
        uint32_t most = SF_MAX_READ_DOCUMENTS - self->documents;
        int found = own.source->by_sample
                        ? read_single_samples(self, own, read, most, answer, failure)
                        : read_window(self, own, read, most, answer, failure);
        rc = found ? found : rc;
    }
    return rc;
}

static void read_all_ahead(lane_reader *self)
{
    for (uint32_t i = 0; i < self->read_count; i++) {
        const sf_lane_place *place = &self->answers[i].place;
        named_lane own;
        if (self->reads[i].amount == 0 || !find_lane(self, self->reads[i].lane, &own) ||
            own.source->by_sample)
            continue;
        const held_window *current = &own.held->current;
        if (current->window &&
            (!is_at(current, place) || 2 * place->index >= current->window->table.count))
            read_ahead(self, own);
    }
}

static int plan(sf_shaper *shaper, sf_slot *slot, sf_failure *failure)
{
    lane_reader *self = SF_CONTAINER(shaper, lane_reader, shaper);
    sf_consumer *consumer = self->consumer;
    int rc = self->is_asked ? read_all(self, failure) : SF_PENDING;
    if (rc == 0)
        rc = sf_batch_planner_queue(consumer, slot, self->documents, failure);
    if (rc != 0)
        return rc;
    self->is_asked = false;
    sf_lane_cursor *cursors = sf_slot_cursors(consumer->batch_queue.ring, slot);
    memcpy(cursors, self->answers, self->read_count * sizeof *cursors);
    slot->cursor_count =
        self->read_count ? self->read_count : describe_lanes(consumer->stream, cursors);
    slot->skipped = self->skipped;
    slot->end_position = slot->last = 0;
    read_all_ahead(self);
    return 0;
}

static bool start(sf_shaper *shaper, const sf_start *from)
{
    lane_reader *self = SF_CONTAINER(shaper, lane_reader, shaper);
    self->read_count = (uint32_t)sf_min(from->cursor_count, self->lane_count);
    memcpy(self->reads, from + 1, self->read_count * sizeof *self->reads);
    self->is_asked = true;
    return true;
}

/* The windows stay, since every read begins with a stop. */
static void stop(sf_shaper *shaper)
{
    SF_CONTAINER(shaper, lane_reader, shaper)->is_asked = false;
}

static void close_reader(sf_shaper *shaper)
{
    lane_reader *self = SF_CONTAINER(shaper, lane_reader, shaper);
    for (uint32_t i = 0; self->lanes && i < self->lane_count; i++) {
        sf_window_let_go(&self->lanes[i].current.window);
        sf_window_let_go(&self->lanes[i].next.window);
    }
    free(self->lanes);
    free(self->reads);
    free(self);
}

sf_shaper *sf_lane_reader_open(sf_consumer *consumer)
{
    lane_reader *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->shaper = (sf_shaper){start, plan, stop, close_reader};
    self->consumer = consumer;
    self->lane_count = consumer->stream->open.stream.resume_order.lanes / 2;
    self->lanes = calloc(self->lane_count, sizeof *self->lanes);
    self->reads = calloc(2 * (size_t)self->lane_count, sizeof *self->reads);
    if (!self->lanes || !self->reads) {
        close_reader(&self->shaper);
        return NULL;
    }
    self->answers = self->reads + self->lane_count;
    return &self->shaper;
}
