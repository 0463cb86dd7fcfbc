#include "runtime/server/exchange/courier.h"

#include "io/base/log.h"
#include "runtime/server/exchange/folder.h"
#include "runtime/server/exchange/store.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    BUSY_POLL_MS = 1000,  /* while messages come, but none is awaited */
    QUIET_POLL_MS = 2000, /* while none come */
    STORE_RETRY_MS = 500,
    FOLDER_RETRY_MS = 10000,
    RELAY_PATIENCE_MS = 5000, /* after which another process is asked */
};

typedef struct {
    sf_mailbox *mailbox;
    sf_inbox inbox;
    sf_relay relays[SF_MAILBOX_MAX_RELAYS];
    size_t next_replaced; /* of the relays, when all are taken */

    sf_carrier *carrier;
    const sf_relay *relay_in_use; /* or NULL */
    uint64_t retry_ms, sent_ms, polled_ms;
    bool has_heard, was_full; /* in the last poll */
    sf_log_limit log_limit;
} courier;

static atomic_uint couriers;

/* Unless it says otherwise, each function below is called with the mailbox's lock, and those that
 * use a carrier release it meanwhile. */

/* The least time between two sends, or two polls. It grows with the job, so that the store sees
 * fewer than 170 of each in a second. */
static uint64_t pace_ms(const sf_mailbox *mailbox)
{
    return 10 + 6 * (uint64_t)mailbox->machines;
}

static void report(sf_mailbox *mailbox, sf_channel_state state)
{
    if (state == mailbox->state)
        return;
    mailbox->state = state;
    mailbox->has_changed = true;
    eventfd_write(mailbox->doorbell_fd, 1);
}

static void report_folder_failure(sf_mailbox *mailbox, int number)
{
    if (mailbox->failure.cause || !mailbox->folder)
        return;
    sf_failure_set_errno(&mailbox->failure, number, "cannot use SHARDFEED_EXCHANGE=%s",
                         mailbox->folder);
    sf_log("%s", mailbox->failure.text);
}

static void adopt_relays(courier *self)
{
    sf_mailbox *mailbox = self->mailbox;
    for (size_t i = 0; mailbox->must_drop_relays && i < SF_COUNT(self->relays); i++)
        sf_relay_close(&self->relays[i]);
    mailbox->must_drop_relays = false;
    for (size_t i = 0; i < mailbox->relay_count; i++) {
        sf_relay *relay = self->relays;
        while (relay < self->relays + SF_COUNT(self->relays) && relay->fd >= 0)
            relay++;
        while (relay == self->relays + SF_COUNT(self->relays) || relay == self->relay_in_use)
            relay = &self->relays[self->next_replaced++ % SF_COUNT(self->relays)];
        sf_relay_close(relay);
        *relay = (sf_relay){.fd = mailbox->relay_fds[i], .patience_ms = RELAY_PATIENCE_MS};
    }
    mailbox->relay_count = 0;
}

/* Called without the lock. Returns the state that results. A process that is slow to answer may yet
 * turn out to have a store. */
static sf_channel_state open_store(courier *self, uint64_t key, uint32_t machines)
{
    bool is_any_busy = false;
    for (sf_relay *relay = self->relays; relay < self->relays + SF_COUNT(self->relays); relay++) {
        if ((self->carrier = sf_store_open(relay, key, machines, sf_now_ms()))) {
            self->relay_in_use = relay;
            return SF_CHANNEL_OPEN;
        }
        is_any_busy |= relay->is_busy;
    }
    return is_any_busy ? SF_CHANNEL_OPENING : SF_CHANNEL_CLOSED;
}

static void open_carrier(courier *self)
{
    sf_mailbox *mailbox = self->mailbox;
    uint64_t key = mailbox->key;
    uint32_t machines = mailbox->machines;
    char *folder = mailbox->folder ? strdup(mailbox->folder) : NULL;
    mailbox->must_reopen = mailbox->must_retry = false;
    pthread_mutex_unlock(&mailbox->lock);
    sf_channel_state state;
    if (folder) {
        self->carrier = sf_folder_open(folder, false, key, machines, sf_now_ms());
        state = self->carrier ? SF_CHANNEL_OPEN : SF_CHANNEL_CLOSED;
    } else {
        state = open_store(self, key, machines);
    }
    int number = errno;
    if (self->carrier && sf_log_admits(&self->log_limit, sf_now_ms()))
        sf_log("exchange %016" PRIx64 " opens in %s", key, folder ? folder : "torch's store");
    pthread_mutex_lock(&mailbox->lock);
    if (folder && !self->carrier)
        report_folder_failure(mailbox, number);
    self->retry_ms = sf_now_ms() + (folder ? FOLDER_RETRY_MS : STORE_RETRY_MS);
    self->sent_ms = self->polled_ms = 0;
    free(folder);
    /* A request to retry that came during this attempt makes its failure out of date. */
    if (self->carrier || !mailbox->must_retry)
        report(mailbox, state);
}

static void close_carrier(courier *self)
{
    sf_mailbox *mailbox = self->mailbox;
    /* A carrier that fails soon after it was opened waits, so that a lasting fault makes no spin.
     */
    bool retries_now = mailbox->must_reopen || self->relay_in_use || sf_now_ms() >= self->retry_ms;
    report(mailbox, retries_now ? SF_CHANNEL_OPENING : SF_CHANNEL_CLOSED);
    pthread_mutex_unlock(&mailbox->lock);
    self->carrier->close(self->carrier);
    pthread_mutex_lock(&mailbox->lock);
    self->carrier = NULL;
    self->relay_in_use = NULL;
}

