#include "bindings/cli/commands/index.h"

#include "bindings/cli/common/index_job.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/settings_flags.h"
#include "io/base/fs.h"
#include "io/index/index_file.h"

#include <inttypes.h>
#include <sys/stat.h>

/* Only an index may be overwritten. Otherwise `shardfeed index -o *.tar` would replace the first
 * shard. */
static int check_output(const char *output)
{
    if (!output)
        return report(EXIT_USAGE, "name the index's file with -o FILE");
    if (strstr(output, "://"))
        return report(EXIT_USAGE, "-o takes a local file; upload it afterwards");
    struct stat info;
    if (stat(output, &info) < 0)
        return 0;
    size_t bytes = 0;
    uint8_t *start =
        S_ISREG(info.st_mode) ? sf_fs_read(output, SF_INDEX_PREAMBLE_BYTES, &bytes) : NULL;
    bool is_other =
        S_ISDIR(info.st_mode) || (start && bytes > 0 && !sf_index_is_meant(start, bytes));
    free(start);
    return is_other ? report(EXIT_USAGE, "%s exists and is no index, so it is left alone", output)
                    : 0;
}

int command_index(int argc, char **argv)
{
    const char *output = NULL;
    const flag flags[] = {
        {"-o", FLAG_PATH, &output, "FILE", "to write", false},
        {"--output", FLAG_PATH, &output, "FILE", "the same", false},
        {0},
    };
    const command_line line = {
        "index [FLAGS] URLS... -o FILE",
        "Scan the shards and write their index. An interrupted run continues. Under torchrun or "
        "srun each process takes a share, and FILE has to be on a shared file system.",
        "index 'http://host/train-{0000..1023}.tar' -o train.index",
        {flags}};
    cli_settings parsed = {.settings.batch_size = 1};
    int status = cli_settings_parse(&parsed, line,
                                    SETTINGS_ACCESS | SETTINGS_RANK | SETTINGS_FILTERS, argc, argv);
    if (status == FLAGS_PARSED && (status = check_output(output)) == 0) {
        sf_failure failure;
        index_size size;
        if (index_job_run(&parsed.settings, output, &size, &failure) < 0)
            status = report_failure(&failure);
        else if (size.shards)
            report(0, "%s: %" PRIu64 " samples in %" PRIu32 " shards", output, size.samples,
                   size.shards);
    }
    cli_settings_free(&parsed);
    return status;
}
