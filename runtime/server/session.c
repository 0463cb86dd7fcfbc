#include "runtime/server/session.h"

#include "io/base/log.h"
#include "runtime/ipc/endpoint.h"
#include "runtime/ipc/message.h"
#include "runtime/ipc/resume_point.h"
#include "runtime/ipc/sandbox.h"
#include "runtime/server/exchange/exchange.h"
#include "runtime/server/exchange_setup.h"
#include "runtime/server/listing_service.h"
#include "runtime/server/pump.h"
#include "runtime/server/report/log_setup.h"
#include "runtime/server/report/status_json.h"
#include "runtime/server/report/warnings.h"
#include "runtime/server/shaping/bucket_shaper.h"
#include "runtime/server/shaping/lane_reader.h"
#include "runtime/server/stream/consumer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>

typedef struct {
    sf_link link;
    sf_sessions *sessions;
    int fd, pid_fd;
    pid_t pid;
    sf_op socket_op, pid_op, doorbell_op;

    sf_frame frame; /* of the message that is arriving */
    uint8_t *body;
    size_t received;

    sf_open_request open; /* kept until the consumer exists */
    int relay_fd;         /* kept until the consumer exists */
    sf_order_settings order;
    sf_ring ring;
    sf_stream *stream;
    sf_probe *recheck;
    uint32_t rechecked; /* how many datasets have been rechecked */
    sf_consumer *consumer;
    sf_start *early_start; /* a start that came before the consumer existed */
    bool count_asked;
    uint64_t warned_at_ms;
    sf_waiter waiter; /* for a client that only asks for a listing */
} session;

static void close_session(session *client)
{
    sf_sessions *sessions = client->sessions;
    sf_reactor_cancel(sessions->reactor, &client->socket_op);
    sf_reactor_cancel(sessions->reactor, &client->pid_op);
    sf_reactor_cancel(sessions->reactor, &client->doorbell_op);
    sf_fd_close(&client->fd);
    sf_fd_close(&client->pid_fd);
    sf_fd_close(&client->relay_fd);
    sf_link_remove(&client->waiter.link);
    sf_probe_close(client->recheck);
    if (client->consumer)
        sf_log("consumer %" PRIu32 " closes", client->consumer->id);
    sf_consumer_close(client->consumer);
    sf_ring_close(&client->ring);
    sf_stream_release(client->stream);
    sf_open_request_free(&client->open);
    free(client->early_start);
    free(client->body);
    sf_link_remove(&client->link);
    bool only_watched =
        client->frame.type == SF_MESSAGE_WATCH || client->frame.type == SF_MESSAGE_SANDBOX;
    free(client);
    if (sf_list_empty(&sessions->list))
        sessions->emptied(sessions, only_watched);
}

void sf_sessions_close_all(sf_sessions *sessions)
{
    for (sf_link *link; (link = sf_list_pop(&sessions->list));)
        close_session(SF_CONTAINER(link, session, link));
    for (sf_link *link; (link = sf_list_pop(&sessions->streams));)
        sf_stream_close(SF_CONTAINER(link, sf_stream, link));
    sf_listing_service_close(&sessions->listing_jobs);
}

static int answer(session *client, sf_message_type type, const int *fds, size_t fd_count,
                  sf_failure *failure)
{
    sf_answer message = {
        .type = type,
        .reactor = sf_reactor_kind_of(client->sessions->reactor),
        .pid = getpid(),
    };
    if (type == SF_MESSAGE_REFUSAL)
        sf_failure_set(&message.failure, failure->cause, "%s", failure->text);
    if (!sf_answer_send(client->fd, &message, fds, fd_count))
        return sf_fail_errno(failure, errno, "answer a client");
    return 0;
}

static void refuse(session *client, sf_failure *failure)
{
    sf_log("pid %d is refused: %s", (int)client->pid, failure->text);
    answer(client, SF_MESSAGE_REFUSAL, NULL, 0, failure);
    close_session(client);
}

