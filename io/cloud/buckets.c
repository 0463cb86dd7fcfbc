#include "io/cloud/buckets.h"

typedef struct sf_bucket_region {
    uint64_t bucket; /* a hash of its name */
    char name[SF_REGION_BYTES];
} bucket_region;

static int bucket_bytes(const char *location)
{
    return (int)strcspn(location + SF_BUCKET_AT, "/");
}

static uint64_t hash_bucket(const char *location)
{
    return sf_hash_bytes(SF_HASH_START, location + SF_BUCKET_AT, (size_t)bucket_bytes(location));
}

static bucket_region *find_region(const sf_buckets *buckets, const char *location)
{
    for (size_t i = 0; i < buckets->region_count; i++) {
        if (buckets->regions[i].bucket == hash_bucket(location))
            return &buckets->regions[i];
    }
    return NULL;
}

static const char *region_of(const sf_buckets *buckets, const sf_shard *shard)
{
    const bucket_region *found = find_region(buckets, shard->location);
    return found ? found->name : shard->tenant->access->s3_region;
}

static const char *domain_of(const char *region)
{
    static const char *const partitions[][2] = {
        {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
        {"us-isof-", "csp.hci.ic.gov"}, {"eu-isoe-", "cloud.adc-e.uk"},
    };
    for (size_t i = 0; i < SF_COUNT(partitions); i++) {
        if (sf_starts_with(region, partitions[i][0]))
            return partitions[i][1];
    }
    return "amazonaws.com";
}

static bool is_numeric(const char *endpoint)
{
    sf_url url;
    if (!sf_url_split(endpoint, &url))
        return false;
    return *url.authority == '[' || strspn(url.authority, "0123456789.") >= url.host_bytes;
}

static bool uses_bucket_host(const sf_buckets *buckets, const sf_shard *shard)
{
    const sf_access *access = shard->tenant->access;
    const char *bucket = shard->location + SF_BUCKET_AT;
    bool is_asked_for = buckets->needs_bucket_host || strcmp(access->s3_addressing, "virtual") == 0;
    if (!is_asked_for && (*access->s3_endpoint || strcmp(access->s3_addressing, "path") == 0))
        return false;
    /* Amazon's certificates cover only a single label, so a name with a dot goes into the path. */
    const char *letters = *access->s3_endpoint ? ".abcdefghijklmnopqrstuvwxyz0123456789-"
                                               : "abcdefghijklmnopqrstuvwxyz0123456789-";
    return (int)strspn(bucket, letters) == bucket_bytes(shard->location) &&
           !is_numeric(access->s3_endpoint);
}

/* Returns the bucket's URL with a slash at the end, or NULL if memory is short. */
static char *locate_bucket(const sf_buckets *buckets, const sf_shard *shard)
{
    const sf_access *access = shard->tenant->access;
    const char *bucket = shard->location + SF_BUCKET_AT;
    int bytes = bucket_bytes(shard->location);
    if (!sf_url_is_s3(shard->location))
        return sf_printed("%s/%.*s/", access->gs_endpoint, bytes, bucket);
    char amazon[sizeof "https://s3.." + 2 * (size_t)SF_REGION_BYTES];
    const char *region = region_of(buckets, shard);
    snprintf(amazon, sizeof amazon, "https://s3.%s.%s", region, domain_of(region));
    const char *endpoint = *access->s3_endpoint ? access->s3_endpoint : amazon;
    const char *slashes = strstr(endpoint, "://");
    if (!slashes || !uses_bucket_host(buckets, shard))
        return sf_printed("%s/%.*s/", endpoint, bytes, bucket);
    const char *host = slashes + strlen("://");
    return sf_printed("%.*s%.*s.%s/", (int)(host - endpoint), endpoint, bytes, bucket, host);
}

char *sf_buckets_locate(const sf_buckets *buckets, const sf_request *request)
{
    char *bucket = locate_bucket(buckets, request->shard);
    char *key = sf_url_encode(sf_url_key(request->shard->location), "/");
    const char *query = request->query ? request->query : "";
    char *url =
        bucket && key ? sf_printed("%s%s%s%s", bucket, key, *query ? "?" : "", query) : NULL;
    free(key);
    free(bucket);
    return url;
}

int sf_buckets_prepare(const sf_buckets *buckets, sf_attempt *attempt)
{
    static const char *const kinds[][2] = {
        {"--x-s3/", "directory buckets (S3 Express One Zone)"},
        {"--xa-s3/", "access points of directory buckets"},
        {".mrap/", "Multi-Region Access Points"},
        {"--op-s3/", "buckets on Outposts"},
    };
    const sf_shard *shard = attempt->request->shard;
    const char *key = sf_url_key(shard->location);
    for (size_t i = 0; !*shard->tenant->access->s3_endpoint && i < SF_COUNT(kinds); i++) {
        size_t bytes = strlen(kinds[i][0]);
        if ((size_t)(key - shard->location) > bytes && sf_starts_with(key - bytes, kinds[i][0]))
            return sf_fail(&attempt->transfer.failure, SF_CAUSE_SOURCE,
                           "S3's %s are not supported; use a general purpose bucket, or read the "
                           "shards with 'pipe:aws s3 cp URL -'",
                           kinds[i][1]);
    }
    snprintf(attempt->region, sizeof attempt->region, "%s", region_of(buckets, shard));
    attempt->uses_bucket_host = uses_bucket_host(buckets, shard);
    return 0;
}

static bool learn_region(sf_buckets *buckets, const sf_attempt *attempt)
{
    const char *location = attempt->request->shard->location;
    const char *told = attempt->transfer.reply.region;
    if (!*told || strcmp(told, attempt->region) == 0 || attempt->request->pool.redirects++ > 1)
        return false;
    bucket_region *region = find_region(buckets, location);
    if (!region && sf_vector_reserve(&buckets->regions, &buckets->region_capacity,
                                     buckets->region_count + 1, sizeof *region))
        region = &buckets->regions[buckets->region_count++];
    if (region) {
        region->bucket = hash_bucket(location);
        memcpy(region->name, told, sizeof region->name);
    }
    return region != NULL;
}

bool sf_buckets_learn(sf_buckets *buckets, const sf_attempt *attempt)
{
    const char *code = attempt->transfer.reply.code;
    if (attempt->is_redirected)
        return false;
    if (strcmp(code, "PathStyleRequestNotAllowed") != 0 &&
        strcmp(code, "SecondLevelDomainForbidden") != 0)
        return learn_region(buckets, attempt);
    buckets->needs_bucket_host = true;
    return !attempt->uses_bucket_host && uses_bucket_host(buckets, attempt->request->shard);
}

void sf_buckets_clear(sf_buckets *buckets)
{
    free(buckets->regions);
    *buckets = (sf_buckets){0};
}
