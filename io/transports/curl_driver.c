#include "io/transports/curl_driver.h"

#include <poll.h>
#include <stdlib.h>

typedef struct {
    sf_link link;
    sf_op op;
    sf_curl *curl;
    curl_socket_t fd;
    uint32_t events;
} watched_socket;

static void act(sf_curl *curl, curl_socket_t fd, int flags)
{
    int count;
    curl_multi_socket_action(curl->multi, fd, flags, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(curl->multi, &count));) {
        if (message->msg == CURLMSG_DONE)
            curl->finished(message->easy_handle, message->data.result);
    }
}

static void on_ready(sf_op *op, int result)
{
    watched_socket *watched = SF_CONTAINER(op, watched_socket, op);
    int flags = result < 0 || (result & POLLERR) ? CURL_CSELECT_ERR : 0;
    if (result > 0 && (result & (POLLIN | POLLHUP)))
        flags |= CURL_CSELECT_IN;
    if (result > 0 && (result & POLLOUT))
        flags |= CURL_CSELECT_OUT;
    /* The poll is armed first, because libcurl may remove the socket, and `watched` with it. A poll
     * that fires for bytes which the action below takes costs only an empty action. */
    sf_reactor_poll(watched->curl->reactor, op, watched->fd, watched->events);
    act(watched->curl, watched->fd, flags);
}

static void unwatch(watched_socket *watched)
{
    sf_reactor_cancel(watched->curl->reactor, &watched->op);
    sf_link_remove(&watched->link);
    free(watched);
}

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *user, void *assigned)
{
    (void)easy;
    sf_curl *curl = user;
    watched_socket *watched = assigned;
    if (watched)
        unwatch(watched);
    /* A socket that cannot be watched stalls, and its request is retried. */
    watched = what == CURL_POLL_REMOVE ? NULL : calloc(1, sizeof *watched);
    curl_multi_assign(curl->multi, fd, watched);
    if (!watched)
        return 0;
    watched->op.done = on_ready;
    watched->curl = curl;
    watched->fd = fd;
    watched->events = (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
    sf_list_append(&curl->sockets, &watched->link);
    sf_reactor_poll(curl->reactor, &watched->op, fd, watched->events);
    return 0;
}

static void on_timeout(sf_timer *timer)
{
    act(SF_CONTAINER(timer, sf_curl, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long timeout_ms, void *user)
{
    (void)multi;
    sf_curl *curl = user;
    /* A millisecond is added, since the clock is rounded down and libcurl ignores a call that comes
     * early. */
    if (timeout_ms < 0)
        sf_timer_stop(&curl->timer);
    else
        sf_timer_start(curl->reactor, &curl->timer,
                       timeout_ms == 0 ? 0 : sf_now_ms() + (uint64_t)timeout_ms + 1);
    return 0;
}

int sf_curl_open(sf_curl *curl, sf_reactor *reactor, void (*finished)(CURL *, CURLcode),
                 sf_failure *failure)
{
    *curl = (sf_curl){.reactor = reactor, .timer.fire = on_timeout, .finished = finished};
    sf_list_init(&curl->sockets);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return sf_fail(failure, SF_CAUSE_SYSTEM, "libcurl cannot start");
    curl->multi = curl_multi_init();
    if (!curl->multi) {
        curl_global_cleanup();
        return sf_fail_memory(failure);
    }
    curl_multi_setopt(curl->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(curl->multi, CURLMOPT_SOCKETDATA, curl);
    curl_multi_setopt(curl->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(curl->multi, CURLMOPT_TIMERDATA, curl);
    /* By default the cache of connections shrinks with the transfers under way. */
    curl_multi_setopt(curl->multi, CURLMOPT_MAXCONNECTS, 1024L);
    return 0;
}

void sf_curl_close(sf_curl *curl)
{
    curl_multi_cleanup(curl->multi);
    for (sf_link *link; (link = sf_list_pop(&curl->sockets));)
        unwatch(SF_CONTAINER(link, watched_socket, link));
    sf_timer_stop(&curl->timer);
    curl_global_cleanup();
}