static int open_consumer(session *client, sf_failure *failure)
{
    int arena_fd = sf_arena_reader_fd(client->stream->window_cache.arena);
    client->consumer = sf_consumer_open(client->stream, &client->open.feed, &client->ring);
    if (!client->consumer)
        return sf_fail_memory(failure);
    const sf_order_settings *order = &client->open.stream.order;
    if (order->buckets)
        client->consumer->shaper =
            sf_bucket_shaper_open(client->consumer, client->open.stream.bucket_cursor);
    else if (order->token_length)
        client->consumer->shaper = sf_lane_reader_open(client->consumer);
    if ((order->buckets || order->token_length) && !client->consumer->shaper)
        return sf_fail_memory(failure);
    client->consumer->id = client->ring.consumer_id;
    client->consumer->client_pid = client->pid;
    const sf_feed_spec *feed = &client->open.feed;
    sf_log("consumer %" PRIu32 " opens on stream %" PRIu32 ": pid %d, rank %" PRIu32 " of %" PRIu32
           "%s",
           client->consumer->id, client->stream->id, (int)client->pid, feed->split.rank,
           feed->split.world_size, feed->is_search ? ", in search of substitutes" : "");
    sf_exchange_setup_offer(client->stream, &client->open, client->relay_fd);
    client->relay_fd = -1;
    sf_open_request_free(&client->open);
    if (client->early_start)
        sf_consumer_start(client->consumer, client->early_start);
    client->early_start = NULL;
    client->consumer->count_asked = client->count_asked;
    return answer(client, SF_MESSAGE_ARENA, &arena_fd, 1, failure);
}

static int join_stream(session *client, sf_failure *failure);

static void on_rechecked(void *owner, const sf_failure *changed);

/* Before a client joins a ready stream, check that its shards have not been rewritten while an
 * earlier loader kept the stream open. */
static int recheck_next(session *client, sf_failure *failure)
{
    if (client->rechecked == client->open.stream.dataset_count)
        return open_consumer(client, failure);
    const sf_dataset *dataset = &client->stream->datasets[client->rechecked++];
    uint32_t shards = dataset->spec->shards;
    if (!sf_url_is_file(dataset->shard_files->location))
        shards = (uint32_t)sf_min(shards, SF_RECHECKED_SHARDS);
    client->recheck =
        sf_probe_open(dataset->shard_files, shards, SF_PROBE_CHANGEABLE, 0, on_rechecked, client);
    return client->recheck ? 0 : sf_fail_memory(failure);
}

static void on_rechecked(void *owner, const sf_failure *changed)
{
    session *client = owner;
    sf_probe_close(client->recheck);
    client->recheck = NULL;
    if (changed) {
        sf_log("stream %" PRIu32 " is retired: %s", client->stream->id, changed->text);
        sf_link_remove(&client->stream->link);
        sf_stream_release(client->stream);
        client->stream = NULL;
    }
    sf_failure failure;
    if ((changed ? join_stream(client, &failure) : recheck_next(client, &failure)) < 0)
        refuse(client, &failure);
}

static int join_stream(session *client, sf_failure *failure)
{
    sf_sessions *sessions = client->sessions;
    const sf_stream_key key = sf_stream_key_of(&client->open);
    SF_LIST_EACH(sf_stream, stream, &sessions->streams) {
        if (!sf_sharers_accept(&stream->sharers, &key))
            continue;
        if (!sf_sharers_add(&stream->sharers, &key))
            return sf_fail_memory(failure);
        client->stream = stream;
        stream->holders++;
        if (!stream->ready)
            return open_consumer(client, failure);
        client->rechecked = 0;
        return recheck_next(client, failure);
    }
    SF_LIST_EACH(sf_stream, stream, &sessions->streams) {
        if (stream->holders == 0 && !sf_straggler_wait_expects_more(&stream->straggler_wait))
            sf_stream_close(stream); /* so that kept streams do not pile up */
    }
    int rc = sf_stream_open(&client->open, sessions->reactor, sessions->pool, sf_pump,
                            &client->stream, failure);
    if (rc < 0)
        return rc;
    client->stream->id = ++sessions->streams_opened;
    client->stream->keep_ms = sessions->keep_ms;
    client->stream->channel = sf_exchange_open(sessions->reactor);
    sf_log("stream %" PRIu32 " opens: %" PRIu32 " shards, from %s", client->stream->id,
           client->open.stream.shards, sf_url_redact(client->open.stream.locations[0]).text);
    sf_list_append(&sessions->streams, &client->stream->link);
    return open_consumer(client, failure);
}

