#include "bindings/c/feed.h"

#include "bindings/c/batch.h"
#include "bindings/c/error.h"
#include "bindings/c/images.h"
#include "bindings/c/settings.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    sf_resolver resolver;
    sf_question question;
} server_resolver;

static int ask_server(sf_resolver *self, sf_message_type type, const sf_open_request *open,
                      char **result, size_t *bytes, sf_failure *failure)
{
    sf_question question = SF_CONTAINER(self, server_resolver, resolver)->question;
    question.type = type;
    question.open = open;
    return sf_connection_ask(&question, result, bytes, failure);
}

static int open_feed(const sf_settings *given, sf_token_settings tokens, sf_wait_callback *on_wait,
                     sf_feed *feed, sf_failure *failure)
{
    sf_settings settings;
    sf_open_request open;
    feed->neighbors.client = &feed->client;
    int rc = sf_settings_read(given, &settings, failure);
    if (rc == 0)
        rc = sf_feed_open_images(feed, &settings, failure);
    if (rc != 0)
        return rc;
    feed->given_order = (uint32_t)settings.order;
    feed->given_lanes = settings.lanes;
    feed->seek_warning = settings.order ? SF_SEEK_WARNING_NONE : SF_SEEK_WARNING_ARMED;
    const char *program = settings.server_program ? settings.server_program : "shardfeed";
    server_resolver server = {{ask_server}, {.program = program, .on_wait = on_wait}};
    rc = sf_settings_encode(&settings, tokens, &server.resolver, &open, failure);
    return rc != 0 ? rc : sf_client_open(&feed->client, &open, program, failure);
}

int sf_feed_open(const sf_settings *settings, sf_feed **out, sf_error *err)
{
    return sf_feed_open_with_callback(settings, (sf_token_settings){0}, NULL, out, err);
}

int sf_feed_open_with_callback(const sf_settings *settings, sf_token_settings tokens,
                               sf_wait_callback *on_wait, sf_feed **out, sf_error *err)
{
    sf_failure failure;
    sf_feed *feed = calloc(1, sizeof *feed);
    int rc = feed ? open_feed(settings, tokens, on_wait, feed, &failure) : sf_fail_memory(&failure);
    if (rc < 0 && feed) {
        sf_feed_close_images(feed);
        free(feed);
    }
    *out = rc < 0 ? NULL : feed;
    return sf_report(rc, &failure, err);
}

void sf_feed_drop_successor(sf_feed *feed)
{
    if (feed->successor)
        sf_client_close(&feed->successor->client);
    free(feed->successor);
    feed->successor = NULL;
}

void sf_feed_disconnect(sf_feed *feed)
{
    sf_feed_drop_successor(feed);
    sf_batch_free(feed->unfinished);
    feed->unfinished = NULL;
    sf_neighbors_close(&feed->neighbors);
    sf_client_disconnect(&feed->client);
}

void sf_feed_close(sf_feed *feed)
{
    if (!feed)
        return;
    sf_feed_close_images(feed);
    sf_feed_disconnect(feed);
    sf_client_close(&feed->client);
    free(feed);
}

int sf_report_wait(int rc, const sf_failure *failure, sf_error *err)
{
    if (rc > 0)
        return rc == SF_CLIENT_END ? SF_END : SF_ETIMEOUT;
    return sf_report(rc, failure, err);
}

/* Headers that an index has led to are first checked here, after slicing. If they are damaged and
 * the feed skips damage, the row becomes a gap. */
