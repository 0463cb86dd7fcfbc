#include "io/base/date.h"
#include "io/cloud/aws_profile.h"
#include "io/cloud/credentials.h"
#include "io/cloud/provider.h"
#include "io/locations/hub.h"
#include "io/locations/location.h"
#include "tests/c/support.h"

#include <sys/mman.h>

/* The example of "Signature Calculations for the Authorization Header" in Amazon S3's API
 * reference. */
static void the_signature_is_amazons(void **state)
{
    (void)state;
    sf_url url;
    sf_strings headers = {0};
    assert_true(sf_url_split("https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J", &url));
    const sf_keys keys = {"ID", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", ""};
    assert_true(sf_sigv4_sign(&url, "us-east-1", &keys, 1369353600, &headers));
    assert_string_equal(
        headers.items[headers.count - 1],
        "Authorization: AWS4-HMAC-SHA256 Credential=ID/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
        "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
    sf_strings_free(&headers);
}

static void buckets_are_found_at_their_hosts(void **state)
{
    (void)state;
    static const struct {
        const char *location, *endpoint, *region, *url, *addressing;
    } cases[] = {
        {"s3://data/a b+\xc3\xa9?#.tar", "", "eu-west-1",
         "https://data.s3.eu-west-1.amazonaws.com/a%20b%2B%C3%A9%3F%23.tar", ""},
        {"s3://my.data/a//b", "", "us-east-1", "https://s3.us-east-1.amazonaws.com/my.data/a//b",
         "virtual"},
        {"s3://data/a", "", "us-east-1", "https://s3.us-east-1.amazonaws.com/data/a", "path"},
        {"s3://data/a", "", "cn-north-1", "https://data.s3.cn-north-1.amazonaws.com.cn/a", ""},
        {"s3://data/a", "", "eusc-de-east-1", "https://data.s3.eusc-de-east-1.amazonaws.eu/a", ""},
        {"s3://data/a", "", "us-isob-east-1", "https://data.s3.us-isob-east-1.sc2s.sgov.gov/a", ""},
        {"s3://data/a", "http://store.test:9000/base", "auto", "http://store.test:9000/base/data/a",
         "auto"},
        {"s3://data/a", "https://store.test", "auto", "https://data.store.test/a", "virtual"},
        {"s3://data/a", "http://10.0.0.1:9000", "auto", "http://10.0.0.1:9000/data/a", "virtual"},
        {"gs://data/a=1", "", "", "https://gs.test/data/a%3D1", ""},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_access access = {.s3_endpoint = cases[i].endpoint,
                            .s3_region = cases[i].region,
                            .s3_addressing = cases[i].addressing,
                            .gs_endpoint = "https://gs.test"};
        sf_shard shard = {.tenant = &(sf_tenant){.access = &access}, .location = cases[i].location};
        char *url = sf_cloud_provider.locate(&(sf_request){.shard = &shard});
        assert_string_equal(url, cases[i].url);
        free(url);
    }
}

static void hf_urls_become_resolve_urls(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"hf://datasets/a/b/c d/*.tar", "/datasets/a/b/resolve/main/c%20d/*.tar"},
        {"hf://datasets/a/b", "/datasets/a/b/resolve/main/"},
        {"hf://datasets/a/b@v1.0/x?.tar", "/datasets/a/b/resolve/v1.0/x%3F.tar"},
        {"hf://datasets/a/b@refs/pr/12/x.tar", "/datasets/a/b/resolve/refs%2Fpr%2F12/x.tar"},
        {"hf://datasets/a/b@my%2Fbranch/x@1.tar", "/datasets/a/b/resolve/my%2Fbranch/x%401.tar"},
        {"hf://buckets/a/b/c/x.tar", "/buckets/a/b/resolve/c/x.tar"},
        {"hf://buckets/a/b", "/buckets/a/b/resolve/"},
        {"https://hf.co/datasets/a/b/resolve/main/x.tar", "/datasets/a/b/resolve/main/x.tar"},
        {"hf://a/model/x.tar", "/a/model/resolve/main/x.tar"},
    };
    unsetenv("HF_ENDPOINT");
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        char *location;
        sf_failure failure;
        sf_hub_file file;
        assert_int_equal(sf_url_normalize(cases[i][0], &location, &failure), 0);
        assert_true(sf_hub_split(location, "", &file));
        assert_string_equal(location + strlen(SF_HUB_PUBLIC), cases[i][1]);
        free(location);
    }
    assert_false(sf_url_is_under(SF_HUB_PUBLIC ".test/datasets/a/b/resolve/main/x", SF_HUB_PUBLIC));
}

