/* Threads stand in for the trainers' relays here. test_exchange.py has the real ones. */
#include "io/base/vector.h"
#include "runtime/server/exchange/store.h"
#include "tests/c/messages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

enum {
    KEYS = 1025 /* of the one log that the keys 1 and 9 share */
};

static struct {
    pthread_mutex_t lock;
    sf_part_buffer values[KEYS];
    long head;
    unsigned requests;
} store = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sf_part_buffer *value_of(sf_part key)
{
    char text[48] = {0};
    memcpy(text, key.data, key.bytes);
    assert_true(sf_starts_with(text, "shardfeed/1/1/"));
    unsigned long number = strtoul(strrchr(text, '/') + 1, NULL, 10);
    assert_true(number < KEYS);
    return &store.values[number];
}

static void act(sf_part request, sf_part_buffer *answer)
{
    sf_part key = {0};
    sf_part value = {0};
    store.requests++;
    if (sf_relay_take_word(&request, "open")) {
        sf_part_buffer_add(answer, "tcp", 3);
        return;
    }
    sf_part_buffer_add(answer, "ok", 2);
    if (sf_relay_take_word(&request, "get")) {
        while (sf_part_take(&request, &key))
            sf_part_buffer_add(answer, value_of(key)->data, value_of(key)->bytes);
    } else if (sf_relay_take_word(&request, "add") && sf_part_take(&request, &key)) {
        char sum[24];
        store.head += sf_relay_take_word(&request, "1");
        sf_part_buffer_add(answer, sum, (size_t)sprintf(sum, "%ld", store.head));
    } else if (sf_relay_take_word(&request, "set") && sf_part_take(&request, &key) &&
               sf_part_take(&request, &value)) {
        value_of(key)->bytes = 0;
        sf_part_buffer_extend(value_of(key), value.data, value.bytes);
    }
}

typedef struct {
    sf_relay relay;
    int fd;
    pthread_t thread;
    sf_carrier *carrier;
    tally counts;
} node;

static bool answer_once(int fd)
{
    uint32_t bytes;
    if (recv(fd, &bytes, sizeof bytes, MSG_WAITALL) <= 0)
        return false;
    uint8_t *request = malloc(bytes);
    assert_int_equal(recv(fd, request, bytes, MSG_WAITALL), bytes);
    sf_part_buffer list = {0};
    sf_part_buffer answer = {0};
    pthread_mutex_lock(&store.lock);
    act((sf_part){request, bytes}, &list);
    pthread_mutex_unlock(&store.lock);
    sf_part_buffer_add(&answer, list.data, list.bytes);
    send(fd, answer.data, answer.bytes, MSG_NOSIGNAL);
    sf_part_buffer_free(&answer);
    sf_part_buffer_free(&list);
    free(request);
    return true;
}

static void *answer_all(void *argument)
{
    while (answer_once(((node *)argument)->fd)) {
    }
    return NULL;
}

static node *connect_node(uint32_t patience_ms)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    node *self = malloc(sizeof *self);
    *self = (node){.relay = {.fd = ends[0], .patience_ms = patience_ms}, .fd = ends[1]};
    return self;
}

static node *start(node *self, uint64_t key)
{
    self->relay.patience_ms = INT32_MAX;
    pthread_create(&self->thread, NULL, answer_all, self);
    self->carrier = sf_store_open(&self->relay, key, 64, 0);
    assert_non_null(self->carrier);
    return self;
}

static node *open_node(uint64_t key)
{
    return start(connect_node(0), key);
}

static void close_node(node *self)
{
    self->carrier->close(self->carrier);
    sf_relay_close(&self->relay);
    pthread_join(self->thread, NULL);
    close(self->fd);
    free(self);
}

static unsigned poll_node(node *self, uint64_t now_ms)
{
    return receive(self->carrier, &self->counts, now_ms);
}

/* Returns the number of requests since the last call, and adds to the counter. */
static unsigned take_requests(long added)
{
    pthread_mutex_lock(&store.lock);
    unsigned requests = store.requests;
    store.requests = 0;
    store.head += added;
    pthread_mutex_unlock(&store.lock);
    return requests;
}

static int empty_store(void **state)
{
    (void)state;
    for (size_t i = 0; i < KEYS; i++)
        sf_part_buffer_free(&store.values[i]);
    store.head = 0;
    return 0;
}

