#include "runtime/server/report/warnings.h"

#include "io/base/log.h"
#include "io/cache/block_cache.h"
#include "io/formats/fields.h"
#include "runtime/server/report/advice.h"

#include <inttypes.h>

/* A start is announced if it has to decode and discard so much, in all and for each lane. */
#define MUCH_DECODING_BYTES (128 * SF_MIB)
#define MUCH_DECODING_BYTES_A_LANE (4 * SF_MIB)

enum {
    MIN_LANES_A_MACHINE = 4,
    SAMPLES_TO_JUDGE = 1000,
    STEPS_TO_JUDGE = 4, /* after this many steps, all ranks of a job have connected */
    FIRST_WAIT_MS = 10000,
    MAX_SILENCE_MS = 300000,
};

void sf_warn_of_machines(const sf_stream *stream, const sf_split *split, uint64_t machines,
                         bool has_exchange, void (*warn)(void *context, const char *text),
                         void *context)
{
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint64_t lanes = 0; /* that have to be scanned for their counts */
    for (const sf_mix_source *source = stream->sources;
         source < stream->sources + stream->source_count; source++)
        lanes += source->by_sample || sf_piece_counts_know_all(&source->counts)
                     ? 0
                     : source->order.lanes;
    char text[400];
    if (machines < 2 || lanes == 0 || stream->open.stream.order.token_length)
        return;
    if (sf_stream_has_rounds(stream)) {
        snprintf(text, sizeof text,
                 "each of the %" PRIu64
                 " machines reads %s, unless they exchange the counts of its "
                 "pieces. Set SHARDFEED_EXCHANGE to a folder that they all share, start "
                 "torch.distributed's process group before the first batch, or give an index "
                 "(shardfeed index)",
                 machines,
                 stream->sources->order.has_large_samples ? "all headers of the dataset"
                                                          : "the whole dataset");
        if (!has_exchange)
            warn(context, text);
        return;
    }
    if (!epoch_size) {
        snprintf(text, sizeof text,
                 "each of the %" PRIu64
                 " machines reads the whole dataset, to know where the epoch ends. With an index "
                 "(shardfeed index) or with epoch_size, each reads only its share",
                 machines);
        warn(context, text);
        return;
    }
    if (lanes < MIN_LANES_A_MACHINE * machines) {
        snprintf(text, sizeof text,
                 "%" PRIu64 " lanes are few for %" PRIu64
                 " machines, since each machine reads whole lanes and shares some with its "
                 "neighbours. Use an index, or more lanes: at least %d a machine",
                 lanes, machines, MIN_LANES_A_MACHINE);
        warn(context, text);
    }
    if (epoch_size % global && epoch_size % global < lanes && split->tail != SF_SLICE_DROP) {
        snprintf(text, sizeof text,
                 "an epoch's last batch has only %" PRIu64
                 " samples, which may lie in other machines' lanes; those then have to be read up "
                 "to that position. Make epoch_size a multiple of %" PRIu64,
                 epoch_size % global, global);
        warn(context, text);
    }
}

static void warn_client(void *ring, const char *text)
{
    sf_ring_warn(ring, "%s", text);
}

/* Estimate the bytes to scan between the lane cursors and the consumer's position, less the one
 * window of each lane that is read anyway. */
static double recount_bytes(const sf_sequencer *sequencer, const sf_lanes *lanes)
{
    const sf_mix_source *source = lanes->source;
    double samples = 0;
    double anyway = 0;
    for (uint32_t lane = 0; lane < lanes->count; lane++) {
        if (lanes->lane[lane].passive)
            continue;
        samples += (double)sequencer->ops->min_taken(sequencer, lanes, lane) -
                   (double)lanes->lengths[lane].samples;
        anyway += (double)sf_mix_source_typical_bytes(source);
    }
    return samples * (double)sf_mix_source_sample_bytes(source) - anyway;
}

