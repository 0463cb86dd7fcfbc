#include "runtime/image/decode_pool.h"

#include "runtime/image/decode_context.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct sf_studio {
    sf_image_spec spec;
    pid_t owner;
    uint32_t thread_count;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    sf_link queue; /* commissions with images that have not begun */
    bool is_closing;
    sf_canvas spare; /* for one who waits, where there are no threads */

    pthread_t threads[];
};

/* Lets go of the lock meanwhile. */
static void render_next(sf_studio *studio, sf_commission *commission, sf_canvas *canvas)
{
    size_t index = commission->begun++;
    if (commission->begun == commission->count)
        sf_link_remove(&commission->link);
    pthread_mutex_unlock(&studio->lock);
    sf_picture *picture = &commission->pictures[index];
    sf_failure failure;
    picture->cause =
        sf_canvas_render(canvas, picture->data, picture->bytes, picture->seed,
                         commission->out + index * sf_image_spec_bytes(&studio->spec), &failure);
    if (picture->cause < 0)
        snprintf(picture->reason, sizeof picture->reason, "%.*s", (int)sizeof picture->reason - 1,
                 failure.text);
    pthread_mutex_lock(&studio->lock);
    if (++commission->finished == commission->begun && !sf_link_listed(&commission->link))
        pthread_cond_broadcast(&studio->has_finished);
}

static void *work(void *user)
{
    sf_studio *studio = user;
    sf_canvas canvas = {.spec = &studio->spec};
    pthread_setname_np(pthread_self(), "shardfeed-image");
    pthread_mutex_lock(&studio->lock);
    while (!studio->is_closing || !sf_list_empty(&studio->queue)) {
        if (sf_list_empty(&studio->queue))
            pthread_cond_wait(&studio->has_work, &studio->lock);
        else
            render_next(studio, SF_CONTAINER(studio->queue.next, sf_commission, link), &canvas);
    }
    pthread_mutex_unlock(&studio->lock);
    sf_canvas_clear(&canvas);
    return NULL;
}

int sf_studio_open(const sf_image_spec *spec, uint32_t threads, sf_studio **out,
                   sf_failure *failure)
{
    if (sf_check_range("the number of threads for images", threads, 0, SF_MAX_IMAGE_THREADS,
                       failure))
        return SF_CAUSE_SETTING;
    sf_studio *studio = malloc(sizeof *studio + threads * sizeof(pthread_t));
    if (!studio)
        return sf_fail_memory(failure);
    *studio = (sf_studio){.spec = *spec,
                          .owner = getpid(),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .has_work = PTHREAD_COND_INITIALIZER,
                          .spare.spec = &studio->spec};
    sf_list_init(&studio->queue);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&studio->has_finished, &steady);

    /* Signals are for the program's own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    while (studio->thread_count < threads &&
           !(error = pthread_create(&studio->threads[studio->thread_count], NULL, work, studio)))
        studio->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        sf_studio_close(studio);
        return sf_fail_errno(failure, error, "start threads for images");
    }
    *out = studio;
    return 0;
}

void sf_studio_close(sf_studio *studio)
{
    if (studio && sf_studio_is_own(studio)) {
        pthread_mutex_lock(&studio->lock);
        studio->is_closing = true;
        pthread_cond_broadcast(&studio->has_work);
        pthread_mutex_unlock(&studio->lock);
        for (uint32_t i = 0; i < studio->thread_count; i++)
            pthread_join(studio->threads[i], NULL);
        sf_canvas_clear(&studio->spare);
    }
    free(studio);
}

bool sf_studio_is_own(const sf_studio *studio)
{
    return studio->owner == getpid();
}

sf_commission *sf_commission_new(size_t count, void *out)
{
    sf_commission *commission = calloc(1, sizeof *commission + count * sizeof(sf_picture));
    if (commission) {
        commission->out = out;
        commission->count = count;
    }
    return commission;
}

void sf_studio_submit(sf_studio *studio, sf_commission *commission)
{
    if (commission->count == 0 || studio->thread_count == 0)
        return;
    pthread_mutex_lock(&studio->lock);
    sf_list_append(&studio->queue, &commission->link);
    pthread_cond_broadcast(&studio->has_work);
    pthread_mutex_unlock(&studio->lock);
}

static void render_until(sf_studio *studio, sf_commission *commission, uint64_t deadline_ms)
{
    sf_canvas canvas = studio->spare;
    studio->spare = (sf_canvas){.spec = &studio->spec};
    while (commission->begun < commission->count) {
        render_next(studio, commission, &canvas);
        if (sf_now_ms() >= deadline_ms)
            break;
    }
    sf_canvas_clear(&studio->spare);
    studio->spare = canvas;
}

bool sf_studio_wait(sf_studio *studio, sf_commission *commission, uint32_t timeout_ms)
{
    uint64_t deadline_ms = sf_now_ms() + timeout_ms;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * 1000000)};
    pthread_mutex_lock(&studio->lock);
    if (studio->thread_count == 0)
        render_until(studio, commission, deadline_ms);
    while (commission->finished < commission->count &&
           pthread_cond_timedwait(&studio->has_finished, &studio->lock, &deadline) == 0) {
    }
    bool is_done = commission->finished == commission->count;
    pthread_mutex_unlock(&studio->lock);
    return is_done;
}

void sf_studio_withdraw(sf_studio *studio, sf_commission *commission)
{
    pthread_mutex_lock(&studio->lock);
    sf_link_remove(&commission->link);
    while (commission->finished < commission->begun)
        pthread_cond_wait(&studio->has_finished, &studio->lock);
    pthread_mutex_unlock(&studio->lock);
}
