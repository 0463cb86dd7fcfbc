#include "runtime/server/report/warnings.h"

#include "io/cache/block_cache.h"

#include <inttypes.h>

enum {
    WARNED_MEMORY = 1,
    WARNED_RANGE = 2,
    WARNED_RECOUNT = 4,
    WARNED_NO_BATCH = 8,
    WARNED_SKIPPING = 16,
    WARNED_MACHINES = 32,
    WARNED_QUOTA = 64,
    WARNED_DECODING = 128,
    WARNED_CUT = 256,
    COMPARED_ORDERS = 512,
    WARNED_CACHE_FAILS = 1024,
    WARNED_CACHE_LAGS = 2048,
    WARNED_EPOCHS = 4096,
};

enum {
    LEAST_LANES_A_MACHINE = 4,
    SAMPLES_TO_JUDGE = 1000,
    STEPS_TO_JUDGE = 4, /* by which all ranks of a job have come */
    FIRST_WAIT_MS = 10000,
    MOST_SILENCE_MS = 300000,
};

static bool first_time(sf_server_feed *feed, unsigned warning)
{
    bool first = !(feed->warned & warning);
    feed->warned |= warning;
    /* The client of a search for substitutes hears all else through its own feed. */
    return first && (!feed->spec.is_search || warning == WARNED_RECOUNT);
}

void sf_notices_of_machines(const sf_stream *stream, const sf_split *split, uint64_t machines,
                            void (*tell)(void *listener, const char *text), void *listener)
{
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint64_t lanes = 0; /* that are read without an index */
    for (const sf_part *part = stream->parts; part < stream->parts + stream->part_count; part++)
        lanes += part->dataset->catalog ? 0 : part->order.lanes;
    char text[400];
    if (machines < 2 || lanes == 0)
        return;
    if (!epoch_size) {
        snprintf(text, sizeof text,
                 "each of the %" PRIu64
                 " machines reads the whole dataset, to know where the epoch ends. With an index "
                 "(shardfeed index) or with epoch_size, each reads only its share",
                 machines);
        tell(listener, text);
        return;
    }
    if (lanes < LEAST_LANES_A_MACHINE * machines) {
        snprintf(text, sizeof text,
                 "%" PRIu64 " lanes are few for %" PRIu64
                 " machines, since each machine reads whole lanes and shares some with its "
                 "neighbours. Use an index, or more lanes: at least %d a machine",
                 lanes, machines, LEAST_LANES_A_MACHINE);
        tell(listener, text);
    }
    if (epoch_size % global && epoch_size % global < lanes && split->tail != SF_SLICE_DROP) {
        snprintf(text, sizeof text,
                 "an epoch's last batch has only %" PRIu64
                 " samples, which may lie in other machines' lanes; those then have to be read up "
                 "to that place. Make epoch_size a multiple of %" PRIu64,
                 epoch_size % global, global);
        tell(listener, text);
    }
}

static void tell_client(void *ring, const char *text)
{
    sf_ring_warn(ring, "%s", text);
}

/* The bytes that lie between the marks and the feed's position, beyond a window a lane. */
static double recount_bytes(const sf_lanes *lanes, uint64_t count)
{
    const sf_part *part = lanes->part;
    sf_weave weave = sf_even_weave(count, lanes->count);
    double samples = 0;
    double anyway = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        if (lanes->lane[turn].passive)
            continue;
        samples += (double)sf_even_taken(weave, turn) - (double)lanes->lengths[turn].samples;
        anyway += (double)sf_part_typical_bytes(part);
    }
    return samples * (double)sf_part_sample_bytes(part) - anyway;
}

void sf_notices_of_start(sf_server_feed *feed, bool has_marks)
{
    const sf_stream *stream = feed->stream;
    if (first_time(feed, WARNED_MACHINES))
        sf_notices_of_machines(stream, &feed->spec.split, feed->spec.machines, tell_client,
                               feed->outbox.ring);

    uint64_t counts[SF_MAX_SOURCES];
    sf_schedule_counts(&stream->schedule, feed->position, counts);
    double bytes = 0;
    for (uint32_t i = 0; i < stream->part_count; i++) {
        if (feed->lanes[i] && !stream->parts[i].dataset->catalog)
            bytes += recount_bytes(feed->lanes[i], counts[i]);
    }
    if (bytes > (double)(has_marks ? 0 : SF_GIB) && first_time(feed, WARNED_RECOUNT))
        sf_ring_warn(feed->outbox.ring,
                     "to find this place in the stream, about %.0f MiB before it are being read "
                     "first. An index would save that, and so would %s",
                     bytes / (double)SF_MIB + 1,
                     has_marks ? "a state with all ranks' cursors, from state_dict(gather=True)"
                               : "a state");
}

void sf_notices_of_no_batch(sf_server_feed *feed, uint64_t samples)
{
    if (first_time(feed, WARNED_NO_BATCH))
        sf_ring_warn(feed->outbox.ring,
                     "tail=\"drop\" leaves no batch: an epoch has only %" PRIu64 " samples",
                     samples);
}

