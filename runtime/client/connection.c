#include "runtime/client/connection.h"

#include "io/base/fs.h"
#include "runtime/client/launch.h"
#include "runtime/ipc/message.h"
#include "runtime/ipc/sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    MIN_PATIENCE_MS = 10000,
    PING_MS = 1000,
    MAX_PAUSE_MS = 200,
    MAX_LAUNCHES = 10,
    MAX_SERVERS_PER_PATH = 64,
};

enum {
    TRY_AGAIN = 1,
    BUSY,
    UNSUITABLE,
};

static sf_relay_handler *relay_handler;

void sf_connection_set_relay_handler(sf_relay_handler *handler)
{
    relay_handler = handler;
}

static void close_fds(int fds[SF_RING_FDS])
{
    for (size_t i = 0; i < SF_RING_FDS; i++)
        sf_fd_close(&fds[i]);
}

/* Returns 0 for an answer of the expected type, TRY_AGAIN if the server is gone, or a cause. */
static int receive_answer(sf_connection *connection, sf_message_type type, int fds[SF_RING_FDS],
                          sf_sandbox *sandbox, sf_failure *failure)
{
    sf_answer answer;
    int rc;
    while ((rc = sf_answer_receive(connection->fd, &answer, fds)) == 0 &&
           answer.type == SF_MESSAGE_RELAY) {
        if (relay_handler && fds[0] >= 0) {
            relay_handler(fds[0]);
            fds[0] = -1;
        }
        close_fds(fds);
    }
    if (rc == -ECONNRESET)
        return TRY_AGAIN;
    if (rc == -EAGAIN)
        return sf_fail(failure, SF_CAUSE_SYSTEM,
                       "the server does not answer; is it stopped, or stuck on a file system?");
    if (rc < 0)
        return sf_fail_errno(failure, -rc, "hear from the server");
    if (answer.type == SF_MESSAGE_BUSY && type == SF_MESSAGE_RESULT) {
        *failure = answer.failure;
        return BUSY;
    }
    if (answer.type == type) {
        connection->server_pid = answer.pid;
        connection->reactor = answer.reactor;
        *sandbox = answer.sandbox;
        return 0;
    }
    close_fds(fds);
    if (answer.type != SF_MESSAGE_REFUSAL)
        return TRY_AGAIN;
    *failure = answer.failure;
    return answer.failure.cause < 0 ? answer.failure.cause : SF_CAUSE_SYSTEM;
}

static int expect_answer(sf_connection *connection, sf_message_type type, int fds[SF_RING_FDS],
                         sf_failure *failure)
{
    return receive_answer(connection, type, fds, &(sf_sandbox){0}, failure);
}

static int check_sandbox(sf_connection *connection, const sf_open_request *open,
                         sf_failure *failure)
{
    sf_sandbox sandbox;
    int fds[SF_RING_FDS];
    sf_message_send(connection->fd, SF_MESSAGE_SANDBOX, "", 1);
    int rc = receive_answer(connection, SF_MESSAGE_SANDBOX, fds, &sandbox, failure);
    if (rc != 0)
        return rc;
    bool suits = sf_sandbox_suits(&sandbox, fds[0], &open->stream);
    close_fds(fds);
    return suits ? 0 : UNSUITABLE;
}

static int greet(sf_connection *connection, sf_message_type type, const sf_open_request *open,
                 sf_failure *failure)
{
    /* A failure to send shows below, as a refusal or a closed socket. */
    sf_message_send(connection->fd, type, open->message, open->bytes);
    if (type != SF_MESSAGE_OPEN)
        return 0;
    int fds[SF_RING_FDS];
    int rc = expect_answer(connection, SF_MESSAGE_WELCOME, fds, failure);
    if (rc != 0)
        return rc;
    rc = sf_ring_attach(&connection->ring, sf_slot_samples(&open->feed, &open->stream),
                        open->stream.resume_order.lanes, fds, failure);
    if (rc < 0)
        return rc;
    connection->returned = calloc(connection->ring.slots, sizeof *connection->returned);
    return connection->returned ? 0 : sf_fail_memory(failure);
}

