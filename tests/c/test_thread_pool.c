#include "io/reactor/thread_pool.h"
#include "tests/c/support.h"

typedef struct {
    sf_job job;
    int runs, dones;
    bool cancelled;
} task;

static int finished;

static void run(sf_job *job)
{
    SF_CONTAINER(job, task, job)->runs++;
}

static void done(sf_job *job)
{
    SF_CONTAINER(job, task, job)->dones++;
    finished++;
}

static void jobs_run_once_and_cancelled_ones_are_never_done(void **state)
{
    (void)state;
    static task tasks[3000];
    sf_reactor *reactor;
    sf_failure failure;
    rng random = {1};
    int expected = 0;
    assert_int_equal(sf_reactor_open(SF_REACTOR_ANY, &reactor, &failure), 0);
    sf_thread_pool *thread_pool = sf_thread_pool_open(reactor, 3);
    for (size_t i = 0; i < SF_COUNT(tasks); i++) {
        tasks[i].job = (sf_job){.run = run, .done = done, .deadline_ms = rng_below(&random, 9)};
        sf_thread_pool_submit(thread_pool, &tasks[i].job);
        task *victim = &tasks[i - rng_below(&random, sf_min(i, 5) + 1)];
        expected++;
        if (rng_one_in(&random, 3) && !victim->cancelled) {
            sf_thread_pool_cancel(thread_pool, &victim->job);
            victim->cancelled = true;
            expected--;
        }
    }
    while (finished < expected)
        sf_reactor_run_once(reactor);
    for (const task *each = tasks; each < tasks + SF_COUNT(tasks); each++)
        assert_true(each->cancelled ? each->runs <= 1 && each->dones == 0
                                    : each->runs == 1 && each->dones == 1);
    sf_thread_pool_close(thread_pool);
    sf_reactor_close(reactor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_once_and_cancelled_ones_are_never_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