/* A run that is under way cannot change its lanes, so only one that starts afresh is told. */
static void warn_of_narrow_batch(sf_consumer *consumer)
{
    const sf_feed_spec *spec = &consumer->spec;
    sf_advice advice;
    if (consumer->running && !consumer->stream->open.stream.order.token_length &&
        sf_consumer_needs_warning(consumer, SF_WARNING_NARROW_BATCH) && spec->split.rank == 0 &&
        consumer->sequencer.epoch == 0 && consumer->sequencer.position == 0 &&
        sf_advise_on_mixing(consumer->stream, &spec->split, spec->machines, &advice))
        warn_client(consumer->batch_queue.ring, advice.text);
}

/* The exchange is judged once, when the consumer reads and the channel has been tried. By then the
 * process group has started. It may close later for no worse reason than that the job ends. */
static void warn_of_machines(sf_consumer *consumer)
{
    const sf_channel *channel = consumer->stream->channel;
    if (!consumer->running || (channel && channel->state == SF_CHANNEL_OPENING) ||
        !sf_consumer_needs_warning(consumer, SF_WARNING_MACHINES))
        return;
    /* A channel's problem has its own warning. */
    bool has_exchange = channel && (channel->state == SF_CHANNEL_OPEN || channel->problem);
    sf_warn_of_machines(consumer->stream, &consumer->spec.split, consumer->spec.machines,
                        has_exchange, warn_client, consumer->batch_queue.ring);
}

void sf_warn_of_start(sf_consumer *consumer)
{
    const sf_stream *stream = consumer->stream;
    warn_of_machines(consumer);
    warn_of_narrow_batch(consumer);
    consumer->warnings.decoding_bytes = 0;

    /* Only in order 1 can a state lack the cursors of other machines' lanes. */
    bool has_cursors = consumer->sequencer.started_at_cursors && !sf_stream_has_rounds(stream);
    double bytes = 0;
    for (uint32_t i = 0; i < stream->source_count; i++) {
        if (consumer->sequencer.lanes[i] && !sf_piece_counts_know_all(&stream->sources[i].counts))
            bytes += recount_bytes(&consumer->sequencer, consumer->sequencer.lanes[i]);
    }
    if (bytes > (double)(has_cursors ? 0 : SF_GIB) &&
        sf_consumer_needs_warning(consumer, SF_WARNING_RECOUNT))
        sf_ring_warn(consumer->batch_queue.ring,
                     "to find this position in the stream, about %.0f MiB before it are being read "
                     "first. An index would save that, and so would %s",
                     bytes / (double)SF_MIB + 1,
                     has_cursors ? "a state with all ranks' cursors, from state_dict(gather=True)"
                                 : "a state");
}

/* What lies between a decompressor's start and the current window, in the lanes that this machine
 * reads and has yet to load. */
typedef struct {
    uint64_t bytes, lanes;
} decoding_backlog;

static void add_backlog(decoding_backlog *backlog, const sf_lanes *lanes, uint32_t turn)
{
    const sf_shard *shards = lanes->source->dataset->shard_files;
    const sf_lane *lane = &lanes->lane[turn];
    const sf_window *window = lane->first ? lane->first->window : NULL;
    const sf_shard *shard = window ? &shards[window->piece.shard] : lane->shard;
    bool is_loaded =
        window && window->bytes_state != SF_BYTES_LOADING && !sf_window_is_unfetched(window);
    if (!shard || is_loaded || lane->passive || !lanes->source->owned[turn] ||
        sf_shard_is_plain(shard) ||
        !(sf_shard_is_compressed(shard) || sf_shard_is_compressed(shards) ||
          sf_name_is_compressed(sf_url_file_name(shard->location).text)))
        return;
    backlog->bytes += sf_shard_bytes_in_the_way(shard, window ? window->start : lane->offset);
    backlog->lanes++;
}