void sf_notices_of_damage(sf_server_feed *feed)
{
    const sf_strings *damages = &feed->stream->damages;
    while (!feed->spec.is_search && feed->damages_told < damages->count &&
           sf_ring_takes_warning(feed->outbox.ring))
        sf_ring_warn(feed->outbox.ring, "skipping the samples at damage in %s",
                     damages->items[feed->damages_told++]);
}

static bool has_rank(sf_stream *stream, const sf_split *split)
{
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        if (feed->spec.split.rank == split->rank &&
            feed->spec.split.world_size == split->world_size)
            return true;
    }
    return false;
}

/* Jobs of a sweep have each of their ranks in their own stream. */
static bool seem_one_job(const sf_server_feed *a, const sf_server_feed *b)
{
    const sf_stream_spec *first = &a->stream->open.stream;
    const sf_stream_spec *second = &b->stream->open.stream;
    return a->spec.split.world_size == b->spec.split.world_size &&
           first->shards == second->shards &&
           strcmp(first->locations[0], second->locations[0]) == 0 &&
           !has_rank(a->stream, &b->spec.split) && !has_rank(b->stream, &a->spec.split);
}

void sf_notices_of_other_orders(sf_server_feed *feed, sf_link *streams)
{
    const sf_order_settings *own = &feed->stream->open.stream.order;
    if (feed->warned & COMPARED_ORDERS ||
        sf_meter_read(feed->outbox.ring->control->meter, 0).samples <
            (uint64_t)STEPS_TO_JUDGE * feed->spec.split.batch_size)
        return;
    feed->warned |= COMPARED_ORDERS;
    SF_LIST_EACH(sf_stream, stream, streams) {
        const sf_order_settings *order = &stream->open.stream.order;
        SF_LIST_EACH(sf_server_feed, other, &stream->feeds) {
            if (!(other->warned & COMPARED_ORDERS) || memcmp(order, own, sizeof *own) == 0 ||
                !seem_one_job(feed, other))
                continue;
            sf_ring_warn(feed->outbox.ring,
                         "ranks %" PRIu32 " and %" PRIu32
                         " read the same shards with different %s. "
                         "If they are of one job, it repeats some samples and misses others: all "
                         "ranks need the same, and each gets its own slice",
                         feed->spec.split.rank, other->spec.split.rank,
                         order->seed != own->seed ? "seeds" : "order settings");
            return;
        }
    }
}

static const sf_meter *meter_of(const sf_server_feed *feed)
{
    return &feed->outbox.ring->control->meter;
}

/* Jobs of a sweep may share a stream, and then each of them has every rank in its own epoch. */
static bool has_rank_in_epoch(sf_stream *stream, const sf_split *split, uint64_t epoch)
{
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        if (feed->spec.split.rank == split->rank && meter_of(feed)->epoch_batches > 0 &&
            meter_of(feed)->epoch == epoch)
            return true;
    }
    return false;
}

void sf_notices_of_other_epochs(sf_server_feed *feed)
{
    const sf_split *own = &feed->spec.split;
    SF_LIST_EACH(sf_server_feed, other, &feed->stream->feeds) {
        const sf_split *split = &other->spec.split;
        if (split->world_size == own->world_size &&
            sf_meters_disagree(meter_of(feed), meter_of(other)) &&
            !has_rank_in_epoch(feed->stream, split, meter_of(feed)->epoch) &&
            !has_rank_in_epoch(feed->stream, own, meter_of(other)->epoch) &&
            first_time(feed, WARNED_EPOCHS))
            sf_ring_warn(feed->outbox.ring,
                         "rank %" PRIu32 " is in epoch %" PRIu64 ", but rank %" PRIu32
                         " in epoch %" PRIu64 ". If they are of one job, it repeats some samples "
                         "and misses others. Has only one of them left an iteration early or "
                         "loaded a state? Call set_epoch() on all ranks before each epoch",
                         own->rank, meter_of(feed)->epoch, split->rank, meter_of(other)->epoch);
    }
}

bool sf_notices_wait_is_long(uint64_t waited_ms, uint64_t *told_ms)
{
    if (waited_ms < *told_ms) /* another wait */
        *told_ms = 0;
    if (waited_ms - *told_ms < sf_clamp(*told_ms, FIRST_WAIT_MS, MOST_SILENCE_MS))
        return false;
    *told_ms = waited_ms;
    return true;
}

static void describe_stage(const sf_stream *stream, const sf_server_feed *feed, char *text,
                           size_t capacity)
{
    snprintf(text, capacity, "%s",
             !feed || !stream->ready                          ? "a first look at the shards"
             : feed->short_since_ms || stream->budget.held_up ? "memory that other loaders hold"
             : feed->arriving ? "the samples before its place to be counted"
                              : "data");
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++) {
        const sf_dataset *dataset = &stream->datasets[i];
        if (dataset->survey.probe)
            snprintf(text, capacity, "the shards' sizes (%" PRIu32 " of %" PRIu32 " have answered)",
                     sf_probe_progress(dataset->survey.probe), dataset->spec->shards);
        else if (dataset->indexer && (!stream->ready || (feed && feed->count_asked)))
            snprintf(text, capacity, "an index (%" PRIu64 " of %" PRIu64 " MiB are done)",
                     sf_indexer_progress(dataset->indexer) / SF_MIB,
                     dataset->survey.total_bytes / SF_MIB);
    }
}

