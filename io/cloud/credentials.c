#include "io/cloud/credentials.h"

#include "io/base/json.h"
#include "io/base/text.h"
#include "io/cloud/aws_profile.h"

enum {
    REREAD_MS = 60000,
    RERUN_MS = 600000, /* for keys without an expiry time */
    LEAD_MS = 300000,  /* how long before their expiry keys are renewed */
    MARGIN_MS = 30000, /* allows for a request's travel time and for clock skew */
    MIN_MS = 1000,     /* between two runs of the command */
};

static const char *command_of(const sf_credentials *c)
{
    const sf_access *access = c->tenant->access;
    return c->scheme == SF_SCHEME_S3 ? access->s3_command : access->gs_command;
}

static bool come_from_file(const sf_credentials *c)
{
    return c->scheme == SF_SCHEME_S3 && *c->tenant->access->s3_key_file;
}

static void replace(sf_credentials *c, char *id, char *secret, char *token)
{
    free(c->id);
    free(c->secret);
    free(c->token);
    c->id = id;
    c->secret = secret;
    c->token = token;
    c->generation++;
    c->expiry_ms = UINT64_MAX;
}

static char *duplicate(const char *text)
{
    return text ? strdup(text) : NULL;
}

static void read_file(sf_credentials *c, uint64_t now_ms)
{
    const char *path = c->tenant->access->s3_key_file;
    const char *section = c->tenant->access->s3_section;
    sf_aws_file file;
    int rc = sf_aws_file_read(&file, path, &c->failure);
    const char *id = sf_aws_setting(&file, section, "aws_access_key_id");
    const char *secret = sf_aws_setting(&file, section, "aws_secret_access_key");
    c->renew_ms = now_ms + (id && secret ? REREAD_MS : MIN_MS);
    if (id && secret)
        replace(c, strdup(id), strdup(secret),
                duplicate(sf_aws_setting(&file, section, "aws_session_token")));
    else if (rc == 0)
        sf_failure_set(&c->failure, SF_CAUSE_SOURCE,
                       "[%.100s] in %.400s lacks aws_access_key_id or aws_secret_access_key",
                       section, path);
    sf_aws_file_clear(&file);
}

bool sf_time_parse(const char *text, time_t *out)
{
    struct tm parts = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    rest = rest && *rest ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    if (!rest)
        return false;
    rest += strspn(rest, ".0123456789");
    if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &zone))
        return false;
    *out = timegm(&parts) - zone.tm_gmtoff;
    return true;
}

static char *copy_of(const json_t *object, const char *name)
{
    return duplicate(json_string_value(json_object_get(object, name)));
}

/* Parses the output of an AWS credential process. An empty object means anonymous access. */
static bool take_keys(sf_credentials *c, uint64_t now_ms)
{
    json_error_t error;
    json_t *object = sf_json_parse(c->command.data, c->command.bytes, &error);
    const char *expiry = json_string_value(json_object_get(object, "Expiration"));
    time_t expiry_time = 0;
    bool is_valid = json_is_object(object) && (!expiry || sf_time_parse(expiry, &expiry_time)) &&
                    (json_object_size(object) == 0 ||
                     (json_is_string(json_object_get(object, "AccessKeyId")) &&
                      json_is_string(json_object_get(object, "SecretAccessKey"))));
    if (is_valid)
        replace(c, copy_of(object, "AccessKeyId"), copy_of(object, "SecretAccessKey"),
                copy_of(object, "SessionToken"));
    if (is_valid && expiry) {
        time_t now = time(NULL);
        uint64_t life_ms = expiry_time > now ? (uint64_t)(expiry_time - now - 1) * 1000 : 0;
        c->renew_ms = now_ms + sf_max(life_ms - sf_min(life_ms / 2, LEAD_MS), MIN_MS);
        c->expiry_ms = now_ms + sf_max(life_ms - sf_min(life_ms / 4, MARGIN_MS), MIN_MS);
    }
    json_decref(object);
    return is_valid;
}

static void take_output(sf_credentials *c, uint64_t now_ms)
{
    char *text;
    if (sf_text_decode(c->command.data, c->command.bytes, &text, &c->failure) < 0) {
        if (c->failure.cause == SF_CAUSE_DATA)
            sf_failure_set(&c->failure, SF_CAUSE_SOURCE, "the command's output is not UTF-8 text");
        return;
    }
    if (c->scheme == SF_SCHEME_GS)
        replace(c, NULL, NULL, strdup(sf_text_trim(text)));
    else if (!take_keys(c, now_ms))
        sf_failure_set(&c->failure, SF_CAUSE_SOURCE,
                       "the command printed no JSON with AccessKeyId and SecretAccessKey");
    free(text);
}

static void on_printed(sf_fetch *fetch, const sf_failure *failure)
{
    sf_credentials *c = SF_CONTAINER(fetch, sf_credentials, command);
    uint64_t now_ms = sf_now_ms();
    c->is_running = false;
    c->failure.cause = 0;
    c->renew_ms = now_ms + RERUN_MS;
    if (failure)
        c->failure = *failure;
    else
        take_output(c, now_ms);
    if (c->failure.cause) {
        sf_failure_prefix(&c->failure, "cannot get credentials");
        c->renew_ms = now_ms + (uint64_t)5 * MIN_MS;
    }
    sf_fetch_clear(fetch);
}

static void renew(sf_credentials *c, uint64_t now_ms)
{
    if (come_from_file(c)) {
        read_file(c, now_ms);
        return;
    }
    c->command = (sf_fetch){.tenant = c->tenant, .max_bytes = SF_MIB, .done = on_printed};
    c->is_running = sf_fetch_start(&c->command, sf_printed("pipe:%s", command_of(c)), NULL, false);
    if (!c->is_running) {
        sf_fetch_clear(&c->command);
        sf_failure_set(&c->failure, SF_CAUSE_SYSTEM, "out of memory");
    }
}

int sf_credentials_get(sf_credentials *c, sf_keys *keys, sf_failure *failure)
{
    const sf_access *access = c->tenant->access;
    if (!come_from_file(c) && !*command_of(c)) {
        *keys = c->scheme == SF_SCHEME_S3
                    ? (sf_keys){access->s3_key_id, access->s3_secret, access->s3_token}
                    : (sf_keys){"", "", access->gs_token};
        return 0;
    }
    uint64_t now_ms = sf_now_ms();
    if (now_ms >= c->renew_ms && !c->is_running)
        renew(c, now_ms);
    if (now_ms < c->expiry_ms) {
        *keys = (sf_keys){c->id ? c->id : "", c->secret ? c->secret : "", c->token ? c->token : ""};
        return 0;
    }
    if (c->is_running)
        return SF_PENDING;
    *failure = c->failure;
    return SF_CAUSE_SOURCE;
}

bool sf_credentials_invalidate(sf_credentials *c, uint32_t generation)
{
    if (c->generation > 0 && generation == c->generation)
        c->renew_ms = c->expiry_ms = 0;
    return c->generation > 0;
}

void sf_credentials_clear(sf_credentials *c)
{
    sf_fetch_clear(&c->command);
    replace(c, NULL, NULL, NULL);
}