/* This is zero once the first batch is planned, and while a seek has yet to place the lanes. */
static decoding_backlog backlog_of(const sf_consumer *consumer)
{
    const sf_sequencer *sequencer = &consumer->sequencer;
    decoding_backlog backlog = {0};
    if (!consumer->running || consumer->startup != SF_STARTUP_FIRST_BATCH ||
        !sequencer->started_midway || (sequencer->is_seeking && !sequencer->started_at_cursors))
        return backlog;
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        const sf_lanes *lanes = sequencer->lanes[i];
        if (!lanes || lanes->source->order.settings.mode == SF_ORDER_PIECES)
            continue;
        for (uint32_t turn = 0; turn < lanes->count; turn++)
            add_backlog(&backlog, lanes, turn);
    }
    return backlog;
}

static void warn_of_decoding(sf_consumer *consumer)
{
    decoding_backlog backlog = backlog_of(consumer);
    consumer->warnings.decoding_bytes = sf_max(consumer->warnings.decoding_bytes, backlog.bytes);
    if (backlog.bytes > sf_max(MUCH_DECODING_BYTES, backlog.lanes * MUCH_DECODING_BYTES_A_LANE) &&
        sf_consumer_needs_warning(consumer, SF_WARNING_DECODING))
        sf_ring_warn(consumer->batch_queue.ring,
                     "to resume here, about %" PRIu64 " MiB of %" PRIu64
                     " compressed shards are being unpacked first. %s",
                     backlog.bytes / SF_MIB, backlog.lanes,
                     consumer->stream->open.stream.skips_damage
                         ? "With on_error=\"skip\", each is checked whole before it is used"
                         : "Shards of many frames, as shardfeed pack writes them, would save that");
}

void sf_warn_of_damage(sf_consumer *consumer)
{
    const sf_strings *damages = &consumer->stream->damages;
    while (!consumer->spec.is_search && consumer->warnings.damages < damages->count &&
           sf_ring_takes_warning(consumer->batch_queue.ring))
        sf_ring_warn(consumer->batch_queue.ring, "skipping the samples at damage in %s",
                     damages->items[consumer->warnings.damages++]);
}

static bool has_rank(sf_stream *stream, const sf_split *split)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (consumer->spec.split.rank == split->rank &&
            consumer->spec.split.world_size == split->world_size)
            return true;
    }
    return false;
}

/* Separate jobs of a sweep would each have all of their ranks in their own stream. */
static bool seem_one_job(const sf_consumer *a, const sf_consumer *b)
{
    const sf_stream_spec *first = &a->stream->open.stream;
    const sf_stream_spec *second = &b->stream->open.stream;
    return a->spec.split.world_size == b->spec.split.world_size &&
           first->shards == second->shards &&
           strcmp(first->locations[0], second->locations[0]) == 0 &&
           !has_rank(a->stream, &b->spec.split) && !has_rank(b->stream, &a->spec.split);
}

void sf_warn_of_other_orders(sf_consumer *consumer, sf_link *streams)
{
    const sf_order_settings *own = &consumer->stream->open.stream.order;
    if (consumer->warnings.has_compared_orders ||
        sf_wait_stats_read(consumer->batch_queue.ring->control->wait_stats, 0).samples <
            (uint64_t)STEPS_TO_JUDGE * consumer->spec.split.batch_size)
        return;
    consumer->warnings.has_compared_orders = true;
    SF_LIST_EACH(sf_stream, stream, streams) {
        const sf_order_settings *order = &stream->open.stream.order;
        SF_LIST_EACH(sf_consumer, other, &stream->consumers) {
            if (!other->warnings.has_compared_orders || memcmp(order, own, sizeof *own) == 0 ||
                !seem_one_job(consumer, other))
                continue;
            sf_ring_warn(consumer->batch_queue.ring,
                         "ranks %" PRIu32 " and %" PRIu32
                         " read the same shards with different %s. "
                         "If they are of one job, it repeats some samples and misses others: all "
                         "ranks need the same, and each gets its own slice",
                         consumer->spec.split.rank, other->spec.split.rank,
                         order->seed != own->seed ? "seeds" : "order settings");
            return;
        }
    }
}

