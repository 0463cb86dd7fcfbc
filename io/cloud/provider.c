#include "io/cloud/provider.h"

#include "io/cloud/azure_signing.h"
#include "io/cloud/buckets.h"
#include "io/cloud/credentials.h"
#include "io/cloud/refusals.h"

#define AZURE_VERSION "2023-11-03"

/* What a request tries after a refusal, which its key_changes count. */
enum {
    RENEWED = 1,
    WITHOUT_TOKEN,
};

typedef struct sf_account {
    sf_credentials *credentials[SF_SERVICE_NONE];
    bool has_worked[SF_SERVICE_NONE];   /* a request with credentials has been served */
    uint64_t sent_token, refused_token; /* hashes of the Hub's tokens, or 0 */
    sf_buckets buckets;
} sf_account;

static sf_service service_of(const sf_request *request)
{
    return sf_service_of(request->shard->tenant->access, request->shard->location);
}

static char *locate(const sf_request *request)
{
    const sf_shard *shard = request->shard;
    const sf_account *account = shard->tenant->account;
    if (sf_url_is_in_bucket(shard->location))
        return sf_buckets_locate(account ? &account->buckets : &(sf_buckets){0}, request);
    return service_of(request) == SF_SERVICE_AZURE
               ? sf_azure_add_sas(shard->tenant->access, shard->location)
               : strdup(shard->location);
}

static bool is_hub_file(const sf_request *request, const char *location)
{
    const char *endpoint = request->shard->tenant->access->hub_endpoint;
    sf_hub_file file;
    return *endpoint && sf_hub_split(location, endpoint, &file);
}

static bool resolves(const sf_request *request, const char *location)
{
    return request->kind != SF_REQUEST_QUERY && !request->shard->server.is_not_redirected &&
           is_hub_file(request, location);
}

static bool is_api(const sf_request *request, const char *location)
{
    return request->kind == SF_REQUEST_QUERY && *request->shard->tenant->access->hub_endpoint &&
           strstr(location, "/api/") && !is_hub_file(request, location);
}

static int add_header(sf_transfer *transfer, const char *name, const char *value)
{
    return sf_headers_have(&transfer->headers, name) ||
                   sf_strings_adopt(&transfer->headers, sf_printed("%s %s", name, value))
               ? 0
               : sf_fail_memory(&transfer->failure);
}

static int add_keys(sf_attempt *attempt, sf_account *account, sf_service service)
{
    sf_transfer *transfer = &attempt->transfer;
    sf_credentials **credentials = &account->credentials[service];
    if (!*credentials &&
        !(*credentials = sf_credentials_acquire(attempt->request->shard->tenant, service)))
        return sf_fail_memory(&transfer->failure);
    sf_keys keys;
    int rc = sf_credentials_get(*credentials, &keys, &attempt->keys_generation, &transfer->failure);
    if (rc != 0 || (!*keys.id && !*keys.token))
        return rc;
    if (service == SF_SERVICE_HUB) {
        account->sent_token = sf_hash_text(keys.token);
        attempt->withholds_token = account->sent_token == account->refused_token;
    }
    attempt->is_signed = !attempt->withholds_token;
    if (!attempt->is_signed)
        return 0;
    bool is_added =
        service == SF_SERVICE_S3
            ? sf_sigv4_sign(&transfer->url, attempt->region, &keys, time(NULL), &transfer->headers)
            : sf_strings_adopt(&transfer->headers,
                               sf_printed("Authorization: Bearer %s", keys.token));
    return is_added ? 0 : sf_fail_memory(&transfer->failure);
}

static int prepare_for(sf_attempt *attempt, sf_account *account, sf_service service)
{
    sf_transfer *transfer = &attempt->transfer;
    /* GCS would otherwise unpack an object that is stored with gzip, and ignore the range. */
    attempt->accepts_gzip = service == SF_SERVICE_GCS && attempt->request->kind != SF_REQUEST_QUERY;
    int rc = attempt->accepts_gzip         ? add_header(transfer, "Accept-Encoding:", "gzip")
             : service == SF_SERVICE_AZURE ? add_header(transfer, "x-ms-version:", AZURE_VERSION)
             : service == SF_SERVICE_S3    ? sf_buckets_prepare(&account->buckets, attempt)
                                           : 0;
    attempt->is_signed =
        service == SF_SERVICE_AZURE && sf_azure_query_has(transfer->location, "sig=");
    if (rc < 0 || attempt->is_signed || sf_headers_have(&transfer->headers, "Authorization:"))
        return rc;
    attempt->is_signed =
        service == SF_SERVICE_AZURE && sf_azure_has_key(transfer->access, transfer->location);
    attempt->has_asked_for_keys = !attempt->is_signed;
    return attempt->is_signed ? sf_azure_sign(transfer, time(NULL))
                              : add_keys(attempt, account, service);
}

static int check_offline(const sf_request *request, sf_service service, sf_failure *failure)
{
    const char *location = request->shard->location;
    if (!*request->shard->tenant->access->hub_offline ||
        (service != SF_SERVICE_HUB && !sf_url_is_under(location, SF_HUB_PUBLIC)))
        return 0;
    return sf_fail(
        failure, SF_CAUSE_SOURCE,
        "HF_HUB_OFFLINE is set, and %s; read the data once online with a cache_size that "
        "holds it, or name a downloaded copy's folder",
        request->shard->tenant->cache || request->kind == SF_REQUEST_QUERY
            ? "the disk cache does not hold this"
            : "cache_size is not");
}

