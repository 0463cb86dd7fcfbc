#include "runtime/server/lanes/peers.h"

#include "io/base/log.h"
#include "runtime/server/dataset/table_message.h"
#include "sampler/permutation.h"

#include <inttypes.h>

/* A message is published once it has this size, and longer spans are left out of it. */
#define FULL_MESSAGE_BYTES (SF_CHANNEL_MAX_MESSAGE_BYTES / 4)
#define MAX_PUBLISHED_SPAN_BYTES (SF_CHANNEL_MAX_MESSAGE_BYTES / 2)

enum {
    /* So many tables are offered after an answer. A peer that needs more asks again. */
    OFFERS_AN_ANSWER = 4096,
    /* After so many questions to the owner, any machine that knows the table may answer. */
    ASKS_OF_OWNER = 2,
    /* So many further windows of a lane go with the answer to a peer that lags behind. */
    ANSWERS_AHEAD = 8,
    /* After a question, or once the channel has opened, further questions are likely for so long.
     */
    ATTENTIVE_MS = 5000,
    MAX_LIVE_SENDERS = 16384,
};

static bool has_peers(const sf_peers *peers)
{
    return peers->roster.world_size > 1 && peers->state != SF_CHANNEL_CLOSED;
}

static bool is_sharing(const sf_peers *peers)
{
    return peers->shares_tables && has_peers(peers);
}

static bool is_local(const sf_peers *peers, uint32_t rank)
{
    return rank < peers->roster.world_size && peers->roster.ranks[rank].is_local;
}

static uint32_t owner_of(const sf_peers *peers, const sf_lanes *lanes, uint32_t turn)
{
    return sf_roster_owner(&peers->roster, lanes->source->number,
                           sf_lane_reverse(turn, lanes->count), lanes->count);
}

static void wake_at(sf_peers *peers, uint64_t due_ms)
{
    peers->wake_ms = peers->wake_ms ? sf_min(peers->wake_ms, due_ms) : due_ms;
}

/* Sending */

static void publish_message(sf_peers *peers)
{
    sf_encoder *message = &peers->message;
    if (message->bytes > 0)
        sf_encode_checksum(message);
    if (message->bytes > 0 && !message->failed)
        sf_channel_publish(peers->channel, message->data, message->bytes);
    free(message->data);
    *message = (sf_encoder){0};
    peers->has_pinged = false;
}

/* Every message names the sender's ranks, so even one without further items says something. */
static bool begin_message(sf_peers *peers)
{
    if (peers->roster.world_size < 2 || peers->channel->state != SF_CHANNEL_OPEN)
        return false;
    if (peers->message.bytes > 0)
        return true;
    sf_table_message_head_encode(
        &peers->message,
        &(sf_table_message_head){peers->key, peers->sender, peers->roster.world_size});
    for (uint32_t i = 0; i < peers->ownership->rank_count; i++) {
        const sf_split *split = &peers->ownership->ranks[i];
        if (split->world_size == peers->roster.world_size)
            sf_table_message_item_encode(
                &peers->message,
                &(sf_table_message_item){.kind = SF_ITEM_RANK, .rank = split->rank});
    }
    return true;
}

static void send_item(sf_peers *peers, const sf_table_message_item *item)
{
    if (!begin_message(peers))
        return;
    sf_table_message_item_encode(&peers->message, item);
    if (peers->message.bytes >= FULL_MESSAGE_BYTES)
        publish_message(peers);
}

/* `window` is the one with that id, or NULL. Returns whether the table is known. */
static bool send_table(sf_peers *peers, sf_mix_source *source, sf_window_id id, sf_window *window)
{
    sf_table_message_item item = {.kind = SF_ITEM_TABLE, .source = source->number, .id = id};
    sf_encoder spans = {0};
    bool is_known = sf_mix_source_export(source, id, &item.record, &spans);
    if (is_known && !sf_table_record_has_spans(&item.record) && window && window->table.spans)
        sf_table_record_set_spans(&item.record, &window->table, window->origin - window->start,
                                  &spans);
    if (item.record.span_bytes > MAX_PUBLISHED_SPAN_BYTES)
        item.record.span_bytes = 0;
    if (is_known && begin_message(peers)) {
        send_item(peers, &item);
        peers->counters.tables_published++;
        if (window)
            window->published_ms = sf_now_ms();
    }
    free(spans.data);
    return is_known;
}

