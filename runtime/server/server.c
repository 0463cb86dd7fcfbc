#include "runtime/server/server.h"

#include "io/base/log.h"
#include "runtime/ipc/process_limits.h"
#include "runtime/server/exchange/courier.h"
#include "runtime/server/session.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/utsname.h>

enum {
    FIRST_CLIENT_MS = 5000,
    LINGER_MS = 1000,        /* so that a reopened loader finds the server still there */
    SERVICE_KEEP_MS = 60000, /* a server started by hand keeps a stream for the next job */
    ACCEPT_RETRY_MS = 100,
    CLEAN_UP_MS = 5000, /* for the exchange, whose folder may hang */
};

typedef struct {
    sf_sessions sessions;
    sf_endpoint *endpoint;
    bool leave_when_idle, leaving;
    int signal_fd;
    sf_op accept_op, signal_op;
    sf_timer accept_timer, idle_timer;
} server;

static void leave(server *self, const char *reason)
{
    sf_log("server exits: %s", reason);
    self->leaving = true;
    sf_reactor_cancel(self->sessions.reactor, &self->accept_op);
    sf_timer_stop(&self->accept_timer);
    sf_endpoint_withdraw(self->endpoint);
}

static void await_clients(sf_timer *timer)
{
    server *self = SF_CONTAINER(timer, server, accept_timer);
    sf_reactor_poll(self->sessions.reactor, &self->accept_op, self->endpoint->listen_fd, POLLIN);
}

static void on_client(sf_op *op, int result)
{
    (void)result;
    server *self = SF_CONTAINER(op, server, accept_op);
    int fd = accept4(self->endpoint->listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno != EAGAIN) { /* descriptors have run out, so polling would spin */
        sf_timer_start(self->sessions.reactor, &self->accept_timer, sf_now_ms() + ACCEPT_RETRY_MS);
        return;
    }
    if (fd >= 0)
        sf_session_open(&self->sessions, fd);
    await_clients(&self->accept_timer);
}

static void on_signal(sf_op *op, int result)
{
    (void)result;
    server *self = SF_CONTAINER(op, server, signal_op);
    struct signalfd_siginfo received = {0};
    char reason[64] = "a signal";
    if (read(self->signal_fd, &received, sizeof received) == sizeof received)
        snprintf(reason, sizeof reason, "signal %u from pid %u", received.ssi_signo,
                 received.ssi_pid);
    leave(self, reason);
}

static void on_idle(sf_timer *timer)
{
    server *self = SF_CONTAINER(timer, server, idle_timer);
    if (!self->leave_when_idle || !sf_list_empty(&self->sessions.list))
        return;
    if (sf_list_empty(&self->sessions.streams))
        leave(self, "it has no clients");
    else /* a stream is waiting for more ranks */
        sf_timer_start(self->sessions.reactor, timer, sf_now_ms() + LINGER_MS);
}

static void on_emptied(sf_sessions *sessions, bool only_watched)
{
    server *self = SF_CONTAINER(sessions, server, sessions);
    /* A client that only asked for the status must not keep an idle server alive. */
    if (!only_watched || !sf_timer_running(&self->idle_timer))
        sf_timer_start(sessions->reactor, &self->idle_timer, sf_now_ms() + LINGER_MS);
}

static bool make_way(sf_sessions *sessions)
{
    server *self = SF_CONTAINER(sessions, server, sessions);
    if (self->leave_when_idle)
        leave(self, "its only client asks for another SHARDFEED_IO");
    return self->leaving;
}

/* Returns a descriptor that becomes readable when the server should stop, or a negative cause. */
static int take_over_process(sf_failure *failure)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* glibc reserves 64 MiB of address space for each thread's heap. */
    if (sf_process_limit(RLIMIT_AS) != UINT64_MAX)
        mallopt(M_ARENA_MAX, 2);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* under ulimit -f, a write should fail and not kill the server */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    int fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? sf_fail_errno(failure, errno, "watch for signals") : fd;
}

static void log_start(const server *self)
{
    struct utsname machine = {0};
    uname(&machine);
    sf_log("server starts: version " SF_VERSION ", on %s at %s, with %s on Linux %s",
           machine.nodename, self->endpoint->path,
           sf_reactor_kind_name(sf_reactor_kind_of(self->sessions.reactor)), machine.release);
    sf_log_flush(); /* so that the first client hears if the log cannot be written */
}

static void serve(server *self)
{
    sf_reactor *reactor = self->sessions.reactor;
    sf_list_init(&self->sessions.list);
    sf_list_init(&self->sessions.streams);
    sf_list_init(&self->sessions.listing_jobs);
    sf_reactor_poll(reactor, &self->signal_op, self->signal_fd, POLLIN);
    sf_timer_start(reactor, &self->idle_timer, sf_now_ms() + FIRST_CLIENT_MS);
    await_clients(&self->accept_timer);
    while (!self->leaving)
        sf_reactor_run_once(reactor);
    sf_sessions_close_all(&self->sessions);
    sf_reactor_cancel(reactor, &self->signal_op);
    sf_timer_stop(&self->idle_timer);
}

int sf_server_run(sf_endpoint *endpoint, bool leave_when_idle, void (*ready)(void),
                  sf_failure *failure)
{
    server self = {
        .sessions = {.emptied = on_emptied,
                     .make_way = make_way,
                     .keep_ms = leave_when_idle ? 0 : SERVICE_KEEP_MS},
        .endpoint = endpoint,
        .leave_when_idle = leave_when_idle,
        .accept_op.done = on_client,
        .signal_op.done = on_signal,
        .accept_timer.fire = await_clients,
        .idle_timer.fire = on_idle,
    };
    sf_reactor_kind kind;
    self.signal_fd = take_over_process(failure);
    int rc = self.signal_fd < 0 ? self.signal_fd : sf_reactor_kind_from_environment(&kind, failure);
    if (rc == 0)
        rc = sf_reactor_open(kind, &self.sessions.reactor, failure);
    if (rc == 0)
        rc = sf_pool_open_as_set(self.sessions.reactor, sf_process_cpus(), &self.sessions.pool,
                                 failure);
    if (rc == 0) {
        log_start(&self);
        ready();
        serve(&self);
    } else {
        sf_log("server exits: %s", failure->text);
    }
    sf_endpoint_withdraw(endpoint);
    sf_couriers_await(CLEAN_UP_MS);
    sf_pool_close(self.sessions.pool);
    sf_reactor_close(self.sessions.reactor);
    sf_fd_close(&self.signal_fd);
    sf_log_flush();
    return rc;
}
