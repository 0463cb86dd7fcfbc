#include "bindings/cli/commands/bench.h"

#include "bindings/cli/commands/batch_loop.h"
#include "bindings/cli/common/messages.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    bool json;
    double began_s, first_batch_s;
    uint64_t samples, bytes;
} measurement;

static double now_s(void)
{
    return (double)sf_now_us() / 1e6;
}

static int count_sample(void *state, const sf_batch *batch, size_t sample)
{
    measurement *m = state;
    if (m->samples++ == 0)
        m->first_batch_s = now_s() - m->began_s;
    for (size_t i = 0; i < sf_batch_field_count(batch, sample); i++)
        m->bytes += sf_batch_field(batch, sample, i).bytes;
    return 0;
}

static int print_result(void *state, sf_feed *feed)
{
    const measurement *m = state;
    double seconds = now_s() - m->began_s;
    double samples_per_s = (double)m->samples / seconds;
    double bytes_per_s = (double)m->bytes / seconds;
    sf_stats stats = {.struct_size = sizeof stats};
    sf_error err;
    if (sf_feed_stats(feed, &stats, &err) < 0)
        return report(EXIT_FAILURE, "%s", err.message);
    if (m->json) {
        printf("{\"samples\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.6f, "
               "\"samples_per_second\": %.1f, \"bytes_per_second\": %.0f, "
               "\"first_batch_seconds\": %.6f, \"bytes_fetched\": %" PRIu64
               ", \"bytes_from_cache\": %" PRIu64 ", \"requests\": %" PRIu64
               ", \"retries\": %" PRIu64 ", \"memory_bytes\": %" PRIu64 ", \"io\": \"%s\"}\n",
               m->samples, m->bytes, seconds, samples_per_s, bytes_per_s, m->first_batch_s,
               stats.bytes_fetched, stats.bytes_from_cache, stats.requests, stats.retries,
               stats.memory_bytes, stats.io);
        return 0;
    }
    printf("%" PRIu64 " samples in %.2f s: %.0f samples/s, %.1f MB/s of fields\n", m->samples,
           seconds, samples_per_s, bytes_per_s / 1e6);
    printf("first batch after %.2f s; %" PRIu64 " MiB of shared memory\n", m->first_batch_s,
           stats.memory_bytes / SF_MIB);
    printf("fetched %.1f MB with %s in %" PRIu64 " requests, %" PRIu64 " of them retries\n",
           (double)stats.bytes_fetched / 1e6, stats.io, stats.requests, stats.retries);
    return 0;
}

int command_bench(int argc, char **argv)
{
    measurement m = {.began_s = now_s()};
    const flag flags[] = {
        {"--json", FLAG_SWITCH, &m.json, NULL, "print one JSON object", false},
        {0},
    };
    const batch_loop job = {
        .line =
            {"bench [FLAGS] URLS...",
             "Borrow every batch and drop it, and report the rate, start-up included. The batch "
             "size is 64 unless set.",
             "bench 'http://host/train-{0000..1023}.tar' --max-requests 64",
             {flags}},
        .batch_size = 64,
        .is_silent = true,
        .each = count_sample,
        .finish = print_result,
        .state = &m,
    };
    return batch_loop_run(&job, argc, argv);
}