static const sf_wait_stats *wait_stats_of(const sf_consumer *consumer)
{
    return &consumer->batch_queue.ring->control->wait_stats;
}

/* Jobs of a sweep may share a stream, and then each of them has every rank in its own epoch. */
static bool has_rank_in_epoch(sf_stream *stream, const sf_split *split, uint64_t epoch)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (consumer->spec.split.rank == split->rank &&
            wait_stats_of(consumer)->epoch_batches > 0 && wait_stats_of(consumer)->epoch == epoch)
            return true;
    }
    return false;
}

void sf_warn_of_other_epochs(sf_consumer *consumer)
{
    const sf_split *own = &consumer->spec.split;
    SF_LIST_EACH(sf_consumer, other, &consumer->stream->consumers) {
        const sf_split *split = &other->spec.split;
        if (split->world_size == own->world_size &&
            sf_wait_stats_epochs_differ(wait_stats_of(consumer), wait_stats_of(other)) &&
            !has_rank_in_epoch(consumer->stream, split, wait_stats_of(consumer)->epoch) &&
            !has_rank_in_epoch(consumer->stream, own, wait_stats_of(other)->epoch) &&
            sf_consumer_needs_warning(consumer, SF_WARNING_OTHER_EPOCH))
            sf_ring_warn(consumer->batch_queue.ring,
                         "rank %" PRIu32 " is in epoch %" PRIu64 ", but rank %" PRIu32
                         " in epoch %" PRIu64 ". If they are of one job, it repeats some samples "
                         "and misses others. Has only one of them left an iteration early or "
                         "loaded a state? Call set_epoch() on all ranks before each epoch",
                         own->rank, wait_stats_of(consumer)->epoch, split->rank,
                         wait_stats_of(other)->epoch);
    }
}

bool sf_warnings_wait_is_long(uint64_t waited_ms, uint64_t *warned_at_ms)
{
    if (waited_ms < *warned_at_ms) /* a new wait has begun */
        *warned_at_ms = 0;
    if (waited_ms - *warned_at_ms < sf_clamp(*warned_at_ms, FIRST_WAIT_MS, MAX_SILENCE_MS))
        return false;
    *warned_at_ms = waited_ms;
    return true;
}

static void describe_stage(const sf_stream *stream, const sf_consumer *consumer, char *text,
                           size_t capacity)
{
    snprintf(text, capacity, "%s",
             !consumer || !stream->ready ? "a first look at the shards"
             : consumer->demand.short_since_ms || stream->straggler_wait.is_waiting
                 ? "memory that other loaders hold"
             : consumer->sequencer.is_seeking ? "the samples before its position to be counted"
                                              : "data");
    uint64_t left = consumer ? backlog_of(consumer).bytes : 0;
    uint64_t all = consumer ? sf_max(consumer->warnings.decoding_bytes, left) : 0;
    if (left >= SF_MIB)
        snprintf(text, capacity,
                 "compressed shards to be unpacked up to its position (%" PRIu64 " of %" PRIu64
                 " MiB are done)",
                 (all - left) / SF_MIB, all / SF_MIB);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++) {
        const sf_dataset *dataset = &stream->datasets[i];
        if (dataset->discovery.probe)
            snprintf(text, capacity, "the shards' sizes (%" PRIu32 " of %" PRIu32 " have answered)",
                     sf_probe_progress(dataset->discovery.probe), dataset->spec->shards);
        else if (dataset->path_search && !dataset->filter_is_checked)
            snprintf(text, capacity, "a sample with each key that the filters name");
        else if (dataset->indexer && (!stream->ready || (consumer && consumer->count_asked)))
            snprintf(text, capacity, "an index (%" PRIu64 " of %" PRIu64 " MiB are done)",
                     sf_indexer_progress(dataset->indexer) / SF_MIB,
                     dataset->discovery.total_bytes / SF_MIB);
        else
            sf_row_ids_describe_wait(dataset->parquet.ids, text, capacity);
    }
}