static void on_doorbell(sf_op *op, int result)
{
    session *client = SF_CONTAINER(op, session, doorbell_op);
    if (result < 0 || !sf_ring_drain_doorbell(&client->ring)) {
        close_session(client);
        return;
    }
    atomic_fetch_add_explicit(&client->ring.control->heartbeat, 1, memory_order_relaxed);
    uint64_t waited_ms = atomic_load(&client->ring.control->waited_ms);
    if (client->stream && sf_warnings_wait_is_long(waited_ms, &client->warned_at_ms))
        sf_warn_of_wait(client->stream, client->consumer, &client->ring, waited_ms);
    if (client->consumer) {
        sf_warn_of_other_orders(client->consumer, &client->sessions->streams);
        sf_warn_of_other_epochs(client->consumer);
        sf_stream_wake(client->stream, 0);
    }
    sf_reactor_poll(client->sessions->reactor, op, client->ring.doorbell_fd, POLLIN);
}

static int welcome(session *client, sf_failure *failure)
{
    sf_sessions *sessions = client->sessions;
    sf_reactor_kind kind = sf_reactor_kind_of(sessions->reactor);
    bool other_kind = client->open.feed.reactor && client->open.feed.reactor != kind;
    if (other_kind && sessions->list.next == sessions->list.prev && sessions->make_way(sessions))
        return answer(client, SF_MESSAGE_LEAVING, NULL, 0, failure);

    int fds[SF_RING_FDS];
    client->order = client->open.stream.resume_order;
    int rc =
        sf_ring_create(&client->ring, sf_slot_samples(&client->open.feed, &client->open.stream),
                       client->order.lanes, fds, failure);
    if (rc < 0)
        return rc;
    client->ring.consumer_id = ++sessions->consumers_opened;
    if (!client->open.feed.is_search)
        sf_log_setup_warn_client(&client->ring, client->open.feed.log_hash);
    if (other_kind)
        sf_ring_warn(&client->ring, "SHARDFEED_IO has no effect: the running server uses %s",
                     sf_reactor_kind_name(kind));
    client->relay_fd = sf_exchange_setup_send_relay(client->fd, &client->open);
    rc = answer(client, SF_MESSAGE_WELCOME, fds, SF_RING_FDS, failure);
    for (size_t i = 0; i < SF_RING_FDS; i++)
        close(fds[i]);
    if (rc < 0)
        return rc;
    sf_reactor_poll(sessions->reactor, &client->doorbell_op, client->ring.doorbell_fd, POLLIN);
    return join_stream(client, failure);
}

static int fail_protocol(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SYSTEM,
                   "the server speaks protocol version %d and does not understand this client; "
                   "give each version of shardfeed its own SHARDFEED_SERVER",
                   SF_PROTOCOL_VERSION);
}

static int accept_start(session *client, sf_start *start, size_t bytes, sf_failure *failure)
{
    int rc = bytes < sizeof *start || start->cursor_count > SF_MAX_CURSORS ||
                     bytes != sizeof *start + start->cursor_count * sizeof(sf_lane_cursor)
                 ? fail_protocol(failure)
                 : sf_resume_point_check(&client->order, start->epoch, start->position, failure);
    if (rc < 0) {
        free(start);
    } else if (client->consumer) {
        if (client->stream->channel)
            sf_exchange_retry(client->stream->channel);
        sf_consumer_start(client->consumer, start);
    } else {
        free(client->early_start);
        client->early_start = start;
    }
    return rc;
}

static void on_served(sf_waiter *waiter)
{
    close_session(SF_CONTAINER(waiter, session, waiter));
}

/* A retired stream is not in the server's list, so it is found through its first consumer. */
static int send_status(session *waiter, sf_failure *failure)
{
    sf_sessions *sessions = waiter->sessions;
    size_t capacity = 0;
    SF_LIST_EACH(session, client, &sessions->list)
        capacity++;
    SF_LIST_EACH(sf_stream, stream, &sessions->streams)
        capacity++;
    sf_stream **streams = calloc(sf_max(capacity, 1), sizeof(sf_stream *));
    if (!streams)
        return sf_fail_memory(failure);
    size_t count = 0;
    SF_LIST_EACH(sf_stream, stream, &sessions->streams)
        streams[count++] = stream;
    SF_LIST_EACH(session, client, &sessions->list) {
        if (client->consumer && !sf_link_listed(&client->stream->link) &&
            client->stream->consumers.next == &client->consumer->link)
            streams[count++] = client->stream;
    }
    char *text = sf_status_json(sessions->pool, streams, count);
    free(streams);
    if (!text)
        return sf_fail_memory(failure);
    sf_listing_service_send(waiter->fd, text, strlen(text), &(sf_failure){0});
    free(text);
    return 0;
}

