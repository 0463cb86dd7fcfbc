#include "io/cache/cache_files.h"

#include <errno.h>
#include <stdlib.h>

typedef enum {
    READ,
    WRITE,
    REMOVE
} task_kind;

typedef struct sf_file_task {
    struct sf_file_task *next;
    sf_cache_files *files;
    task_kind kind;
    bool is_started, is_done, is_quiet;

    /* These belong to the job until it is done. */
    sf_job job;
    bool has_run;
    char *data;
    size_t bytes;
    sf_failure failure;
    char path[];
} task;

void sf_cache_file_store(const char *folder, const char *path, sf_fs_writer *write,
                         const void *content, sf_failure *failure)
{
    if (!*path)
        return;
    if (sf_fs_make_folder(folder))
        sf_fs_replace_own(path, write, content, failure);
    else
        sf_failure_set_errno(failure, errno, "cannot make the folder %s", folder);
}

static bool write_data(FILE *stream, const void *content)
{
    const task *own = content;
    return fwrite(own->data, 1, own->bytes, stream) == own->bytes;
}

static void run(sf_job *job)
{
    task *own = SF_CONTAINER(job, task, job);
    if (own->kind == READ)
        own->data = (char *)sf_fs_read_own(own->path, SIZE_MAX, &own->bytes);
    else if (own->kind == WRITE)
        sf_cache_file_store(own->files->folder, own->path, write_data, own, &own->failure);
    else
        unlink(own->path);
    own->has_run = true;
}

static void drop(task *own)
{
    task **link = &own->files->tasks;
    while (*link != own)
        link = &(*link)->next;
    *link = own->next;
    free(own->data);
    free(own);
}

static void start_next(sf_cache_files *files)
{
    task *own = files->tasks;
    while (own && own->is_done)
        own = own->next;
    if (own && !own->is_started) {
        own->is_started = true;
        sf_thread_pool_submit(files->threads, &own->job);
    }
}

static void on_run(sf_job *job)
{
    task *own = SF_CONTAINER(job, task, job);
    sf_cache_files *files = own->files;
    own->is_done = true;
    if (own->failure.cause && !own->is_quiet)
        files->failure = own->failure;
    if (own->kind != READ)
        drop(own);
    start_next(files);
    sf_wake(files->waker);
}

/* Takes over `data`. Returns false if there is nothing to do, or memory is short. */
static bool add(sf_cache_files *files, task_kind kind, const char *path, char *data, size_t bytes)
{
    task *own = *path ? malloc(sizeof *own + strlen(path) + 1) : NULL;
    if (!own) {
        free(data);
        return false;
    }
    *own = (task){.files = files,
                  .kind = kind,
                  .is_quiet = files->is_quiet,
                  .job = {.run = run, .done = on_run},
                  .data = data,
                  .bytes = bytes};
    memcpy(own->path, path, strlen(path) + 1);
    task **link = &files->tasks;
    while (*link)
        link = &(*link)->next;
    *link = own;
    start_next(files);
    return true;
}

int sf_cache_files_read(sf_cache_files *files, const char *path, uint8_t **data, size_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    task *own = files->tasks;
    while (own && (own->kind != READ || strcmp(own->path, path) != 0))
        own = own->next;
    if (!own)
        return add(files, READ, path, NULL, 0) ? SF_PENDING : 0;
    if (!own->is_done)
        return SF_PENDING;
    *data = (uint8_t *)own->data;
    *bytes = own->bytes;
    own->data = NULL;
    drop(own);
    return 0;
}

void sf_cache_files_write(sf_cache_files *files, const char *path, sf_fs_writer *write,
                          const void *content)
{
    char *data = NULL;
    size_t bytes = 0;
    FILE *stream = *path ? open_memstream(&data, &bytes) : NULL;
    if (!stream)
        return;
    bool is_whole = write(stream, content);
    if (fclose(stream) == 0 && is_whole)
        add(files, WRITE, path, data, bytes);
    else
        free(data);
}

void sf_cache_files_remove(sf_cache_files *files, const char *path)
{
    add(files, REMOVE, path, NULL, 0);
}

int sf_cache_files_flush(const sf_cache_files *files)
{
    const task *own = files->tasks;
    while (own && own->kind == READ)
        own = own->next;
    return own ? SF_PENDING : 0;
}

void sf_cache_files_close(sf_cache_files *files)
{
    for (task *own = files->tasks, *next; own; own = next) {
        next = own->next;
        sf_thread_pool_cancel(files->threads, &own->job);
        if (!own->has_run && own->kind != READ)
            run(&own->job);
        free(own->data);
        free(own);
    }
    files->tasks = NULL;
}