static void a_poll_of_64_machines_is_two_requests(void **state)
{
    (void)state;
    node *nodes[64];
    for (uint32_t i = 0; i < 64; i++) {
        nodes[i] = open_node(1);
        send_range(nodes[i]->carrier, i, i + 1, 40, 0);
    }
    for (uint32_t i = 0; i < 64; i++) {
        take_requests(0);
        assert_int_equal(poll_node(nodes[i], 0), 63);
        assert_int_equal(nodes[i]->counts.times[i], 0);
        assert_int_equal(take_requests(0), 2);
        assert_int_equal(poll_node(nodes[i], 0), 63);
        assert_int_equal(take_requests(0), 1);
        close_node(nodes[i]);
    }
}

static void a_late_reader_gets_the_last_lap_of_its_own_key(void **state)
{
    (void)state;
    node *writer = open_node(1);
    node *reader = open_node(1);
    node *other = open_node(9);
    for (uint32_t first = 0; first < 1500; first += 500) {
        send_range(writer->carrier, first, first + 500, 8, 0);
        assert_int_equal(poll_node(reader, 0), first + 500);
    }
    assert_each_once(&reader->counts, 0, 1500);
    assert_int_equal(poll_node(other, 0), 0);
    node *late = open_node(1);
    late->counts.limit = 100;
    assert_int_equal(poll_node(late, 0), 100);
    late->counts.limit = 0;
    assert_int_equal(poll_node(late, 0), 1024);
    assert_each_once(&late->counts, 1500 - 1024, 1500);
    close_node(writer);
    close_node(reader);
    close_node(other);
    close_node(late);
}

static void a_number_whose_writer_died_holds_up_nothing(void **state)
{
    (void)state;
    node *writer = open_node(1);
    node *reader = open_node(1);
    take_requests(1);
    send_range(writer->carrier, 0, 5, 8, 0);
    assert_int_equal(poll_node(reader, 0), 5);
    take_requests(0);
    assert_int_equal(poll_node(reader, 60000), 5);
    assert_int_equal(take_requests(0), 2);
    assert_int_equal(poll_node(reader, 60000), 5);
    assert_int_equal(take_requests(-6), 1);
    assert_false(reader->carrier->receive(reader->carrier, &reader->counts.inbox, 60000));
    close_node(writer);
    close_node(reader);
}

static void a_writer_empties_its_old_bundles_but_not_a_burst(void **state)
{
    (void)state;
    node *writer = open_node(1);
    node *reader = open_node(1);
    node *late = open_node(1);
    send_range(reader->carrier, 99, 100, 8, 0);
    send_range(writer->carrier, 0, 30, 100000, 0);
    assert_int_equal(poll_node(reader, 0), 30);
    send_range(writer->carrier, 30, 31, 100000, 60000);
    assert_int_equal(poll_node(late, 60000), 11);
    assert_each_once(&late->counts, 21, 31);
    assert_each_once(&late->counts, 99, 100);
    close_node(writer);
    close_node(reader);
    close_node(late);
}

static void a_slow_relay_is_used_again_and_a_dead_one_is_closed(void **state)
{
    (void)state;
    node *slow = connect_node(1);
    assert_null(sf_store_open(&slow->relay, 1, 2, 0));
    assert_null(sf_store_open(&slow->relay, 1, 2, 0));
    assert_true(slow->relay.is_busy && answer_once(slow->fd));
    send_range(start(slow, 1)->carrier, 0, 1, SF_CHANNEL_MAX_MESSAGE_BYTES, 0);
    shutdown(slow->fd, SHUT_RDWR);
    assert_false(try_send(slow->carrier, 1, 8, 0));
    assert_true(slow->relay.fd == -1 && !slow->relay.is_busy);
    close_node(slow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_poll_of_64_machines_is_two_requests, empty_store),
        cmocka_unit_test_teardown(a_late_reader_gets_the_last_lap_of_its_own_key, empty_store),
        cmocka_unit_test_teardown(a_number_whose_writer_died_holds_up_nothing, empty_store),
        cmocka_unit_test_teardown(a_writer_empties_its_old_bundles_but_not_a_burst, empty_store),
        cmocka_unit_test_teardown(a_slow_relay_is_used_again_and_a_dead_one_is_closed, empty_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
