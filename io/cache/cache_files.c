#include "io/cache/cache_files.h"

#include "io/base/log.h"

#include <stdlib.h>

typedef enum {
    READ,
    WRITE,
    REMOVE
} task_kind;

typedef struct task {
    sf_link link;
    sf_cache_files *files; /* NULL once the owner has closed */
    sf_thread_pool *threads;
    struct task *next; /* of the same path, which starts when this one is done */
    task_kind kind;
    sf_cache_complaint complaint;
    bool is_done;

    /* These belong to the job until it is done. */
    sf_job job;
    uint8_t *data;
    size_t bytes;
    sf_failure failure;
    const char *folder; /* lies behind the path */
    char path[];
} task;

/* The tasks of all owners, since a stream must find what an earlier one has left to be written or
 * removed. Only the reactor's thread touches the list. */
static sf_link tasks = {&tasks, &tasks};

static bool write_data(FILE *stream, const void *content)
{
    const task *own = content;
    return fwrite(own->data, 1, own->bytes, stream) == own->bytes;
}

static void run(sf_job *job)
{
    task *own = SF_CONTAINER(job, task, job);
    if (own->kind == READ)
        own->data = sf_fs_read_own(own->path, SIZE_MAX, &own->bytes);
    else if (own->kind == WRITE)
        sf_fs_replace_own(own->folder, own->path, write_data, own, &own->failure);
    else
        unlink(own->path);
}

static void drop(task *own)
{
    if (own->files && own->kind != READ)
        own->files->writes--;
    sf_link_remove(&own->link);
    free(own->data);
    free(own);
}

static void on_run(sf_job *job)
{
    task *own = SF_CONTAINER(job, task, job);
    sf_cache_files *files = own->files;
    own->is_done = true;
    if (own->next)
        sf_thread_pool_submit(own->next->threads, &own->next->job);
    if (own->failure.cause && files && own->complaint == SF_CACHE_WARN)
        files->failure = own->failure;
    else if (own->failure.cause)
        sf_log("a file is not kept in the cache: %s", own->failure.text);
    if (own->kind != READ || !files)
        drop(own);
    if (files)
        sf_wake(files->waker);
}

static task *last_unfinished(const char *path)
{
    task *last = NULL;
    SF_LIST_EACH(task, other, &tasks) {
        if (!other->is_done && strcmp(other->path, path) == 0)
            last = other;
    }
    return last;
}

/* Takes over the plan's data. Returns false if there is nothing to do, or memory is short. */
static bool add(sf_cache_files *files, const char *path, const task *plan)
{
    size_t path_bytes = strlen(path) + 1;
    size_t folder_bytes = strlen(files->folder) + 1;
    task *own = *path ? malloc(sizeof *own + path_bytes + folder_bytes) : NULL;
    if (!own) {
        free(plan->data);
        return false;
    }
    *own = *plan;
    own->files = files;
    own->threads = files->threads;
    own->job = (sf_job){.run = run, .done = on_run};
    memcpy(own->path, path, path_bytes);
    own->folder = memcpy(own->path + path_bytes, files->folder, folder_bytes);
    files->writes += own->kind != READ;
    task *previous = last_unfinished(path);
    sf_list_append(&tasks, &own->link);
    if (previous)
        previous->next = own;
    else
        sf_thread_pool_submit(own->threads, &own->job);
    return true;
}

static task *find_read(const sf_cache_files *files, const char *path)
{
    SF_LIST_EACH(task, own, &tasks) {
        if (own->files == files && own->kind == READ && strcmp(own->path, path) == 0)
            return own;
    }
    return NULL;
}

int sf_cache_files_read(sf_cache_files *files, const char *path, uint8_t **data, size_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    task *own = find_read(files, path);
    if (!own)
        return add(files, path, &(task){.kind = READ}) ? SF_PENDING : 0;
    if (!own->is_done)
        return SF_PENDING;
    *data = own->data;
    *bytes = own->bytes;
    own->data = NULL;
    drop(own);
    return 0;
}

void sf_cache_files_put(sf_cache_files *files, const char *path, uint8_t *data, size_t bytes,
                        sf_cache_complaint complaint)
{
    task plan = {.kind = WRITE, .complaint = complaint, .bytes = bytes};
    plan.data = data;
    if (data)
        add(files, path, &plan);
}

void sf_cache_files_write(sf_cache_files *files, const char *path, sf_fs_writer *write,
                          const void *content, sf_cache_complaint complaint)
{
    char *data = NULL;
    size_t bytes = 0;
    FILE *stream = *path ? open_memstream(&data, &bytes) : NULL;
    if (!stream)
        return;
    bool is_whole = write(stream, content);
    if (fclose(stream) == 0 && is_whole)
        sf_cache_files_put(files, path, (uint8_t *)data, bytes, complaint);
    else
        free(data);
}

void sf_cache_files_remove(sf_cache_files *files, const char *path)
{
    add(files, path, &(task){.kind = REMOVE});
}

void sf_cache_files_close(sf_cache_files *files)
{
    SF_LIST_EACH(task, own, &tasks) {
        if (own->files != files)
            continue;
        own->files = NULL;
        if (own->is_done)
            drop(own);
    }
    files->writes = 0;
}
