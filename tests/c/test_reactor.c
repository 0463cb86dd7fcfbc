/* Run once for each kind of reactor, which SHARDFEED_IO names. */
#include "io/reactor/reactor.h"
#include "tests/c/support.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    MESON_SKIP = 77
};

static sf_reactor_kind kind;
static sf_reactor *reactor;
static int near_fd, far_fd; /* the ends of a socket pair */
static unsigned callbacks;

/** An operation and a timer that note when and how they were called. */
typedef struct probe {
    sf_op op;
    sf_timer timer;
    unsigned calls, order;
    int result;
    struct probe *cancels;
} probe;

static void note_call(probe *self)
{
    self->calls++;
    self->order = ++callbacks;
    if (self->cancels)
        sf_reactor_cancel(reactor, &self->cancels->op);
}

static void on_done(sf_op *op, int result)
{
    probe *self = SF_CONTAINER(op, probe, op);
    self->result = result;
    note_call(self);
}

static void on_fire(sf_timer *timer)
{
    note_call(SF_CONTAINER(timer, probe, timer));
}

static const probe idle = {.op.done = on_done, .timer.fire = on_fire};

static int await(probe *self)
{
    for (unsigned before = self->calls; self->calls == before;)
        sf_reactor_run_once(reactor);
    return self->result;
}

static void turn_without_sleeping(void)
{
    probe tick = idle;
    sf_timer_start(reactor, &tick.timer, 0);
    await(&tick);
}

static int set_up(void **state)
{
    (void)state;
    sf_failure failure;
    int fds[2];
    assert_int_equal(sf_reactor_open(kind, &reactor, &failure), 0);
    assert_int_equal(sf_reactor_kind_of(reactor), kind);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    near_fd = fds[0];
    far_fd = fds[1];
    callbacks = 0;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    sf_reactor_close(reactor);
    sf_fd_close(&near_fd);
    sf_fd_close(&far_fd);
    return 0;
}

static int file_with(uint8_t *data, size_t bytes)
{
    rng_fill(&(rng){1}, data, bytes);
    int fd = memfd_create("test", 0);
    assert_int_equal(write(fd, data, bytes), bytes);
    return fd;
}

static void a_poll_completes_once_when_its_event_comes(void **state)
{
    (void)state;
    probe p = idle;
    sf_reactor_poll(reactor, &p.op, near_fd, POLLIN);
    turn_without_sleeping();
    assert_int_equal(p.calls, 0);
    assert_int_equal(write(far_fd, "x", 1), 1);
    assert_int_equal(await(&p) & (POLLIN | POLLOUT), POLLIN);
    turn_without_sleeping();
    assert_int_equal(p.calls, 1);

    sf_reactor_poll(reactor, &p.op, near_fd, POLLOUT);
    assert_int_equal(p.calls, 1);
    assert_int_equal(await(&p) & POLLOUT, POLLOUT);
}

static void receives_bring_the_bytes_and_then_the_end(void **state)
{
    (void)state;
    probe p = idle;
    char buffer[8] = {0};
    sf_reactor_recv(reactor, &p.op, near_fd, buffer, 4);
    turn_without_sleeping();
    assert_int_equal(write(far_fd, "abcdef", 6), 6);
    assert_int_equal(await(&p), 4);
    assert_string_equal(buffer, "abcd");
    sf_fd_close(&far_fd);
    sf_reactor_recv(reactor, &p.op, near_fd, buffer + 4, 3);
    assert_int_equal(await(&p), 2);
    sf_reactor_recv(reactor, &p.op, near_fd, buffer, 4);
    assert_int_equal(await(&p), 0);
    assert_string_equal(buffer, "abcdef");
}

static void short_reads_add_up_to_the_file(void **state)
{
    (void)state;
    static uint8_t data[3 * SF_MIB + 17], got[sizeof data + 1];
    int fd = file_with(data, sizeof data);
    probe p = idle;
    size_t bytes = 0;
    do {
        sf_reactor_read(reactor, &p.op, fd, got + bytes, sizeof got - bytes, bytes);
        assert_true(await(&p) >= 0);
        bytes += (size_t)p.result;
    } while (p.result > 0);
    assert_int_equal(bytes, sizeof data);
    assert_memory_equal(got, data, sizeof data);
    close(fd);

    sf_reactor_read(reactor, &p.op, -1, got, 1, 0);
    assert_int_equal(await(&p), -EBADF);
}