static int unpack(sf_feed *feed, sf_batch *batch, sf_failure *failure)
{
    const sf_stream_spec *stream = &feed->client.open.stream;
    const sf_borrowed *borrowed = &batch->borrowed;
    const sf_mapping *arena = &borrowed->connection->arena;
    int rc =
        sf_unpack(&batch->unpacked, stream, arena, borrowed->descriptors, borrowed->count, failure);
    if (rc == 0 || !stream->skips_damage || failure->error_class != SF_CLASS_DAMAGE)
        return rc;
    for (uint32_t row = 0; row < borrowed->count; row++) {
        const sf_descriptor *descriptor = &borrowed->descriptors[row];
        rc = sf_unpack_row(&batch->unpacked, row, stream, arena, descriptor, failure);
        if (rc < 0 && failure->error_class == SF_CLASS_DAMAGE) {
            if (descriptor->shard + 1 != feed->warned_shard)
                feed->skipped = *failure;
            feed->warned_shard = descriptor->shard + 1;
            rc = sf_gaps_add(&batch->gaps, &feed->client, borrowed, row, failure);
        }
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* Sets *out on failure too, unless memory is short. */
static int begin_batch(sf_feed *feed, const sf_borrowed *claimed, sf_batch **out,
                       sf_failure *failure)
{
    *out = feed->unfinished;
    feed->unfinished = NULL;
    if (*out && (*out)->borrowed.generation == claimed->generation &&
        (*out)->borrowed.sequence == claimed->sequence)
        return 0;
    sf_batch_free(*out);
    if (!(*out = calloc(1, sizeof **out)))
        return sf_fail_memory(failure);
    (*out)->borrowed = *claimed;
    return unpack(feed, *out, failure);
}

int sf_feed_take(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_failure *failure)
{
    sf_client *client = &feed->client;
    sf_borrowed claimed;
    sf_batch *batch;
    *out = NULL;
    sf_feed_drop_successor(feed);
    int rc = sf_client_claim(client, timeout_ms, &claimed, failure);
    if (rc != 0)
        return rc;
    rc = begin_batch(feed, &claimed, &batch, failure);
    if (rc == 0 && !sf_substitution_is_done(&batch->gaps.search))
        rc = sf_gaps_fill(&batch->gaps, &feed->neighbors, &claimed, &batch->unpacked, NULL,
                          timeout_ms, failure);
    if (rc < 0) {
        sf_neighbors_close(&feed->neighbors);
        sf_batch_free(batch);
        return sf_client_reject(client, &claimed, failure);
    }
    if (rc == SF_CLIENT_TIMEOUT) {
        feed->unfinished = batch;
        sf_client_put_back(client, &claimed);
        return rc;
    }
    sf_client_advance(client, &claimed);
    client->skipped += batch->gaps.dropped;
    sf_gaps_close(&batch->gaps);
    if (!feed->image_field) /* otherwise the batch's images have yet to be judged */
        sf_neighbors_end_batch(&feed->neighbors, sf_borrowed_slot(&claimed)->last);
    *out = batch;
    return 0;
}

int sf_feed_next(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_error *err)
{
    sf_failure failure;
    int rc = sf_feed_take(feed, timeout_ms, out, &failure);
    if (rc == 0)
        sf_client_note_batch(&feed->client, sf_batch_size(*out), sf_feed_epoch(feed),
                             sf_feed_position(feed));
    return sf_report_wait(rc, &failure, err);
}

uint64_t sf_feed_epoch(const sf_feed *feed)
{
    return feed->client.point->epoch;
}

uint64_t sf_feed_position(const sf_feed *feed)
{
    return feed->client.point->position;
}

int sf_feed_count(sf_feed *feed, uint32_t timeout_ms, uint64_t *samples, sf_error *err)
{
    sf_client *client = &feed->client;
    sf_failure failure;
    uint64_t epoch_size = client->open.stream.order.epoch_size;
    int rc = epoch_size ? 0 : sf_client_count(client, timeout_ms, &failure);
    if (rc == 0)
        *samples = epoch_size ? epoch_size : client->epoch_samples;
    return sf_report_wait(rc == SF_CLIENT_UNCOUNTABLE ? SF_CAUSE_SETTING : rc, &failure, err);
}

double sf_feed_share(const sf_feed *feed, size_t step, size_t dataset)
{
    const sf_weights *weights = &feed->client.open.stream.weights;
    const uint64_t *row = weights->weights + step * weights->sources;
    uint64_t total = 0;
    for (uint32_t i = 0; i < weights->sources; i++)
        total += row[i];
    return (double)row[dataset] / (double)total;
}

const char *sf_feed_warning(sf_feed *feed)
{
    if (feed->seek_warning == SF_SEEK_WARNING_DUE) {
        feed->seek_warning = SF_SEEK_WARNING_NONE;
        return "resuming from a count of samples, as seek does, cannot tell which order the run "
               "had, and a wrong one repeats some samples and misses others. Set order=1 if the "
               "run began with shardfeed 0.1.0, and otherwise order=2, which is the default";
    }
    if (feed->skipped.cause) {
        feed->skipped.cause = 0;
        sf_failure_prefix(&feed->skipped, "skipping a damaged sample");
        return feed->skipped.text;
    }
    const char *warning = sf_client_warning(&feed->client);
    sf_client *searcher = feed->neighbors.searcher;
    return warning || !searcher ? warning : sf_client_warning(searcher);
}

int sf_feed_stats(sf_feed *feed, sf_stats *stats, sf_error *err)
{
    sf_failure failure;
    int rc = sf_client_connect(&feed->client, &failure);
    if (rc < 0)
        return sf_report(rc, &failure, err);
    const sf_connection *connection = feed->client.connection;
    _Atomic uint64_t *metrics = connection->ring.control->metrics;
    sf_rate byte_rate = connection->ring.control->byte_rate;
    sf_wait_summary reading = sf_wait_stats_read(feed->client.wait_stats, sf_now_us());
    sf_stats all = {
        .struct_size = stats->struct_size,
        .server_pid = connection->server_pid,
        .io = sf_reactor_kind_name(connection->reactor),
        .requests = metrics[SF_METRIC_REQUESTS],
        .retries = metrics[SF_METRIC_RETRIES],
        .throttled = metrics[SF_METRIC_THROTTLED],
        .bytes_fetched = metrics[SF_METRIC_BYTES],
        .bytes_direct = metrics[SF_METRIC_DIRECT_BYTES],
        .memory_bytes = metrics[SF_METRIC_MEMORY],
        .memory_limit_bytes = metrics[SF_METRIC_MEMORY_LIMIT],
        .skipped = feed->client.skipped,
        .bytes_from_cache = metrics[SF_METRIC_CACHED_BYTES],
        .requests_in_flight = metrics[SF_METRIC_IN_FLIGHT],
        .request_limit = metrics[SF_METRIC_REQUEST_LIMIT],
        .bytes_per_second = sf_rate_update(&byte_rate, byte_rate.amount.total, sf_now_us()),
        .samples = reading.samples,
        .samples_per_second = reading.samples_per_second,
        .network_seconds = reading.seconds[SF_ACTIVITY_NETWORK],
        .worker_seconds = reading.seconds[SF_ACTIVITY_WORK],
        .trainer_seconds = reading.seconds[SF_ACTIVITY_TRAINING],
        .waiting_share = reading.waiting_share,
        .bottleneck = reading.bottleneck,
        .verdict = reading.verdict,
    };
    memcpy(stats, &all, sf_min(stats->struct_size, sizeof all));
    return 0;
}

const char *sf_version(void)
{
    return SF_VERSION;
}
