#include "io/requests/retry.h"
#include "tests/c/support.h"

enum {
    TIMEOUT_MS = 60000,
    START_MS = 5000
};

/** An attempt that last heard from its host at START_MS, with all that it points to. */
typedef struct {
    sf_access access;
    sf_tenant tenant;
    sf_shard shard;
    sf_request request;
    sf_attempt attempt;
} failing;

static void set_up(failing *f, bool pinned)
{
    *f = (failing){
        .access = {.retry_timeout_ms = TIMEOUT_MS},
        .tenant = {.access = &f->access},
        .shard = {.tenant = &f->tenant, .pinned = pinned},
        .request = {.shard = &f->shard},
        .attempt = {.request = &f->request, .transfer.active_ms = START_MS},
    };
    sf_transfer_fail(&f->attempt.transfer, SF_OUTCOME_RETRY, "the cause");
}

static void the_delay_follows_host_and_time_spent(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        bool pinned, answered;
        int status;
        uint64_t told_ms, spent_ms, want_ms;
        const char *message;
    } cases[] = {
        {"first", true, true, 0, 0, 0, 10, ""},
        {"nearly out of time", true, true, 0, 0, TIMEOUT_MS - 3, 3, ""},
        {"out of time", true, true, 0, 0, TIMEOUT_MS, SF_RETRY_NEVER, "60.0 s (retry_timeout)"},
        {"new host", false, false, 0, 0, 1900, 10, ""},
        {"silent new host", false, false, 0, 0, 2000, SF_RETRY_NEVER, "gave up"},
        {"new shard of a known host", false, true, 0, 0, 2000, 10, ""},
        {"known shard", true, false, 0, 0, 2000, 10, ""},
        {"told to wait", true, true, 429, 7000, 0, 7000, ""},
        {"told not to wait", true, true, 429, 0, 0, 10, ""},
        {"told nothing", true, true, 503, SF_UNKNOWN, 0, 10, ""},
        {"told along with a success", true, true, 206, 7000, 0, 10, ""},
        {"told too much", true, true, 429, 61000, 0, SF_RETRY_NEVER, "told to wait 61 s"},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        failing f;
        set_up(&f, cases[i].pinned);
        f.attempt.transfer.reply =
            (sf_reply){.status = cases[i].status, .wait_ms = cases[i].told_ms};
        uint64_t delay_ms =
            sf_retry_delay_ms(&f.attempt, cases[i].answered, START_MS + cases[i].spent_ms, 0);
        expect(delay_ms == cases[i].want_ms, "%s: got %" PRIu64, cases[i].name, delay_ms);
        assert_contains(f.attempt.transfer.failure.text, cases[i].message);
        assert_contains(f.attempt.transfer.failure.text, "the cause");
    }
}

static void progress_resets_backoff_and_clock(void **state)
{
    (void)state;
    failing f;
    set_up(&f, true);
    for (uint64_t want_ms = 10; want_ms <= 80; want_ms *= 2)
        assert_int_equal(sf_retry_delay_ms(&f.attempt, true, START_MS, 0), want_ms);
    uint64_t late_ms = f.attempt.transfer.active_ms = START_MS + 2 * TIMEOUT_MS;
    f.attempt.transfer.stored_bytes = 1;
    assert_int_equal(sf_retry_delay_ms(&f.attempt, true, late_ms, 0), 0);
    f.attempt.transfer.stored_bytes = 0;
    assert_int_equal(sf_retry_delay_ms(&f.attempt, true, late_ms, 0), 10);
    f.attempt.transfer.active_ms += TIMEOUT_MS; /* an answer without bytes is no progress */
    assert_int_equal(sf_retry_delay_ms(&f.attempt, true, f.attempt.transfer.active_ms, 0),
                     SF_RETRY_NEVER);
}

static void a_url_that_only_ever_gave_web_pages_is_given_up_early(void **state)
{
    (void)state;
    for (int pinned = 0; pinned <= 1; pinned++) {
        failing f;
        set_up(&f, pinned);
        f.attempt.transfer.outcome = SF_OUTCOME_PAGE;
        for (int page = 1; page <= 8; page++)
            assert_int_equal(sf_retry_delay_ms(&f.attempt, true, START_MS, 0) == SF_RETRY_NEVER,
                             !pinned && page == 8);
    }
}

static void a_trickle_is_no_progress(void **state)
{
    (void)state;
    failing f;
    set_up(&f, true);
    f.attempt.has_stalled = true;
    f.attempt.transfer.stored_bytes = SF_MIN_PROGRESS_BYTES;
    assert_int_equal(sf_retry_delay_ms(&f.attempt, true, START_MS + TIMEOUT_MS, 0), 0);
    f.attempt.transfer.stored_bytes--;
    assert_int_equal(sf_retry_delay_ms(&f.attempt, true, START_MS + TIMEOUT_MS, 0), SF_RETRY_NEVER);
    assert_int_equal(f.attempt.transfer.failure.error_class, SF_CLASS_OUTAGE);
}

static void only_mismatches_in_a_row_mean_a_change(void **state)
{
    (void)state;
    failing f;
    set_up(&f, true);
    for (int reply = 1; reply <= 16; reply++) {
        f.attempt.transfer.outcome = reply == 8 ? SF_OUTCOME_RETRY : SF_OUTCOME_MISMATCH;
        assert_int_equal(sf_retry_delay_ms(&f.attempt, true, START_MS, 0) == SF_RETRY_NEVER,
                         reply == 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_delay_follows_host_and_time_spent),
        cmocka_unit_test(a_trickle_is_no_progress),
        cmocka_unit_test(only_mismatches_in_a_row_mean_a_change),
        cmocka_unit_test(progress_resets_backoff_and_clock),
        cmocka_unit_test(a_url_that_only_ever_gave_web_pages_is_given_up_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
