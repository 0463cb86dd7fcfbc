#include "io/base/log.h"
#include "tests/c/support.h"

#include <stdlib.h>

static void a_flood_is_cut_short_and_counted(void **state)
{
    (void)state;
    sf_log_limit limit = {0};
    assert_false(sf_log_admits(&limit, 1000));

    char path[] = "/tmp/shardfeed-test-log-XXXXXX";
    int fd = mkstemp(path);
    sf_failure failure;
    expect(sf_log_open(path, &failure) == 0, "%s", failure.text);
    unlink(path);
    unsigned admitted = 0;
    for (uint64_t now_ms = 1000; now_ms < 61000; now_ms += 100)
        admitted += sf_log_admits(&limit, now_ms);
    assert_int_equal(admitted, 20);
    assert_true(sf_log_admits(&limit, 61000));
    sf_log("a name with a\nnewline");
    sf_log("%5000s", "too long");
    assert_true(sf_log_admits(&limit, 61001));
    sf_log_flush();

    char text[8192] = {0};
    assert_in_range(read(fd, text, sizeof text - 1), 1, 2000);
    close(fd);
    assert_non_null(strstr(text, "] 580 lines like the next were left out\n"));
    assert_non_null(strstr(text, "] a name with a?newline\n"));
    unsigned lines = 0;
    for (const char *at = text; *at; at++)
        lines += *at == '\n';
    assert_int_equal(lines, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_is_cut_short_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