void sf_notices_of_wait(const sf_stream *stream, const sf_server_feed *feed, sf_ring *ring,
                        uint64_t waited_ms)
{
    char stage[100];
    sf_failure request = {0};
    describe_stage(stream, feed, stage, sizeof stage);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count && !request.cause; i++) {
        if (!sf_tenant_describe_wait(&stream->datasets[i].tenant, &request))
            sf_tenant_describe_wait(&stream->datasets[i].stranger, &request);
    }
    if (sf_ring_takes_warning(ring))
        sf_ring_warn(ring, "waiting for %s, for %" PRIu64 " s now%s%s", stage, waited_ms / 1000,
                     request.cause ? ": " : "", request.text);
}

static void tell_of_tenant(sf_server_feed *feed, const sf_tenant *tenant)
{
    const struct {
        bool applies;
        unsigned warning;
        const char *text;
    } notices[] = {
        {tenant->saw_range_ignored, WARNED_RANGE,
         "the server ignores Range requests, so its shards are downloaded whole, and kept in the "
         "cache folder while they are needed. The order is the same; a server that honours Range "
         "would start sooner and need no disk"},
        {tenant->saw_quota_low, WARNED_QUOTA,
         "the host's quota of requests is nearly used up, so they are being spread out until it is "
         "renewed. On the Hugging Face Hub, HF_TOKEN gives a larger one"},
        {tenant->saw_decoding_to_disk, WARNED_DECODING,
         "single samples of compressed shards are needed, so those shards are unpacked whole into "
         "the cache folder. Plain tars would save that"},
        {tenant->saw_cut_compressed, WARNED_CUT,
         "a compressed shard among plain ones is not named so. It cannot be cut into pieces, and "
         "is "
         "poorly mixed with the rest; name it .tar.gz or the like, or use shuffle=\"shards\""},
    };
    for (size_t i = 0; i < SF_COUNT(notices); i++) {
        if (notices[i].applies && first_time(feed, notices[i].warning))
            sf_ring_warn(feed->outbox.ring, "%s", notices[i].text);
    }
}

static void tell_of_cache(sf_server_feed *feed, const sf_dataset *dataset)
{
    const char *folder = dataset->survey.cache_folder;
    const sf_failure *failure = &dataset->survey.cache_failure;
    sf_disk_cache_trouble trouble = sf_disk_cache_get_trouble(dataset->tenant.cache);
    if ((trouble.write_errno || failure->cause) && first_time(feed, WARNED_CACHE_FAILS))
        sf_ring_warn(
            feed->outbox.ring,
            "the cache in %.200s cannot be written (%.300s), so what it would keep is read "
            "again. Point SHARDFEED_CACHE to a folder that you can write, with room",
            folder, trouble.write_errno ? strerror(trouble.write_errno) : failure->text);
    if (trouble.has_lagged && first_time(feed, WARNED_CACHE_LAGS))
        sf_ring_warn(feed->outbox.ring,
                     "the disk of the cache in %.200s is slower than the data arrives. Writes that "
                     "lag are dropped, so the cache fills over several epochs",
                     folder);
}

static void tell_of_part(sf_server_feed *feed, const sf_part *part)
{
    const sf_dataset *dataset = part->dataset;
    if (*dataset->spec->requirement && part->seen_samples > SAMPLES_TO_JUDGE &&
        part->seen_skipped > part->seen_samples / 10 * 9 && first_time(feed, WARNED_SKIPPING))
        sf_ring_warn(feed->outbox.ring,
                     "%" PRIu64 " of the first %" PRIu64
                     " samples lack one of the fields %s, and are skipped",
                     part->seen_skipped, part->seen_samples - 1, dataset->spec->requirement);
    tell_of_cache(feed, dataset);
    tell_of_tenant(feed, &dataset->tenant);
    tell_of_tenant(feed, &dataset->stranger);
}

void sf_notices_pass_on(sf_server_feed *feed)
{
    const sf_stream *stream = feed->stream;
    const sf_budget *budget = &stream->budget;
    if (budget->short_of_lanes && first_time(feed, WARNED_MEMORY))
        sf_ring_warn(feed->outbox.ring,
                     "memory (%" PRIu64 " MiB) cannot hold a window of every lane, so samples are "
                     "fetched one by one. The order is the same; memory=\"%" PRIu64
                     "MiB\" would take far fewer requests",
                     budget->limit_bytes / SF_MIB, budget->ample_bytes / SF_MIB + 1);
    for (uint32_t i = 0; i < stream->part_count; i++)
        tell_of_part(feed, &stream->parts[i]);
}