static void many_reads_at_once_equal_plain_reads_unless_cancelled(void **state)
{
    (void)state;
    enum {
        READS = 600, /* more than io_uring's queues hold */
        READ_BYTES = 300,
    };
    static uint8_t data[READS * 100], got[READS][READ_BYTES];
    static probe probes[READS];
    static int fds[READS];
    int fd = file_with(data, sizeof data);
    for (size_t i = 0; i < READS; i++) {
        probes[i] = idle;
        fds[i] = dup(fd);
        sf_reactor_read(reactor, &probes[i].op, fds[i], got[i], READ_BYTES, 100 * i);
    }
    for (size_t i = 0; i < READS; i += 3) {
        sf_reactor_cancel(reactor, &probes[i].op);
        memset(got[i], 0, READ_BYTES);
    }
    while (callbacks < READS - READS / 3)
        sf_reactor_run_once(reactor);
    for (size_t i = 0; i < READS; i++) {
        uint8_t want[READ_BYTES] = {0};
        assert_int_equal(probes[i].calls, i % 3 != 0);
        if (i % 3 != 0)
            assert_int_equal(probes[i].result, pread(fd, want, READ_BYTES, (off_t)(100 * i)));
        assert_memory_equal(got[i], want, READ_BYTES);
        close(fds[i]);
    }
    close(fd);
}

static void a_cancelled_receive_leaves_later_bytes_alone(void **state)
{
    (void)state;
    probe p = idle;
    char byte = 0;
    sf_reactor_cancel(reactor, &p.op);
    sf_reactor_recv(reactor, &p.op, near_fd, &byte, 1);
    turn_without_sleeping();
    sf_reactor_cancel(reactor, &p.op);
    assert_int_equal(write(far_fd, "x", 1), 1);
    turn_without_sleeping();
    assert_int_equal(p.calls, 0);
    assert_int_equal(byte, 0);

    sf_reactor_recv(reactor, &p.op, near_fd, &byte, 1);
    assert_int_equal(await(&p), 1);
    assert_int_equal(byte, 'x');
}

static void a_callback_may_cancel_what_has_completed(void **state)
{
    (void)state;
    probe a = idle, b = idle;
    a.cancels = &b;
    b.cancels = &a;
    sf_reactor_poll(reactor, &a.op, near_fd, POLLOUT);
    sf_reactor_poll(reactor, &b.op, far_fd, POLLOUT);
    while (callbacks == 0)
        sf_reactor_run_once(reactor);
    turn_without_sleeping();
    assert_int_equal(a.calls + b.calls, 1);
}

static void timers_fire_by_due_time_and_then_by_age(void **state)
{
    (void)state;
    static const uint64_t after_ms[] = {6, 2, 4, 2, 1, 3};
    static const unsigned orders[] = {4, 1, 3, 2, 5, 0};
    probe probes[SF_COUNT(after_ms)];
    uint64_t start_ms = sf_now_ms();
    for (size_t i = 0; i < SF_COUNT(probes); i++) {
        probes[i] = idle;
        sf_timer_start(reactor, &probes[i].timer, start_ms + after_ms[i]);
    }
    sf_timer_start(reactor, &probes[4].timer, start_ms + 8);
    sf_timer_stop(&probes[5].timer);
    await(&probes[4]);
    assert_true(sf_reactor_now_ms(reactor) >= start_ms + 8);
    for (size_t i = 0; i < SF_COUNT(probes); i++) {
        assert_int_equal(probes[i].order, orders[i]);
        assert_false(sf_timer_running(&probes[i].timer));
    }
}

static void restart(sf_timer *timer)
{
    sf_timer_start(reactor, timer, 0);
}

static void a_timer_that_keeps_firing_does_not_starve_io(void **state)
{
    (void)state;
    sf_timer timer = {.fire = restart};
    probe p = idle;
    restart(&timer);
    sf_reactor_run_once(reactor);
    sf_reactor_poll(reactor, &p.op, near_fd, POLLOUT);
    assert_int_equal(await(&p) & POLLOUT, POLLOUT);
    sf_timer_stop(&timer);
}

#define REACTOR_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    sf_failure failure;
    if (sf_reactor_kind_from_environment(&kind, &failure) < 0 ||
        sf_reactor_open(kind, &reactor, &failure) < 0) {
        puts(failure.text);
        return kind == SF_REACTOR_URING ? MESON_SKIP : EXIT_FAILURE;
    }
    if (kind == SF_REACTOR_ANY)
        kind = sf_reactor_kind_of(reactor);
    sf_reactor_close(reactor);

    const struct CMUnitTest tests[] = {
        REACTOR_TEST(a_poll_completes_once_when_its_event_comes),
        REACTOR_TEST(receives_bring_the_bytes_and_then_the_end),
        REACTOR_TEST(short_reads_add_up_to_the_file),
        REACTOR_TEST(many_reads_at_once_equal_plain_reads_unless_cancelled),
        REACTOR_TEST(a_cancelled_receive_leaves_later_bytes_alone),
        REACTOR_TEST(a_callback_may_cancel_what_has_completed),
        REACTOR_TEST(timers_fire_by_due_time_and_then_by_age),
        REACTOR_TEST(a_timer_that_keeps_firing_does_not_starve_io),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
