/* shardfeed plan. It opens a stream, which reads the shards' sizes and the first few samples or the
 * index, and prints that stream's forecast. */
#include "bindings/cli/commands/plan.h"

#include "bindings/cli/common/local_io.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/progress.h"
#include "bindings/cli/common/settings_flags.h"
#include "runtime/server/pump.h"
#include "runtime/server/report/advice.h"
#include "runtime/server/report/forecast.h"
#include "runtime/server/report/warnings.h"

#include <inttypes.h>
#include <jansson.h>

typedef struct {
    uint32_t machines, ranks; /* ranks on each */
    bool json;
} job_shape;

typedef struct {
    sf_forecast as_set;    /* with an exchange only if SHARDFEED_EXCHANGE is set */
    sf_forecast exchanged; /* with one in any case, as in a process group */
    uint32_t lanes_per_rank;
    sf_full_mix full_mix;
    json_t *warnings;
} job_plan;

static bool has_exchange(const sf_stream *stream)
{
    return *stream->open.stream.exchange_folder;
}

static void add_warning(void *warnings, const char *text)
{
    json_array_append_new(warnings, json_string(text));
}

/* With automatic memory, the job's machines are taken to be like this one. */
static void check_memory(const sf_stream *stream, const sf_forecast *plan, json_t *warnings)
{
    uint32_t lanes = plan->busiest.lanes;
    if (lanes == 0)
        return;
    const sf_order *order = &stream->sources->order;
    uint64_t limit = stream->budget.max_bytes;
    const sf_memory_need need = {limit, plan->memory_bytes, plan->batches_bytes,
                                 lanes / (double)sf_min(order->lanes, order->pieces)};
    if (lanes * sf_mix_source_typical_bytes(stream->sources) > limit - limit / 8)
        add_warning(warnings, sf_advise_on_memory(stream, &need).text);
}

static void check_resolves(const job_plan *job)
{
    enum {
        ANONYMOUS_QUOTA = 3000
    };
    char text[400];
    if (job->as_set.resolves <= ANONYMOUS_QUOTA)
        return;
    snprintf(
        text, sizeof text,
        "the nodes share one quota of resolves at the Hub, 3,000 in five minutes without a "
        "token and 5,000 with a free one. They need %.0f, and slow down if those come faster%s",
        job->as_set.resolves,
        job->exchanged.resolves < job->as_set.resolves
            ? "; with an exchange they share their signed URLs"
            : "");
    add_warning(job->warnings, text);
}

static void find_waste(const sf_stream *stream, const job_shape *shape, const sf_forecast *plan,
                       json_t *warnings)
{
    char text[300];
    const sf_split *split = &stream->open.feed.split;
    sf_warn_of_machines(stream, split, shape->machines, has_exchange(stream), add_warning,
                        warnings);
    check_memory(stream, plan, warnings);
    /* In Parquet the size of a request follows from the files' layout, and not from the settings.
     */
    if (!sf_url_is_file(stream->datasets->shard_files->location) &&
        !sf_mix_source_is_parquet(stream->sources) &&
        plan->busiest.bytes < plan->busiest.requests * (double)(256 * SF_KIB)) {
        snprintf(text, sizeof text,
                 "a request brings only %.0f kB, which is slow and costly on most hosts; use "
                 "shuffle=true with larger pieces, or more lanes than machines",
                 plan->busiest.bytes / plan->busiest.requests / 1e3);
        add_warning(warnings, text);
    }
    if (plan->steps == 0)
        add_warning(warnings,
                    "--tail drop leaves no step: an epoch is smaller than a global batch");
    sf_advice advice;
    if (sf_advise_on_mixing(stream, split, shape->machines, &advice))
        add_warning(warnings, advice.text);
}

static void print_json(const sf_stream *stream, const job_plan *job)
{
    const sf_forecast *plan = &job->as_set;
    const sf_order *order = &stream->sources->order;
    const struct {
        const char *key;
        double value;
    } numbers[] = {
        {"shards", stream->open.stream.shards},
        {"dataset_bytes", (double)stream->identity.total_bytes},
        {"samples", (double)plan->samples},
        {"steps", (double)plan->steps},
        {"order", order->settings.version},
        {"pieces", (double)order->pieces},
        {"piece_size", (double)order->piece_bytes},
        {"lanes", order->lanes},
        {"lanes_per_rank", job->lanes_per_rank},
        {"lanes_for_mixed_batches", job->full_mix.lanes},
        {"lanes_per_node", plan->busiest.lanes},
        {"bytes_per_node", plan->busiest.bytes},
        {"requests_per_node", plan->busiest.requests},
        {"bytes_of_all_nodes", plan->all_bytes},
        {"resolves_of_all_nodes", plan->resolves},
        {"memory_per_node", (double)plan->memory_bytes},
        {"bytes_per_node_with_exchange", job->exchanged.busiest.bytes},
        {"requests_per_node_with_exchange", job->exchanged.busiest.requests},
        {"bytes_of_all_nodes_with_exchange", job->exchanged.all_bytes},
        {"resolves_of_all_nodes_with_exchange", job->exchanged.resolves},
        {"memory_per_node_with_exchange", (double)job->exchanged.memory_bytes},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < SF_COUNT(numbers); i++)
        json_object_set_new(object, numbers[i].key, json_integer((json_int_t)numbers[i].value));
    json_object_set_new(object, "estimated", json_boolean(plan->estimated));
    json_object_set(object, "warnings", job->warnings);
    json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
}

