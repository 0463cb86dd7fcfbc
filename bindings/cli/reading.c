#include "bindings/cli/reading.h"

#include "bindings/cli/commands.h"
#include "bindings/cli/state_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#define UNSET UINT32_MAX

typedef struct {
    sf_settings settings;
    sf_strings urls, headers, required;
    uint64_t epoch, epochs, limit;
    state_file state;
    const char *save_path;
} request;

static int parse(const reading *job, int argc, char **argv, request *r)
{
    sf_settings *s = &r->settings;
    const flag flags[] = {
        {"--seed", FLAG_U64, &s->seed, "N", "of the shuffle (0)", false},
        {"--epoch", FLAG_U64, &r->epoch, "N", "the first to read (0)", false},
        {"--epochs", FLAG_U64, &r->epochs, "N", "how many to read (1)", true},
        {"--limit", FLAG_U64, &r->limit, "N", "stop after so many samples", true},
        {"--state", FLAG_TEXT, &r->state.path, "FILE", "continue from this state", false},
        {"--save-state", FLAG_TEXT, &r->save_path, "FILE", "write the state at the end", false},
        {"--batch-size", FLAG_U32, &s->batch_size, "N", "samples for each rank and step", true},
        {"--rank", FLAG_U32, &s->rank, "N", "this process's (from torchrun or srun, or 0)", false},
        {"--world-size", FLAG_U32, &s->world_size, "N", "number of ranks (likewise, or 1)", true},
        {"--shuffle", FLAG_CHOICE, &s->shuffle, "true|shards|false", "what is shuffled (true)",
         false},
        {"--lanes", FLAG_U32, &s->lanes, "N", "pieces mixed at once; a power of two (256)", true},
        {"--piece-size", FLAG_SIZE, &s->piece_bytes, "SIZE", "of a piece (auto)", false},
        {"--epoch-size", FLAG_U64, &s->epoch_size, "N", "samples in an epoch (one pass)", true},
        {"--tail", FLAG_CHOICE, &s->tail, "pad|drop|exact", "for a short last batch (pad)", false},
        {"--require", FLAG_TEXTS, &r->required, "'FIELD;OTHER'",
         "skip samples without it; may repeat", false},
        {"--header", FLAG_TEXTS, &r->headers, "'NAME: VALUE'", "for each request; may repeat",
         false},
        {"--max-requests", FLAG_U32, &s->max_requests, "N", "in flight to one host (32)", true},
        {"--memory", FLAG_SIZE, &s->memory_bytes, "SIZE", "for shard bytes (auto)", false},
        {"--stall-timeout", FLAG_SECONDS, &s->stall_timeout_ms, "SECONDS",
         "until a silent request is retried (30)", true},
        {"--retry-timeout", FLAG_SECONDS, &s->retry_timeout_ms, "SECONDS",
         "until a failing request is an error (600)", false},
        {0},
    };
    command_line line = job->line;
    line.more_flags = flags;
    int status = flags_parse(&line, argc, argv, &r->urls);
    if (status != FLAGS_PARSED)
        return status;
    if (r->urls.count == 0)
        return complain(EXIT_USAGE, "no shards are named; usage: shardfeed %s", line.usage);
    if (s->world_size > 1 ? s->rank == UNSET : !s->world_size && s->rank != UNSET)
        return complain(EXIT_USAGE, "--rank and --world-size go together");
    s->rank = s->rank == UNSET ? 0 : s->rank;
    s->urls = (const char *const *)r->urls.items;
    s->url_count = r->urls.count;
    s->headers = (const char *const *)r->headers.items;
    s->header_count = r->headers.count;
    s->required_fields = (const char *const *)r->required.items;
    s->required_field_count = r->required.count;
    if (r->state.path && r->epoch)
        return complain(EXIT_USAGE, "--state has an epoch of its own, so leave out --epoch");
    if (r->state.path && (status = state_file_read(&r->state, &r->epoch)) != 0)
        return status;
    s->end_epoch = r->epoch + sf_min(r->epochs, UINT64_MAX - r->epoch);
    return FLAGS_PARSED;
}

static int check_output(void)
{
    return ferror(stdout) ? complain(EXIT_FAILURE, "cannot write the output: %s", strerror(errno))
                          : 0;
}

static int read_batches(const reading *job, const request *r, sf_feed *feed)
{
    int status = 0;
    for (uint64_t left = r->limit; status == 0 && left > 0;) {
        if (sf_feed_epoch(feed) >= r->settings.end_epoch)
            break;
        sf_batch *batch;
        sf_error err;
        int rc = sf_feed_next(feed, WAIT_MS, &batch, &err);
        for (const char *warning; (warning = sf_feed_warning(feed));)
            complain(0, "warning: %s", warning);
        if (rc == SF_ETIMEOUT)
            fflush(stdout);
        else if (rc < 0)
            return complain_of(&err);
        size_t count = batch ? sf_batch_size(batch) : 0;
        if (!r->save_path) /* a state lies between batches */
            count = sf_min(count, left);
        left -= sf_min(left, count);
        for (size_t i = 0; i < count && status == 0; i++)
            status = job->each(job->state, batch, i);
        sf_batch_release(batch);
        status = status ? status : check_output();
    }
    return status;
}

static int read_all(const reading *job, const request *r)
{
    char program[PATH_MAX] = {0};
    sf_settings settings = r->settings;
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        settings.server_program = program;
    sf_feed *feed;
    sf_error err;
    int status =
        sf_feed_open(&settings, &feed, &err) < 0 || sf_feed_seek(feed, r->epoch, 0, &err) < 0
            ? complain_of(&err)
            : 0;
    if (status == 0 && r->state.path)
        status = state_file_load(&r->state, feed);
    if (status == 0)
        status = read_batches(job, r, feed);
    if (status == 0 && job->finish)
        status = job->finish(job->state, feed);
    fflush(stdout);
    status = status ? status : check_output();
    if (status == 0 && r->save_path)
        status = state_file_save(r->save_path, feed);
    sf_feed_close(feed);
    return status;
}

int reading_run(const reading *job, int argc, char **argv)
{
    request r = {
        .settings = {.struct_size = sizeof r.settings,
                     .batch_size = job->batch_size,
                     .rank = UNSET},
        .epochs = 1,
        .limit = UINT64_MAX,
    };
    int status = parse(job, argc, argv, &r);
    if (status == FLAGS_PARSED)
        status = read_all(job, &r);
    free(r.state.json);
    sf_strings_free(&r.required);
    sf_strings_free(&r.headers);
    sf_strings_free(&r.urls);
    return status;
}
