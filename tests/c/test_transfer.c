/* Runs transports on bare transfers, with no pool, request, shard or tenant. */
#include "io/transports/file.h"
#include "io/transports/http_fast.h"
#include "io/transports/pipe.h"
#include "tests/c/support.h"

#include <arpa/inet.h>
#include <sys/mman.h>

typedef struct {
    sf_transfer transfer;
    sf_access access;
    char location[64];
    char buffer[16];
    uint64_t reported_bytes;
    bool has_ended;
} owner;

static void take_all(sf_transfer *transfer)
{
    transfer->body_bytes = transfer->bytes - transfer->stored_bytes;
}

static void on_stored(sf_transfer *transfer, uint64_t bytes)
{
    SF_CONTAINER(transfer, owner, transfer)->reported_bytes += bytes;
}

static void on_ended(sf_transfer *transfer)
{
    SF_CONTAINER(transfer, owner, transfer)->has_ended = true;
}

/* Asks for bytes 3 to 6. */
static void set_up(owner *o, const char *location)
{
    *o = (owner){
        .access.folder = "/",
        .transfer = {.access = &o->access,
                     .location = o->location,
                     .offset = 3,
                     .bytes = 4,
                     .buffer = (uint8_t *)o->buffer,
                     .judge = take_all,
                     .stored = on_stored,
                     .ended = on_ended},
    };
    snprintf(o->location, sizeof o->location, "%s", location);
    sf_failure failure;
    assert_int_equal(sf_reactor_open(SF_REACTOR_ANY, &o->transfer.reactor, &failure), 0);
}

static void expect_body(owner *o, const char *body)
{
    while (!o->has_ended)
        sf_reactor_run_once(o->transfer.reactor);
    assert_int_equal(o->transfer.outcome, SF_OUTCOME_BODY);
    assert_string_equal(o->buffer, body);
    assert_int_equal(o->reported_bytes, strlen(body));
}

static void a_file_gives_its_range_and_size(void **state)
{
    (void)state;
    int fd = memfd_create("digits", 0);
    assert_int_equal(write(fd, "0123456789", 10), 10);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    owner o;
    set_up(&o, path);
    assert_true(sf_file_start(&o.transfer));
    expect_body(&o, "3456");
    sf_reactor_close(o.transfer.reactor);
    assert_int_equal(o.transfer.reply.content_bytes, 10);
    close(fd);
}

static void a_pipe_skips_to_the_offset_and_reads_to_the_end(void **state)
{
    (void)state;
    owner o;
    set_up(&o, "pipe:printf 0123456789");
    assert_true(sf_pipe_start(&o.transfer));
    expect_body(&o, "3456789");
    sf_reactor_close(o.transfer.reactor);
    assert_true(o.transfer.has_short_body);
}

static void the_fast_path_receives_a_range_and_keeps_its_connection(void **state)
{
    (void)state;
    static const char reply[] = "HTTP/1.1 206\r\nContent-Length: 4\r\n\r\n3456";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t address_bytes = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0)
        abort();
    assert_int_equal(bind(listener, (struct sockaddr *)&address, address_bytes), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &address_bytes), 0);
    assert_int_equal(listen(listener, 1), 0);

    sf_http_fast fast;
    owner o;
    set_up(&o, "http://127.0.0.1/a.tar");
    sf_http_fast_init(&fast, o.transfer.reactor);
    assert_true(sf_url_split(o.transfer.location, &o.transfer.url));
    o.transfer.url.port = ntohs(address.sin_port);
    o.transfer.route = (sf_route){1, {{"127.0.0.1"}}};
    assert_true(sf_http_fast_start(&fast, &o.transfer));
    int peer = accept(listener, NULL, NULL);
    assert_int_equal(write(peer, reply, strlen(reply)), strlen(reply));
    expect_body(&o, "3456");

    char request[256] = "";
    assert_true(read(peer, request, sizeof request - 1) > 0);
    assert_contains(request, "GET /a.tar HTTP/1.1\r\nRange: bytes=3-6\r\n");
    assert_false(sf_list_empty(&fast.idle));
    sf_http_fast_clear(&fast);
    sf_reactor_close(o.transfer.reactor);
    close(peer);
    close(listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_gives_its_range_and_size),
        cmocka_unit_test(a_pipe_skips_to_the_offset_and_reads_to_the_end),
        cmocka_unit_test(the_fast_path_receives_a_range_and_keeps_its_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
