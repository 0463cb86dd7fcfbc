#include "io/cloud/credentials.h"

#include "io/base/date.h"
#include "io/base/json.h"
#include "io/base/text.h"
#include "io/cloud/aws_profile.h"
#include "io/requests/fetch.h"

enum {
    REREAD_MS = 60000,
    RERUN_MS = 600000, /* for keys without an expiry time */
    LEAD_MS = 300000,  /* how long before their expiry keys are renewed */
    MARGIN_MS = 30000, /* allows for a request's travel time and for clock skew */
    MIN_MS = 1000,     /* between two runs of a command */
    AFTER_FAILURE_MS = 5000,
    LINGER_MS = 3000, /* bridges the gaps between a loader's listings and its stream */
    COMMAND_TIMEOUT_MS = 60000,
};

#define NEVER UINT64_MAX

/* Where credentials come from. Each string may be empty. */
typedef struct {
    const char *file, *section, *command, *library;
    sf_keys given;
} key_source;

/* What a renewal has found. The strings are owned, and may be NULL. */
typedef struct {
    char *id, *secret, *token;
    time_t expiry; /* or 0 */
    sf_failure failure;
} found_keys;

struct sf_credentials {
    sf_pool_resident resident;
    uint32_t holders;
    sf_timer linger_timer;
    sf_service service;
    key_source source;
    sf_strings owned; /* what `source` and `access` point to */
    sf_access access;
    sf_tenant tenant; /* for commands */

    found_keys keys;     /* with the failure of the latest renewal */
    uint32_t generation; /* counts renewals, the failed ones too */
    uint64_t renew_ms, expiry_ms;
    uint64_t command_ended_ms;
    bool was_refused;
    bool is_renewing, is_awaited; /* it is awaited if the keys were refused */
    sf_fetch command;
    sf_job file_job;
    found_keys from_file; /* belongs to the job while that runs */
};

static key_source source_of(const sf_access *a, sf_service service)
{
    key_source source = {"", "", "", "", {"", "", ""}};
    if (service == SF_SERVICE_S3)
        source = (key_source){a->s3_key_file, a->s3_section, a->s3_command, "",
                              (sf_keys){a->s3_key_id, a->s3_secret, a->s3_token}};
    else if (service == SF_SERVICE_GCS)
        source = (key_source){"", "", a->gs_command, "", (sf_keys){"", "", a->gs_token}};
    else if (service == SF_SERVICE_HUB)
        source = (key_source){a->hub_token_file, "", a->hub_command, "", {"", "", a->hub_token}};
    /* The Hub's library only refreshes the token in the file. */
    bool has_own = *source.file || *source.command || *source.given.id || *source.given.token;
    if (service == SF_SERVICE_HUB ? *source.file != 0 : !has_own)
        source.library = a->library_command;
    return source;
}

static void free_keys(found_keys *keys)
{
    free(keys->id);
    free(keys->secret);
    free(keys->token);
    *keys = (found_keys){0};
}

static char *duplicate(const char *text)
{
    return text && *text ? strdup(text) : NULL;
}

static bool has_keys(const found_keys *keys)
{
    return keys->id || keys->token;
}

static void set_times(sf_credentials *c, uint64_t now_ms, uint64_t interval_ms)
{
    time_t now = time(NULL);
    uint64_t life_ms = c->keys.expiry > now ? (uint64_t)(c->keys.expiry - now - 1) * 1000 : 0;
    c->renew_ms = now_ms + interval_ms;
    c->expiry_ms = NEVER;
    if (c->keys.expiry) {
        c->renew_ms = now_ms + sf_max(life_ms - sf_min(life_ms / 2, LEAD_MS), MIN_MS);
        c->expiry_ms = now_ms + sf_max(life_ms - sf_min(life_ms / 4, MARGIN_MS), MIN_MS);
    }
}

