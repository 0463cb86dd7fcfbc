#include "bindings/cli/pack/command.h"

#include "bindings/cli/common/flags.h"
#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/pack/gathered.h"
#include "bindings/cli/pack/streamed.h"
#include "io/locations/location.h"
#include "io/locations/pattern.h"

#include <inttypes.h>
#include <signal.h>

typedef struct {
    sf_strings inputs;
    const char *pattern;
    pack_options options;
    bool overwrites, json;
    pack_output output;
    pack_writer writer;
    pack_summary summary;
} pack_job;

static bool reads_stdin(const pack_job *job)
{
    return strcmp(job->inputs.items[0], "-") == 0;
}

/* The other commands need their patterns quoted, so users quote them here too. An input that is no
 * existing file is therefore expanded as a pattern. */
static int gather(pack_job *job, sf_failure *failure)
{
    sf_strings paths = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < job->inputs.count; i++) {
        const char *input = job->inputs.items[i];
        if (access(input, F_OK) < 0)
            rc = sf_pattern_expand_braces(input, &paths, failure);
        else if (!sf_strings_adopt(&paths, strdup(input)))
            rc = sf_fail_memory(failure);
    }
    if (rc == 0)
        rc = pack_gathered(&job->writer, &paths, job->options, &job->summary, failure);
    sf_strings_free(&paths);
    return rc;
}

static int write_shards(pack_job *job, sf_failure *failure)
{
    int rc = reads_stdin(job) ? pack_streamed(&job->writer, STDIN_FILENO, &job->summary, failure)
                              : gather(job, failure);
    sf_failure second_failure;
    int finish_rc = pack_writer_finish(&job->writer, rc < 0 ? &second_failure : failure);
    if (pack_check_interrupt(failure) < 0)
        return SF_CAUSE_SYSTEM;
    if (rc == 0 && job->writer.samples == 0)
        return sf_fail(
            failure, SF_CAUSE_DATA,
            "there is no sample; its files need names such as 001.jpg, outside of hidden folders");
    return rc < 0 ? rc : finish_rc;
}

static bool print_json(const pack_job *job, const char *urls, const char *index)
{
    json_t *classes = json_array();
    for (size_t i = 0; i < job->summary.classes.count; i++)
        json_array_append_new(classes, sf_json_text(job->summary.classes.items[i]));
    return json_print_line(json_pack("{so so sI sI sI so}", "urls", sf_json_text(urls), "index",
                                     sf_json_text(index), "shards", (json_int_t)job->writer.shards,
                                     "samples", (json_int_t)job->writer.samples, "left_out",
                                     (json_int_t)job->summary.left_out.count, "classes", classes));
}

static int print_result(const pack_job *job)
{
    const pack_writer *writer = &job->writer;
    pack_path index = pack_output_index(&job->output, PACK_FINAL);
    char *urls = pack_output_urls(&job->output, PACK_FINAL, writer->shards);
    pack_summary_print(&job->summary);
    report(0, "%" PRIu64 " samples with %" PRIu64 " fields in %" PRIu32 " shards, and the index %s",
           writer->samples, writer->files, writer->shards, index.text);
    bool printed = urls && (!job->json || print_json(job, urls, index.text));
    if (printed && !job->json)
        puts(urls);
    free(urls);
    return printed ? 0 : report(EXIT_FAILURE, "out of memory");
}

static int run(pack_job *job)
{
    if (job->inputs.count == 0 || !job->pattern)
        return report(EXIT_USAGE, "name what to pack, and the shards with -o 'train-%%06d.tar'");
    for (size_t i = 0; i < job->inputs.count; i++) {
        char *path = sf_path_expand_home(job->inputs.items[i]);
        if (!path)
            return report(EXIT_FAILURE, "out of memory");
        free(job->inputs.items[i]);
        job->inputs.items[i] = path;
    }
    const pack_options *options = &job->options;
    if (reads_stdin(job) && (job->inputs.count > 1 || options->seed != PACK_NO_SEED ||
                             options->adds_classes || options->splits_at_last_dot))
        return report(
            EXIT_USAGE,
            "- is packed as it comes: alone, and without --seed, --classes or --last-dot");
    /* SA_RESTART is left out, so that a signal also ends a blocking read of the input. */
    const struct sigaction action = {.sa_handler = pack_interrupt};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN);
    sf_failure failure;
    if (pack_output_open(&job->output, job->pattern, job->overwrites, &failure) < 0)
        return report_failure(&failure);
    int rc = write_shards(job, &failure);
    if (rc == 0)
        rc =
            pack_output_make_index(&job->output, job->writer.shards, job->writer.samples, &failure);
    if (rc == 0 && (rc = pack_check_interrupt(&failure)) == 0)
        rc = pack_output_publish(&job->output, job->writer.shards, &failure);
    pack_output_close(&job->output);
    failure.error_class = SF_CLASS_NONE; /* the advice on damaged shards is for loaders */
    return rc < 0 ? report_failure(&failure) : print_result(job);
}

int command_pack(int argc, char **argv)
{
    pack_job job = {.options.seed = PACK_NO_SEED,
                    .writer = {.output = &job.output, .max_samples = UINT64_MAX}};
    const flag flags[] = {
        {"-o", FLAG_PATH, &job.pattern, "PATTERN", "such as train-%06d.tar; .tar.zst compresses",
         false},
        {"--output", FLAG_PATH, &job.pattern, "PATTERN", "the same", false},
        {"--shard-size", FLAG_SIZE, &job.writer.max_bytes, "SIZE",
         "a shard ends past this, before compression (256MiB)", true},
        {"--shard-samples", FLAG_U64, &job.writer.max_samples, "N", "or after so many samples",
         true},
        {"--seed", FLAG_U64, &job.options.seed, "N",
         "store the samples shuffled, not sorted by key", false},
        {"--classes", FLAG_SWITCH, &job.options.adds_classes, NULL,
         "add a field cls: the number of the sample's top folder", false},
        {"--last-dot", FLAG_SWITCH, &job.options.splits_at_last_dot, NULL,
         "end keys at the last dot: cat.1.jpg becomes cat_1.jpg", false},
        {"--overwrite", FLAG_SWITCH, &job.overwrites, NULL,
         "replace all earlier shards of that pattern", false},
        {"--json", FLAG_SWITCH, &job.json, NULL, "print one JSON object", false},
        {0},
    };
    const command_line line = {
        "pack [FLAGS] FOLDERS|TARS|-... -o PATTERN",
        "Gather files into samples by their names, and write shards and their index. - is a tar on "
        "stdin whose samples are whole. Prints the pattern for a loader.",
        "pack photos --classes -o 'shards/train-%06d.tar'",
        {flags}};
    int status = flags_parse(&line, argc, argv, &job.inputs);
    job.writer.max_bytes = job.writer.max_bytes ? job.writer.max_bytes : 256 * SF_MIB;
    if (status == FLAGS_PARSED)
        status = run(&job);
    sf_strings_free(&job.summary.classes);
    sf_strings_free(&job.inputs);
    return status;
}
