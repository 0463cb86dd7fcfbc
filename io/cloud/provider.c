#include "io/cloud/provider.h"

#include "io/cloud/credentials.h"
#include "io/locations/hub.h"
#include "io/requests/attempt.h"

#include <strings.h>

typedef struct {
    uint64_t bucket; /* a hash of its name */
    char name[SF_REGION_BYTES];
} bucket_region;

typedef struct sf_account {
    sf_credentials s3, gs;
    bucket_region *regions; /* for buckets outside the configured region */
    size_t region_count, region_capacity;
} sf_account;

static int bucket_bytes(const char *location)
{
    return (int)strcspn(location + SF_BUCKET_AT, "/");
}

static uint64_t hash_bucket(const char *location)
{
    return sf_hash_bytes(SF_HASH_START, location + SF_BUCKET_AT, (size_t)bucket_bytes(location));
}

static bucket_region *find_region(const sf_shard *shard)
{
    const sf_account *account = shard->tenant->account;
    for (size_t i = 0; account && i < account->region_count; i++) {
        if (account->regions[i].bucket == hash_bucket(shard->location))
            return &account->regions[i];
    }
    return NULL;
}

static const char *region_of(const sf_shard *shard)
{
    const bucket_region *found = find_region(shard);
    return found ? found->name : shard->tenant->access->s3_region;
}