static void send_window(sf_peers *peers, sf_window *window)
{
    sf_mix_source *source = window->source;
    send_table(peers, source, sf_piece_counts_id(&source->counts, &window->piece, window->start),
               window);
}

static void send_unusual_samples(sf_peers *peers, const sf_mix_source *source)
{
    sf_adjacency_sample samples[SF_MAX_UNUSUAL_SAMPLES];
    uint32_t count = sf_adjacency_take_unusual(&source->dataset->adjacency, samples);
    if (count == 0 || !begin_message(peers))
        return;
    for (uint32_t i = 0; i < count; i++)
        send_item(peers, &(sf_table_message_item){.kind = SF_ITEM_SAMPLE,
                                                  .source = source->number,
                                                  .sample = samples[i]});
}

static void send_targets(sf_peers *peers)
{
    sf_table_message_item item;
    for (void *sealed; peers->targets.unsent_count > 0 && begin_message(peers) &&
                       (sealed = sf_shared_targets_next(&peers->targets, &item));
         free(sealed))
        send_item(peers, &item);
}

static void on_loaded(void *owner, sf_window *window, bool is_scan)
{
    sf_peers *peers = owner;
    sf_roster_note_load(&peers->roster, sf_now_ms() - window->load_started_ms);
    if (!is_scan || !is_sharing(peers))
        return;
    send_unusual_samples(peers, window->source);
    send_window(peers, window);
    peers->offers_left -= peers->offers_left > 0;
}

void sf_peers_offer(sf_peers *peers, const sf_lanes *lanes)
{
    for (uint32_t turn = 0;
         is_sharing(peers) && (peers->offers_left || peers->is_missed) && turn < lanes->count;
         turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        if (!is_local(peers, owner_of(peers, lanes, turn)))
            continue;
        for (const sf_window_ref *queued = lane->first; queued != lane->uncounted;
             queued = queued->next) {
            sf_window *window = queued->window;
            /* A window that has become due shows that this machine's trainers keep up. */
            if (peers->is_missed && !window->published_ms &&
                sf_lanes_start_time(lanes, queued) <= lanes->needed_time) {
                peers->is_missed = false;
                send_window(peers, window);
            } else if (peers->offers_left && window->published_ms < peers->offers_since_ms) {
                peers->offers_left--;
                send_window(peers, window);
            }
        }
    }
}

uint64_t sf_peers_flush(sf_peers *peers)
{
    if (!peers->channel)
        return 0;
    for (uint32_t i = 0; i < peers->source_count; i++)
        send_unusual_samples(peers, &peers->sources[i]);
    send_targets(peers);
    publish_message(peers);
    if (sf_shared_targets_are_awaited(&peers->targets, sf_now_ms()))
        peers->attentive_until_ms = sf_now_ms() + ATTENTIVE_MS;
    bool is_attentive = sf_now_ms() < peers->attentive_until_ms;
    if (is_attentive)
        wake_at(peers, peers->attentive_until_ms);
    sf_channel_await(peers->channel, peers->is_awaiting || is_attentive);
    return peers->wake_ms;
}

/* Receiving */

static bool is_live(const sf_peers *peers, uint64_t sender)
{
    for (size_t i = 0; i < peers->live_count; i++) {
        if (peers->live_senders[i] == sender)
            return true;
    }
    return false;
}

static void note_live(sf_peers *peers, uint64_t sender)
{
    if (!is_live(peers, sender) && peers->live_count < MAX_LIVE_SENDERS &&
        sf_vector_reserve(&peers->live_senders, &peers->live_capacity, peers->live_count + 1,
                          sizeof sender))
        peers->live_senders[peers->live_count++] = sender;
}