/* Takes over `found`. */
static void end_renewal(sf_credentials *c, found_keys *found, uint64_t interval_ms)
{
    uint64_t now_ms = sf_now_ms();
    if (!found->failure.cause && !has_keys(found) && has_keys(&c->keys))
        sf_failure_set(&found->failure, SF_CAUSE_SOURCE, "none were found this time");
    if (found->failure.cause) {
        c->keys.failure = found->failure;
        c->renew_ms = now_ms + (*c->source.file ? MIN_MS : AFTER_FAILURE_MS);
        free_keys(found);
    } else {
        free_keys(&c->keys);
        c->keys = *found;
        *found = (found_keys){0};
        set_times(c, now_ms, interval_ms);
    }
    if (!has_keys(&c->keys) && !*c->source.file && !*c->source.command)
        c->renew_ms = NEVER;
    c->generation++;
    c->is_renewing = c->is_awaited = false;
}

static void read_profile(const key_source *source, found_keys *found)
{
    sf_aws_file file;
    int rc = sf_aws_file_read(&file, source->file, &found->failure);
    found->id = duplicate(sf_aws_setting(&file, source->section, "aws_access_key_id"));
    found->secret = duplicate(sf_aws_setting(&file, source->section, "aws_secret_access_key"));
    found->token = duplicate(sf_aws_setting(&file, source->section, "aws_session_token"));
    if (rc == 0 && (!found->id || !found->secret))
        sf_failure_set(&found->failure, SF_CAUSE_SOURCE,
                       "[%.100s] in %.400s lacks aws_access_key_id or aws_secret_access_key",
                       source->section, source->file);
    sf_aws_file_clear(&file);
}

static void read_file(sf_job *job)
{
    sf_credentials *c = SF_CONTAINER(job, sf_credentials, file_job);
    char *text = NULL;
    if (c->service == SF_SERVICE_S3)
        read_profile(&c->source, &c->from_file);
    else if (sf_text_read_optional(c->source.file, 16 * SF_KIB, &text, &c->from_file.failure) == 0)
        c->from_file.token = duplicate(text ? sf_text_trim(text) : NULL);
    free(text);
}

static void on_file_read(sf_job *job)
{
    sf_credentials *c = SF_CONTAINER(job, sf_credentials, file_job);
    end_renewal(c, &c->from_file, REREAD_MS);
}

static void start_file_read(sf_credentials *c)
{
    c->file_job = (sf_job){.run = read_file, .done = on_file_read};
    sf_thread_pool_submit(sf_pool_disk_thread_pool(c->tenant.pool), &c->file_job);
}

static char *copy_of(const json_t *object, const char *name)
{
    return duplicate(json_string_value(json_object_get(object, name)));
}

/* For S3 this is the output of an AWS credential process. An empty object means anonymous access.
 */
static void parse_json(const sf_credentials *c, const char *text, found_keys *found)
{
    json_error_t error;
    json_t *object = sf_json_parse(text, strlen(text), &error);
    bool is_s3 = c->service == SF_SERVICE_S3;
    const char *expiry = json_string_value(json_object_get(object, "Expiration"));
    found->id = is_s3 ? copy_of(object, "AccessKeyId") : NULL;
    found->secret = is_s3 ? copy_of(object, "SecretAccessKey") : NULL;
    found->token = copy_of(object, is_s3 ? "SessionToken" : "Token");
    bool is_complete = is_s3 ? found->id && found->secret : found->token != NULL;
    if (!json_is_object(object) || (expiry && !sf_time_parse(expiry, &found->expiry)) ||
        (json_object_size(object) > 0 && !is_complete))
        sf_failure_set(&found->failure, SF_CAUSE_SOURCE, "the command printed no JSON with %s",
                       is_s3 ? "AccessKeyId and SecretAccessKey" : "a Token");
    json_decref(object);
}

static void parse_output(const sf_credentials *c, found_keys *found)
{
    char *text;
    if (sf_text_decode(c->command.data, c->command.bytes, &text, &found->failure) < 0) {
        if (found->failure.cause == SF_CAUSE_DATA)
            sf_failure_set(&found->failure, SF_CAUSE_SOURCE,
                           "the command's output is not UTF-8 text");
        return;
    }
    if (c->service == SF_SERVICE_GCS && *c->source.command)
        found->token = duplicate(sf_text_trim(text));
    else
        parse_json(c, text, found);
    free(text);
}