/* Ranks start at once, and servers leave when idle, so any step may have to be repeated. */
static int reach_server(sf_connection *connection, const sf_endpoint *endpoint, const char *program,
                        sf_message_type type, const sf_open_request *open, sf_failure *failure)
{
    uint32_t patience_ms = connection->patience_ms;
    uint64_t deadline_ms = sf_now_ms() + patience_ms;
    unsigned failed_launches = 0;
    for (uint64_t pause_ms = 0; sf_now_ms() < deadline_ms; pause_ms = 2 * pause_ms + 1) {
        int rc = sf_endpoint_connect(endpoint, patience_ms, &connection->fd, failure);
        if (rc == 0 && (rc = check_sandbox(connection, open, failure)) == 0)
            rc = greet(connection, type, open, failure);
        if (rc == 0 || rc == UNSUITABLE)
            return rc;
        if (rc == SF_ENDPOINT_SILENT &&
            (rc = sf_launch_server(program, endpoint, patience_ms, failure)) == SF_LAUNCH_KILLED &&
            ++failed_launches == MAX_LAUNCHES)
            return SF_CAUSE_SYSTEM;
        if (rc < 0)
            return rc;
        sf_fd_close(&connection->fd);
        pause_ms = sf_min(pause_ms, MAX_PAUSE_MS);
        poll(NULL, 0, (int)pause_ms);
    }
    return sf_fail(failure, SF_CAUSE_SYSTEM, "no server answered at %s within %" PRIu32 " s",
                   endpoint->path, patience_ms / 1000);
}

/* Jobs that cannot use one server, such as containers with different mounts, take the next. */
static int reach_suitable_server(sf_connection *connection, const sf_endpoint *first,
                                 const char *program, sf_message_type type,
                                 const sf_open_request *open, sf_failure *failure)
{
    for (unsigned nth = 1; nth <= MAX_SERVERS_PER_PATH; nth++) {
        sf_endpoint endpoint = sf_endpoint_nth(first, nth);
        int rc = reach_server(connection, &endpoint, program, type, open, failure);
        if (rc != UNSUITABLE)
            return rc;
        sf_fd_close(&connection->fd);
    }
    return sf_fail(failure, SF_CAUSE_SYSTEM,
                   "all %d servers at %s run with other mounts, networks or limits than this "
                   "process; name another socket in SHARDFEED_SERVER",
                   MAX_SERVERS_PER_PATH, first->path);
}

static void destroy(sf_connection *connection)
{
    /* Unmap before closing the socket. The server then holds the last reference to the pages, and
     * freeing them does not cost the trainer's time. */
    sf_mapping_close(&connection->arena);
    sf_fd_close(&connection->arena_fd);
    sf_ring_close(&connection->ring);
    if (connection->fd >= 0 && connection->owner == getpid())
        shutdown(connection->fd,
                 SHUT_RDWR); /* close() would not do, since forked children may hold copies. */
    sf_fd_close(&connection->fd);
    free(connection->returned);
    free(connection);
}

static int connect_for(sf_message_type type, const sf_endpoint *endpoint, const char *program,
                       const sf_open_request *open, sf_connection **out, sf_failure *failure)
{
    sf_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return sf_fail_memory(failure);
    *connection = (sf_connection){
        .holders = 1,
        .owner = getpid(),
        .arena_fd = -1,
        .fd = -1,
        .patience_ms = (uint32_t)sf_clamp(open->stream.datasets->access.stall_timeout_ms,
                                          MIN_PATIENCE_MS, INT_MAX),
    };
    int rc = reach_suitable_server(connection, endpoint, program, type, open, failure);
    if (rc < 0) {
        destroy(connection);
        return rc;
    }
    *out = connection;
    return 0;
}

int sf_connection_open(const sf_endpoint *endpoint, const char *program,
                       const sf_open_request *open, sf_connection **out, sf_failure *failure)
{
    return connect_for(SF_MESSAGE_OPEN, endpoint, program, open, out, failure);
}

static int read_result(int fd, char **result, size_t *bytes, sf_failure *failure)
{
    *bytes = (size_t)sf_min((uint64_t)lseek(fd, 0, SEEK_END), SF_MAX_MESSAGE_BYTES);
    *result = malloc(*bytes + 1);
    if (*result && sf_fs_read_at(fd, *result, *bytes, 0))
        return 0;
    int rc = sf_fail_errno(failure, errno, "read the server's answer");
    free(*result);
    *result = NULL;
    return rc;
}

