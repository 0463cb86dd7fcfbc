#include "io/cache/spool_writer.h"

#include <errno.h>

#define MAX_ALL_QUEUED_BYTES (256 * SF_MIB)

typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
} buffer;

struct sf_spool_writer {
    sf_pool *pool;
    sf_waker progressed;
    sf_spool_progress progress;
    buffer waiting;
    uint32_t readers;
    bool has_job, is_closed;

    /* These belong to the job while there is one. */
    sf_job job;
    buffer writing;
    sf_spool_file file;
    int error;
    uint64_t free_bytes;
    char folder[];
};

/* Only the reactor's thread touches this. */
static uint64_t all_queued_bytes;

static void drop(sf_spool_writer *writer, buffer *queued)
{
    writer->progress.queued_bytes -= queued->bytes;
    all_queued_bytes -= queued->bytes;
    free(queued->data);
    *queued = (buffer){0};
}

static void write_file(sf_job *job)
{
    sf_spool_writer *writer = SF_CONTAINER(job, sf_spool_writer, job);
    if (!sf_spool_file_write(&writer->file, writer->folder, writer->writing.data,
                             writer->writing.bytes, writer->progress.written_bytes))
        writer->error = errno;
    writer->free_bytes = sf_spool_file_free_bytes(&writer->file);
}

static void close_file(sf_job *job)
{
    sf_spool_file_close(&SF_CONTAINER(job, sf_spool_writer, job)->file);
}

static void on_closed(sf_job *job)
{
    free(SF_CONTAINER(job, sf_spool_writer, job));
}

static void end_write(sf_spool_writer *writer)
{
    sf_spool_progress *progress = &writer->progress;
    progress->error = progress->error ? progress->error : writer->error;
    progress->written_bytes += progress->error ? 0 : writer->writing.bytes;
    progress->free_bytes = writer->free_bytes;
    progress->folder = writer->file.folder ? writer->file.folder : writer->folder;
    drop(writer, &writer->writing);
    if (progress->error)
        drop(writer, &writer->waiting);
}

static void on_written(sf_job *job);

static void submit(sf_spool_writer *writer)
{
    if (writer->has_job || (writer->is_closed && writer->readers > 0))
        return;
    writer->writing = writer->waiting;
    writer->waiting = (buffer){0};
    writer->has_job = true;
    writer->job = writer->is_closed ? (sf_job){.run = close_file, .done = on_closed}
                                    : (sf_job){.run = write_file, .done = on_written};
    sf_thread_pool_submit(sf_pool_cache_thread_pool(writer->pool), &writer->job);
}

static void on_written(sf_job *job)
{
    sf_spool_writer *writer = SF_CONTAINER(job, sf_spool_writer, job);
    writer->has_job = false;
    end_write(writer);
    if (writer->is_closed || writer->waiting.bytes > 0)
        submit(writer);
    if (!writer->is_closed)
        sf_wake(writer->progressed);
}

void sf_spool_writer_append(sf_spool_writer *writer, const uint8_t *data, uint64_t bytes)
{
    buffer *waiting = &writer->waiting;
    if (writer->progress.error || bytes == 0)
        return;
    if (sf_vector_reserve(&waiting->data, &waiting->capacity, waiting->bytes + bytes, 1)) {
        memcpy(waiting->data + waiting->bytes, data, bytes);
        waiting->bytes += bytes;
        writer->progress.queued_bytes += bytes;
        all_queued_bytes += bytes;
    } else {
        writer->progress.error = ENOMEM;
    }
    /* Even a job with nothing to write brings the owner its news from the reactor. */
    submit(writer);
}

bool sf_spool_writers_lag(void)
{
    return all_queued_bytes > MAX_ALL_QUEUED_BYTES;
}

sf_spool_writer *sf_spool_writer_open(sf_pool *pool, const char *folder, sf_waker progressed)
{
    size_t folder_bytes = folder ? strlen(folder) : 0;
    sf_spool_writer *writer = calloc(1, sizeof *writer + folder_bytes + 1);
    if (!writer)
        return NULL;
    writer->pool = pool;
    writer->progressed = progressed;
    memcpy(writer->folder, folder ? folder : "", folder_bytes);
    writer->progress.folder = writer->folder;
    return writer;
}

void sf_spool_writer_close(sf_spool_writer *writer)
{
    writer->is_closed = true;
    drop(writer, &writer->waiting);
    submit(writer);
}

sf_spool_progress sf_spool_writer_progress(const sf_spool_writer *writer)
{
    return writer->progress;
}

const sf_spool_file *sf_spool_writer_lend_file(sf_spool_writer *writer)
{
    writer->readers++;
    return &writer->file;
}

void sf_spool_writer_return_file(sf_spool_writer *writer)
{
    writer->readers--;
    if (writer->is_closed)
        submit(writer);
}
