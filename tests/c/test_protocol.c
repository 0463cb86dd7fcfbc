#include "runtime/ipc/message.h"
#include "runtime/ipc/resume_point.h"
#include "runtime/server/stream/sharing.h"
#include "tests/c/support.h"

#include <errno.h>
#include <sys/socket.h>

static const char *const headers[] = {"A: 1", "B: 2"};
static const char *const variables[] = {"PATH=/bin"};
static const sf_hint hints[] = {{0}, {10240, 5, 0, true, false}};
static const char *const locations[] = {"/d/a.tar", "https://data.test/b.tar"};
static const sf_feed_spec feed = {{8, 1, 4, SF_SLICE_DROP}, 9, 2, 32, 1, 3, 2, 0, 71, 1, 0, 0, 5};
static const char *const index_files[] = {"/d/index"};
static const char *const columns[] = {"Text", "a/b"};
static const sf_dataset_spec datasets[] = {
    {.access = {{{"plain", "secure", "", "/ca.pem", "/ca", .gs_command = "login",
                  .folder = "/work"}},
                headers,
                variables,
                2,
                1,
                100,
                200},
     .container = SF_CONTAINER_UNKNOWN,
     .requirement = "cls/jpg;png",
     .row_requirement = "/cls/jpg;png",
     .fields = columns,
     .field_count = 2,
     .filters = "[[\"cls\",\">\",1]]",
     .shards = 1},
    {.access.stall_timeout_ms = 1,
     .index = index_files,
     .index_count = 1,
     .first_shard = 1,
     .shards = 1,
     .expected_samples = 77,
     .index_is_own = true,
     .with_ids = true},
};
static const uint64_t ids[] = {5, 3}, starts[] = {0, 50}, weights[] = {1, 0, 2, 3};
static const sf_mix_source_spec parts[] = {{0, 32, 11, NULL, 0, 0}, {1, 4, 12, ids, 2, 0}};
static const sf_stream_spec stream = {
    .order = {7, 4096, 1000, 64, SF_ORDER_SHARDS, 1, false, 0, 0, 0},
    .memory_bytes = SF_GIB,
    .cache_folder = "/cache",
    .datasets = datasets,
    .dataset_count = 2,
    .sources = parts,
    .weights = {2, 2, starts, weights},
    .locations = locations,
    .hints = hints,
    .shards = 2,
};

static sf_open_request encode(const sf_feed_spec *its_feed, const sf_stream_spec *its_stream)
{
    sf_open_request open;
    sf_failure failure;
    expect(sf_open_request_encode(&open, its_feed, its_stream, &failure) == 0, "%s", failure.text);
    return open;
}

static void an_open_message_carries_every_setting(void **state)
{
    (void)state;
    sf_open_request sent = encode(&feed, &stream), got;
    sf_failure failure;
    assert_int_equal(
        sf_open_request_decode(&got, exact_copy(sent.message, sent.bytes), sent.bytes, &failure),
        0);
    sf_open_request_free(&sent);
    assert_memory_equal(&got.feed, &feed, sizeof feed);
    assert_memory_equal(&got.stream.order, &stream.order, sizeof stream.order);
    assert_int_equal(got.stream.memory_bytes, SF_GIB);
    const sf_access *access = &got.stream.datasets->access;
    assert_string_equal(access->http_proxy, "plain");
    assert_string_equal(access->https_proxy, "secure");
    assert_string_equal(access->no_proxy, "");
    assert_string_equal(access->ca_file, "/ca.pem");
    assert_string_equal(access->ca_folder, "/ca");
    assert_int_equal(access->stall_timeout_ms, 100);
    assert_int_equal(access->retry_timeout_ms, 200);
    assert_int_equal(access->header_count, 2);
    assert_string_equal(got.stream.datasets->requirement, "cls/jpg;png");
    assert_string_equal(got.stream.datasets->row_requirement, "/cls/jpg;png");
    assert_int_equal(got.stream.datasets->container, SF_CONTAINER_UNKNOWN);
    assert_int_equal(got.stream.datasets->field_count, 2);
    assert_string_equal(got.stream.datasets->fields[1], "a/b");
    assert_string_equal(got.stream.datasets->filters, datasets->filters);
    assert_int_equal(got.stream.shards, 2);
    assert_string_equal(got.stream.cache_folder, "/cache");
    assert_string_equal(got.stream.datasets[1].index[0], "/d/index");
    assert_int_equal(got.stream.datasets[1].first_shard, 1);
    assert_int_equal(got.stream.datasets[1].expected_samples, 77);
    assert_null(got.stream.sources[0].ids);
    assert_memory_equal(got.stream.sources[1].ids, ids, sizeof ids);
    assert_int_equal(got.stream.sources[1].seed, 12);
    assert_int_equal(got.stream.resume_order.lanes, 32);
    assert_memory_equal(got.stream.weights.starts, starts, sizeof starts);
    assert_memory_equal(got.stream.weights.weights, weights, sizeof weights);
    for (size_t i = 0; i < 2; i++) {
        assert_string_equal(access->headers[i], headers[i]);
        assert_string_equal(got.stream.locations[i], locations[i]);
    }
    sf_open_request_free(&got);
}

