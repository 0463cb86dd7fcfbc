#include "io/requests/replicas.h"

#define PLACE_BYTES (16 * SF_KIB)

enum {
    /* So many reads of one place find a given one of eight replicas 998 times in 1,000. */
    MAX_READS = 48,
    MAX_READS_OF_KNOWN_REPLICAS = 256,
};

typedef struct {
    sf_comparison *comparison;
    sf_shard shard; /* is not pinned, so it takes any reply, and then has that reply's ETag */
    sf_request request;
    uint32_t reads;
    uint64_t disputed_hash; /* 0 while unknown */
    uint8_t buffer[PLACE_BYTES];
} place;

struct sf_comparison {
    sf_request *waiter;
    uint64_t tag;
    sf_reader *submit;
    void (*done)(sf_request *request, const sf_failure *failure);
    uint32_t agreeing;
    place places[SF_COMPARED_PLACES];
};

void sf_comparison_cancel(sf_comparison *comparison)
{
    if (!comparison)
        return;
    for (place *own = comparison->places; own < comparison->places + SF_COMPARED_PLACES; own++) {
        sf_request_cancel(&own->request);
        sf_shard_forget_origin(&own->shard);
    }
    comparison->waiter->shard->replicas->comparison = NULL;
    free(comparison);
}

static void end(sf_comparison *comparison, const sf_failure *cause)
{
    sf_request *waiter = comparison->waiter;
    void (*done)(sf_request *, const sf_failure *) = comparison->done;
    sf_failure failure = cause ? *cause : (sf_failure){0};
    sf_comparison_cancel(comparison);
    done(waiter, cause ? &failure : NULL);
}

static bool is_pinned_version(const sf_shard *shard, uint64_t tag)
{
    bool is_known = tag == shard->pin.validator.tag;
    for (size_t i = 0; tag && i < SF_MAX_REPLICA_TAGS; i++)
        is_known |= tag == shard->replicas->tags[i];
    return is_known;
}

static void accept_tag(sf_shard *shard, uint64_t tag)
{
    uint64_t *tags = shard->replicas->tags;
    memmove(tags + 1, tags, (SF_MAX_REPLICA_TAGS - 1) * sizeof *tags);
    tags[0] = tag;
    shard->tenant->hosts.versions.has_replica_tags = true;
}

static void on_read(sf_request *request, const sf_failure *failure);

static void start_read(place *own)
{
    const sf_request *waiter = own->comparison->waiter;
    const sf_shard *shard = waiter->shard;
    uint64_t bytes = sf_min(PLACE_BYTES, shard->bytes);
    uint64_t nth = (uint64_t)(own - own->comparison->places);
    sf_shard_forget_origin(&own->shard);
    own->shard =
        (sf_shard){.tenant = shard->tenant,
                   .location = shard->location,
                   .server = shard->server,
                   .redirect.url = shard->redirect.url ? strdup(shard->redirect.url) : NULL};
    own->request = (sf_request){.shard = &own->shard,
                                .offset = (shard->bytes - bytes) / (SF_COMPARED_PLACES - 1) * nth,
                                .bytes = bytes,
                                .buffer = own->buffer,
                                .deadline_ms = waiter->deadline_ms,
                                .owner = own,
                                .done = on_read,
                                .wants_new_connection = own->reads++ > 0};
    own->comparison->submit(&own->request);
}

static void on_read(sf_request *request, const sf_failure *failure)
{
    place *own = request->owner;
    sf_comparison *comparison = own->comparison;
    sf_shard *shard = comparison->waiter->shard;
    if (failure) {
        end(comparison, failure);
        return;
    }
    uint64_t *pinned_hash = &shard->replicas->hashes[own - comparison->places];
    uint64_t hash = sf_hash_bytes(SF_HASH_START, (const char *)own->buffer, request->bytes) | 1;
    if (own->shard.pin.validator.tag == comparison->tag)
        own->disputed_hash = hash;
    else if (is_pinned_version(shard, own->shard.pin.validator.tag))
        *pinned_hash = hash;

    bool has_both = *pinned_hash && own->disputed_hash;
    bool has_replicas = shard->tenant->hosts.versions.has_replica_tags;
    if (!has_both && own->reads < (has_replicas ? MAX_READS_OF_KNOWN_REPLICAS : MAX_READS)) {
        start_read(own);
        return;
    }
    if (!*pinned_hash || (has_both && *pinned_hash != own->disputed_hash))
        shard->replicas->changed_tag = comparison->tag;
    else if (has_both && ++comparison->agreeing < SF_COMPARED_PLACES)
        return;
    else if (has_both)
        accept_tag(shard, comparison->tag);
    end(comparison, NULL);
}

sf_comparison *sf_comparison_start(sf_request *request, uint64_t tag, sf_reader *submit,
                                   void (*done)(sf_request *request, const sf_failure *failure))
{
    sf_shard *shard = request->shard;
    if (!shard->replicas && !(shard->replicas = calloc(1, sizeof *shard->replicas)))
        return NULL;
    sf_comparison *comparison = calloc(1, sizeof *comparison);
    if (!comparison)
        return NULL;
    comparison->waiter = request;
    comparison->tag = tag;
    comparison->submit = submit;
    comparison->done = done;
    shard->replicas->comparison = comparison;
    for (place *own = comparison->places; own < comparison->places + SF_COMPARED_PLACES; own++) {
        own->comparison = comparison;
        start_read(own);
    }
    return comparison;
}