static int send_sandbox(session *client, sf_failure *failure)
{
    sf_answer message = {.type = SF_MESSAGE_SANDBOX, .pid = getpid(), .sandbox = sf_sandbox_read()};
    message.sandbox.is_service = client->sessions->keep_ms > 0;
    int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int rc = root_fd >= 0 && sf_answer_send(client->fd, &message, &root_fd, 1)
                 ? 0
                 : sf_fail_errno(failure, errno, "answer a client");
    sf_fd_close(&root_fd);
    return rc;
}

static int accept_message(session *client, sf_failure *failure)
{
    void *body = client->body;
    client->body = NULL;
    client->received = 0;
    if (client->frame.type == SF_MESSAGE_START)
        return accept_start(client, body, client->frame.bytes, failure);
    if (client->frame.type == SF_MESSAGE_WATCH) {
        free(body);
        return send_status(client, failure);
    }
    if (client->frame.type == SF_MESSAGE_SANDBOX) {
        free(body);
        return send_sandbox(client, failure);
    }
    if (client->frame.type == SF_MESSAGE_COUNT) {
        free(body);
        client->count_asked = true;
        if (client->consumer) {
            client->consumer->count_asked = true;
            sf_stream_wake(client->stream, 0);
        }
        return 0;
    }
    int rc = sf_open_request_decode(&client->open, body, client->frame.bytes, failure);
    if (rc < 0 || client->frame.type == SF_MESSAGE_OPEN)
        return rc < 0 ? rc : welcome(client, failure);
    client->waiter = (sf_waiter){.fd = client->fd, .served = on_served};
    return sf_listing_service_ask(&client->sessions->listing_jobs, client->sessions->pool,
                                  &client->waiter, client->frame.type, &client->open, failure);
}

static int accept_frame(session *client, sf_failure *failure)
{
    const sf_frame *frame = &client->frame;
    bool opened = client->ring.control || client->open.message;
    if (frame->version != SF_PROTOCOL_VERSION || frame->bytes == 0 ||
        frame->bytes > SF_MAX_MESSAGE_BYTES ||
        (opened ? frame->type != SF_MESSAGE_START && frame->type != SF_MESSAGE_COUNT
                : frame->type != SF_MESSAGE_OPEN && frame->type != SF_MESSAGE_LIST &&
                      frame->type != SF_MESSAGE_FETCH && frame->type != SF_MESSAGE_PEEK &&
                      frame->type != SF_MESSAGE_WATCH && frame->type != SF_MESSAGE_SANDBOX))
        return fail_protocol(failure);
    client->body = malloc(frame->bytes);
    client->received = 0;
    return client->body ? 0 : sf_fail_memory(failure);
}

static void receive_more(session *client)
{
    uint8_t *buffer = client->body ? client->body : (uint8_t *)&client->frame;
    size_t bytes = client->body ? client->frame.bytes : sizeof client->frame;
    sf_reactor_recv(client->sessions->reactor, &client->socket_op, client->fd,
                    buffer + client->received, bytes - client->received);
}

static void on_received(sf_op *op, int result)
{
    session *client = SF_CONTAINER(op, session, socket_op);
    if (result <= 0) {
        close_session(client);
        return;
    }
    sf_failure failure;
    int rc = 0;
    client->received += (size_t)result;
    if (!client->body && client->received == sizeof client->frame)
        rc = accept_frame(client, &failure);
    else if (client->body && client->received == client->frame.bytes)
        rc = accept_message(client, &failure);
    if (rc < 0)
        refuse(client, &failure);
    else
        receive_more(client);
}

static void on_peer_died(sf_op *op, int result)
{
    session *client = SF_CONTAINER(op, session, pid_op);
    if (result <= 0)
        return;
    sf_log("pid %d has ended", (int)client->pid);
    close_session(client);
}

void sf_session_open(sf_sessions *sessions, int fd)
{
    pid_t pid;
    session *client = sf_peer_is_trusted(fd, &pid) ? malloc(sizeof *client) : NULL;
    if (!client) {
        close(fd);
        return;
    }
    *client = (session){
        .sessions = sessions,
        .fd = fd,
        .pid = pid,
        .relay_fd = -1,
        /* Children that the client forked keep its socket open after its death. */
        .pid_fd = (int)syscall(SYS_pidfd_open, pid, 0),
        .socket_op.done = on_received,
        .pid_op.done = on_peer_died,
        .doorbell_op.done = on_doorbell,
    };
    sf_list_append(&sessions->list, &client->link);
    if (client->pid_fd >= 0)
        sf_reactor_poll(sessions->reactor, &client->pid_op, client->pid_fd, POLLIN);
    receive_more(client);
}
