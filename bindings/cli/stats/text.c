#include "bindings/cli/stats/text.h"

#include "bindings/cli/stats/values.h"
#include "io/base/text.h"

static void print_host(const json_t *host)
{
    printf("host %s: %.0f of at most %.0f requests in flight", stats_text(host, "name"),
           stats_number(host, "requests_in_flight"), stats_number(host, "request_limit"));
    if (stats_number(host, "paused_seconds") > 0)
        printf("; it has asked for a pause of another %.1f s",
               stats_number(host, "paused_seconds"));
    putchar('\n');
}

static void print_ranks(const json_t *stream)
{
    const json_t *rank;
    const json_t *worst = NULL;
    for (size_t i = 0; (rank = stats_item(stream, "ranks", i)); i++) {
        if (i == 0)
            puts("   rank      pid  epoch     position  samples/s  waited, s  of late  bottleneck");
        printf("  %5.0f %8.0f %6.0f %12.0f %10.0f %10.1f %7.0f%%  %s\n", stats_number(rank, "rank"),
               stats_number(rank, "pid"), stats_number(rank, "epoch"),
               stats_number(rank, "position"), stats_number(rank, "samples_per_second"),
               stats_number(rank, "network_seconds") + stats_number(rank, "worker_seconds"),
               100 * stats_number(rank, "waiting_share"), stats_text(rank, "bottleneck"));
        if (!worst || stats_number(rank, "waiting_share") > stats_number(worst, "waiting_share"))
            worst = rank; /* the other ranks wait for this one */
    }
    printf("  %s\n", worst ? stats_text(worst, "verdict") : "No loader is open.");
}

static void print_stream(const json_t *stream)
{
    char name[2048];
    snprintf(name, sizeof name, "%s", stats_text(stream, "first_shard"));
    sf_text_sanitize(name);
    double fetched = stats_number(stream, "bytes_fetched");
    double cached = stats_number(stream, "bytes_from_cache");
    printf("\n%.0f shards from %s\n", stats_number(stream, "shards"), name);
    printf("  %.1f MB/s, %.2f GB fetched; cache hits %.0f%%; memory %.0f of %.0f MiB\n",
           stats_number(stream, "bytes_per_second") / 1e6, fetched / 1e9,
           cached > 0 ? 100 * cached / (cached + fetched) : 0,
           stats_number(stream, "memory_bytes") / (double)SF_MIB,
           stats_number(stream, "memory_limit_bytes") / (double)SF_MIB);
    printf("  %.0f requests, %.0f retries, %.0f replies of 429 or 503\n",
           stats_number(stream, "requests"), stats_number(stream, "retries"),
           stats_number(stream, "throttled"));
    print_ranks(stream);
}

void stats_print_text(const json_t *status_json)
{
    const json_t *item;
    printf("server %.0f, with %s\n", stats_number(status_json, "server_pid"),
           stats_text(status_json, "io"));
    for (size_t i = 0; (item = stats_item(status_json, "hosts", i)); i++)
        print_host(item);
    for (size_t i = 0; (item = stats_item(status_json, "streams", i)); i++)
        print_stream(item);
}
