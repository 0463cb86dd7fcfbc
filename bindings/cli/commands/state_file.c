#include "bindings/cli/commands/state_file.h"

#include "bindings/cli/common/messages.h"
#include "io/base/fs.h"
#include "runtime/client/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file may hold a list with the states of many ranks. */
#define MAX_BYTES (256 * SF_MIB)

int state_file_read(state_file *file, uint64_t *epoch)
{
    file->json = (char *)sf_fs_read(file->path, MAX_BYTES, &file->bytes);
    if (!file->json)
        return report(EXIT_FAILURE, "cannot read %s: %s", file->path, strerror(errno));
    sf_failure failure;
    if (sf_state_epoch(file->json, file->bytes, epoch, &failure) < 0)
        return report(EXIT_USAGE, "%s: %s", file->path, failure.text);
    return 0;
}

int state_file_load(const state_file *file, sf_feed *feed)
{
    sf_error err;
    int rc;
    while ((rc = sf_feed_load_state(feed, file->json, file->bytes, FEED_WAIT_MS, &err)) ==
           SF_ETIMEOUT) {
    }
    return rc < 0 ? report_error(&err) : 0;
}

static bool write_line(FILE *stream, const void *text)
{
    return fprintf(stream, "%s\n", (const char *)text) >= 0;
}

int state_file_save(const char *path, sf_feed *feed)
{
    char *json;
    sf_error err;
    int rc;
    while ((rc = sf_feed_save_state(feed, FEED_WAIT_MS, &json, &err)) == SF_ETIMEOUT) {
    }
    if (rc < 0)
        return report_error(&err);
    sf_failure failure;
    rc = sf_fs_replace(path, write_line, json, &failure);
    free(json);
    return rc < 0 ? report_failure(&failure) : 0;
}
