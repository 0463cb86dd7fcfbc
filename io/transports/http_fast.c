#include "io/transports/http_fast.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    TEXT_BYTES = 8192,
    MAX_IDLE_MS = 60000,
};

typedef struct {
    sf_link link;
    sf_op op;
    sf_http_fast *fast;
    sf_transfer *transfer;
    sf_transfer *follower;  /* whose request is in `text`, and has been sent as far as `sent` */
    bool has_lost_follower; /* so its reply would come, and nobody wants it */
    int fd;
    sf_address address;
    uint64_t origin; /* a hash */
    uint64_t idle_since_ms, body_since_ms;
    bool reused;
    size_t used, sent;     /* of text */
    char text[TEXT_BYTES]; /* the request, and then the start of the reply */
} connection;

static void drop(connection *peer)
{
    sf_link_remove(&peer->link);
    sf_fd_close(&peer->fd);
    free(peer);
}

static void close_expired(sf_timer *timer)
{
    sf_http_fast *fast = SF_CONTAINER(timer, sf_http_fast, expiry_timer);
    uint64_t now_ms = sf_reactor_now_ms(fast->reactor);
    SF_LIST_EACH(connection, peer, &fast->idle) {
        if (now_ms >= peer->idle_since_ms + MAX_IDLE_MS)
            drop(peer);
    }
    if (!sf_list_empty(&fast->idle))
        sf_timer_start(fast->reactor, timer, now_ms + MAX_IDLE_MS);
}

void sf_http_fast_init(sf_http_fast *fast, sf_reactor *reactor)
{
    *fast = (sf_http_fast){.reactor = reactor, .expiry_timer.fire = close_expired};
    sf_list_init(&fast->idle);
    sf_list_init(&fast->inviting);
}

void sf_http_fast_clear(sf_http_fast *fast)
{
    sf_timer_stop(&fast->expiry_timer);
    for (sf_link *link; (link = sf_list_pop(&fast->idle));)
        drop(SF_CONTAINER(link, connection, link));
}

bool sf_http_fast_suits(const sf_transfer *transfer)
{
    return !transfer->url.secure && !transfer->url.has_user && transfer->route.count > 0;
}

static void keep_idle(connection *peer)
{
    sf_http_fast *fast = peer->fast;
    peer->idle_since_ms = sf_reactor_now_ms(fast->reactor);
    sf_link_insert_after(&fast->idle, &peer->link);
    if (!sf_timer_running(&fast->expiry_timer))
        sf_timer_start(fast->reactor, &fast->expiry_timer, peer->idle_since_ms + MAX_IDLE_MS);
}

static void on_writable(sf_op *op, int result);

static void on_turn_lost(sf_op *op, int result)
{
    (void)result;
    connection *peer = SF_CONTAINER(op, connection, op);
    sf_transfer *transfer = peer->transfer;
    transfer->outcome = SF_OUTCOME_AGAIN;
    drop(peer);
    transfer->ended(transfer);
}

/* The follower goes on from the reactor, so that none of its callbacks runs inside another's. A
 * socket that has been shut down is ready at once. */
static void hand_over(connection *peer, bool reusable)
{
    if (!reusable)
        shutdown(peer->fd, SHUT_RDWR);
    peer->transfer = peer->follower;
    peer->follower = NULL;
    peer->reused = true;
    peer->op.done = reusable ? on_writable : on_turn_lost;
    sf_reactor_poll(peer->fast->reactor, &peer->op, peer->fd, POLLOUT);
}

static void release(connection *peer, bool reusable)
{
    sf_link_remove(&peer->link);
    if (peer->follower)
        hand_over(peer, reusable);
    else if (reusable && !peer->has_lost_follower)
        keep_idle(peer);
    else
        drop(peer);
}

static void fast_abort(sf_transfer *transfer)
{
    connection *peer = transfer->state;
    if (transfer == peer->follower) {
        peer->follower = NULL;
        peer->has_lost_follower = true;
        return;
    }
    sf_reactor_cancel(transfer->reactor, &peer->op);
    release(peer, false);
}

static void end_transfer(connection *peer, bool reusable)
{
    sf_transfer *transfer = peer->transfer;
    release(peer, reusable);
    transfer->ended(transfer);
}