/* Returns the bucket's URL with a slash at the end, or NULL if memory is short. */
static char *locate_bucket(const sf_shard *shard)
{
    const sf_access *access = shard->tenant->access;
    const char *bucket = shard->location + SF_BUCKET_AT;
    int bytes = bucket_bytes(shard->location);
    const char *endpoint =
        sf_url_is_s3(shard->location) ? access->s3_endpoint : access->gs_endpoint;
    if (*endpoint)
        return sf_printed("%s/%.*s/", endpoint, bytes, bucket);
    const char *region = region_of(shard);
    const char *domain = sf_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    /* Amazon's certificates cover only a single label, so any other name goes into the path. */
    if ((int)strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-") == bytes)
        return sf_printed("https://%.*s.s3.%s.%s/", bytes, bucket, region, domain);
    return sf_printed("https://s3.%s.%s/%.*s/", region, domain, bytes, bucket);
}

static char *locate(const sf_request *request)
{
    const sf_shard *shard = request->shard;
    if (!sf_url_is_in_bucket(shard->location))
        return strdup(shard->location);
    char *bucket = locate_bucket(shard);
    char *key = sf_url_encode(sf_url_key(shard->location), "/");
    const char *query = request->query ? request->query : "";
    char *url =
        bucket && key ? sf_printed("%s%s%s%s", bucket, key, *query ? "?" : "", query) : NULL;
    free(key);
    free(bucket);
    return url;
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

static sf_credentials *credentials_of(const sf_shard *shard)
{
    sf_tenant *tenant = shard->tenant;
    if (!tenant->account && (tenant->account = malloc(sizeof(sf_account))))
        *tenant->account = (sf_account){.s3 = {.tenant = tenant, .scheme = SF_SCHEME_S3},
                                        .gs = {.tenant = tenant, .scheme = SF_SCHEME_GS}};
    if (!tenant->account)
        return NULL;
    return sf_url_is_s3(shard->location) ? &tenant->account->s3 : &tenant->account->gs;
}

static int fail_for_memory(sf_attempt *attempt)
{
    attempt->transfer.outcome = SF_OUTCOME_FATAL;
    return sf_fail_memory(&attempt->transfer.failure);
}

static int add_bearer(sf_attempt *attempt, const char *token)
{
    bool added = !*token || sf_strings_adopt(&attempt->transfer.headers,
                                             sf_printed("Authorization: Bearer %s", token));
    return added ? 0 : fail_for_memory(attempt);
}

static int add_keys(sf_attempt *attempt)
{
    const sf_shard *shard = attempt->request->shard;
    sf_credentials *credentials = credentials_of(shard);
    if (!credentials)
        return fail_for_memory(attempt);
    sf_keys keys;
    int rc = sf_credentials_get(credentials, &keys, &attempt->transfer.failure);
    /* A command or file that has given keys before may do so again. */
    if (rc < 0)
        attempt->transfer.outcome = credentials->generation ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL;
    if (rc != 0)
        return rc;
    attempt->keys_generation = credentials->generation;
    if (!*keys.id)
        return credentials->scheme == SF_SCHEME_GS ? add_bearer(attempt, keys.token) : 0;
    return sf_sigv4_sign(&attempt->transfer.url, region_of(shard), &keys, time(NULL),
                         &attempt->transfer.headers)
               ? 0
               : fail_for_memory(attempt);
}

static int authorize(sf_attempt *attempt)
{
    const sf_shard *shard = attempt->request->shard;
    const sf_access *access = shard->tenant->access;
    if (sf_url_is_s3(shard->location))
        snprintf(attempt->region, sizeof attempt->region, "%s", region_of(shard));
    int rc = 0;
    if (sf_headers_have(&attempt->transfer.headers, "Authorization:"))
        return rc;
    if (sf_url_is_in_bucket(shard->location))
        rc = add_keys(attempt);
    else if (sf_hub_is_under(shard->location, access->hub_endpoint))
        rc = add_bearer(attempt, access->hub_token);
    for (size_t i = access->header_count; rc == 0 && i < attempt->transfer.headers.count; i++) {
        if (sf_access_check_header(attempt->transfer.headers.items[i], &attempt->transfer.failure) <
            0) {
            sf_transfer_fail(&attempt->transfer, SF_OUTCOME_FATAL,
                             "the token or key holds a line break or control character");
            rc = SF_CAUSE_SOURCE;
        }
    }
    return rc;
}

static bool learn_region(const sf_attempt *attempt)
{
    const sf_shard *shard = attempt->request->shard;
    const char *told = attempt->transfer.reply.region;
    sf_account *account = credentials_of(shard) ? shard->tenant->account : NULL;
    if (!account || !*told || !sf_url_is_s3(shard->location) || attempt->is_redirected ||
        strcmp(told, attempt->region) == 0 || attempt->request->pool.redirects++ > 1)
        return false;
    bucket_region *region = find_region(shard);
    if (!region && sf_vector_reserve(&account->regions, &account->region_capacity,
                                     account->region_count + 1, sizeof *region))
        region = &account->regions[account->region_count++];
    if (region) {
        region->bucket = hash_bucket(shard->location);
        memcpy(region->name, told, sizeof region->name);
    }
    return region != NULL;
}

static bool learn(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_shard *shard = request->shard;
    int status = attempt->transfer.reply.status;
    /* A target that was requested with a range may be valid for that range only. */
    if (attempt->transfer.outcome == SF_OUTCOME_REDIRECT && shard->server.is_not_redirected &&
        is_hub_file(request, attempt->transfer.location) && request->pool.redirects++ == 0) {
        shard->server.is_not_redirected = false;
        return true;
    }
    if (!sf_url_is_in_bucket(shard->location) || !attempt->own_origin)
        return false;
    if (learn_region(attempt))
        return true;
    /* A listing that is forbidden is no reason to doubt the keys. */
    bool is_denied = strcmp(attempt->transfer.reply.code, "AccessDenied") == 0 && request->query;
    if (request->pool.has_renewed || is_denied || (status != 400 && status != 401 && status != 403))
        return false;
    request->pool.has_renewed = true;
    sf_credentials *credentials = credentials_of(shard);
    return credentials && sf_credentials_invalidate(credentials, attempt->keys_generation);
}

static const char *advise_on_access(const sf_attempt *attempt)
{
    const char *location = attempt->request->shard->location;
    const sf_access *access = attempt->request->shard->tenant->access;
    bool is_signed = sf_headers_have(&attempt->transfer.headers, "Authorization:");
    if (!attempt->own_origin)
        return "the host that the request was redirected to refuses it";
    if (sf_hub_is_under(location, access->hub_endpoint))
        return is_signed
                   ? "check the token, the repository's name, and that you have accepted its terms"
                   : "check the repository's name; a private or gated one needs HF_TOKEN, or hf "
                     "auth login";
    if (is_signed)
        return "check the credentials and their permissions";
    if (sf_url_is_s3(location))
        return "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
               "AWS_PROFILE, or install botocore for roles";
    if (sf_url_is_in_bucket(location))
        return "no token was found; set GCS_OAUTH_TOKEN or SHARDFEED_GS_TOKEN_COMMAND";
    return strchr(location, '?') ? "if the URL is presigned, it may have expired"
                                 : "check the credentials, and pass them in headers";
}

static void explain(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->transfer.reply;
    const char *meaning = "";
    const char *advice = "";
    if (reply->status < 400 || attempt->transfer.outcome == SF_OUTCOME_FATAL ||
        reply->status == 416)
        return;
    if (reply->status == 401 || reply->status == 403) {
        meaning = reply->status == 401 ? "unauthorized" : "forbidden";
        advice = advise_on_access(attempt);
    } else if (reply->status == 404 || reply->status == 410) {
        meaning = "not found";
        advice = "check the URL and the pattern's range";
    } else if (reply->status == 429) {
        meaning = "too many requests";
    }
    bool has_detail = *meaning || *reply->code;
    sf_failure_set(&attempt->transfer.failure, SF_CAUSE_SOURCE, "HTTP %d%s%s%s%s%s%s%s",
                   reply->status, has_detail ? " (" : "", meaning,
                   *meaning && *reply->code ? ", " : "", reply->code, has_detail ? ")" : "",
                   *advice ? "; " : "", advice);
}

static void forget(sf_tenant *tenant)
{
    sf_credentials_clear(&tenant->account->s3);
    sf_credentials_clear(&tenant->account->gs);
    free(tenant->account->regions);
    free(tenant->account);
    tenant->account = NULL;
}

const sf_provider sf_cloud_provider = {
    .locate = locate,
    .resolves = resolves,
    .is_api = is_api,
    .authorize = authorize,
    .learn = learn,
    .explain = explain,
    .forget = forget,
};