static void other_spellings_become_the_usual_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"S3A://data/a", "s3://data/a"},
        {"gcs://data", "gs://data/"},
        {"az://box/a b/*.tar", "https://mine.blob.core.windows.net/box/a%20b/*.tar"},
        {"az://box@yours", "https://yours.blob.core.windows.net/box/"},
        {"abfss://box@yours.dfs.core.chinacloudapi.cn/a",
         "https://yours.blob.core.chinacloudapi.cn/box/a"},
        {"https://yours.dfs.core.windows.net/box?sig=1",
         "https://yours.blob.core.windows.net/box/?sig=1"},
        {"https://yours.dfs.core.windows.net.test/box",
         "https://yours.dfs.core.windows.net.test/box"},
        /* A token would be sent to these hosts. */
        {"abfss://box@yours.dfs.core.windows.net.test/a", NULL},
        {"az://box@other.test/a", NULL},
        {"az://box/a?sv=1&sig=hunter2", NULL},
        {"s3://arn:aws:s3:us-east-1:1:accesspoint/a/b", NULL},
        {"hf://buckets/a/b@main/x.tar", NULL},
    };
    unsetenv("AZURE_STORAGE_CONNECTION_STRING");
    setenv("AZURE_STORAGE_ACCOUNT_NAME", "mine", true);
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        char *location = NULL;
        sf_failure failure;
        int rc = sf_url_normalize(cases[i][0], &location, &failure);
        expect(cases[i][1] ? rc == 0 && strcmp(location, cases[i][1]) == 0
                           : rc == SF_CAUSE_SETTING && !strstr(failure.text, "hunter2"),
               "%s", cases[i][0]);
        free(location);
    }
    assert_int_equal(sf_azure_root_bytes("https://a.blob.core.windows.net@x.test/box/a", ""), 0);
    assert_int_equal(sf_azure_root_bytes("http://a.blob.core.windows.net/box/a", ""), 0);
}

static void expiries_are_read_in_any_zone(void **state)
{
    (void)state;
    static const char *const same[] = {"2013-05-24T00:00:00Z", "2013-05-24T00:00:00.123456+00:00",
                                       "2013-05-24 02:30:00+0230", "2013-05-23T19:00:00-05:00"};
    time_t moment;
    for (size_t i = 0; i < SF_COUNT(same); i++)
        expect(sf_time_parse(same[i], &moment) && moment == 1369353600, "%s", same[i]);
    assert_false(sf_time_parse("2013-05-24", &moment));
}

static int read_profiles(sf_aws_file *file, const char *text, sf_failure *failure)
{
    int fd = memfd_create("config", 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int rc = sf_aws_file_read(file, path, failure);
    close(fd);
    return rc;
}

#define LONG_NAME "profile 123456789012-AWSAdministratorAccess-of-a-long-account-"

static void profiles_are_read_whole(void **state)
{
    (void)state;
    char token[5000] = "";
    memset(token, 't', sizeof token - 1);
    char *text = sf_printed("\xef\xbb\xbf[default]\r\n"
                            "# region = comment\r"
                            "  Region: eu-west-1\n"
                            "  aws_session_token = %s\n"
                            "a malformed line\n"
                            "[" LONG_NAME "1]\nregion = one\n"
                            "[" LONG_NAME "2]\nregion = two\n"
                            "[profile  \"empty\"] ; comment\n"
                            "[nested]\ns3 =\n  endpoint_url = http://a\n"
                            "credential_process = login ; print #1",
                            token);
    const char *const cases[][3] = {
        {"default", "region", "eu-west-1"},
        {"default", "aws_session_token", token},
        {LONG_NAME "2", "region", "two"},
        {"profile empty", "", ""},
        {"profile empty", "region", NULL},
        {"profile missing", "", NULL},
        {"nested", "s3.endpoint_url", "http://a"},
        {"nested", "endpoint_url", NULL},
        {"nested", "credential_process", "login ; print #1"},
    };
    sf_aws_file file;
    sf_failure failure;
    assert_int_equal(read_profiles(&file, text, &failure), 0);
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        const char *got = sf_aws_setting(&file, cases[i][0], cases[i][1]);
        const char *want = cases[i][2];
        expect(got && want ? strcmp(got, want) == 0 : got == want, "case %zu", i);
    }
    sf_aws_file_clear(&file);
    free(text);

    assert_int_equal(read_profiles(&file, "[default]\n# caf\xe9\n", &failure), SF_CAUSE_DATA);
    assert_contains(failure.text, "line 2 is not UTF-8");
    assert_int_equal(sf_aws_file_read(&file, "/nonexistent/config", &failure), 0);
    assert_null(sf_aws_setting(&file, "default", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_signature_is_amazons),
        cmocka_unit_test(buckets_are_found_at_their_hosts),
        cmocka_unit_test(hf_urls_become_resolve_urls),
        cmocka_unit_test(other_spellings_become_the_usual_one),
        cmocka_unit_test(profiles_are_read_whole),
        cmocka_unit_test(expiries_are_read_in_any_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