int sf_connection_ask(const sf_question *question, char **result, size_t *bytes,
                      sf_failure *failure)
{
    enum {
        MAX_SERVERS = 20
    };
    sf_endpoint endpoint;
    int rc = sf_endpoint_locate(&endpoint, NULL, failure);
    for (int servers = 0; rc >= 0 && servers < MAX_SERVERS; servers++) {
        sf_connection *connection;
        int fds[SF_RING_FDS];
        rc = connect_for(question->type, &endpoint, question->program, question->open, &connection,
                         failure);
        if (rc < 0)
            return rc;
        while ((rc = expect_answer(connection, SF_MESSAGE_RESULT, fds, failure)) == BUSY &&
               (!question->on_wait || question->on_wait(failure->cause ? failure->text : NULL))) {
        }
        sf_connection_release(connection);
        if (rc == BUSY)
            return sf_fail(failure, SF_CAUSE_SYSTEM, "interrupted");
        if (rc == 0) {
            rc = read_result(fds[0], result, bytes, failure);
            close_fds(fds);
            return rc;
        }
    }
    return rc < 0 ? rc
                  : sf_fail(failure, SF_CAUSE_SYSTEM,
                            "the server died %d times while it listed the shards", MAX_SERVERS);
}

int sf_connection_watch(const sf_endpoint *endpoint, char **status, size_t *bytes,
                        sf_failure *failure)
{
    sf_connection connection = {.fd = -1};
    int fds[SF_RING_FDS];
    int rc = sf_endpoint_connect(endpoint, MIN_PATIENCE_MS, &connection.fd, failure);
    if (rc == 0) {
        sf_message_send(connection.fd, SF_MESSAGE_WATCH, "", 1);
        rc = expect_answer(&connection, SF_MESSAGE_RESULT, fds, failure);
    }
    if (rc == 0) {
        rc = read_result(fds[0], status, bytes, failure);
        close_fds(fds);
    }
    sf_fd_close(&connection.fd);
    return rc > 0 ? SF_ENDPOINT_SILENT : rc;
}

void sf_connection_release(sf_connection *connection)
{
    if (connection && --connection->holders == 0)
        destroy(connection);
}

/* The arena is sent before the first slot is published, so this does not wait. */
static int map_arena(sf_connection *connection, sf_failure *failure)
{
    int fds[SF_RING_FDS];
    int rc = expect_answer(connection, SF_MESSAGE_ARENA, fds, failure);
    if (rc != 0)
        return rc == TRY_AGAIN ? SF_CLAIM_SERVER_GONE : rc;
    connection->arena_fd = fds[0];
    fds[0] = -1;
    close_fds(fds);
    return sf_mapping_open(&connection->arena, connection->arena_fd, false, failure);
}

/* A server that hangs up on purpose says why first. */
static int explain_hang_up(sf_connection *connection, sf_failure *failure)
{
    int fds[SF_RING_FDS];
    int rc;
    while ((rc = expect_answer(connection, SF_MESSAGE_ARENA, fds, failure)) == 0)
        close_fds(fds);
    return rc < 0 ? rc : SF_CLAIM_SERVER_GONE;
}

/* A live server raises its heartbeat at each ring of the doorbell. Silence is counted in unanswered
 * rings and not by the clock, so that suspending and resuming a whole job is no error. */
static int check_heartbeat(sf_connection *connection, uint64_t now_ms, sf_failure *failure)
{
    if (!connection->waiting_since_ms)
        connection->waiting_since_ms = now_ms;
    if (now_ms - connection->checked_ms < PING_MS)
        return 0;
    atomic_store(&connection->ring.control->waited_ms, now_ms - connection->waiting_since_ms);
    uint64_t heartbeat = atomic_load(&connection->ring.control->heartbeat);
    connection->silent_ms =
        heartbeat == connection->heartbeat ? connection->silent_ms + PING_MS : 0;
    connection->heartbeat = heartbeat;
    connection->checked_ms = now_ms;
    sf_ring_doorbell(&connection->ring);
    if (connection->silent_ms <= connection->patience_ms)
        return 0;
    return sf_fail(failure, SF_CAUSE_SYSTEM,
                   "the server (pid %" PRId64 ") has not responded for %" PRIu32
                   " s; is it stopped, or stuck on a file system?",
                   connection->server_pid, connection->patience_ms / 1000);
}