/* Send all that is queued, in as few bundles as hold it. */
static bool send_queue(courier *self)
{
    sf_mailbox *mailbox = self->mailbox;
    sf_part_buffer queue = mailbox->outgoing;
    mailbox->outgoing = (sf_part_buffer){0};
    pthread_mutex_unlock(&mailbox->lock);
    bool works = true;
    sf_part rest = {queue.data, queue.bytes};
    while (works && rest.bytes > 0) {
        sf_part room = {rest.data, sf_min(rest.bytes, SF_BUNDLE_MAX_LIST_BYTES)};
        for (sf_part message; sf_part_take(&room, &message);) {
        }
        size_t bytes = (size_t)(room.data - rest.data);
        works = self->carrier->send(self->carrier, (sf_part){rest.data, bytes}, sf_now_ms());
        rest = (sf_part){room.data, rest.bytes - bytes};
    }
    int number = errno;
    sf_part_buffer_free(&queue);
    self->sent_ms = sf_now_ms();
    pthread_mutex_lock(&mailbox->lock);
    if (!works)
        report_folder_failure(mailbox, number);
    return works;
}

/* Called without the lock. */
static bool take_messages(sf_inbox *inbox, sf_part messages)
{
    courier *self = SF_CONTAINER(inbox, courier, inbox);
    sf_mailbox *mailbox = self->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->incoming.bytes == 0)
        eventfd_write(mailbox->doorbell_fd, 1);
    self->was_full = mailbox->incoming.bytes + messages.bytes > SF_MAILBOX_MAX_QUEUE_BYTES ||
                     !sf_part_buffer_extend(&mailbox->incoming, messages.data, messages.bytes);
    pthread_mutex_unlock(&mailbox->lock);
    self->has_heard = true;
    return !self->was_full;
}

static bool poll_carrier(courier *self)
{
    pthread_mutex_unlock(&self->mailbox->lock);
    self->has_heard = self->was_full = false;
    bool works = self->carrier->receive(self->carrier, &self->inbox, sf_now_ms());
    int number = errno;
    self->polled_ms = sf_now_ms();
    pthread_mutex_lock(&self->mailbox->lock);
    if (!works)
        report_folder_failure(self->mailbox, number);
    return works;
}

static uint64_t poll_due_ms(const courier *self)
{
    uint64_t wait_ms = pace_ms(self->mailbox);
    if (!self->mailbox->is_awaited && !self->was_full)
        wait_ms = sf_max(wait_ms, self->has_heard ? BUSY_POLL_MS : QUIET_POLL_MS);
    return self->polled_ms ? self->polled_ms + wait_ms : 0;
}

static void sleep_until(sf_mailbox *mailbox, uint64_t due_ms)
{
    struct timespec due = {(time_t)(due_ms / 1000), (long)(due_ms % 1000) * 1000000};
    pthread_cond_timedwait(&mailbox->has_news, &mailbox->lock, &due);
}

/* Do the one thing that is due, or sleep until something is. */
static void step(courier *self)
{
    sf_mailbox *mailbox = self->mailbox;
    uint64_t now_ms = sf_now_ms();
    adopt_relays(self);
    if (!self->carrier) {
        if (mailbox->must_retry || now_ms >= self->retry_ms)
            open_carrier(self);
        else
            sleep_until(mailbox, self->retry_ms);
        return;
    }
    uint64_t send_ms = mailbox->outgoing.bytes ? self->sent_ms + pace_ms(mailbox) : UINT64_MAX;
    uint64_t poll_ms = poll_due_ms(self);
    if (!mailbox->must_reopen && now_ms < sf_min(send_ms, poll_ms))
        sleep_until(mailbox, sf_min(send_ms, poll_ms));
    else if (mailbox->must_reopen || !(send_ms <= poll_ms ? send_queue(self) : poll_carrier(self)))
        close_carrier(self);
}

static void *run(void *argument)
{
    courier *self = argument;
    sf_mailbox *mailbox = self->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->is_closing)
        step(self);
    if (self->carrier) {
        send_queue(self);
        close_carrier(self);
    }
    pthread_mutex_unlock(&mailbox->lock);
    for (size_t i = 0; i < SF_COUNT(self->relays); i++)
        sf_relay_close(&self->relays[i]);
    sf_mailbox_release(mailbox);
    free(self);
    atomic_fetch_sub(&couriers, 1);
    return NULL;
}

bool sf_courier_start(sf_mailbox *mailbox)
{
    courier *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self = (courier){.mailbox = mailbox, .inbox.take = take_messages};
    for (size_t i = 0; i < SF_COUNT(self->relays); i++)
        self->relays[i].fd = -1;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, self) != 0) {
        free(self);
        return false;
    }
    pthread_detach(thread);
    mailbox->holders++;
    atomic_fetch_add(&couriers, 1);
    return true;
}

void sf_couriers_await(uint32_t timeout_ms)
{
    for (uint64_t end_ms = sf_now_ms() + timeout_ms;
         atomic_load(&couriers) > 0 && sf_now_ms() < end_ms;)
        poll(NULL, 0, 2);
}