/* The rate so far tells when the body will end, once it has been arriving for a while. */
static void invite_if_near_end(connection *peer)
{
    static _Atomic uint64_t invitations;
    sf_transfer *transfer = peer->transfer;
    uint64_t passed_ms = sf_reactor_now_ms(transfer->reactor) - peer->body_since_ms;
    if (!transfer->lead_ms || transfer->invitation || transfer->reply.closes ||
        8 * passed_ms < transfer->lead_ms ||
        transfer->body_bytes * passed_ms > transfer->stored_bytes * transfer->lead_ms)
        return;
    transfer->invitation = ++invitations;
    sf_list_append(&peer->fast->inviting, &peer->link);
    transfer->nears_end(transfer);
}

/* `result` is from a receive or a send. */
static void end_broken(connection *peer, int result)
{
    if (peer->reused)
        peer->transfer->outcome = SF_OUTCOME_AGAIN;
    else
        sf_transfer_fail(peer->transfer, SF_OUTCOME_RETRY, "the connection broke: %s",
                         result == 0 ? "closed by the server" : strerror(-result));
    end_transfer(peer, false);
}

static void on_body(sf_op *op, int result)
{
    connection *peer = SF_CONTAINER(op, connection, op);
    sf_transfer *transfer = peer->transfer;
    if (result <= 0) {
        end_broken(peer, result);
        return;
    }
    sf_transfer_stored(transfer, (uint64_t)result);
    if (transfer->body_bytes == 0) {
        end_transfer(peer, !transfer->reply.closes);
        return;
    }
    sf_reactor_recv(transfer->reactor, op, peer->fd, sf_transfer_space(transfer),
                    transfer->body_bytes);
    invite_if_near_end(peer);
}

/* Errors are judged here: sending them to libcurl would repeat a request that was refused. */
static void judge_head(sf_transfer *transfer, size_t early_bytes)
{
    const sf_reply *reply = &transfer->reply;
    if (reply->status != 200 || reply->html)
        transfer->judge(transfer);
    bool is_unusual = transfer->outcome == SF_OUTCOME_BODY &&
                      (!sf_reply_is_plain_range(reply) || early_bytes > transfer->body_bytes);
    if (is_unusual || transfer->outcome == SF_OUTCOME_REDIRECT || reply->status < 200)
        transfer->outcome = SF_OUTCOME_USE_CURL;
}

static void receive_head(connection *peer);

static void on_head(sf_op *op, int result)
{
    connection *peer = SF_CONTAINER(op, connection, op);
    sf_transfer *transfer = peer->transfer;
    if (result <= 0) {
        end_broken(peer, result);
        return;
    }
    peer->reused = false;
    peer->used += (size_t)result;
    int head_bytes = sf_reply_parse(&transfer->reply, peer->text, peer->used, time(NULL));
    if (head_bytes == 0 && peer->used < sizeof peer->text) {
        receive_head(peer);
        return;
    }
    size_t early_bytes = peer->used - (size_t)head_bytes;
    if (head_bytes > 0)
        judge_head(transfer, early_bytes);
    else
        transfer->outcome = SF_OUTCOME_USE_CURL;
    if (transfer->outcome != SF_OUTCOME_BODY) {
        end_transfer(peer, false);
        return;
    }
    op->done = on_body;
    peer->body_since_ms = sf_reactor_now_ms(transfer->reactor);
    memcpy(sf_transfer_space(transfer), peer->text + head_bytes, early_bytes);
    if (early_bytes > 0)
        on_body(op, (int)early_bytes);
    else
        sf_reactor_recv(transfer->reactor, op, peer->fd, sf_transfer_space(transfer),
                        transfer->body_bytes);
}

static void receive_head(connection *peer)
{
    peer->op.done = on_head;
    sf_reactor_recv(peer->transfer->reactor, &peer->op, peer->fd, peer->text + peer->used,
                    sizeof peer->text - peer->used);
}

