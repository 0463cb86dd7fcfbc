#include "bindings/cli/commands/cat.h"

#include "bindings/cli/commands/batch_loop.h"
#include "bindings/cli/common/messages.h"

#include <stdio.h>

static int write_sample(void *state, const sf_batch *batch, size_t sample)
{
    const char *name = *(const char **)state;
    sf_field output = {0};
    if (name)
        output = sf_batch_find(batch, sample, name);
    else if (isatty(STDOUT_FILENO))
        return report(EXIT_USAGE, "a tar is not for a terminal; redirect it, or use --field");
    else
        output.data = sf_batch_tar(batch, sample, &output.bytes);
    if (!output.data) {
        sf_failure failure; /* only to escape the key as other errors do */
        sf_failure_set(&failure, SF_CAUSE_DATA, "sample '%s' has no field '%s'",
                       sf_batch_key(batch, sample), name);
        return report(EXIT_FAILURE, "%s", failure.text);
    }
    fwrite(output.data, 1, output.bytes, stdout);
    return 0;
}

static int end_archive(void *state, sf_feed *feed)
{
    (void)feed;
    static const char end_blocks[1024];
    if (!*(const char **)state)
        fwrite(end_blocks, 1, sizeof end_blocks, stdout);
    return 0;
}

int command_cat(int argc, char **argv)
{
    const char *field = NULL;
    const flag flags[] = {
        {"--field", FLAG_TEXT, &field, "NAME", "write only this field's bytes, and no tar", false},
        {0},
    };
    const batch_loop job = {
        .line =
            {"cat [FLAGS] URLS...",
             "Write the samples as one tar, as a loader would deliver them. The batch size is 1 "
             "unless set.",
             "cat 'train-{0000..0009}.tar' --limit 100 | tar xv",
             {flags}},
        .batch_size = 1,
        .each = write_sample,
        .finish = end_archive,
        .state = &field,
    };
    return batch_loop_run(&job, argc, argv);
}