void sf_warn_of_wait(const sf_stream *stream, const sf_consumer *consumer, sf_ring *ring,
                     uint64_t waited_ms)
{
    char stage[120];
    sf_failure request = {0};
    describe_stage(stream, consumer, stage, sizeof stage);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count && !request.cause; i++) {
        if (!sf_tenant_describe_wait(&stream->datasets[i].tenant, &request))
            sf_tenant_describe_wait(&stream->datasets[i].anonymous, &request);
    }
    sf_log("stream %" PRIu32 " holds %" PRIu64 " of %" PRIu64 " MiB, and is loading %" PRIu32
           " of its %" PRIu32 " windows",
           stream->id, sf_arena_used_bytes(stream->window_cache.arena) / SF_MIB,
           stream->budget.limit_bytes / SF_MIB, stream->window_cache.loading,
           stream->window_cache.windows);
    if (sf_ring_takes_warning(ring))
        sf_ring_warn(ring, "waiting for %s, for %" PRIu64 " s now%s%s", stage, waited_ms / 1000,
                     request.cause ? ": " : "", request.text);
}

static void warn_of_tenant(sf_consumer *consumer, const sf_tenant *tenant)
{
    const struct {
        bool applies;
        sf_warning warning;
        const char *text;
    } warnings[] = {
        {tenant->hosts.has_ignored_range, SF_WARNING_RANGE_IGNORED,
         "the server ignores Range requests, so its shards are downloaded whole, and kept in the "
         "cache folder while they are needed. The order is the same; a server that honours Range "
         "would start sooner and need no disk"},
        {tenant->hosts.has_rationed, SF_WARNING_LOW_QUOTA,
         "the host's quota of requests is nearly used up, so they are being spread out until it is "
         "renewed. On the Hugging Face Hub, HF_TOKEN gives a larger one"},
        {tenant->hosts.has_refused_token, SF_WARNING_TOKEN_REFUSED,
         "the Hub refuses your token, so this public data is read without it, on a smaller quota. "
         "Run hf auth login, or set another HF_TOKEN"},
        {tenant->decoding.has_spooled_shard, SF_WARNING_UNPACKING,
         "single samples of compressed shards are needed, so those shards are unpacked whole into "
         "the cache folder. Plain tars would save that"},
        {tenant->decoding.has_cut_shard, SF_WARNING_MISNAMED_COMPRESSED,
         "a compressed shard among plain ones is not named so. It cannot be cut into pieces, and "
         "is poorly mixed with the rest; name it .tar.gz or the like, or use shuffle=\"shards\""},
    };
    for (size_t i = 0; i < SF_COUNT(warnings); i++) {
        if (warnings[i].applies && sf_consumer_needs_warning(consumer, warnings[i].warning))
            sf_ring_warn(consumer->batch_queue.ring, "%s", warnings[i].text);
    }
}

static void warn_of_cache(sf_consumer *consumer, const sf_dataset *dataset)
{
    const char *folder = dataset->discovery.cache.folder;
    const sf_failure *failure = &dataset->discovery.cache.failure;
    sf_block_cache_trouble trouble = sf_block_cache_get_trouble(dataset->tenant.cache);
    if ((trouble.write_errno || failure->cause) &&
        sf_consumer_needs_warning(consumer, SF_WARNING_CACHE_FAILS))
        sf_ring_warn(
            consumer->batch_queue.ring,
            "the cache in %.200s cannot be written (%.300s), so what it would keep is read "
            "again. Point SHARDFEED_CACHE to a folder that you can write, with room",
            folder, trouble.write_errno ? strerror(trouble.write_errno) : failure->text);
    if (trouble.has_lagged && sf_consumer_needs_warning(consumer, SF_WARNING_CACHE_LAGS))
        sf_ring_warn(consumer->batch_queue.ring,
                     "the disk of the cache in %.200s is slower than the data arrives. Writes that "
                     "lag are dropped, so the cache fills over several epochs",
                     folder);
}