/* The item's source, or NULL if it names no window. *window is that window if it is in memory. */
static sf_mix_source *find_window(const sf_peers *peers, const sf_table_message_item *item,
                                  sf_window **window)
{
    sf_mix_source *source =
        item->source < peers->source_count ? &peers->sources[item->source] : NULL;
    sf_piece piece;
    uint64_t offset;
    if (!source || source->by_sample ||
        !sf_piece_counts_locate(&source->counts, item->id, &piece, &offset))
        return NULL;
    *window = sf_window_cache_find(peers->window_cache, source, &piece, offset);
    return source;
}

/* Without versions, a message that an earlier job has left may be of other data. */
static bool takes_from(const sf_peers *peers, const sf_mix_source *source, uint64_t sender)
{
    return sf_piece_counts_need_scans(&source->counts) &&
           (source->counts.has_versions || is_live(peers, sender));
}

static void receive_sample(sf_peers *peers, uint64_t sender, const sf_table_message_item *item)
{
    sf_mix_source *source =
        item->source < peers->source_count ? &peers->sources[item->source] : NULL;
    if (!source || !takes_from(peers, source, sender))
        return;
    sf_dataset *dataset = source->dataset;
    if (dataset->discovery.failure.cause || item->sample.shard >= dataset->spec->shards ||
        item->sample.field_bits == 0 ||
        sf_adjacency_check(&dataset->adjacency, item->sample, false))
        return;
    sf_piece_counts_distrust(&source->counts);
    sf_failure_set(
        &dataset->discovery.failure, SF_CAUSE_DATA,
        "%s: the members of a sample are not adjacent: another machine has found some of "
        "them elsewhere; sort it with shardfeed pack, or make it with tar --sort=name",
        sf_url_redact(dataset->shard_files[item->sample.shard].location).text);
    sf_wake(peers->window_cache->waker);
}

/* What the tables of one message are worth. */
typedef struct {
    bool is_new, is_in_time;
} usefulness;

static void receive_table(sf_peers *peers, uint64_t sender, const sf_table_message_item *item,
                          usefulness *use)
{
    sf_window *window;
    sf_mix_source *source = find_window(peers, item, &window);
    if (!source || !takes_from(peers, source, sender))
        return;
    sf_table_outcome outcome = sf_piece_counts_add(&source->counts, item->id, &item->record);
    peers->counters.tables_received += outcome == SF_TABLE_ADDED;
    if (window && !sf_table_record_has_spans(&item->record))
        window->peer_lacks_spans = true;
    use->is_new |= outcome == SF_TABLE_ADDED;
    use->is_in_time |= outcome != SF_TABLE_CONTRADICTS && window && window->holders > 0;
}

/* This machine's lanes are elsewhere, so its offers would not help the peer. */
static void answer_ahead(sf_peers *peers, sf_mix_source *source, const sf_table_message_item *asked)
{
    const sf_order *order = &source->order;
    sf_window_id id = asked->id;
    uint64_t nth = asked->item / order->lanes;
    for (int i = 0; i < ANSWERS_AHEAD; i++) {
        sf_table_record record;
        sf_piece piece;
        if (sf_table_store_find(&source->counts.store, id, &record) && record.piece_goes_on)
            id.place += record.next_units;
        else if (sf_order_piece(order, asked->pass, (uint32_t)(asked->item % order->lanes), ++nth,
                                &piece))
            id = sf_piece_counts_id(&source->counts, &piece, piece.start);
        else
            return;
        if (!send_table(peers, source, id, NULL))
            return;
    }
}

static void answer(sf_peers *peers, const sf_table_message_item *item)
{
    sf_window *window;
    bool is_owner = is_local(peers, item->rank);
    sf_mix_source *source =
        is_owner || item->rank == SF_ANY_RANK ? find_window(peers, item, &window) : NULL;
    uint64_t now_ms = sf_now_ms();
    uint64_t recent_ms = now_ms - sf_min(sf_roster_ask_delay_ms(&peers->roster), now_ms - 1);
    if (now_ms >= peers->attentive_until_ms)
        sf_wake(peers->window_cache->waker);
    peers->attentive_until_ms = now_ms + ATTENTIVE_MS;
    /* The question may have crossed the table, or another machine may have asked just now. A window
     * that is being scanned is published when that ends. */
    bool is_on_its_way =
        source && window &&
        (window->published_ms >= recent_ms || (window->load && !window->table.spans));
    if (!source || is_on_its_way || !send_table(peers, source, item->id, window) || !is_owner)
        return;
    if (!window || window->holders == 0)
        answer_ahead(peers, source, item);
    peers->offers_left = OFFERS_AN_ANSWER;
    peers->offers_since_ms = recent_ms;
}

