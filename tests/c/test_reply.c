#include "io/transports/reply.h"
#include "tests/c/support.h"

#define NOW 1445412480 /* Wed, 21 Oct 2015 07:28:00 GMT */

static const char partial_head[] = "HTTP/1.1 206 Partial Content\r\n"
                                   "content-length:\t100 \r\n"
                                   "Content-Range: bytes 0-99/1234\r\n"
                                   "ETag: \"v1\"\r\n"
                                   "\r\n";

static int parse(sf_reply *reply, const char *data, size_t bytes)
{
    char *copy = exact_copy(data, bytes);
    int rc = sf_reply_parse(reply, copy, bytes, NOW);
    free(copy);
    return rc;
}

static sf_reply reply_with(const char *headers)
{
    char head[1000];
    int bytes = snprintf(head, sizeof head, "HTTP/1.1 429 No\r\n%s\r\n\r\nbody", headers);
    sf_reply reply;
    assert_int_equal(parse(&reply, head, (size_t)bytes), bytes - 4);
    return reply;
}

static void a_head_is_complete_only_with_its_blank_line(void **state)
{
    (void)state;
    sf_reply reply;
    for (size_t bytes = 0; bytes < strlen(partial_head); bytes++)
        assert_int_equal(parse(&reply, partial_head, bytes), 0);
    assert_int_equal(parse(&reply, partial_head, strlen(partial_head)), strlen(partial_head));
    assert_int_equal(reply.status, 206);
    assert_int_equal(reply.content_bytes, 100);
    assert_false(reply.closes || reply.framed || reply.html);

    assert_int_equal(parse(&reply, "HTTP/1.0 404\n\n", 14), 14);
    assert_int_equal(reply.status, 404);
    assert_int_equal(reply.content_bytes, SF_UNKNOWN);
    assert_true(reply.closes);
}

static void only_a_valid_content_range_counts(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        uint64_t first, last, total;
    } cases[] = {
        {"Content-Range: bytes 0-0/1", 0, 0, 1},
        {"content-range: Bytes 5000000000-5000000001/6000000000", 5000000000, 5000000001,
         6000000000},
        {"Content-Range: bytes 5-9/*", 5, 9, SF_UNKNOWN},
        {"Content-Range: bytes */77", SF_UNKNOWN, SF_UNKNOWN, 77},
        {"Content-Range: bytes 9-5/77", SF_UNKNOWN, SF_UNKNOWN, 77},
        {"Content-Range: bytes 0-77/77", SF_UNKNOWN, SF_UNKNOWN, 77},
        {"Content-Range: bytes -5/77", SF_UNKNOWN, SF_UNKNOWN, 77},
        {"Content-Range: bytes 0-99999999999999999999/77", SF_UNKNOWN, SF_UNKNOWN, 77},
        {"Content-Range: bytes 0-5", SF_UNKNOWN, SF_UNKNOWN, SF_UNKNOWN},
        {"Content-Range: items 0-5/77", SF_UNKNOWN, SF_UNKNOWN, SF_UNKNOWN},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_reply reply = reply_with(cases[i].header);
        expect(reply.range_first == cases[i].first && reply.range_last == cases[i].last &&
                   reply.range_total == cases[i].total,
               "%s", cases[i].header);
    }
}

static void the_longest_wait_that_is_asked_for_counts(void **state)
{
    (void)state;
    static const struct {
        const char *headers;
        uint64_t wait_ms;
    } cases[] = {
        {"Retry-After: 0", 0},
        {"Retry-After: 120", 120000},
        {"Retry-After: 999999999999999999", 1000000000},
        {"Retry-After: Wed, 21 Oct 2015 07:28:30 GMT", 30000},
        {"Retry-After: Wed, 21 Oct 2015 07:00:00 GMT", 0},
        {"Retry-After: Wed, 21 Oct 2015 07:00:09 GMT\r\nDate: Wed, 21 Oct 2015 07:00:00 GMT", 9000},
        {"Retry-After: soon", SF_UNKNOWN},
        {"Retry-After: -1", SF_UNKNOWN},
        {"Retry-After:", SF_UNKNOWN},
        {"RateLimit: \"api\";r=0;t=55", 55000},
        {"RateLimit: \"api\";r=10;t=55", SF_UNKNOWN},
        {"RateLimit: \"api\";r=0;t=", SF_UNKNOWN},
        {"Retry-After: 9\r\nRateLimit: \"api\";r=0;t=5", 9000},
        {"Retry-After: 2\r\nRateLimit: \"api\";r=0;t=5", 5000},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++)
        expect(reply_with(cases[i].headers).wait_ms == cases[i].wait_ms, "%s", cases[i].headers);
}

static void headers_describe_body_and_connection(void **state)
{
    (void)state;
    assert_true(reply_with("Connection: Upgrade, Close").closes);
    assert_true(reply_with("Transfer-Encoding: chunked").framed);
    assert_true(reply_with("Content-Type: Text/HTML; charset=utf-8").html);
    assert_int_equal(reply_with("Content-Length: 12x").content_bytes, SF_UNKNOWN);
    assert_int_equal(reply_with("ETag: W/\"a\"").validator.tag,
                     reply_with("ETag: \"a\"").validator.tag);
    assert_int_not_equal(reply_with("ETag: \"a\"").validator.tag,
                         reply_with("ETag: \"b\"").validator.tag);

    char headers[700];
    snprintf(headers, sizeof headers, "Set-Cookie: %0600d\r\nContent-Length: 7", 0);
    assert_int_equal(reply_with(headers).content_bytes, 7);
}

static void garbage_is_no_head(void **state)
{
    (void)state;
    static const char *const heads[] = {
        "\r\n",
        "SSH-2.0\r\n",
        "Host: h\r\n",
        "HTTP/1.1 OK\r\n",
        "HTTP/1.1 99\r\n",
        "HTTP/1.1 1000\r\n",
        "HTTP/1.1 200\r\nno colon\r\n",
    };
    sf_reply reply;
    for (size_t i = 0; i < SF_COUNT(heads); i++)
        expect(parse(&reply, heads[i], strlen(heads[i])) == -1, "%s", heads[i]);
}

static void a_damaged_head_never_gives_an_impossible_range(void **state)
{
    (void)state;
    static const char telling[] = "\r\n :-/*09\xff";
    rng random = {1};
    for (int i = 0; i < 20000; i++) {
        char head[sizeof partial_head];
        memcpy(head, partial_head, sizeof head);
        for (int k = 0; k < 3; k++)
            head[rng_below(&random, sizeof head)] = telling[rng_below(&random, sizeof telling)];
        sf_reply reply;
        int rc = parse(&reply, head, sizeof head);
        assert_true(rc >= -1 && rc <= (int)sizeof head);
        if (rc > 0 && reply.range_first != SF_UNKNOWN)
            assert_true(reply.range_first <= reply.range_last &&
                        reply.range_last < reply.range_total);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_complete_only_with_its_blank_line),
        cmocka_unit_test(only_a_valid_content_range_counts),
        cmocka_unit_test(the_longest_wait_that_is_asked_for_counts),
        cmocka_unit_test(headers_describe_body_and_connection),
        cmocka_unit_test(garbage_is_no_head),
        cmocka_unit_test(a_damaged_head_never_gives_an_impossible_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
