#include "bindings/cli/commands/cat.h"

#include "bindings/c/handles.h"
#include "bindings/cli/commands/batch_loop.h"
#include "bindings/cli/commands/row_json.h"
#include "bindings/cli/common/messages.h"
#include "io/locations/url.h"

#include <stdio.h>

typedef struct {
    const char *field;
    bool has_written_rows;
} cat_job;

static const char *needed_field(void *state)
{
    return ((const cat_job *)state)->field;
}

/* Bytes are written as they are, and any other value on a line of its own. */
static int write_field(const char *name, const sf_batch *batch, size_t sample)
{
    sf_value value = sf_batch_find_value(batch, sample, name);
    if (value.type == SF_TYPE_MISSING) {
        sf_failure failure; /* only to escape the key as other errors do */
        sf_failure_set(&failure, SF_CAUSE_DATA, "sample '%s' has no field '%s'",
                       sf_batch_key(batch, sample), name);
        return report(EXIT_FAILURE, "%s", failure.text);
    }
    bool is_file = value.type == SF_TYPE_BYTES || value.type == SF_TYPE_MEDIA;
    if (is_file || value.type == SF_TYPE_TEXT)
        fwrite(value.data, 1, value.bytes, stdout);
    else
        row_json_print_value(value);
    if (!is_file)
        putchar('\n');
    return 0;
}

static int write_sample(void *state, const sf_batch *batch, size_t sample)
{
    cat_job *job = state;
    if (job->field)
        return write_field(job->field, batch, sample);
    size_t bytes;
    const void *tar = sf_batch_tar(batch, sample, &bytes);
    if (tar && isatty(STDOUT_FILENO))
        return report(EXIT_USAGE, "a tar is not for a terminal; redirect it, or use --field");
    if (tar) {
        fwrite(tar, 1, bytes, stdout);
    } else {
        row_json_print(batch, sample);
        putchar('\n');
        job->has_written_rows = true;
    }
    return 0;
}

/* A rank may get no sample that would show the format. */
static bool is_named_as_rows(const sf_stream_spec *stream)
{
    return sf_container_has_rows(stream->datasets->container) ||
           sf_container_has_rows(sf_container_of_name(sf_url_file_name(*stream->locations).text));
}

static int end_archive(void *state, sf_feed *feed)
{
    static const char end_blocks[1024];
    const cat_job *job = state;
    if (!job->field && !job->has_written_rows && !is_named_as_rows(&feed->client.open.stream))
        fwrite(end_blocks, 1, sizeof end_blocks, stdout);
    return 0;
}

int command_cat(int argc, char **argv)
{
    cat_job own = {0};
    const flag flags[] = {
        {"--field", FLAG_TEXT, &own.field, "NAME", "write only this field's bytes or value", false},
        {0},
    };
    const batch_loop job = {
        .line = {"cat [FLAGS] URLS...",
                 "Write the samples as a loader would deliver them: those of tars as one tar, and "
                 "rows as JSON Lines. The batch size is 1 unless set.",
                 "cat 'train-{0000..0009}.tar' --limit 100 | tar xv",
                 {flags}},
        .batch_size = 1,
        .needed_field = needed_field,
        .each = write_sample,
        .finish = end_archive,
        .state = &own,
    };
    return batch_loop_run(&job, argc, argv);
}