static void hear_rank(sf_peers *peers, uint32_t rank, uint64_t sender, usefulness use)
{
    const sf_roster_rank before = peers->roster.ranks[rank];
    /* New tables alone may be of another part of the stream, so they do not end an absence. */
    sf_roster_hear(&peers->roster, rank, sender,
                   use.is_in_time || (use.is_new && !before.is_absent), sf_now_ms());
    if (before.is_absent && use.is_in_time) {
        sf_log("rank %" PRIu32 " sends its tables again", rank);
        peers->ownership->is_current = false;
    } else if (before.is_absent && before.machine != sender) {
        send_item(peers, &(sf_table_message_item){.kind = SF_ITEM_MISSED, .rank = rank});
    }
}

static void on_received(void *owner, const uint8_t *message, size_t bytes)
{
    sf_peers *peers = owner;
    sf_table_message_head head;
    sf_decoder items;
    sf_table_message_item item;
    if (!sf_table_message_head_decode(message, bytes, &head, &items) || head.key != peers->key) {
        peers->counters.messages_rejected++;
        return;
    }
    /* The tables of a job with another world size are as good, but its ranks mean nothing here. */
    uint32_t ranks = head.world_size == peers->roster.world_size ? head.world_size : 0;
    usefulness use = {0};
    for (sf_decoder rest = items; sf_table_message_item_decode(&rest, &item);) {
        if (item.kind == SF_ITEM_ECHO && item.heard == peers->sender)
            note_live(peers, head.sender);
        else if (item.kind == SF_ITEM_PING)
            send_item(peers, &(sf_table_message_item){.kind = SF_ITEM_ECHO, .heard = head.sender});
    }
    for (sf_decoder rest = items; sf_table_message_item_decode(&rest, &item);) {
        if (item.kind == SF_ITEM_TABLE) {
            receive_table(peers, head.sender, &item, &use);
        } else if (item.kind == SF_ITEM_SAMPLE) {
            receive_sample(peers, head.sender, &item);
        } else if (item.kind == SF_ITEM_TARGET) {
            sf_shared_targets_receive(&peers->targets, &item);
        } else if (item.kind == SF_ITEM_ASK && ranks && peers->shares_tables) {
            answer(peers, &item);
        } else if (item.kind == SF_ITEM_MISSED && ranks && is_local(peers, item.rank)) {
            /* Offers would only return that peer's own tables, and show no progress here. */
            peers->is_missed = true;
            peers->offers_left = 0;
        }
    }
    for (sf_decoder rest = items; sf_table_message_item_decode(&rest, &item);) {
        if (item.kind == SF_ITEM_RANK && item.rank < ranks)
            hear_rank(peers, item.rank, head.sender, use);
    }
    if (use.is_new || use.is_in_time || peers->message.bytes > 0 || peers->is_missed)
        sf_wake(peers->window_cache->waker);
}

/* Waiting */

/* The ranks of this machine all lack the same tables, and one question is enough. */
static bool was_just_asked(sf_peers *peers, const sf_table_message_item *ask)
{
    uint64_t hash =
        sf_key_fold(sf_key_fold(sf_key_fold(ask->source, ask->rank), ask->id.shard), ask->id.place);
    size_t slot = hash % SF_RECENT_ASKS;
    uint64_t now_ms = sf_now_ms();
    if (peers->recent_asks[slot].hash == hash &&
        now_ms < peers->recent_asks[slot].at_ms + sf_roster_ask_delay_ms(&peers->roster))
        return true;
    peers->recent_asks[slot].hash = hash;
    peers->recent_asks[slot].at_ms = now_ms;
    return false;
}

