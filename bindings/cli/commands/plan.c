/* shardfeed plan. It reads the shards' sizes and the first few samples, or the index, and asks the
 * server's own rules which lanes each machine would read. */
#include "bindings/cli/commands.h"
#include "bindings/cli/local_io.h"
#include "bindings/cli/progress.h"
#include "bindings/cli/settings_flags.h"
#include "runtime/server/pump.h"
#include "runtime/server/report/warnings.h"

#include <inttypes.h>
#include <jansson.h>

typedef struct {
    uint32_t machines, ranks; /* ranks on each */
    bool json;
} job_shape;

/* For one epoch. */
typedef struct {
    uint32_t lanes; /* that it reads whole */
    double bytes, requests;
} machine_load;

typedef struct {
    uint64_t samples, steps;
    bool estimated;
    machine_load most;
    double all_bytes, epoch_bytes;
    uint64_t memory_bytes;
    json_t *warnings;
} forecast;

static void add_warning(void *warnings, const char *text)
{
    json_array_append_new(warnings, json_string(text));
}

static machine_load load_of(const sf_mix_source *source, const sf_split *splits, uint32_t ranks,
                            const forecast *plan)
{
    const sf_order *order = &source->order;
    double single_share = source->by_sample ? (double)ranks / splits->world_size : 0;
    machine_load load = {0};
    uint32_t lanes = (uint32_t)sf_min(order->lanes, order->pieces);
    for (uint32_t turn = 0; !source->by_sample && turn < lanes; turn++) {
        bool whole = sf_lane_is_owned(source, splits, ranks, turn);
        load.lanes += whole;
        for (uint32_t i = 0; !whole && i < ranks; i++)
            single_share += sf_split_share(&splits[i], turn, order->lanes, 0) / lanes;
    }
    load.bytes = single_share * plan->epoch_bytes;
    load.requests = single_share * (double)plan->samples;
    if (load.lanes == 0)
        return load;

    uint64_t own_bytes = sf_max(sf_mix_source_mean_bytes(source), 1);
    double stored_share = (double)order->total_bytes / (double)source->likely_bytes;
    double windows = plan->epoch_bytes / stored_share * load.lanes / lanes / (double)own_bytes;
    bool overlaps =
        !source->dataset->counts.knows_spans && source->likely_bytes == order->total_bytes;
    uint64_t overlap = overlaps ? sf_mix_source_overlap_bytes(source, own_bytes) : 0;
    load.bytes += windows * (double)(own_bytes + overlap) * stored_share;
    load.requests +=
        windows * (double)sf_load_part_count(own_bytes, sf_mix_source_request_bytes(source));
    return load;
}

static void count_samples(const sf_stream *stream, const sf_split *split, forecast *plan)
{
    const sf_dataset *dataset = stream->datasets;
    uint64_t stored = dataset->index_reader ? sf_index_reader_samples(dataset->index_reader)
                                            : dataset->given.stated_samples;
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    plan->estimated = !epoch_size && (!stored || *dataset->spec->requirement);
    if (!stored)
        stored =
            sf_max(stream->sources->likely_bytes / sf_mix_source_sample_bytes(stream->sources), 1);
    plan->samples = epoch_size ? epoch_size : stored;
    plan->epoch_bytes =
        (double)dataset->discovery.total_bytes * (double)plan->samples / (double)stored;
    plan->steps = sf_split_steps(split, plan->samples);
}

static void find_waste(const sf_stream *stream, const job_shape *shape, const sf_split *split,
                       forecast *plan)
{
    char text[300];
    sf_warn_of_machines(stream, split, shape->machines, add_warning, plan->warnings);
    uint64_t memory = stream->open.stream.memory_bytes;
    if (memory && memory < plan->memory_bytes / 2) {
        snprintf(text, sizeof text,
                 "--memory cannot hold a window of each lane, so samples are fetched one by one; "
                 "%" PRIu64 "MiB would take far fewer requests",
                 plan->memory_bytes / SF_MIB + 1);
        add_warning(plan->warnings, text);
    }
    if (!sf_url_is_file(stream->datasets->shard_files->location) &&
        plan->most.bytes < plan->most.requests * (double)(256 * SF_KIB)) {
        snprintf(text, sizeof text,
                 "a request brings only %.0f kB, which is slow and costly on most hosts; use "
                 "shuffle=true with larger pieces, or more lanes than machines",
                 plan->most.bytes / plan->most.requests / 1e3);
        add_warning(plan->warnings, text);
    }
    if (plan->steps == 0)
        add_warning(plan->warnings,
                    "--tail drop leaves no step: an epoch is smaller than a global batch");
}