static void warn_of_filter(sf_consumer *consumer, const sf_mix_source *source)
{
    const sf_dataset *dataset = source->dataset;
    /* A source counts one sample before it has seen any. */
    if (source->seen_skipped > SAMPLES_TO_JUDGE &&
        source->seen_skipped == source->seen_samples - 1 &&
        sf_consumer_needs_warning(consumer, SF_WARNING_NOTHING_KEPT))
        sf_ring_warn(consumer->batch_queue.ring,
                     "the filters %.300s%s%.300s have kept none of the first %" PRIu64 " samples",
                     sf_filter_text(dataset->filter),
                     *dataset->spec->buckets ? " and buckets " : "", dataset->spec->buckets,
                     source->seen_skipped);
    if (sf_dataset_ignores_index(dataset) &&
        sf_consumer_needs_warning(consumer, SF_WARNING_INDEX_IGNORED))
        sf_ring_warn(consumer->batch_queue.ring,
                     "the index %.200s was not made with these filters, so it is not used. Make "
                     "one with shardfeed index --filters '%.300s'",
                     sf_url_redact(*dataset->spec->index).text, sf_filter_text(dataset->filter));
}

static void warn_of_source(sf_consumer *consumer, const sf_mix_source *source)
{
    const sf_dataset *dataset = source->dataset;
    if (dataset->filter)
        warn_of_filter(consumer, source);
    else if (*dataset->spec->requirement && source->seen_samples > SAMPLES_TO_JUDGE &&
             source->seen_skipped > source->seen_samples / 10 * 9 &&
             sf_consumer_needs_warning(consumer, SF_WARNING_MOSTLY_SKIPPED))
        sf_ring_warn(consumer->batch_queue.ring,
                     "%" PRIu64 " of the first %" PRIu64
                     " samples lack one of the fields %s, and are skipped",
                     source->seen_skipped, source->seen_samples - 1,
                     sf_requirement_text(sf_dataset_required(dataset)));
    warn_of_cache(consumer, dataset);
    warn_of_tenant(consumer, &dataset->tenant);
    warn_of_tenant(consumer, &dataset->anonymous);
}

static void warn_of_memory(sf_consumer *consumer)
{
    const sf_stream *stream = consumer->stream;
    if (!stream->ownership.lacks_memory ||
        !sf_consumer_needs_warning(consumer, SF_WARNING_LOW_MEMORY))
        return;
    double owned = 0;
    double lanes = 0;
    for (uint32_t i = 0; i < stream->source_count; i++) {
        owned += stream->sources[i].owned_lanes;
        lanes += stream->sources[i].owned_lanes ? stream->sources[i].order.lanes : 0;
    }
    const sf_budget *budget = &stream->budget;
    const sf_memory_need need = {budget->limit_bytes, budget->recommended_bytes,
                                 budget->batches_bytes, owned / lanes};
    warn_client(consumer->batch_queue.ring, sf_advise_on_memory(stream, &need).text);
}

void sf_warn_of_conditions(sf_consumer *consumer)
{
    const sf_stream *stream = consumer->stream;
    warn_of_memory(consumer);
    warn_of_machines(consumer);
    if (stream->channel && stream->channel->problem &&
        sf_consumer_needs_warning(consumer, SF_WARNING_EXCHANGE_FAILS))
        sf_ring_warn(consumer->batch_queue.ring,
                     "%.400s. The order is the same, but without an index this node fetches the "
                     "whole dataset. Name a folder that all nodes share and you can write",
                     stream->channel->problem);
    for (uint32_t i = 0; i < stream->source_count; i++)
        warn_of_source(consumer, &stream->sources[i]);
    warn_of_decoding(consumer);
}
