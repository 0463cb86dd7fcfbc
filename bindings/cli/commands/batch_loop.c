#include "bindings/cli/commands/batch_loop.h"

#include "bindings/c/feed.h"
#include "bindings/c/handles.h"
#include "bindings/cli/commands/state_file.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/progress.h"
#include "bindings/cli/common/settings_flags.h"
#include "runtime/client/ranks.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct {
    cli_settings parsed;
    uint64_t epoch, epochs, limit;
    state_file state;
    const char *save_path;
} loop_options;

static int parse(const batch_loop *job, int argc, char **argv, loop_options *options)
{
    const flag flags[] = {
        {"--epoch", FLAG_U64, &options->epoch, "N", "the first to read (0)", false},
        {"--epochs", FLAG_U64, &options->epochs, "N", "how many to read (1)", true},
        {"--limit", FLAG_U64, &options->limit, "N", "stop after so many samples", true},
        {"--state", FLAG_PATH, &options->state.path, "FILE", "continue from this state", false},
        {"--save-state", FLAG_PATH, &options->save_path, "FILE", "write the state at the end",
         false},
        {0},
    };
    command_line line = job->line;
    line.tables[1] = flags;
    int status = cli_settings_parse(
        &options->parsed, line, SETTINGS_ACCESS | SETTINGS_FIELDS | SETTINGS_RANK | SETTINGS_ORDER,
        argc, argv);
    if (status != FLAGS_PARSED)
        return status;
    if (options->state.path && options->epoch)
        return report(EXIT_USAGE, "--state has an epoch of its own, so leave out --epoch");
    if (options->state.path && (status = state_file_read(&options->state, &options->epoch)) != 0)
        return status;
    options->parsed.settings.end_epoch =
        options->epoch + sf_min(options->epochs, UINT64_MAX - options->epoch);
    return FLAGS_PARSED;
}

static bool warn(const char *warning)
{
    if (warning)
        report(0, "warning: %s", warning);
    return true;
}

static int check_fields(const sf_strings *fields, const sf_batch *batch, size_t sample)
{
    if (fields->count > 0 && !sf_unpacked_is_row(&batch->unpacked.samples[sample]))
        return report(EXIT_USAGE, "--fields selects from rows, and these shards are tars; see "
                                  "--require, and --field of cat");
    for (size_t i = 0; i < fields->count; i++) {
        if (!sf_batch_find(batch, sample, fields->items[i]).data)
            return report(EXIT_FAILURE,
                          "sample '%s' has no field '%s'; shardfeed info lists the fields, and "
                          "--require skips such samples",
                          sf_batch_key(batch, sample), fields->items[i]);
    }
    return 0;
}

static int read_batches(const batch_loop *job, const loop_options *options, sf_feed *feed)
{
    /* The progress bar would mix with output on the terminal. Output to a pipe may end up there
     * too, as with head. */
    struct stat out;
    bool shows_progress = job->is_silent || (fstat(STDOUT_FILENO, &out) == 0 &&
                                             !isatty(STDOUT_FILENO) && !S_ISFIFO(out.st_mode));
    int status = 0;
    for (uint64_t left = options->limit; status == 0 && left > 0;) {
        if (shows_progress)
            progress_show("reading", options->limit - left,
                          options->limit == UINT64_MAX ? 0 : options->limit, "samples");
        if (sf_feed_epoch(feed) >= options->parsed.settings.end_epoch)
            break;
        sf_batch *batch;
        sf_error err;
        int rc = sf_feed_next(feed, FEED_WAIT_MS, &batch, &err);
        for (const char *warning; (warning = sf_feed_warning(feed));)
            warn(warning);
        if (rc == SF_ETIMEOUT)
            fflush(stdout);
        else if (rc < 0)
            return report_error(&err);
        size_t count = batch ? sf_batch_size(batch) : 0;
        if (!options->save_path) /* a state can only be saved after a whole batch */
            count = sf_min(count, left);
        left -= sf_min(left, count);
        for (size_t i = 0; i < count && status == 0; i++) {
            status = check_fields(&options->parsed.fields, batch, i);
            status = status ? status : job->each(job->state, batch, i);
        }
        sf_batch_release(batch);
        status = status ? status : check_stdout();
    }
    return status;
}

/* A user who forgets that the shell is inside a job would take one rank's slice for the whole
 * dataset. */
static void report_detected_rank(const sf_settings *settings)
{
    uint32_t rank;
    uint32_t world_size;
    if (!settings->world_size && sf_detect_rank(&rank, &world_size, NULL) == 0 && world_size > 1)
        report(0,
               "reading as rank %" PRIu32 " of %" PRIu32
               ", as the environment says; --world-size 1 reads all",
               rank, world_size);
}

static int read_all(const batch_loop *job, const loop_options *options)
{
    char program[PATH_MAX] = {0};
    sf_settings settings = options->parsed.settings;
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        settings.server_program = program;
    bool is_free = job->needed_field && !settings.field_count && !settings.on_error;
    const char *needed = is_free ? job->needed_field(job->state) : NULL;
    if (needed) {
        settings.fields = &needed;
        settings.field_count = 1;
    }
    report_detected_rank(&settings);
    sf_feed *feed;
    sf_error err;
    int status =
        sf_feed_open_with_callback(&settings, (sf_token_settings){0}, warn, &feed, &err) < 0 ||
                sf_feed_seek(feed, options->epoch, 0, &err) < 0
            ? report_error(&err)
            : 0;
    if (status == 0 && options->state.path)
        status = state_file_load(&options->state, feed);
    if (status == 0)
        status = read_batches(job, options, feed);
    progress_clear();
    sf_stats stats = {.struct_size = sizeof stats};
    if (status == 0 && settings.on_error && sf_feed_stats(feed, &stats, NULL) == 0 && stats.skipped)
        report(0, "skipped %" PRIu64 " samples", stats.skipped);
    if (status == 0 && job->finish)
        status = job->finish(job->state, feed);
    fflush(stdout);
    status = status ? status : check_stdout();
    if (status == 0 && options->save_path)
        status = state_file_save(options->save_path, feed);
    sf_feed_close(feed);
    return status;
}

int batch_loop_run(const batch_loop *job, int argc, char **argv)
{
    loop_options options = {
        .parsed.settings.batch_size = job->batch_size, .epochs = 1, .limit = UINT64_MAX};
    int status = parse(job, argc, argv, &options);
    if (status == FLAGS_PARSED)
        status = read_all(job, &options);
    free(options.state.json);
    cli_settings_free(&options.parsed);
    return status;
}
