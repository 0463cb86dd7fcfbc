#include "runtime/ipc/ring.h"
#include "tests/c/support.h"

#include <poll.h>
#include <pthread.h>

enum {
    BATCH_SIZE = 64,
    LANES = 4,
    BATCHES = 20000,
    LOST_WAKE_UP_MS = 20000, /* only a broken ring ever waits so long */
};

typedef struct {
    sf_ring server, client;
} pair;

static void open_pair(pair *rings)
{
    int fds[SF_RING_FDS];
    sf_failure failure;
    assert_int_equal(sf_ring_create(&rings->server, BATCH_SIZE, LANES, fds, &failure), 0);
    assert_int_equal(sf_ring_attach(&rings->client, BATCH_SIZE, LANES, fds, &failure), 0);
}

static void close_pair(pair *rings)
{
    sf_ring_close(&rings->client);
    sf_ring_close(&rings->server);
}

static bool hears_doorbell(const sf_ring *ring, int timeout_ms)
{
    return poll(&(struct pollfd){ring->doorbell_fd, POLLIN, 0}, 1, timeout_ms) == 1 &&
           sf_ring_drain_doorbell(ring);
}

static void fill_slot(const sf_ring *ring, uint64_t sequence)
{
    sf_slot *slot = sf_ring_slot(ring, sequence);
    slot->end_position = sequence;
    sf_slot_descriptors(slot)[BATCH_SIZE - 1].position = 3 * sequence;
    sf_slot_cursors(ring, slot)[LANES - 1].before = 5 * sequence;
}

static bool slot_is_intact(const sf_ring *ring, uint64_t sequence)
{
    sf_slot *slot = sf_ring_slot(ring, sequence);
    return slot->end_position == sequence &&
           sf_slot_descriptors(slot)[BATCH_SIZE - 1].position == 3 * sequence &&
           sf_slot_cursors(ring, slot)[LANES - 1].before == 5 * sequence;
}

/* Returns NULL, or what went wrong: cmocka's assertions belong to the main thread. */
static void *produce(void *argument)
{
    sf_ring *ring = argument;
    rng random = {1};
    while (ring->published < BATCHES) {
        uint64_t room = sf_ring_collect(ring) + ring->slots - ring->published;
        if (room == 0) {
            if (sf_ring_wake_at(ring, ring->released + 1 + rng_below(&random, 8)) &&
                !hears_doorbell(ring, LOST_WAKE_UP_MS))
                return "the producer was not woken";
            continue;
        }
        uint64_t end = sf_min(ring->published + 1 + rng_below(&random, sf_min(room, 4)), BATCHES);
        for (uint64_t sequence = ring->published; sequence < end; sequence++)
            fill_slot(ring, sequence);
        sf_ring_publish(ring, end);
    }
    return NULL;
}

static void *consume(sf_ring *ring)
{
    rng random = {2};
    for (uint64_t sequence = 0; sequence < BATCHES; sequence++) {
        while (!sf_ring_await(ring, sequence)) {
            sf_ring_release(ring, sequence);
            if (!hears_doorbell(ring, LOST_WAKE_UP_MS))
                return "the consumer was not woken";
        }
        if (!slot_is_intact(ring, sequence))
            return "a slot was torn";
        if (rng_one_in(&random, 3))
            sf_ring_release(ring, sequence + 1);
    }
    return NULL;
}

static void sleeping_threads_lose_no_batch_and_no_wake_up(void **state)
{
    (void)state;
    pair rings;
    open_pair(&rings);
    /* TSan tracks addresses, so it sees a race only if both sides use one mapping. */
    sf_ring client = rings.client;
    client.mapping = rings.server.mapping;
    client.control = rings.server.control;
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce, &rings.server), 0);
    void *consumer_fault = consume(&client);
    void *producer_fault;
    assert_int_equal(pthread_join(producer, &producer_fault), 0);
    expect(!consumer_fault, "%s", (char *)consumer_fault);
    expect(!producer_fault, "%s", (char *)producer_fault);
    close_pair(&rings);
}