static bool predict(const sf_stream *stream, const job_shape *shape, forecast *plan)
{
    const sf_mix_source *source = stream->sources;
    const sf_split *first = &stream->open.feed.split;
    sf_split *splits = calloc(shape->ranks, sizeof *splits);
    if (!splits)
        return false;
    count_samples(stream, first, plan);
    for (uint32_t machine = 0; machine < shape->machines; machine++) {
        for (uint32_t i = 0; i < shape->ranks; i++) {
            splits[i] = *first;
            splits[i].rank = machine * shape->ranks + i;
        }
        machine_load load = load_of(source, splits, shape->ranks, plan);
        plan->all_bytes += load.bytes;
        plan->most = load.bytes > plan->most.bytes ? load : plan->most;
    }
    free(splits);
    uint64_t lanes_bytes =
        plan->most.lanes ? plan->most.lanes * sf_mix_source_typical_bytes(source) : 0;
    plan->memory_bytes =
        sf_budget_recommended_bytes(lanes_bytes, (uint64_t)3 * shape->ranks * first->batch_size *
                                                     sf_mix_source_sample_bytes(source));
    find_waste(stream, shape, first, plan);
    return true;
}

static void print_json(const sf_stream *stream, const forecast *plan)
{
    const sf_order *order = &stream->sources->order;
    const struct {
        const char *key;
        double value;
    } numbers[] = {
        {"shards", stream->open.stream.shards},
        {"dataset_bytes", (double)stream->identity.total_bytes},
        {"samples", (double)plan->samples},
        {"steps", (double)plan->steps},
        {"pieces", (double)order->pieces},
        {"piece_size", (double)order->piece_bytes},
        {"lanes", order->lanes},
        {"lanes_per_node", plan->most.lanes},
        {"bytes_per_node", plan->most.bytes},
        {"requests_per_node", plan->most.requests},
        {"bytes_of_all_nodes", plan->all_bytes},
        {"memory_per_node", (double)plan->memory_bytes},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < SF_COUNT(numbers); i++)
        json_object_set_new(object, numbers[i].key, json_integer((json_int_t)numbers[i].value));
    json_object_set_new(object, "estimated", json_boolean(plan->estimated));
    json_object_set(object, "warnings", plan->warnings);
    json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
}

static void print_text(const sf_stream *stream, const forecast *plan)
{
    const sf_order *order = &stream->sources->order;
    const char *about = plan->estimated ? "about " : "";
    printf("dataset    %" PRIu32 " shards, %.2f GB\n", stream->open.stream.shards,
           (double)stream->identity.total_bytes / 1e9);
    printf("epoch      %s%" PRIu64 " samples, %s%" PRIu64 " steps\n", about, plan->samples, about,
           plan->steps);
    printf("order      %" PRIu64 " pieces in %" PRIu32 " lanes\n", order->pieces, order->lanes);
    printf("each node  up to %" PRIu32 " whole lanes, %.2f GB and %.0f requests an epoch\n",
           plan->most.lanes, plan->most.bytes / 1e9, plan->most.requests);
    printf("all nodes  %.2f GB an epoch, %.2f times its samples\n", plan->all_bytes / 1e9,
           plan->all_bytes / plan->epoch_bytes);
    printf("memory     %" PRIu64 " MiB a node\n", plan->memory_bytes / SF_MIB + 1);
    for (size_t i = 0; i < json_array_size(plan->warnings); i++)
        printf("warning: %s\n", json_string_value(json_array_get(plan->warnings, i)));
}

static int show(direct *io, const job_shape *shape, sf_failure *failure)
{
    sf_stream *stream;
    int rc = sf_stream_open(&io->open, io->reactor, io->pool, sf_pump, &stream, failure);
    if (rc < 0)
        return rc;
    while (!stream->ready && !stream->failure.cause)
        direct_wait_for_discovery(io, stream->datasets);
    progress_clear();
    forecast plan = {.warnings = json_array()};
    *failure = stream->failure;
    rc = stream->failure.cause;
    if (rc == 0 && stream->datasets->discovery.has_pipes)
        rc = sf_fail(failure, SF_CAUSE_SETTING,
                     "a plan needs the shards' sizes, and a pipe has none");
    if (rc == 0 && !predict(stream, shape, &plan))
        rc = sf_fail_memory(failure);
    if (rc == 0)
        (shape->json ? print_json : print_text)(stream, &plan);
    json_decref(plan.warnings);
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
    cli_request r = {.settings.batch_size = 64};
    int status = request_parse(&r, line, REQUEST_ACCESS | REQUEST_ORDER, argc, argv);
    if (status == FLAGS_PARSED) {
        r.settings.world_size =
            (uint32_t)sf_min((uint64_t)shape.machines * shape.ranks, UINT32_MAX);
        direct io;
        sf_failure failure;
        int rc = direct_open(&io, &r.settings, &failure);
        if (rc == 0)
            rc = show(&io, &shape, &failure);
        direct_close(&io);
        status = rc < 0 ? complain_of_failure(&failure) : 0;
    }
    request_free(&r);
    return status;
}
