#include "io/locations/access.h"
#include "tests/c/support.h"

#include <fcntl.h>
#include <sys/stat.h>

static void headers_that_could_corrupt_a_request_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *header, *message;
    } cases[] = {
        {"Authorization: Bearer secret", NULL},
        {"X-Empty:", NULL},
        {"Range-Hint:\tsecret", NULL},
        {"secret", "Name: value"},
        {": secret", "Name: value"},
        {"Two Words: secret", "Name: value"},
        {"X-Token: secret\r\nHost: h", "X-Token holds a line break"},
        {"range: secret", "Range is shardfeed's own"},
        {"Accept-Encoding: secret", "Accept-Encoding is shardfeed's own"},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_failure failure;
        int rc = sf_access_check_header(cases[i].header, &failure);
        expect(rc == (cases[i].message ? SF_CAUSE_SETTING : 0), "%s", cases[i].header);
        if (cases[i].message) {
            assert_contains(failure.text, cases[i].message);
            assert_lacks(failure.text, "secret");
        }
    }
}

static void the_environment_is_read_as_curl_reads_it(void **state)
{
    (void)state;
    static char *variables[] = {
        "HTTP_PROXY=ignored", "https_proxy=",         "HTTPS_PROXY=secure",       "no_proxy=lower",
        "NO_PROXY=upper",     "SSL_CERT_FILE=second", "REQUESTS_CA_BUNDLE=third", NULL};
    char **saved = environ;
    sf_access access;
    environ = variables;
    sf_access_read_environment(&access);
    environ = saved;
    assert_string_equal(access.http_proxy, "");
    assert_string_equal(access.https_proxy, "secure");
    assert_string_equal(access.no_proxy, "lower");
    assert_string_equal(access.ca_file, "second");
    assert_string_equal(access.ca_folder, "");
}

static void another_distributions_certificates_are_found(void **state)
{
    (void)state;
    static const char *const parts[] = {"etc", "etc/ssl", "etc/ssl/ca-bundle.pem"};
    char root[] = "/tmp/shardfeed-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_string_equal(sf_access_system_certificates(root), "");
    int fd = open(root, O_DIRECTORY);
    if (fd < 0)
        abort();
    for (size_t i = 0; i < SF_COUNT(parts); i++)
        assert_int_equal(mkdirat(fd, parts[i], 0700), 0);
    assert_string_equal(sf_access_system_certificates(root), "/etc/ssl/ca-bundle.pem");
    for (size_t i = SF_COUNT(parts); i > 0; i--)
        unlinkat(fd, parts[i - 1], AT_REMOVEDIR);
    close(fd);
    rmdir(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_that_could_corrupt_a_request_are_refused),
        cmocka_unit_test(another_distributions_certificates_are_found),
        cmocka_unit_test(the_environment_is_read_as_curl_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
