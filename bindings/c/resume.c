#include "bindings/c/resume.h"

#include "bindings/c/error.h"
#include "bindings/c/feed.h"
#include "bindings/c/settings.h"
#include "bindings/c/sources.h"
#include "runtime/client/state.h"

#include <stdlib.h>
#include <string.h>

static bool has_order(const sf_feed *feed, const sf_order_settings *order)
{
    return memcmp(&feed->client.open.stream.order, order, sizeof *order) == 0;
}

int sf_feed_order_for_state(const sf_feed *feed, const char *json, size_t bytes,
                            sf_order_settings *order, sf_failure *failure)
{
    uint32_t version;
    uint32_t lanes;
    if (sf_state_order(json, bytes, &version, &lanes, failure) < 0)
        return SF_CAUSE_SETTING;
    *order = feed->client.open.stream.order;
    sf_settings_choose_order(order, feed->given_order ? feed->given_order : version,
                             feed->given_lanes ? feed->given_lanes : lanes);
    return !has_order(feed, order);
}

static int encode_in_order(const sf_open_request *model, const sf_order_settings *order,
                           sf_open_request *open, sf_failure *failure)
{
    sf_stream_spec stream = model->stream;
    size_t bytes = stream.weights.sources * sizeof *stream.sources;
    sf_mix_source_spec *sources = malloc(bytes);
    if (!sources)
        return sf_fail_memory(failure);
    stream.sources = memcpy(sources, stream.sources, bytes);
    stream.order = *order;
    sf_assign_source_lanes(&stream, sources);
    int rc = sf_open_request_encode(open, &model->feed, &stream, failure);
    free(sources);
    return rc;
}

static void inherit_totals(sf_client *next, const sf_client *client)
{
    next->skipped = client->skipped;
    next->wait_stats = client->wait_stats;
    next->generation = client->generation; /* so that no older batch passes for a current one */
}

int sf_feed_reopen(sf_feed *feed, const sf_order_settings *order, sf_feed **out,
                   sf_failure *failure)
{
    sf_client *client = &feed->client;
    sf_open_request open;
    sf_feed *next = calloc(1, sizeof *next);
    int rc = next ? encode_in_order(&client->open, order, &open, failure) : sf_fail_memory(failure);
    if (rc == 0)
        rc = sf_client_open(&next->client, &open, client->program, failure);
    if (rc != 0) {
        free(next);
        return rc;
    }
    next->neighbors.client = &next->client;
    next->given_order = feed->given_order;
    next->given_lanes = feed->given_lanes;
    inherit_totals(&next->client, client);
    /* Otherwise the server would examine all shards for both feeds. */
    if (!client->discovered)
        sf_client_disconnect(client);
    *out = next;
    return 0;
}

/* The feed takes its successor's client. Borrowed batches keep the old connection alive. */
static void adopt_successor(sf_feed *feed)
{
    sf_feed *next = feed->successor;
    feed->successor = NULL;
    sf_feed_disconnect(feed);
    inherit_totals(&next->client, &feed->client);
    sf_client_close(&feed->client);
    feed->client = next->client;
    free(next);
}

static int load_into(sf_client *client, const char *json, size_t bytes, uint32_t timeout_ms,
                     sf_failure *failure)
{
    sf_resume_point *point = malloc(sf_resume_point_bytes(&client->open.stream.resume_order));
    int rc = point ? sf_client_discover(client, timeout_ms, failure) : sf_fail_memory(failure);
    if (rc == 0)
        rc = sf_state_read(&client->open.stream, &client->identity, json, bytes, point, failure);
    if (rc == 0)
        sf_client_go(client, point);
    free(point);
    return rc;
}

static int load_state(sf_feed *feed, const char *json, size_t bytes, uint32_t timeout_ms,
                      sf_failure *failure)
{
    sf_order_settings order;
    int rc = sf_feed_order_for_state(feed, json, bytes, &order, failure);
    if (rc <= 0)
        return rc < 0 ? rc : load_into(&feed->client, json, bytes, timeout_ms, failure);
    if (feed->successor && !has_order(feed->successor, &order))
        sf_feed_drop_successor(feed);
    rc = feed->successor ? 0 : sf_feed_reopen(feed, &order, &feed->successor, failure);
    if (rc == 0)
        rc = load_into(&feed->successor->client, json, bytes, timeout_ms, failure);
    if (rc == 0)
        adopt_successor(feed);
    return rc;
}

int sf_feed_load_state(sf_feed *feed, const char *json, size_t bytes, uint32_t timeout_ms,
                       sf_error *err)
{
    sf_failure failure;
    int rc = load_state(feed, json, bytes, timeout_ms, &failure);
    if (rc != SF_CLIENT_TIMEOUT)
        sf_feed_drop_successor(feed);
    if (rc == 0)
        feed->seek_warning = SF_SEEK_WARNING_NONE;
    return sf_report_wait(rc, &failure, err);
}

int sf_feed_save_state(sf_feed *feed, uint32_t timeout_ms, char **json, sf_error *err)
{
    sf_client *client = &feed->client;
    sf_failure failure;
    *json = NULL;
    int rc = sf_client_discover(client, timeout_ms, &failure);
    if (rc == 0)
        rc = sf_state_write(&client->open.stream, &client->identity, client->point, json, &failure);
    return sf_report_wait(rc, &failure, err);
}

void sf_feed_note_seek(sf_feed *feed, uint64_t samples)
{
    if (samples > 0 && feed->seek_warning == SF_SEEK_WARNING_ARMED)
        feed->seek_warning = SF_SEEK_WARNING_DUE;
}

int sf_feed_seek(sf_feed *feed, uint64_t epoch, uint64_t position, sf_error *err)
{
    sf_failure failure;
    int rc = sf_client_seek(&feed->client, epoch, position, &failure);
    if (rc == 0)
        sf_feed_note_seek(feed, position);
    return sf_report(rc, &failure, err);
}
