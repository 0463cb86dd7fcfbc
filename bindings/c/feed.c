#include "bindings/c/internal.h"
#include "runtime/state.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    sf_informant informant;
    sf_question question;
} server_informant;

static int ask_server(sf_informant *self, sf_message_type type, const sf_open *open, char **finding,
                      size_t *bytes, sf_failure *failure)
{
    sf_question question = SF_CONTAINER(self, server_informant, informant)->question;
    question.type = type;
    question.open = open;
    return sf_connection_ask(&question, finding, bytes, failure);
}

static int open_feed(const sf_settings *given, sf_attendant *attend, sf_feed *feed,
                     sf_failure *failure)
{
    sf_settings settings;
    sf_open open;
    int rc = sf_settings_read(given, &settings, failure);
    if (rc == 0)
        rc = sf_feed_open_images(feed, settings.image, failure);
    if (rc != 0)
        return rc;
    const char *program = settings.server_program ? settings.server_program : "shardfeed";
    server_informant server = {{ask_server}, {.program = program, .attend = attend}};
    rc = sf_settings_encode(&settings, &server.informant, &open, failure);
    return rc != 0 ? rc : sf_client_open(&feed->client, &open, program, failure);
}

int sf_feed_open(const sf_settings *settings, sf_feed **out, sf_error *err)
{
    return sf_feed_open_attended(settings, NULL, out, err);
}

int sf_feed_open_attended(const sf_settings *settings, sf_attendant *attend, sf_feed **out,
                          sf_error *err)
{
    sf_failure failure;
    sf_feed *feed = calloc(1, sizeof *feed);
    int rc = feed ? open_feed(settings, attend, feed, &failure) : sf_fail_memory(&failure);
    if (rc < 0 && feed) {
        sf_feed_close_images(feed);
        free(feed);
    }
    *out = rc < 0 ? NULL : feed;
    return sf_report(rc, &failure, err);
}

void sf_feed_close(sf_feed *feed)
{
    if (!feed)
        return;
    sf_feed_close_images(feed);
    sf_client_close(&feed->client);
    free(feed);
}

static int report_wait(int rc, const sf_failure *failure, sf_error *err)
{
    if (rc > 0)
        return rc == SF_CLIENT_END ? SF_END : SF_ETIMEOUT;
    return sf_report(rc, failure, err);
}

int sf_feed_next(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_error *err)
{
    sf_failure failure;
    sf_batch *batch = calloc(1, sizeof *batch);
    if (batch)
        batch->epoch = sf_feed_epoch(feed);
    int rc = batch ? sf_client_next(&feed->client, timeout_ms, &batch->borrowed, &failure)
                   : sf_fail_memory(&failure);
    *out = rc == 0 ? batch : NULL;
    if (rc != 0)
        free(batch);
    else
        sf_client_note_batch(&feed->client, sf_batch_size(batch), sf_feed_epoch(feed),
                             sf_feed_position(feed));
    return report_wait(rc, &failure, err);
}

int sf_feed_seek(sf_feed *feed, uint64_t epoch, uint64_t position, sf_error *err)
{
    sf_failure failure;
    return sf_report(sf_client_seek(&feed->client, epoch, position, &failure), &failure, err);
}

uint64_t sf_feed_epoch(const sf_feed *feed)
{
    return feed->client.place->epoch;
}

uint64_t sf_feed_position(const sf_feed *feed)
{
    return feed->client.place->position;
}

int sf_feed_save_state(sf_feed *feed, uint32_t timeout_ms, char **json, sf_error *err)
{
    sf_client *client = &feed->client;
    sf_failure failure;
    *json = NULL;
    int rc = sf_client_survey(client, timeout_ms, &failure);
    if (rc == 0)
        rc = sf_state_write(&client->open.stream, &client->findings, client->place, json, &failure);
    return report_wait(rc, &failure, err);
}

int sf_feed_load_state(sf_feed *feed, const char *json, size_t bytes, uint32_t timeout_ms,
                       sf_error *err)
{
    sf_client *client = &feed->client;
    sf_failure failure;
    sf_place *place = malloc(sf_place_bytes(&client->open.stream.places));
    int rc = place ? sf_client_survey(client, timeout_ms, &failure) : sf_fail_memory(&failure);
    if (rc == 0)
        rc = sf_state_read(&client->open.stream, &client->findings, json, bytes, place, &failure);
    if (rc == 0)
        sf_client_go(client, place);
    free(place);
    return report_wait(rc, &failure, err);
}

int sf_feed_count(sf_feed *feed, uint32_t timeout_ms, uint64_t *samples, sf_error *err)
{
    sf_client *client = &feed->client;
    sf_failure failure;
    uint64_t epoch_size = client->open.stream.order.epoch_size;
    int rc = epoch_size ? 0 : sf_client_count(client, timeout_ms, &failure);
    if (rc == 0)
        *samples = epoch_size ? epoch_size : client->epoch_samples;
    return report_wait(rc == SF_CLIENT_UNCOUNTABLE ? SF_CAUSE_SETTING : rc, &failure, err);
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
    return sf_client_warning(&feed->client);
}

int sf_feed_stats(sf_feed *feed, sf_stats *stats, sf_error *err)
{
    sf_failure failure;
    int rc = sf_client_connect(&feed->client, &failure);
    if (rc < 0)
        return sf_report(rc, &failure, err);
    const sf_connection *connection = feed->client.connection;
    _Atomic uint64_t *gauges = connection->ring.control->gauges;
    sf_rate byte_rate = connection->ring.control->byte_rate;
    sf_reading reading = sf_meter_read(feed->client.meter, sf_now_us());
    sf_stats all = {
        .struct_size = stats->struct_size,
        .server_pid = connection->server_pid,
        .io = sf_reactor_kind_name(connection->reactor),
        .requests = gauges[SF_GAUGE_REQUESTS],
        .retries = gauges[SF_GAUGE_RETRIES],
        .throttled = gauges[SF_GAUGE_THROTTLED],
        .bytes_fetched = gauges[SF_GAUGE_BYTES],
        .bytes_direct = gauges[SF_GAUGE_DIRECT_BYTES],
        .memory_bytes = gauges[SF_GAUGE_MEMORY],
        .memory_limit_bytes = gauges[SF_GAUGE_MEMORY_LIMIT],
        .skipped = feed->client.skipped,
        .bytes_from_cache = gauges[SF_GAUGE_CACHED_BYTES],
        .requests_in_flight = gauges[SF_GAUGE_IN_FLIGHT],
        .request_limit = gauges[SF_GAUGE_REQUEST_LIMIT],
        .bytes_per_second = sf_rate_update(&byte_rate, byte_rate.amount.total, sf_now_us()),
        .samples = reading.samples,
        .samples_per_second = reading.samples_per_second,
        .network_seconds = reading.seconds[SF_DOING_NETWORK],
        .worker_seconds = reading.seconds[SF_DOING_WORK],
        .trainer_seconds = reading.seconds[SF_DOING_TRAINING],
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