static void the_doorbell_rings_only_for_what_is_awaited(void **state)
{
    (void)state;
    pair rings;
    open_pair(&rings);
    sf_ring *server = &rings.server, *client = &rings.client;
    sf_ring_publish(server, 1);
    assert_true(sf_ring_await(client, 0));
    assert_false(hears_doorbell(client, 0) || hears_doorbell(server, 0) || sf_ring_starved(server));

    assert_false(sf_ring_await(client, 1));
    assert_true(hears_doorbell(server, 0) && sf_ring_starved(server));
    assert_false(sf_ring_await(client, 1));
    assert_false(hears_doorbell(server, 0));
    fill_slot(server, 1);
    sf_ring_publish(server, 4);
    assert_true(hears_doorbell(client, 0) && sf_ring_await(client, 1) && slot_is_intact(client, 1));
    assert_false(sf_ring_starved(server));

    assert_true(sf_ring_wake_at(server, 2));
    for (uint64_t count = 1; count <= 3; count++) {
        sf_ring_release(client, count);
        assert_int_equal(hears_doorbell(server, 0), count == 2);
    }
    assert_false(sf_ring_wake_at(server, 3));
    assert_true(sf_ring_drain_doorbell(client));
    sf_ring_close(server);
    assert_false(sf_ring_drain_doorbell(client));
    close_pair(&rings);
}

static void a_wild_counter_is_clamped(void **state)
{
    (void)state;
    pair rings;
    open_pair(&rings);
    sf_ring_publish(&rings.server, 5);
    sf_ring_release(&rings.client, 3);
    assert_int_equal(sf_ring_collect(&rings.server), 3);
    rings.client.control->released = 1;
    assert_int_equal(sf_ring_collect(&rings.server), 3);
    rings.client.control->released = rings.client.control->published = UINT64_MAX;
    assert_int_equal(sf_ring_collect(&rings.server), 5);
    assert_true(sf_ring_wake_at(&rings.server, 6));
    close_pair(&rings);
}

static void warnings_come_once_and_are_bounded(void **state)
{
    (void)state;
    pair rings;
    open_pair(&rings);
    assert_null(sf_ring_next_warning(&rings.client));
    for (int round = 0; round < 3; round++) {
        assert_true(sf_ring_takes_warning(&rings.server));
        for (int i = 0; i < SF_RING_WARNINGS + 2; i++)
            sf_ring_warn(&rings.server, "%c", '0' + i);
        assert_false(sf_ring_takes_warning(&rings.server));
        for (char want[] = "0"; want[0] < '0' + SF_RING_WARNINGS; want[0]++)
            assert_string_equal(sf_ring_next_warning(&rings.client), want);
        assert_null(sf_ring_next_warning(&rings.client));
    }
    close_pair(&rings);
}

static void another_layout_is_refused(void **state)
{
    (void)state;
    pair rings;
    int fds[SF_RING_FDS];
    sf_failure failure;
    assert_int_equal(sf_ring_create(&rings.server, BATCH_SIZE, LANES, fds, &failure), 0);
    assert_int_equal(sf_ring_attach(&rings.client, 2 * BATCH_SIZE, LANES, fds, &failure),
                     SF_CAUSE_SYSTEM);
    assert_contains(failure.text, "another layout");
    assert_false(sf_ring_drain_doorbell(&rings.server)); /* the descriptors were closed */
    close_pair(&rings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sleeping_threads_lose_no_batch_and_no_wake_up),
        cmocka_unit_test(the_doorbell_rings_only_for_what_is_awaited),
        cmocka_unit_test(a_wild_counter_is_clamped),
        cmocka_unit_test(warnings_come_once_and_are_bounded),
        cmocka_unit_test(another_layout_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