/* Returns 0 if the caller should look at the ring again, or a result of sf_connection_claim(). */
static int wait_for_doorbell(sf_connection *connection, uint64_t deadline_ms, sf_failure *failure)
{
    uint64_t now_ms = sf_now_ms();
    if (check_heartbeat(connection, now_ms, failure) < 0)
        return SF_CAUSE_SYSTEM;
    int wait_ms = deadline_ms > now_ms ? (int)sf_min(deadline_ms - now_ms, PING_MS) : 0;
    int events = poll(&(struct pollfd){connection->ring.doorbell_fd, POLLIN, 0}, 1, wait_ms);
    if (events > 0 && !sf_ring_drain_doorbell(&connection->ring))
        return explain_hang_up(connection, failure);
    return events < 0 || (events == 0 && wait_ms < PING_MS) ? SF_CLAIM_TIMEOUT : 0;
}

int sf_connection_await(sf_connection *connection, sf_announcement kind, uint64_t deadline_ms,
                        sf_failure *failure)
{
    const sf_ring_control *control = connection->ring.control;
    if (kind == SF_ANNOUNCE_COUNT && !connection->count_asked)
        sf_message_send(connection->fd, SF_MESSAGE_COUNT, "", 1);
    connection->count_asked |= kind == SF_ANNOUNCE_COUNT;
    /* Acquires what was written before sf_ring_announce(). */
    while (!(atomic_load(&control->announced) >> kind & 1)) {
        int rc = wait_for_doorbell(connection, deadline_ms, failure);
        if (rc != 0)
            return rc;
    }
    connection->waiting_since_ms = 0;
    if (control->failures[kind].cause >= 0)
        return 0;
    *failure = control->failures[kind];
    return failure->cause;
}

static int await_slot(sf_connection *connection, uint64_t sequence, uint64_t deadline_ms,
                      sf_failure *failure)
{
    while (!sf_ring_await(&connection->ring, sequence)) {
        int rc = wait_for_doorbell(connection, deadline_ms, failure);
        if (rc != 0)
            return rc;
    }
    connection->waiting_since_ms = 0;
    return 0;
}

int sf_connection_look_at(sf_connection *connection, uint64_t sequence, uint64_t deadline_ms)
{
    sf_failure ignored;
    if (!sf_ring_has(&connection->ring, sequence))
        connection->looked_until = sequence + 1;
    return await_slot(connection, sequence, deadline_ms, &ignored);
}

int sf_connection_claim(sf_connection *connection, uint64_t deadline_ms, sf_slot **slot,
                        sf_failure *failure)
{
    sf_ring *ring = &connection->ring;
    if (connection->claimed - ring->released == ring->slots)
        sf_connection_keep(connection, 0);
    if (connection->claimed - ring->released == ring->slots)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a batch from %" PRIu32 " batches ago is still borrowed; release it first",
                       ring->slots);
    int rc = await_slot(connection, connection->claimed, deadline_ms, failure);
    if (rc == 0 && !connection->arena.data)
        rc = map_arena(connection, failure);
    if (rc == 0)
        *slot = sf_ring_slot(ring, connection->claimed++);
    return rc;
}

void sf_connection_return(sf_connection *connection, uint64_t sequence)
{
    uint64_t mask = connection->ring.slots - 1;
    connection->returned[sequence & mask] = true;
    for (; connection->returned[connection->returned_until & mask]; connection->returned_until++)
        connection->returned[connection->returned_until & mask] = false;
    sf_connection_keep(connection, connection->kept_slots);
}

void sf_connection_keep(sf_connection *connection, uint64_t slots)
{
    connection->kept_slots = slots;
    uint64_t count = connection->returned_until - sf_min(slots, connection->returned_until);
    if (count > connection->ring.released && connection->owner == getpid())
        sf_ring_release(&connection->ring, count);
}