/* Returns 0 or -errno. While the socket is still connecting, send() gives EAGAIN too. */
static int send_text(connection *peer)
{
    ssize_t sent = send(peer->fd, peer->text + peer->sent, peer->used - peer->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    peer->sent += sent > 0 ? (size_t)sent : 0;
    return sent < 0 && errno != EAGAIN ? -errno : 0;
}

/* Returns 0 or -errno. */
static int send_request(connection *peer)
{
    int rc = send_text(peer);
    if (rc < 0)
        return rc;
    if (peer->sent < peer->used) {
        peer->op.done = on_writable;
        sf_reactor_poll(peer->transfer->reactor, &peer->op, peer->fd, POLLOUT);
    } else {
        peer->used = 0;
        receive_head(peer);
    }
    return 0;
}

static void note_unsent(connection *peer)
{
    peer->transfer->outcome = peer->reused ? SF_OUTCOME_AGAIN : SF_OUTCOME_USE_CURL;
    peer->transfer->is_unreachable = !peer->reused;
}

static void on_writable(sf_op *op, int result)
{
    connection *peer = SF_CONTAINER(op, connection, op);
    if (result < 0 || send_request(peer) < 0) {
        note_unsent(peer);
        end_transfer(peer, false);
    }
}

/* Closes the connections to addresses that have failed, or that the name no longer has. */
static connection *take_idle(sf_http_fast *fast, const sf_transfer *transfer, uint64_t origin)
{
    SF_LIST_EACH(connection, peer, &fast->idle) {
        if (peer->origin != origin)
            continue;
        if (transfer->needs_new_connection) {
            drop(peer); /* so that new connections do not add up */
            return NULL;
        }
        if (sf_route_find(&transfer->route, &peer->address) == transfer->route.count) {
            drop(peer);
            continue;
        }
        sf_link_remove(&peer->link);
        peer->reused = true;
        return peer;
    }
    return NULL;
}

/* Returns a socket that may still be connecting, or -1. */
static int connect_to(const sf_address *address, uint16_t port)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(address->text, service, &hints, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The socket goes back to blocking mode, or io_uring on older kernels would not wait for data.
     */
    if (fd >= 0 && ((connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS) ||
                    fcntl(fd, F_SETFL, 0) < 0))
        sf_fd_close(&fd);
    freeaddrinfo(found);
    return fd;
}

static connection *take_connection(sf_http_fast *fast, const sf_transfer *transfer)
{
    uint64_t origin = sf_hash_text(transfer->url.origin);
    connection *peer = take_idle(fast, transfer, origin);
    if (peer || !(peer = calloc(1, sizeof *peer)))
        return peer;
    peer->fast = fast;
    peer->origin = origin;
    peer->address = transfer->route.each[0];
    peer->fd = connect_to(&peer->address, transfer->url.port);
    if (peer->fd >= 0)
        return peer;
    free(peer);
    return NULL;
}

SF_PRINTF(2) static void append(connection *peer, const char *format, ...)
{
    if (peer->used >= sizeof peer->text)
        return;
    va_list arguments;
    va_start(arguments, format);
    peer->used += (size_t)vsnprintf(peer->text + peer->used, sizeof peer->text - peer->used, format,
                                    arguments);
    va_end(arguments);
}

/* Returns false if the request does not fit. */
static bool write_request(connection *peer, const sf_transfer *transfer)
{
    const sf_url *url = &transfer->url;
    const sf_strings *headers = &transfer->headers;
    peer->used = peer->sent = 0;
    append(peer, "GET %s%.*s HTTP/1.1\r\nRange: bytes=%s\r\n", *url->path == '/' ? "" : "/",
           (int)strcspn(url->path, "#"), url->path, sf_transfer_range(transfer).text);
    for (size_t i = 0; i < headers->count; i++)
        append(peer, "%s\r\n", headers->items[i]);
    if (!sf_headers_have(headers, "Host:"))
        append(peer, "Host: %.*s\r\n", (int)url->authority_bytes, url->authority);
    if (!sf_headers_have(headers, "User-Agent:"))
        append(peer, "User-Agent: " SF_USER_AGENT "\r\n");
    append(peer, "\r\n");
    return peer->used < sizeof peer->text;
}

/* Returns NULL if the transfer that has invited is over. */
static connection *take_inviting(sf_http_fast *fast, uint64_t invitation)
{
    SF_LIST_EACH(connection, peer, &fast->inviting) {
        if (peer->transfer->invitation == invitation) {
            sf_link_remove(&peer->link);
            return peer;
        }
    }
    return NULL;
}

bool sf_http_fast_start(sf_http_fast *fast, sf_transfer *transfer)
{
    connection *shared = transfer->follows ? take_inviting(fast, transfer->follows) : NULL;
    connection *peer = shared ? shared : take_connection(fast, transfer);
    if (!peer) {
        transfer->is_unreachable = true;
        transfer->outcome = SF_OUTCOME_USE_CURL;
        return false;
    }
    transfer->state = peer;
    transfer->abort = fast_abort;
    transfer->is_fast = true;
    transfer->peer = peer->address;
    if (!write_request(peer, transfer)) {
        transfer->is_too_long = true;
        transfer->outcome = SF_OUTCOME_USE_CURL;
    } else if (shared) {
        peer->follower = transfer;
        send_text(peer); /* a fault shows again when the follower's turn comes */
        return true;
    } else {
        peer->transfer = transfer;
        if (send_request(peer) == 0)
            return true;
        note_unsent(peer);
    }
    if (!shared)
        drop(peer);
    return false;
}