static void every_truncated_message_is_malformed(void **state)
{
    (void)state;
    sf_open_request sent = encode(&feed, &stream), got;
    for (size_t bytes = 0; bytes < sent.bytes; bytes++) {
        sf_failure failure;
        assert_int_equal(
            sf_open_request_decode(&got, exact_copy(sent.message, bytes), bytes, &failure),
            SF_CAUSE_SYSTEM);
        assert_contains(failure.text, "malformed");
        assert_null(got.message);
    }
    sf_open_request_free(&sent);
}

static void a_damaged_message_is_refused_or_valid(void **state)
{
    (void)state;
    sf_open_request sent = encode(&feed, &stream), got;
    for (size_t bit = 0; bit < 8 * sent.bytes; bit++) {
        uint8_t *message = exact_copy(sent.message, sent.bytes);
        message[bit / 8] ^= (uint8_t)(1 << bit % 8);
        sf_failure failure;
        if (sf_open_request_decode(&got, message, sent.bytes, &failure) < 0)
            continue;
        assert_true(got.feed.split.batch_size > 0);
        assert_true(got.feed.split.rank < got.feed.split.world_size);
        assert_int_equal(__builtin_popcount(got.stream.order.lanes), 1);
        const char *last = got.stream.locations[got.stream.shards - 1];
        assert_true(last + strlen(last) < (char *)message + sent.bytes);
        sf_open_request_free(&got);
    }
    sf_open_request_free(&sent);
}

static bool shares_stream(const sf_feed_spec *its_feed, const sf_stream_spec *its_stream)
{
    sf_open_request a = encode(&feed, &stream), b = encode(its_feed, its_stream);
    const sf_stream_key key = sf_stream_key_of(&b);
    sf_sharers sharers;
    assert_true(sf_sharers_init(&sharers, &a));
    bool same = sf_sharers_accept(&sharers, &key);
    sf_sharers_free(&sharers);
    sf_open_request_free(&b);
    sf_open_request_free(&a);
    return same;
}

static void feeds_share_a_stream_only_with_equal_order_and_access(void **state)
{
    (void)state;
    assert_true(shares_stream(
        &(sf_feed_spec){.split = {1, 0, 1, 0}, .max_requests = 1, .held_batches = 1}, &stream));
    sf_stream_spec others[] = {stream, stream, stream, stream, stream, stream, stream, stream};
    others[4].memory_bytes++;
    others[5].skips_damage = true;
    others[6].hints = (const sf_hint[]){{0}, {10240, 6, 0, true, false}};
    others[7].sources =
        (const sf_mix_source_spec[]){parts[0], {1, 4, 12, (const uint64_t[]){5, 4}, 2, 0}};
    others[0].order.seed++;
    sf_dataset_spec other_headers[] = {datasets[0], datasets[1]};
    other_headers->access.headers = (const char *const[]){"A: 1", "B: 3"};
    others[1].datasets = other_headers;
    others[2].locations = (const char *const[]){"/d/a.tar", "/d/b.tar"};
    others[3].weights.starts = (const uint64_t[]){0, 51};
    for (size_t i = 0; i < SF_COUNT(others); i++)
        assert_false(shares_stream(&feed, &others[i]));
}