static void on_printed(sf_fetch *fetch, const sf_failure *failure)
{
    sf_credentials *c = SF_CONTAINER(fetch, sf_credentials, command);
    found_keys found = {0};
    if (failure)
        found.failure = *failure;
    else
        parse_output(c, &found);
    sf_fetch_clear(fetch);
    c->command_ended_ms = sf_now_ms();
    if (*c->source.file && !has_keys(&found))
        start_file_read(c);
    else
        end_renewal(c, &found, *c->source.file ? REREAD_MS : RERUN_MS);
    free_keys(&found);
}

static void renew(sf_credentials *c, uint64_t now_ms)
{
    static const char *const names[] = {[SF_SERVICE_HUB] = "hub",
                                        [SF_SERVICE_S3] = "aws",
                                        [SF_SERVICE_GCS] = "gcs",
                                        [SF_SERVICE_AZURE] = "azure"};
    const key_source *source = &c->source;
    c->is_renewing = true;
    bool has_just_run = c->command_ended_ms && now_ms < c->command_ended_ms + AFTER_FAILURE_MS;
    if (*source->file && (!*source->library || !c->is_awaited || has_just_run)) {
        start_file_read(c);
        return;
    }
    c->command = (sf_fetch){.tenant = &c->tenant, .max_bytes = SF_MIB, .done = on_printed};
    char *location = *source->command
                         ? sf_printed("pipe:%s", source->command)
                         : sf_printed("pipe:%s %s", source->library, names[c->service]);
    if (!sf_fetch_start(&c->command, location, NULL, false)) {
        sf_failure failure;
        (void)sf_fail_memory(&failure);
        on_printed(&c->command, &failure);
    }
}

int sf_credentials_get(sf_credentials *c, sf_keys *keys, uint32_t *generation, sf_failure *failure)
{
    uint64_t now_ms = sf_now_ms();
    if (now_ms >= c->renew_ms && !c->is_renewing)
        renew(c, now_ms);
    if (c->is_awaited || (now_ms >= c->expiry_ms && c->is_renewing))
        return SF_PENDING;
    if (now_ms >= c->expiry_ms) {
        *failure = c->keys.failure;
        sf_failure_prefix(failure, "cannot get credentials");
        failure->error_class = has_keys(&c->keys) ? SF_CLASS_OUTAGE : SF_CLASS_NONE;
        return SF_CAUSE_SOURCE;
    }
    const found_keys *own = &c->keys;
    *keys = (sf_keys){own->id ? own->id : "", own->secret ? own->secret : "",
                      own->token ? own->token : ""};
    *generation = c->generation;
    return 0;
}

bool sf_credentials_are_renewable(const sf_credentials *c)
{
    return *c->source.file || *c->source.command || *c->source.library;
}

const char *sf_credentials_token(const sf_credentials *c)
{
    return c->keys.token ? c->keys.token : "";
}

bool sf_credentials_invalidate(sf_credentials *c, uint32_t generation)
{
    if (sf_credentials_are_renewable(c) && generation == c->generation && !c->is_awaited) {
        c->is_awaited = true;
        /* The first refusal is answered at once. */
        c->renew_ms = c->was_refused && !*c->source.file ? c->command_ended_ms + MIN_MS : 0;
        c->was_refused = true;
    }
    return sf_credentials_are_renewable(c);
}

const char *sf_credentials_problem(const sf_credentials *c)
{
    return c->keys.failure.cause ? c->keys.failure.text : "";
}

static void close_credentials(sf_pool_resident *resident)
{
    sf_credentials *c = SF_CONTAINER(resident, sf_credentials, resident);
    sf_link_remove(&resident->link);
    sf_timer_stop(&c->linger_timer);
    sf_fetch_clear(&c->command);
    sf_tenant_leave(&c->tenant);
    free_keys(&c->from_file);
    free_keys(&c->keys);
    sf_strings_free(&c->owned);
    free(c);
}

