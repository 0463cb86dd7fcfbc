#include "io/requests/quota.h"
#include "io/transports/reply.h"
#include "tests/c/support.h"

static void plenty_goes_at_full_speed_and_the_rest_is_spread(void **state)
{
    (void)state;
    sf_quota quota = {0};
    assert_int_equal(sf_quota_next_ms(&quota, 32), 0);
    sf_quota_spend(&quota, 1000);
    sf_quota_told(&quota, 2999, 299000, 0, 1000);
    assert_int_equal(sf_quota_next_ms(&quota, 32), 0);
    sf_quota_told(&quota, 60, 299000, 1, 1000);
    assert_int_equal(sf_quota_next_ms(&quota, 32), 1000 + 300000 / 60);
    sf_quota_told(&quota, 900, 299000, 0, 1000); /* a stale reply */
    sf_quota_told(&quota, 5, 299000, 9, 1000);
    assert_int_equal(sf_quota_next_ms(&quota, 32), 301000);
    sf_quota_spend(&quota, 301000);
    assert_int_equal(sf_quota_next_ms(&quota, 32), 0);
}

static void a_client_that_never_rests_is_never_refused(void **state)
{
    (void)state;
    enum {
        WINDOW_MS = 300000,
        ALLOWED = 3000,
        BOUND = 32
    };
    sf_quota quota = {0};
    uint64_t used[5] = {0};
    for (uint64_t now_ms = 1; now_ms < SF_COUNT(used) * WINDOW_MS;
         now_ms = sf_max(now_ms + 7, sf_quota_next_ms(&quota, BOUND))) {
        uint64_t *own = &used[now_ms / WINDOW_MS];
        assert_true(++*own <= ALLOWED);
        sf_quota_spend(&quota, now_ms);
        sf_quota_told(&quota, ALLOWED - *own, (WINDOW_MS - now_ms % WINDOW_MS) / 1000 * 1000, 0,
                      now_ms);
    }
    for (size_t i = 0; i < SF_COUNT(used); i++)
        assert_true(used[i] > ALLOWED - BOUND);
}

static void the_scarcest_quota_of_a_header_counts(void **state)
{
    (void)state;
    static const char head[] =
        "HTTP/1.1 302 Found\r\nRateLimit: \"api\";r=400;t=9, \"resolvers\"; t=120; r=10\r\n\r\n";
    sf_reply reply;
    assert_true(sf_reply_parse(&reply, head, strlen(head), 0) > 0);
    assert_true(reply.quota_left == 10 && reply.quota_ms == 120000 && reply.wait_ms == SF_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plenty_goes_at_full_speed_and_the_rest_is_spread),
        cmocka_unit_test(a_client_that_never_rests_is_never_refused),
        cmocka_unit_test(the_scarcest_quota_of_a_header_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
