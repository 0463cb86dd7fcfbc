/* bzip2 and lz4. libarchive pulls its input, so each codec has a thread that serves as its
 * stack. That thread runs only while the caller of run() waits for it. */
#include "io/codecs/codec.h"

#include <archive.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

typedef struct {
    sf_codec codec;
    sf_format format;
    pthread_t thread;
    sem_t go, paused;  /* whoever got past one owns all that follows */
    sf_codec_io *io;   /* NULL: leave */
    bool ran_out;      /* of input, for good */
    uint64_t given;    /* bytes of input */
    uint64_t last_set; /* after the last of them that is not zero */
    int result;
    sf_failure failure;
    uint8_t input[64 * SF_KIB]; /* libarchive goes on using a block after the caller has moved on */
} pulling_codec;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0 && errno == EINTR) {
    }
}

static void pause_thread(pulling_codec *self)
{
    sem_post(&self->paused);
    await(&self->go);
}

static la_ssize_t give_input(struct archive *archive, void *user, const void **block)
{
    (void)archive;
    pulling_codec *self = user;
    while (self->io && self->io->in_bytes == 0 && !self->io->is_last)
        pause_thread(self);
    if (!self->io)
        return -1;
    size_t bytes = sf_min(self->io->in_bytes, sizeof self->input);
    if (bytes > 0)
        memcpy(self->input, self->io->in, bytes);
    sf_codec_advance(self->io, bytes, 0);
    size_t set = bytes;
    while (set > 0 && self->input[set - 1] == 0)
        set--;
    self->last_set = set ? self->given + set : self->last_set;
    self->given += bytes;
    self->ran_out = bytes == 0;
    *block = self->input;
    return (la_ssize_t)bytes;
}

static void give_output(pulling_codec *self, const uint8_t *data, size_t bytes)
{
    while (self->io && bytes > 0) {
        size_t fitting = sf_min(bytes, self->io->out_bytes);
        memcpy(self->io->out, data, fitting);
        sf_codec_advance(self->io, 0, fitting);
        sf_codec_count(&self->codec, fitting,
                       false); /* libarchive does not tell where frames end */
        data += fitting;
        bytes -= fitting;
        if (self->io->out_bytes == 0)
            pause_thread(self);
    }
}

/* libarchive takes anything that it does not know after a frame for the end, a damaged frame too.
 */
static int check_rest(pulling_codec *self, struct archive *archive)
{
    uint64_t used = (uint64_t)archive_filter_bytes(archive, -1);
    self->codec.unchecked_bytes = 0;
    const void *block;
    while (self->last_set <= used && give_input(archive, self, &block) > 0) {
    }
    return self->last_set <= used
               ? SF_CODEC_END
               : sf_codec_fail_damaged(self->format, "other bytes follow it", &self->failure);
}

static int decode(pulling_codec *self, struct archive *archive)
{
    int (*support)(struct archive *) = self->format == SF_FORMAT_BZIP2
                                           ? archive_read_support_filter_bzip2
                                           : archive_read_support_filter_lz4;
    /* A warning means that it would run another program. */
    if (support(archive) != ARCHIVE_OK || archive_read_support_format_raw(archive) != ARCHIVE_OK)
        return sf_fail(&self->failure, SF_CAUSE_SYSTEM, "this libarchive was built without %s",
                       sf_format_name(self->format));
    struct archive_entry *entry;
    int code = archive_read_open(archive, self, NULL, give_input, NULL);
    if (code == ARCHIVE_OK)
        code = archive_read_next_header(archive, &entry);
    if (code == ARCHIVE_OK && archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE)
        return sf_codec_fail_damaged(self->format, "its header is invalid", &self->failure);
    while (code == ARCHIVE_OK && self->io) {
        const void *data;
        size_t bytes;
        la_int64_t offset;
        code = archive_read_data_block(archive, &data, &bytes, &offset);
        if (code == ARCHIVE_OK)
            give_output(self, data, bytes);
    }
    if (code == ARCHIVE_EOF)
        return check_rest(self, archive);
    const char *how = archive_error_string(archive);
    return self->ran_out ? sf_codec_fail_truncated(&self->codec, self->format, &self->failure)
                         : sf_codec_fail_damaged(self->format, how ? how : "it cannot be read",
                                                 &self->failure);
}

static void *work(void *user)
{
    pulling_codec *self = user;
    await(&self->go);
    struct archive *archive = archive_read_new();
    self->result = archive ? decode(self, archive) : sf_fail_memory(&self->failure);
    archive_read_free(archive);
    sem_post(&self->paused);
    return NULL;
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    pulling_codec *self = SF_CONTAINER(codec, pulling_codec, codec);
    if (self->result == 0 && io->out_bytes > 0) {
        self->io = io;
        sem_post(&self->go);
        await(&self->paused);
    }
    if (self->result < 0)
        *failure = self->failure;
    return self->result;
}

static void close_codec(sf_codec *codec)
{
    pulling_codec *self = SF_CONTAINER(codec, pulling_codec, codec);
    self->io = NULL;
    sem_post(&self->go);
    pthread_join(self->thread, NULL);
    sem_destroy(&self->go);
    sem_destroy(&self->paused);
    free(self);
}

sf_codec *sf_codec_open_libarchive(sf_format format)
{
    pulling_codec *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->codec = (sf_codec){run, close_codec, 0};
    self->format = format;
    sem_init(&self->go, 0, 0);
    sem_init(&self->paused, 0, 0);
    if (pthread_create(&self->thread, NULL, work, self) == 0)
        return &self->codec;
    free(self);
    return NULL;
}