static void ask(sf_peers *peers, const sf_lacking_table *lacking, uint32_t owner)
{
    const sf_mix_source *source = lacking->lanes->source;
    const sf_piece *piece = lacking->piece;
    const sf_table_message_item item = {
        .kind = SF_ITEM_ASK,
        .rank = lacking->wait->asks < ASKS_OF_OWNER ? owner : SF_ANY_RANK,
        .source = source->number,
        .id = sf_piece_counts_id(&source->counts, piece, piece->start + lacking->offset),
        .pass = piece->pass,
        .item = lacking->nth * lacking->lanes->count + lacking->turn};
    lacking->wait->asks++;
    lacking->wait->asked_ms = sf_now_ms();
    if (was_just_asked(peers, &item))
        return;
    if (!source->counts.has_versions && !peers->has_pinged &&
        !is_live(peers, peers->roster.ranks[owner].machine)) {
        peers->has_pinged = true;
        send_item(peers, &(sf_table_message_item){.kind = SF_ITEM_PING});
    }
    send_item(peers, &item);
}

static uint64_t oldest_load_age_ms(const sf_peers *peers, uint64_t now_ms)
{
    uint64_t started_ms = now_ms;
    SF_LIST_EACH(sf_window, window, &peers->window_cache->held)
        started_ms = window->load ? sf_min(started_ms, window->load_started_ms) : started_ms;
    return now_ms - started_ms;
}

/* Returns false if the wait has run out. */
static bool keep_waiting(sf_peers *peers, uint32_t owner, uint64_t since_ms, uint64_t now_ms)
{
    uint64_t deadline_ms = sf_roster_deadline_ms(&peers->roster, owner, since_ms, 0);
    if (now_ms >= deadline_ms)
        deadline_ms = sf_roster_deadline_ms(&peers->roster, owner, since_ms,
                                            oldest_load_age_ms(peers, now_ms));
    if (now_ms < deadline_ms) {
        wake_at(peers, deadline_ms);
        return true;
    }
    sf_log("rank %" PRIu32 " has not sent a table for %" PRIu64
           " ms, so this machine scans its lanes",
           owner, now_ms - since_ms);
    sf_roster_give_up(&peers->roster, owner);
    peers->counters.timeouts++;
    peers->ownership->is_current = false;
    sf_wake(peers->window_cache->waker);
    return false;
}

/* A search for substitutes goes where no peer follows it. */
static bool takes_part(const sf_peers *peers, const sf_feed_spec *feed)
{
    return is_sharing(peers) && !feed->is_search &&
           feed->split.world_size == peers->roster.world_size;
}

bool sf_peers_will_scan(const sf_peers *peers, const sf_feed_spec *feed, const sf_lanes *lanes,
                        uint32_t turn)
{
    return takes_part(peers, feed) &&
           sf_roster_relies_on(&peers->roster, owner_of(peers, lanes, turn));
}

bool sf_peers_await(sf_peers *peers, const sf_lacking_table *lacking)
{
    if (!takes_part(peers, lacking->feed))
        return false;
    uint32_t owner = owner_of(peers, lacking->lanes, lacking->turn);
    sf_table_wait *wait = lacking->wait;
    if (!sf_roster_relies_on(&peers->roster, owner)) {
        if (!is_local(peers, owner) && !wait->is_given_up)
            send_item(peers, &(sf_table_message_item){.kind = SF_ITEM_MISSED, .rank = owner});
        *wait = (sf_table_wait){.is_given_up = true};
        return false;
    }
    peers->is_awaiting |= lacking->need >= SF_NEED_SOON;
    bool is_waiting = lacking->need == SF_NEED_WAITING;
    uint64_t now_ms = sf_now_ms();
    uint64_t delay_ms = sf_roster_ask_delay_ms(&peers->roster);
    wait->since_ms = !is_waiting ? 0 : wait->since_ms ? wait->since_ms : now_ms;
    if (lacking->need >= SF_NEED_NOW && peers->state == SF_CHANNEL_OPEN) {
        if (wait->asks == 0 || (is_waiting && now_ms >= wait->asked_ms + delay_ms))
            ask(peers, lacking, owner);
        if (is_waiting)
            wake_at(peers, wait->asked_ms + delay_ms);
    }
    return !is_waiting || keep_waiting(peers, owner, wait->since_ms, now_ms);
}

