#include "bindings/cli/stats/prometheus.h"

#include "bindings/cli/stats/values.h"
#include "io/base/text.h"

typedef enum {
    OF_HOST,
    OF_STREAM,
    OF_RANK,
} scope;

/* A metric whose name ends in _total is a counter, and any other is a gauge. */
typedef struct {
    scope of;
    const char *key, *name, *help;
} metric;

static const metric metrics[] = {
    {OF_HOST, "requests_in_flight", "requests_in_flight", "Requests that are under way."},
    {OF_HOST, "request_limit", "request_limit", "How many may be; 0 during a pause."},
    {OF_HOST, "paused_seconds", "paused_seconds", "What is left of the pause it asked for."},
    {OF_STREAM, "requests", "requests_total", "Requests sent, retries included."},
    {OF_STREAM, "retries", "retries_total", "Requests that were sent again."},
    {OF_STREAM, "throttled", "throttled_total", "Replies of 429 and 503."},
    {OF_STREAM, "bytes_fetched", "fetched_bytes_total", "Bytes from the shards' sources."},
    {OF_STREAM, "bytes_from_cache", "cache_hit_bytes_total", "Bytes from the disk cache."},
    {OF_STREAM, "memory_bytes", "memory_bytes", "Shared memory in use."},
    {OF_STREAM, "memory_limit_bytes", "memory_limit_bytes", "Its bound."},
    {OF_RANK, "epoch", "epoch", "The epoch after the latest batch."},
    {OF_RANK, "position", "position", "Samples of all ranks in that epoch so far."},
    {OF_RANK, "samples", "samples_total", "Samples handed to the trainer."},
    {OF_RANK, "network_seconds", "network_seconds_total", "Time spent waiting for data."},
    {OF_RANK, "worker_seconds", "worker_seconds_total", "Time spent waiting for decoding."},
    {OF_RANK, "trainer_seconds", "trainer_seconds_total", "Time spent outside the loader."},
};

static void print_label(const char *name, const char *value)
{
    printf("%s=\"", name);
    for (size_t at = 0; value[at]; at++) {
        if (value[at] == '"' || value[at] == '\\')
            putchar('\\');
        putchar(sf_text_is_control(value, at) ? '?' : value[at]);
    }
    putchar('"');
}

/* The label "loader" tells apart two loaders of the same stream and rank. */
static void print_value(const metric *m, const json_t *owner, const json_t *rank)
{
    printf("shardfeed_%s{", m->name);
    if (m->of == OF_HOST) {
        print_label("host", stats_text(owner, "name"));
    } else {
        printf("stream=\"%.0f\",", stats_number(owner, "id"));
        print_label("first_shard", stats_text(owner, "first_shard"));
    }
    if (rank)
        printf(",loader=\"%.0f\",rank=\"%.0f\"", stats_number(rank, "id"),
               stats_number(rank, "rank"));
    printf("} %.17g\n", stats_number(rank ? rank : owner, m->key));
}

static void print_head(const char *name, const char *help)
{
    printf("# HELP shardfeed_%s %s\n# TYPE shardfeed_%s %s\n", name, help, name,
           strstr(name, "_total") ? "counter" : "gauge");
}

void stats_print_prometheus(const json_t *status_json)
{
    print_head("up", "Whether a server runs.");
    printf("shardfeed_up %d\n", status_json != NULL);
    for (const metric *m = metrics; status_json && m < metrics + SF_COUNT(metrics); m++) {
        const json_t *owner;
        const json_t *rank;
        print_head(m->name, m->help);
        for (size_t i = 0;
             (owner = stats_item(status_json, m->of == OF_HOST ? "hosts" : "streams", i)); i++) {
            if (m->of != OF_RANK)
                print_value(m, owner, NULL);
            for (size_t n = 0; m->of == OF_RANK && (rank = stats_item(owner, "ranks", n)); n++)
                print_value(m, owner, rank);
        }
    }
}