static void only_other_processes_of_the_job_may_differ_in_their_context(void **state)
{
    (void)state;
    static const struct {
        const char *name, *variable, *folder;
        uint64_t job, process;
        bool shares;
    } cases[] = {
        {"another job, all equal", "PATH=/bin", "/work", 73, 1, true},
        {"another rank", "WANDB_SERVICE=1", "/work", 71, 0, true},
        {"the same process", "DIR=b", "/work", 71, 1, false},
        {"another job", "DIR=b", "/work", 73, 0, false},
        {"a lone process", "DIR=b", "/work", 0, 0, false},
        {"another account", "AWS_PROFILE=b", "/work", 71, 0, false},
        {"another directory", "PATH=/bin", "/play", 71, 0, false},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_feed_spec its_feed = feed;
        its_feed.job = cases[i].job;
        its_feed.process = cases[i].process;
        sf_dataset_spec its_datasets[] = {datasets[0], datasets[1]};
        its_datasets->access.environment = &cases[i].variable;
        its_datasets->access.folder = cases[i].folder;
        sf_stream_spec its_stream = stream;
        its_stream.datasets = its_datasets;
        if (shares_stream(&its_feed, &its_stream) != cases[i].shares)
            fail_msg("%s", cases[i].name);
    }
}

static void places_stay_within_what_the_order_can_count(void **state)
{
    (void)state;
    sf_failure failure;
    assert_int_equal(sf_resume_point_check(&stream.order, 5, 1000, &failure), 0);
    assert_int_equal(sf_resume_point_check(&stream.order, 5, 1001, &failure), SF_CAUSE_SETTING);
    assert_string_equal(failure.text, "position must be from 0 to 1000, not 1001");
    assert_int_equal(sf_resume_point_check(&stream.order, UINT64_C(1) << 60, 0, &failure),
                     SF_CAUSE_SETTING);
    assert_int_equal(
        sf_resume_point_check(&(sf_order_settings){0}, UINT64_C(1) << 60, 1001, &failure), 0);
}

static void messages_are_framed_and_answers_carry_descriptors(void **state)
{
    (void)state;
    int ends[2], pipe_fds[2], fds[SF_RING_FDS];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(pipe(pipe_fds), 0);
    assert_int_equal(sf_message_send(ends[0], SF_MESSAGE_START, "body", 4), 0);
    sf_frame frame = {SF_PROTOCOL_VERSION, SF_MESSAGE_START, 4};
    char bytes[20];
    assert_int_equal(read(ends[1], bytes, sizeof bytes), sizeof frame + 4);
    assert_memory_equal(bytes, &frame, sizeof frame);
    assert_memory_equal(bytes + sizeof frame, "body", 4);

    sf_answer sent = {.type = SF_MESSAGE_ARENA, .pid = 42}, got;
    memset(sent.failure.text, 'x', sizeof sent.failure.text);
    assert_true(sf_answer_send(ends[1], &sent, &pipe_fds[1], 1));
    assert_int_equal(sf_answer_receive(ends[0], &got, fds), 0);
    assert_int_equal(got.type, SF_MESSAGE_ARENA);
    assert_int_equal(got.pid, 42);
    assert_int_equal(strlen(got.failure.text), sizeof got.failure.text - 1);
    assert_int_equal(fds[1], -1);
    assert_int_equal(write(fds[0], "y", 1), 1);
    assert_int_equal(read(pipe_fds[0], bytes, sizeof bytes), 1);
    close(fds[0]);

    assert_int_equal(write(ends[1], &sent, 10), 10);
    close(ends[1]);
    assert_int_equal(sf_answer_receive(ends[0], &got, fds), -ECONNRESET);
    assert_int_equal(sf_message_send(ends[0], SF_MESSAGE_START, "body", 4), -EPIPE);
    close(ends[0]);
    close(pipe_fds[0]);
    close(pipe_fds[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_message_carries_every_setting),
        cmocka_unit_test(every_truncated_message_is_malformed),
        cmocka_unit_test(a_damaged_message_is_refused_or_valid),
        cmocka_unit_test(feeds_share_a_stream_only_with_equal_order_and_access),
        cmocka_unit_test(only_other_processes_of_the_job_may_differ_in_their_context),
        cmocka_unit_test(places_stay_within_what_the_order_can_count),
        cmocka_unit_test(messages_are_framed_and_answers_carry_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
