#include "io/cache/spool_writer.h"

#include <errno.h>

#define MAX_ALL_QUEUED_BYTES (256 * SF_MIB)

typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
} buffer;

struct sf_spool_writer {
    sf_pool_resident resident; /* once it is closed */
    sf_pool *pool;
    sf_waker progressed;
    sf_spool_progress progress;
    buffer waiting;
    bool has_job, is_closed;

    /* These belong to the job while there is one. */
    sf_job job;
    bool has_run;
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
    writer->has_run = true;
}

static void close_file(sf_job *job)
{
    sf_spool_file_close(&SF_CONTAINER(job, sf_spool_writer, job)->file);
}

static void destroy(sf_pool_resident *resident)
{
    sf_spool_writer *writer = SF_CONTAINER(resident, sf_spool_writer, resident);
    sf_link_remove(&resident->link);
    sf_thread_pool_cancel(sf_pool_cache_thread_pool(writer->pool), &writer->job);
    if (writer->file.folder) /* the pool is closing before the job has run */
        sf_spool_file_close(&writer->file);
    drop(writer, &writer->writing);
    free(writer);
}

static void on_closed(sf_job *job)
{
    destroy(&SF_CONTAINER(job, sf_spool_writer, job)->resident);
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

static void take_waiting(sf_spool_writer *writer)
{
    writer->writing = writer->waiting;
    writer->waiting = (buffer){0};
    writer->has_run = false;
}

static void submit(sf_spool_writer *writer)
{
    take_waiting(writer);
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

static void catch_up(sf_spool_writer *writer)
{
    sf_thread_pool_cancel(sf_pool_cache_thread_pool(writer->pool), &writer->job);
    if (writer->has_job && !writer->has_run)
        write_file(&writer->job);
    writer->has_job = false;
    end_write(writer);
    take_waiting(writer);
    write_file(&writer->job);
    end_write(writer);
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
    if (all_queued_bytes > MAX_ALL_QUEUED_BYTES)
        catch_up(writer);
    /* Even a job with nothing to write brings the owner its news from the reactor. */
    if (!writer->has_job)
        submit(writer);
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
    writer->resident.close = destroy;
    sf_list_append(sf_pool_residents(writer->pool), &writer->resident.link);
    drop(writer, &writer->waiting);
    if (!writer->has_job)
        submit(writer);
}

sf_spool_progress sf_spool_writer_progress(const sf_spool_writer *writer)
{
    return writer->progress;
}

const sf_spool_file *sf_spool_writer_file(const sf_spool_writer *writer)
{
    return &writer->file;
}
