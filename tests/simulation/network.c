#include "tests/simulation/network.h"

#include "tests/simulation/world.h"

enum {
    HISTORY = 300,
    MAX_OUTAGE_MS = 20000,
};

typedef struct {
    sf_channel base;
    sf_link link;
    uint64_t number;
    const uint64_t *frozen_until_ms;
    sf_timer open_timer, close_timer, delivery_timer;
    sf_link deliveries; /* by their due_ms */
} fake_channel;

typedef struct {
    sf_link link;
    uint64_t due_ms;
    uint8_t *data;
    size_t bytes;
} delivery;

static network_settings settings;
static network_counts counts;
static sf_link channels;
static uint64_t channels_opened;
static struct {
    uint64_t from;
    uint8_t *data;
    size_t bytes;
} history[HISTORY];

void network_begin(const network_settings *given)
{
    settings = *given;
    counts = (network_counts){0};
    sf_list_init(&channels);
    for (size_t i = 0; i < HISTORY && !settings.keeps_history; i++) {
        free(history[i].data);
        history[i].data = NULL;
    }
}

network_counts network_so_far(void)
{
    return counts;
}

static bool happens(uint64_t percent)
{
    return percent && world_below(100) < percent;
}

static void drop(delivery *own)
{
    sf_link_remove(&own->link);
    free(own->data);
    free(own);
}

static uint64_t next_due_ms(const fake_channel *to)
{
    if (sf_list_empty(&to->deliveries))
        return UINT64_MAX;
    return sf_max(SF_CONTAINER(to->deliveries.next, delivery, link)->due_ms, *to->frozen_until_ms);
}

static void schedule(fake_channel *to)
{
    if (next_due_ms(to) != UINT64_MAX)
        sf_timer_start(&world.reactor, &to->delivery_timer, next_due_ms(to));
}

static void deliver(sf_timer *timer)
{
    fake_channel *to = SF_CONTAINER(timer, fake_channel, delivery_timer);
    while (next_due_ms(to) <= world.now_ms) {
        delivery *own = SF_CONTAINER(sf_list_pop(&to->deliveries), delivery, link);
        if (to->base.state == SF_CHANNEL_OPEN)
            to->base.listener.received(to->base.listener.owner, own->data, own->bytes);
        drop(own);
    }
    schedule(to);
}

static uint8_t *copy_of(const void *data, size_t bytes)
{
    uint8_t *copy = malloc(bytes);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

static void send_to(fake_channel *to, const void *message, size_t bytes, uint64_t delay_ms)
{
    bool is_damaged = happens(settings.damage_percent);
    bool is_cut = is_damaged && world_below(2);
    bytes = is_cut ? 1 + world_below(bytes) : bytes;
    delivery *own = happens(settings.loss_percent) ? NULL : calloc(1, sizeof *own);
    if (!own)
        return;
    /* A real channel is polled, so its messages arrive in bursts. */
    uint64_t due_ms = world.now_ms + delay_ms + world_below(settings.max_delay_ms / 2 + 1);
    *own = (delivery){.due_ms = sf_round_up(due_ms, settings.max_delay_ms / 2 + 1),
                      .data = copy_of(message, bytes),
                      .bytes = bytes};
    SF_LIST_INSERT_BY(delivery, own, &to->deliveries, due_ms);
    if (!own->data) {
        drop(own);
        return;
    }
    if (is_damaged && !is_cut)
        own->data[world_below(bytes)] ^= (uint8_t)(1 + world_below(255));
    if (to->deliveries.next == &own->link)
        schedule(to);
}

static void set_state(fake_channel *own, sf_channel_state state)
{
    own->base.state = state;
    own->base.listener.changed(own->base.listener.owner, state);
}

static void on_open(sf_timer *timer)
{
    fake_channel *own = SF_CONTAINER(timer, fake_channel, open_timer);
    set_state(own, SF_CHANNEL_OPEN);
    for (size_t i = 0; i < HISTORY; i++) {
        if (history[i].data && history[i].from != own->number)
            send_to(own, history[i].data, history[i].bytes, 0);
    }
}

static void on_outage(sf_timer *timer)
{
    fake_channel *own = SF_CONTAINER(timer, fake_channel, close_timer);
    set_state(own, SF_CHANNEL_CLOSED);
    world_after(&own->open_timer, world_below(MAX_OUTAGE_MS));
}

static void join(sf_channel *channel, uint64_t key)
{
    (void)key;
    fake_channel *own = SF_CONTAINER(channel, fake_channel, base);
    channel->state = settings.closed_ms ? SF_CHANNEL_CLOSED : SF_CHANNEL_OPENING;
    world_after(&own->open_timer, world_below(settings.closed_ms + 3));
}

static bool publish(sf_channel *channel, const void *message, size_t bytes)
{
    fake_channel *own = SF_CONTAINER(channel, fake_channel, base);
    require(bytes > 0 && bytes <= SF_CHANNEL_MAX_MESSAGE_BYTES, "a message of a wrong size");
    if (channel->state != SF_CHANNEL_OPEN)
        return false;
    size_t slot = counts.messages++ % HISTORY;
    counts.bytes += bytes;
    free(history[slot].data);
    history[slot].from = own->number;
    history[slot].data = copy_of(message, bytes);
    history[slot].bytes = bytes;
    uint64_t delay_ms = sf_max(*own->frozen_until_ms, world.now_ms) - world.now_ms;
    SF_LIST_EACH(fake_channel, other, &channels) {
        for (int left = other == own ? 0 : 1 + happens(settings.repeat_percent); left > 0; left--)
            send_to(other, message, bytes, delay_ms);
    }
    if (settings.outage_odds && world_below(settings.outage_odds) == 0)
        world_after(&own->close_timer, 0);
    return true;
}

static void await(sf_channel *channel, bool awaited)
{
    (void)channel;
    (void)awaited;
}

static void close_channel(sf_channel *channel)
{
    fake_channel *own = SF_CONTAINER(channel, fake_channel, base);
    for (sf_link *link; (link = sf_list_pop(&own->deliveries));)
        drop(SF_CONTAINER(link, delivery, link));
    sf_timer_stop(&own->open_timer);
    sf_timer_stop(&own->close_timer);
    sf_timer_stop(&own->delivery_timer);
    sf_link_remove(&own->link);
    free(own);
}

sf_channel *network_open_channel(const uint64_t *frozen_until_ms)
{
    static const sf_channel_ops ops = {join, publish, await, close_channel};
    fake_channel *own = calloc(1, sizeof *own);
    if (!own)
        return NULL;
    *own = (fake_channel){.base.ops = &ops,
                          .number = ++channels_opened,
                          .frozen_until_ms = frozen_until_ms,
                          .open_timer.fire = on_open,
                          .close_timer.fire = on_outage,
                          .delivery_timer.fire = deliver};
    sf_list_init(&own->deliveries);
    sf_list_append(&channels, &own->link);
    return &own->base;
}