/* A read of the file may hang, and uses the credentials, so they stay until it has ended. */
static void on_lingered(sf_timer *timer)
{
    sf_credentials *c = SF_CONTAINER(timer, sf_credentials, linger_timer);
    if (sf_thread_pool_try_cancel(sf_pool_disk_thread_pool(c->tenant.pool), &c->file_job))
        close_credentials(&c->resident);
    else
        sf_timer_start(sf_pool_reactor(c->tenant.pool), timer, sf_now_ms() + AFTER_FAILURE_MS);
}

/* The credentials may outlive the tenant, so they copy all that its `access` lends them. */
static bool copy_source(sf_credentials *c, const sf_access *access)
{
    bool is_copied = true;
    for (uint32_t i = 0; is_copied && i < access->environment_count; i++)
        is_copied = sf_strings_adopt(&c->owned, strdup(access->environment[i]));
    for (size_t i = 0; is_copied && i < SF_ACCESS_TEXTS; i++) {
        is_copied = sf_strings_adopt(&c->owned, strdup(access->texts[i]));
        c->access.texts[i] = is_copied ? c->owned.items[c->owned.count - 1] : "";
    }
    c->access.environment = (const char *const *)c->owned.items;
    c->access.environment_count = access->environment_count;
    c->access.stall_timeout_ms = (uint32_t)sf_max(access->stall_timeout_ms, COMMAND_TIMEOUT_MS);
    return is_copied;
}

static sf_credentials *open_credentials(const sf_tenant *tenant, sf_service service, uint64_t key)
{
    sf_credentials *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->resident = (sf_pool_resident){.key = key, .close = close_credentials};
    c->linger_timer.fire = on_lingered;
    c->service = service;
    c->tenant = (sf_tenant){.pool = tenant->pool,
                            .provider = tenant->provider,
                            .access = &c->access,
                            .max_requests = UINT32_MAX};
    if (!copy_source(c, tenant->access)) {
        close_credentials(&c->resident);
        return NULL;
    }
    c->source = source_of(&c->access, service);
    if (!*c->source.file && !*c->source.command) {
        const sf_keys *given = &c->source.given;
        c->keys = (found_keys){.id = duplicate(given->id),
                               .secret = duplicate(given->secret),
                               .token = duplicate(given->token)};
        c->renew_ms = c->expiry_ms = NEVER;
    }
    sf_list_append(sf_pool_residents(tenant->pool), &c->resident.link);
    return c;
}

static uint64_t key_of(const sf_access *access, sf_service service)
{
    uint64_t key = sf_hash_number(SF_HASH_START, service);
    for (size_t i = 0; i < SF_ACCESS_TEXTS; i++)
        key = sf_hash_bytes(key, access->texts[i], strlen(access->texts[i]) + 1);
    for (uint32_t i = 0; i < access->environment_count; i++)
        key = sf_hash_bytes(key, access->environment[i], strlen(access->environment[i]) + 1);
    return key;
}

sf_credentials *sf_credentials_acquire(const sf_tenant *tenant, sf_service service)
{
    uint64_t key = key_of(tenant->access, service);
    sf_credentials *c = NULL;
    SF_LIST_EACH(sf_pool_resident, resident, sf_pool_residents(tenant->pool)) {
        if (resident->key == key && resident->close == close_credentials)
            c = SF_CONTAINER(resident, sf_credentials, resident);
    }
    if (!c && !(c = open_credentials(tenant, service, key)))
        return NULL;
    /* The user may just have logged in, or mended what failed. */
    if (!c->is_renewing && (*c->source.file || (*c->source.command && c->keys.failure.cause)))
        c->renew_ms = 0;
    sf_timer_stop(&c->linger_timer);
    c->holders++;
    return c;
}

void sf_credentials_release(sf_credentials *c)
{
    if (c && --c->holders == 0)
        sf_timer_start(sf_pool_reactor(c->tenant.pool), &c->linger_timer, sf_now_ms() + LINGER_MS);
}