/* Joining */

static void on_changed(void *owner, sf_channel_state state)
{
    sf_peers *peers = owner;
    peers->attentive_until_ms = sf_now_ms() + ATTENTIVE_MS;
    /* Nobody may have heard of this machine's ranks, or of the tables that it has published. */
    if (state == SF_CHANNEL_OPEN && begin_message(peers)) {
        peers->offers_left = sf_max(peers->offers_left, peers->window_cache->windows);
        peers->offers_since_ms = sf_now_ms();
    }
    sf_wake(peers->window_cache->waker);
}

void sf_peers_join(sf_peers *peers, sf_channel *channel, sf_mix_source *sources,
                   uint32_t source_count, sf_window_cache *window_cache,
                   sf_lane_ownership *ownership)
{
    /* Jobs with other seeds need other tables at a given time, so they keep apart. */
    uint64_t key = sources->stream->order.epoch_size;
    bool needs_tables = false;
    for (const sf_mix_source *source = sources; source < sources + source_count; source++) {
        key = sf_key_fold(sf_key_fold(key, source->counts.key), source->spec->seed);
        key = sf_key_fold(key, source->order.lanes);
        needs_tables |=
            !source->stream->order.token_length && sf_piece_counts_need_scans(&source->counts);
    }
    if (!channel)
        return;
    bool needs_targets =
        sf_shared_targets_open(&peers->targets, sources, source_count, &peers->roster);
    if (!needs_tables && !needs_targets)
        return;
    peers->shares_tables = needs_tables;
    peers->channel = channel;
    peers->sources = sources;
    peers->source_count = source_count;
    peers->window_cache = window_cache;
    peers->ownership = ownership;
    peers->roster.stall_timeout_ms = sources->dataset->spec->access.stall_timeout_ms;
    peers->key = key;
    peers->sender = sf_unique_number() | 1;
    window_cache->observer = (sf_load_observer){on_loaded, peers};
    ownership->is_current = false;
    sf_channel_join(channel, key, (sf_channel_listener){on_received, on_changed, peers});
}

void sf_peers_close(sf_peers *peers)
{
    sf_roster_reset(&peers->roster, 0);
    free(peers->message.data);
    free(peers->live_senders);
    sf_shared_targets_close(&peers->targets);
}

void sf_peers_update(sf_peers *peers)
{
    if (!peers->channel)
        return;
    if (peers->state != peers->channel->state)
        peers->ownership->is_current = false;
    peers->state = peers->channel->state;
    peers->is_awaiting = false;
    peers->wake_ms = 0;
}

/* A rank stays local while its loader reconnects. Once all have left, another job may begin. */
void sf_peers_set_ranks(sf_peers *peers, uint32_t machines)
{
    if (!peers->channel)
        return;
    sf_lane_ownership *ownership = peers->ownership;
    sf_roster *roster = &peers->roster;
    uint32_t world_size = 0;
    for (uint32_t i = 0; i < ownership->rank_count; i++) {
        uint32_t own = ownership->ranks[i].world_size;
        world_size = own > 1 && (!world_size || own == roster->world_size) ? own : world_size;
    }
    if (world_size && (world_size != roster->world_size || !peers->has_ranks))
        sf_roster_reset(roster, world_size);
    peers->has_ranks = world_size > 0;
    roster->machines = machines;
    for (uint32_t i = 0; i < ownership->rank_count; i++) {
        const sf_split *split = &ownership->ranks[i];
        if (split->world_size == roster->world_size && !is_local(peers, split->rank)) {
            roster->ranks[split->rank].is_local = true;
            begin_message(peers);
        }
    }
    peers->targets.is_open = has_peers(peers);
    ownership->roster = is_sharing(peers) ? roster : NULL;
}
