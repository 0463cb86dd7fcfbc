#include "bindings/cli/state_file.h"

#include "bindings/cli/commands.h"
#include "runtime/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Several times a state with the most lanes. */
#define MOST_BYTES (8 * SF_MIB)

/* A state is ASCII, so UTF-16 with a byte order mark only needs its zeros taken out. */
static void narrow_utf16(state_file *file)
{
    if (file->bytes < 2 ||
        (memcmp(file->json, "\xff\xfe", 2) != 0 && memcmp(file->json, "\xfe\xff", 2) != 0))
        return;
    size_t kept = 0;
    for (size_t i = 2; i < file->bytes; i++) {
        if (file->json[i])
            file->json[kept++] = file->json[i];
    }
    file->bytes = kept;
}

int state_file_read(state_file *file, uint64_t *epoch)
{
    file->json = malloc(MOST_BYTES);
    FILE *stream = file->json ? fopen(file->path, "rbe") : NULL;
    if (stream)
        file->bytes = fread(file->json, 1, MOST_BYTES, stream);
    int number = !stream || ferror(stream) ? errno : 0;
    if (stream)
        fclose(stream);
    if (!stream || number)
        return complain(EXIT_FAILURE, "cannot read %s: %s", file->path, strerror(number));
    narrow_utf16(file);
    sf_failure failure;
    if (sf_state_epoch(file->json, file->bytes, epoch, &failure) < 0)
        return complain(EXIT_USAGE, "%s: %s", file->path, failure.text);
    return 0;
}

int state_file_load(const state_file *file, sf_feed *feed)
{
    sf_error err;
    int rc;
    while ((rc = sf_feed_load_state(feed, file->json, file->bytes, WAIT_MS, &err)) == SF_ETIMEOUT) {
    }
    return rc < 0 ? complain_of(&err) : 0;
}

/* Returns false with errno set. */
static bool write_line(const char *path, const char *text)
{
    FILE *stream = fopen(path, "we");
    if (!stream)
        return false;
    bool written = fprintf(stream, "%s\n", text) >= 0 && fflush(stream) == 0 &&
                   (fsync(fileno(stream)) == 0 || errno == EINVAL);
    return fclose(stream) == 0 && written;
}

static bool replace(const char *path, const char *text)
{
    /* A link or a device, such as /dev/stdout, has to stay what it is. */
    struct stat info;
    if (lstat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return write_line(path, text);
    char *partial;
    if (asprintf(&partial, "%s.%d.partial", path, (int)getpid()) < 0)
        return false;
    bool replaced = write_line(partial, text) && rename(partial, path) == 0;
    int number = errno;
    if (!replaced)
        unlink(partial);
    free(partial);
    errno = number;
    return replaced;
}

int state_file_save(const char *path, sf_feed *feed)
{
    char *json;
    sf_error err;
    int rc;
    while ((rc = sf_feed_save_state(feed, WAIT_MS, &json, &err)) == SF_ETIMEOUT) {
    }
    if (rc < 0)
        return complain_of(&err);
    int status = replace(path, json)
                     ? 0
                     : complain(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
    free(json);
    return status;
}