static void print_traffic(const sf_forecast *plan)
{
    printf("each node  up to ");
    if (plan->busiest.lanes)
        printf("%" PRIu32 " lanes in memory, ", plan->busiest.lanes);
    printf("%.2f GB and %.0f requests an epoch\n", plan->busiest.bytes / 1e9,
           plan->busiest.requests);
    printf("all nodes  %.2f GB an epoch, %.2f times its samples\n", plan->all_bytes / 1e9,
           plan->all_bytes / (plan->epoch_bytes > 1 ? plan->epoch_bytes : 1));
    if (plan->resolves > 0)
        printf("the Hub    %.0f resolves by all nodes, and again each hour\n", plan->resolves);
    printf("memory     %" PRIu64 " MiB a node\n", plan->memory_bytes / SF_MIB + 1);
}

static void print_text(const sf_stream *stream, const job_plan *job)
{
    const sf_forecast *plan = &job->as_set;
    const sf_order *order = &stream->sources->order;
    const char *about = plan->estimated ? "about " : "";
    printf("dataset    %" PRIu32 " shards, %.2f GB\n", stream->open.stream.shards,
           (double)stream->identity.total_bytes / 1e9);
    printf("epoch      %s%" PRIu64 " samples, %s%" PRIu64 " steps\n", about, plan->samples, about,
           plan->steps);
    printf("order      version %" PRIu32 ", %" PRIu64 " pieces in %" PRIu32 " lanes\n",
           order->settings.version, order->pieces, order->lanes);
    printf("each rank  a batch from about %" PRIu32 " lanes", job->lanes_per_rank);
    if (job->full_mix.lanes_per_rank > job->lanes_per_rank)
        printf("; --lanes %" PRIu32 " gives %" PRIu32, job->full_mix.lanes,
               job->full_mix.lanes_per_rank);
    putchar('\n');
    bool exchange_matters = job->exchanged.busiest.lanes < plan->busiest.lanes ||
                            job->exchanged.resolves < plan->resolves ||
                            job->exchanged.busiest.requests < 0.99 * plan->busiest.requests;
    if (exchange_matters)
        puts("\nwith no exchange:");
    print_traffic(plan);
    if (exchange_matters) {
        puts("\nwith an exchange, through torch.distributed or SHARDFEED_EXCHANGE:");
        print_traffic(&job->exchanged);
    }
    for (size_t i = 0; i < json_array_size(job->warnings); i++)
        printf("%swarning: %s\n", i ? "" : "\n",
               json_string_value(json_array_get(job->warnings, i)));
}

static int print_plan(const sf_stream *stream, const job_shape *shape, sf_failure *failure)
{
    const sf_split *split = &stream->open.feed.split;
    job_plan job = {.lanes_per_rank = sf_lanes_per_rank(stream, split),
                    .full_mix = sf_find_full_mix(stream, split, shape->machines)};
    if (!sf_forecast_make(stream, shape->machines, shape->ranks, has_exchange(stream),
                          &job.as_set) ||
        !sf_forecast_make(stream, shape->machines, shape->ranks, true, &job.exchanged))
        return sf_fail_memory(failure);
    job.warnings = json_array();
    find_waste(stream, shape, &job.as_set, job.warnings);
    check_resolves(&job);
    (shape->json ? print_json : print_text)(stream, &job);
    json_decref(job.warnings);
    return 0;
}

static int show(local_io *io, const job_shape *shape, sf_failure *failure)
{
    sf_stream *stream;
    int rc = sf_stream_open(&io->open, io->reactor, io->pool, sf_pump, &stream, failure);
    if (rc < 0)
        return rc;
    while (!stream->ready && !stream->failure.cause)
        local_io_wait_for_discovery(io, stream->datasets);
    progress_clear();
    *failure = stream->failure;
    rc = stream->failure.cause;
    if (rc == 0 && stream->datasets->discovery.has_pipes)
        rc = sf_fail(failure, SF_CAUSE_SETTING,
                     "a plan needs the shards' sizes, and a pipe has none");
    if (rc == 0)
        rc = print_plan(stream, shape, failure);
    sf_stream_release(stream);
    return rc;
}

int command_plan(int argc, char **argv)
{
    job_shape shape = {.machines = 1, .ranks = 1};
    const flag flags[] = {
        {"--nodes", FLAG_U32, &shape.machines, "N", "machines in the job (1)", true},
        {"--ranks-per-node", FLAG_U32, &shape.ranks, "N", "data-parallel ranks on each (1)", true},
        {"--json", FLAG_SWITCH, &shape.json, NULL, "print one JSON object", false},
        {0},
    };
    const command_line line = {"plan [FLAGS] URLS...",
                               "Show the steps, traffic and memory of a job, and what is wasteful "
                               "in its settings. The batch size is 64 unless set.",
                               "plan 'http://host/train-{0000..1023}.tar' --nodes 16 "
                               "--ranks-per-node 8 --index train.index",
                               {flags}};
    cli_settings parsed = {.settings.batch_size = 64};
    int status = cli_settings_parse(&parsed, line,
                                    SETTINGS_ACCESS | SETTINGS_FIELDS | SETTINGS_ORDER, argc, argv);
    if (status == FLAGS_PARSED) {
        parsed.settings.world_size =
            (uint32_t)sf_min((uint64_t)shape.machines * shape.ranks, UINT32_MAX);
        local_io io;
        sf_failure failure;
        int rc = local_io_open(&io, &parsed.settings, &failure);
        if (rc == 0)
            rc = show(&io, &shape, &failure);
        local_io_close(&io);
        status = rc < 0 ? report_failure(&failure) : 0;
    }
    cli_settings_free(&parsed);
    return status;
}
