#include "io/locations/location.h"
#include "io/locations/url.h"
#include "tests/c/support.h"

static void locations_mean_the_same_in_any_process(void **state)
{
    (void)state;
    static const struct {
        const char *text, *location;
    } cases[] = {
        {"/d/a%20b.tar", "/d/a%20b.tar"},
        {"d/a:b.tar", "/dev/d/a:b.tar"},
        {"file:///d/a%20b%00%zz", "/d/a b%00%zz"},
        {"FILE://localhost/d/a", "/d/a"},
        {"file:a", "/dev/a"},
        {"http://h/a b\xc3\xa4?q=%20#part", "http://h/a%20b%C3%A4?q=%20"},
    };
    assert_int_equal(chdir("/dev"), 0);
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        char *location;
        sf_failure failure;
        expect(sf_url_normalize(cases[i].text, &location, &failure) == 0, "%s", failure.text);
        assert_string_equal(location, cases[i].location);
        free(location);
    }
}

static void bad_urls_are_refused_without_their_secrets(void **state)
{
    (void)state;
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"", "empty"},
        {"ftp://host/a?secret", "unsupported URL scheme"},
        {"PIPE:fetch --token secret", "unsupported URL scheme"},
        {"s3://id:a/secret@bucket/a", "bucket's name is malformed"},
        {"gs://", "bucket's name is malformed"},
        {"hf://datasets/", "the form is"},
        {"hf://datasets/a/b@/c.tar", "the form is"},
        {"file://host/a", "no host"},
        {"http://u:secret@h/a\r\nb", "control character"},
        {"http://u:secret@/a", "host or port"},
        {"http://h:0/a?secret", "host or port"},
        {"http://h:65536/", "host or port"},
        {"http://h:+80/", "host or port"},
        {"http:/h/a", "host or port"},
        {"https://u:secret/secret@h/a", "host or port"},
        {" pipe:fetch --token secret", "white space"},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        char *location;
        sf_failure failure;
        expect(sf_url_normalize(cases[i].text, &location, &failure) == SF_CAUSE_SETTING, "%s",
               cases[i].text);
        assert_contains(failure.text, cases[i].message);
        assert_lacks(failure.text, "secret");
    }
}

static void urls_split_into_origin_and_path(void **state)
{
    (void)state;
    static const struct {
        const char *text, *origin, *path;
        bool has_user;
    } cases[] = {
        {"http://h", "http://h:80", "", false},
        {"HTTPS://Data.Test/A?b", "https://data.test:443", "/A?b", false},
        {"http://u:p@ss@h:81/a", "http://h:81", "/a", true},
        {"http://h/a@b:1", "http://h:80", "/a@b:1", false},
        {"http://h?a@b", "http://h:80", "?a@b", false},
        {"http://[::1]/a", "http://[::1]:80", "/a", false},
        {"https://[::1]:8443/a", "https://[::1]:8443", "/a", false},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_url url;
        expect(sf_url_split(cases[i].text, &url), "%s", cases[i].text);
        assert_string_equal(url.origin, cases[i].origin);
        assert_string_equal(url.path, cases[i].path);
        assert_int_equal(url.has_user, cases[i].has_user);
    }
}

static void labels_drop_credentials_and_keep_the_end(void **state)
{
    (void)state;
    sf_url_label label = sf_url_redact("https://user:secret@h/a.tar?signature=secret");
    assert_string_equal(label.text, "https://h/a.tar");
    label = sf_url_redact("/d/what?.tar");
    assert_string_equal(label.text, "/d/what?.tar");

    char url[1100];
    snprintf(url, sizeof url, "http://h/%01000d/last.tar?secret", 0);
    label = sf_url_redact(url);
    assert_contains(label.text, "0...0");
    assert_string_equal(strrchr(label.text, '/'), "/last.tar");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locations_mean_the_same_in_any_process),
        cmocka_unit_test(bad_urls_are_refused_without_their_secrets),
        cmocka_unit_test(urls_split_into_origin_and_path),
        cmocka_unit_test(labels_drop_credentials_and_keep_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
