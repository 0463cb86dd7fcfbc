#include "runtime/server/exchange/exchange.h"

#include "runtime/server/exchange/courier.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

typedef struct {
    sf_channel channel;
    sf_reactor *reactor;
    sf_op doorbell_op;
    sf_mailbox *mailbox;
    bool is_joined, has_offer, has_courier;
    bool is_awaited; /* a copy, which needs no lock */
} exchange;

static sf_mailbox *lock(sf_channel *channel)
{
    sf_mailbox *mailbox = SF_CONTAINER(channel, exchange, channel)->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    return mailbox;
}

static void unlock_and_tell(sf_mailbox *mailbox)
{
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->has_news);
}

static void on_doorbell(sf_op *op, int result)
{
    (void)result;
    exchange *self = SF_CONTAINER(op, exchange, doorbell_op);
    sf_channel *channel = &self->channel;
    sf_mailbox *mailbox = lock(channel);
    eventfd_read(mailbox->doorbell_fd, &(eventfd_t){0});
    sf_part_buffer incoming = mailbox->incoming;
    bool has_changed = mailbox->has_changed;
    mailbox->incoming = (sf_part_buffer){0};
    mailbox->has_changed = false;
    channel->state = mailbox->state;
    if (mailbox->failure.cause) /* Its text is never written again. */
        channel->problem = mailbox->failure.text;
    pthread_mutex_unlock(&mailbox->lock);
    sf_reactor_poll(self->reactor, op, mailbox->doorbell_fd, POLLIN);

    const sf_channel_listener *listener = &channel->listener;
    if (has_changed)
        listener->changed(listener->owner, channel->state);
    sf_part list = {incoming.data, incoming.bytes};
    for (sf_part message; sf_part_take(&list, &message);)
        listener->received(listener->owner, message.data, message.bytes);
    sf_part_buffer_free(&incoming);
}

void sf_exchange_retry(sf_channel *channel)
{
    exchange *self = SF_CONTAINER(channel, exchange, channel);
    if (!self->is_joined || !self->has_offer)
        return;
    sf_mailbox *mailbox = lock(channel);
    if (!self->has_courier && (self->has_courier = sf_courier_start(mailbox)))
        sf_reactor_poll(self->reactor, &self->doorbell_op, mailbox->doorbell_fd, POLLIN);
    mailbox->must_retry = true;
    if (self->has_courier && mailbox->state == SF_CHANNEL_CLOSED)
        mailbox->state = SF_CHANNEL_OPENING;
    if (self->has_courier && channel->state == SF_CHANNEL_CLOSED)
        channel->state = SF_CHANNEL_OPENING;
    unlock_and_tell(mailbox);
}

/* `path` is NULL for a relay, and `fd` is -1 for a folder. */
static void offer(sf_channel *channel, const char *path, int fd, uint32_t machines)
{
    sf_mailbox *mailbox = lock(channel);
    mailbox->machines = machines;
    if (strcmp(path ? path : "", mailbox->folder ? mailbox->folder : "") != 0) {
        free(mailbox->folder);
        mailbox->folder = path ? strdup(path) : NULL;
        mailbox->must_reopen = true;
    }
    if (fd >= 0 && mailbox->relay_count == SF_MAILBOX_MAX_RELAYS) {
        close(mailbox->relay_fds[0]);
        memmove(mailbox->relay_fds, mailbox->relay_fds + 1, --mailbox->relay_count * sizeof fd);
    }
    if (fd >= 0)
        mailbox->relay_fds[mailbox->relay_count++] = fd;
    pthread_mutex_unlock(&mailbox->lock);
    SF_CONTAINER(channel, exchange, channel)->has_offer = true;
    sf_exchange_retry(channel);
}

void sf_exchange_offer_folder(sf_channel *channel, const char *path, uint32_t machines)
{
    offer(channel, path, -1, machines);
}

void sf_exchange_offer_relay(sf_channel *channel, int fd, uint32_t machines)
{
    offer(channel, NULL, fd, machines);
}

void sf_exchange_withdraw_offers(sf_channel *channel)
{
    sf_mailbox *mailbox = lock(channel);
    free(mailbox->folder);
    mailbox->folder = NULL;
    while (mailbox->relay_count > 0)
        close(mailbox->relay_fds[--mailbox->relay_count]);
    mailbox->must_reopen = mailbox->must_drop_relays = mailbox->must_retry = true;
    unlock_and_tell(mailbox);
    SF_CONTAINER(channel, exchange, channel)->has_offer = false;
}

static void join(sf_channel *channel, uint64_t key)
{
    exchange *self = SF_CONTAINER(channel, exchange, channel);
    self->mailbox->key = key; /* No courier runs yet. */
    self->is_joined = true;
    sf_exchange_retry(channel);
}

static bool publish(sf_channel *channel, const void *message, size_t bytes)
{
    if (channel->state != SF_CHANNEL_OPEN || bytes == 0 || bytes > SF_CHANNEL_MAX_MESSAGE_BYTES)
        return false;
    sf_mailbox *mailbox = lock(channel);
    bool is_first = mailbox->outgoing.bytes == 0;
    bool is_queued = mailbox->outgoing.bytes + bytes <= SF_MAILBOX_MAX_QUEUE_BYTES &&
                     sf_part_buffer_add(&mailbox->outgoing, message, bytes);
    pthread_mutex_unlock(&mailbox->lock);
    if (is_first)
        pthread_cond_signal(&mailbox->has_news);
    return is_queued;
}

static void await(sf_channel *channel, bool awaited)
{
    exchange *self = SF_CONTAINER(channel, exchange, channel);
    if (awaited == self->is_awaited)
        return;
    sf_mailbox *mailbox = lock(channel);
    mailbox->is_awaited = self->is_awaited = awaited;
    unlock_and_tell(mailbox);
}

static void close_exchange(sf_channel *channel)
{
    exchange *self = SF_CONTAINER(channel, exchange, channel);
    sf_reactor_cancel(self->reactor, &self->doorbell_op);
    sf_mailbox *mailbox = lock(channel);
    mailbox->is_closing = true;
    unlock_and_tell(mailbox);
    sf_mailbox_release(mailbox);
    free(self);
}

sf_channel *sf_exchange_open(sf_reactor *reactor)
{
    static const sf_channel_ops ops = {join, publish, await, close_exchange};
    exchange *self = malloc(sizeof *self);
    sf_mailbox *mailbox = self ? sf_mailbox_open() : NULL;
    if (!mailbox) {
        free(self);
        return NULL;
    }
    *self = (exchange){.channel.ops = &ops,
                       .reactor = reactor,
                       .doorbell_op.done = on_doorbell,
                       .mailbox = mailbox};
    return &self->channel;
}