static int authorize(sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    sf_tenant *tenant = attempt->request->shard->tenant;
    sf_service service = service_of(attempt->request);
    int rc = check_offline(attempt->request, service, &transfer->failure);
    if (rc == 0 && service != SF_SERVICE_NONE) {
        tenant->account = tenant->account ? tenant->account : calloc(1, sizeof *tenant->account);
        rc = tenant->account ? prepare_for(attempt, tenant->account, service)
                             : sf_fail_memory(&transfer->failure);
    }
    for (size_t i = tenant->access->header_count; rc == 0 && i < transfer->headers.count; i++) {
        if (sf_header_has_control(transfer->headers.items[i]))
            rc = sf_fail(&transfer->failure, SF_CAUSE_SOURCE,
                         "the token or key holds a line break or control character");
    }
    if (rc < 0)
        transfer->outcome =
            transfer->failure.error_class == SF_CLASS_OUTAGE ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL;
    return rc;
}

static bool doubts_keys(const sf_attempt *attempt, sf_service service)
{
    const sf_reply *reply = &attempt->transfer.reply;
    if (service == SF_SERVICE_HUB)
        return reply->status == 401;
    /* Azure may hide a private container from a stranger. */
    if (service == SF_SERVICE_AZURE && !attempt->is_signed &&
        (reply->status == 404 || reply->status == 409))
        return strcmp(reply->code, "BlobNotFound") != 0;
    /* A listing that is forbidden is no reason to doubt the keys. */
    if (attempt->is_signed && attempt->request->query && strcmp(reply->code, "AccessDenied") == 0)
        return false;
    return reply->status == 400 || reply->status == 401 || reply->status == 403;
}

/* The Hub refuses an invalid token even for a public repository, so the last try is without it. */
static bool try_without_token(const sf_attempt *attempt, sf_account *account)
{
    uint32_t *changes = &attempt->request->pool.key_changes;
    if (attempt->withholds_token) {
        account->refused_token = 0;
        return (*changes)++ < WITHOUT_TOKEN;
    }
    if (!attempt->is_signed || *changes >= WITHOUT_TOKEN)
        return false;
    account->refused_token = account->sent_token;
    *changes = WITHOUT_TOKEN;
    return true;
}

static bool try_other_keys(sf_attempt *attempt, sf_account *account, sf_service service)
{
    const sf_reply *reply = &attempt->transfer.reply;
    sf_credentials *credentials = account->credentials[service];
    uint32_t *changes = &attempt->request->pool.key_changes;
    if (*changes == 0 && !attempt->withholds_token &&
        sf_credentials_invalidate(credentials, attempt->keys_generation)) {
        *changes = RENEWED;
        return true;
    }
    if (service == SF_SERVICE_HUB && try_without_token(attempt, account))
        return true;
    /* Keys that have worked have expired, and their source may yet come up with new ones. */
    if (account->has_worked[service] &&
        (reply->status == 401 || strcmp(reply->code, "ExpiredToken") == 0) &&
        sf_credentials_are_renewable(credentials)) {
        attempt->transfer.outcome = SF_OUTCOME_RETRY;
        *changes = 0;
    }
    return false;
}

static bool learn(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_shard *shard = request->shard;
    sf_account *account = shard->tenant->account;
    sf_service service = service_of(request);
    /* A target that was requested with a range may be valid for that range only. */
    if (attempt->transfer.outcome == SF_OUTCOME_REDIRECT && shard->server.is_not_redirected &&
        is_hub_file(request, attempt->transfer.location) && request->pool.redirects++ == 0) {
        shard->server.is_not_redirected = false;
        return true;
    }
    if (service == SF_SERVICE_NONE || !account || !attempt->own_origin)
        return false;
    if (service == SF_SERVICE_S3 && sf_buckets_learn(&account->buckets, attempt))
        return true;
    return attempt->has_asked_for_keys && doubts_keys(attempt, service) &&
           try_other_keys(attempt, account, service);
}

/* These come with status 400, and botocore retries them. */
static bool is_passing(const char *code)
{
    return strcmp(code, "RequestTimeout") == 0 || strcmp(code, "RequestTimeoutException") == 0 ||
           strcmp(code, "PriorRequestNotComplete") == 0;
}

static void interpret(sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    sf_tenant *tenant = attempt->request->shard->tenant;
    int status = transfer->reply.status;
    sf_service service = status ? service_of(attempt->request) : SF_SERVICE_NONE;
    bool has_keys = service != SF_SERVICE_NONE && attempt->has_asked_for_keys;
    if (status < 400 && has_keys) {
        tenant->account->has_worked[service] |= attempt->is_signed;
        tenant->hosts.has_refused_token |= attempt->withholds_token;
    }
    if (status < 400 || status == 416 || transfer->outcome == SF_OUTCOME_FATAL)
        return;
    if (transfer->outcome == SF_OUTCOME_REFUSED && is_passing(transfer->reply.code))
        transfer->outcome = SF_OUTCOME_RETRY;
    sf_refusal_explain(attempt, service,
                       has_keys ? sf_credentials_problem(tenant->account->credentials[service])
                                : "");
}

const char *sf_cloud_hub_token(const sf_tenant *tenant)
{
    const sf_account *account = tenant->account;
    sf_credentials *credentials = account ? account->credentials[SF_SERVICE_HUB] : NULL;
    const char *token = credentials ? sf_credentials_token(credentials) : "";
    return *token && sf_hash_text(token) != account->refused_token ? token : "";
}

static void forget(sf_tenant *tenant)
{
    for (size_t i = 0; i < SF_COUNT(tenant->account->credentials); i++)
        sf_credentials_release(tenant->account->credentials[i]);
    sf_buckets_clear(&tenant->account->buckets);
    free(tenant->account);
    tenant->account = NULL;
}

const sf_provider sf_cloud_provider = {
    .locate = locate,
    .resolves = resolves,
    .is_api = is_api,
    .authorize = authorize,
    .learn = learn,
    .interpret = interpret,
    .forget = forget,
};
