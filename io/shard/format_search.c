#include "io/shard/format_search.h"

enum {
    MAX_READS = 16 /* of shards that turn out to be empty */
};

static void settle(sf_format_search *search, sf_container container)
{
    for (uint32_t i = 0; i < search->count; i++) {
        search->shards[i].type.container = container;
        sf_shard_judge_format(&search->shards[i]);
    }
}

static bool is_settled(const sf_format_search *search)
{
    return search->shards->type.container != SF_CONTAINER_UNKNOWN;
}

/* The names in a command say nothing of what it writes. */
static sf_container container_by_name(const sf_shard *shard)
{
    const char *location = shard->location;
    if (sf_url_is_pipe(location))
        return SF_CONTAINER_UNKNOWN;
    return sf_container_of_name(sf_url_is_file(location) ? location
                                                         : sf_url_file_name(location).text);
}

int sf_format_search_names(sf_format_search *search, sf_failure *failure)
{
    const sf_shard *first = NULL;
    sf_container container = SF_CONTAINER_UNKNOWN;
    for (uint32_t i = 0; i < search->count && !is_settled(search); i++) {
        const sf_shard *shard = &search->shards[i];
        sf_container own = container_by_name(shard);
        if (own == SF_CONTAINER_UNKNOWN || own == container)
            continue;
        if (first)
            return sf_fail(failure, SF_CAUSE_DATA,
                           "%s is named as %s, and %s as %s, but a dataset has one format; make "
                           "each a dataset, and mix them",
                           sf_url_redact(first->location).text, sf_container_name(container),
                           sf_url_redact(shard->location).text, sf_container_name(own));
        first = shard;
        container = own;
    }
    if (first)
        settle(search, container);
    return 0;
}

/* Damage is left for the scan that gets there, which may skip it. */
static void on_read(sf_request *request, const sf_failure *failure)
{
    sf_format_search *search = request->owner;
    search->is_reading = false;
    if (failure && failure->error_class != SF_CLASS_DAMAGE)
        search->failure = *failure;
    else if (failure && !is_settled(search))
        settle(search, SF_CONTAINER_TAR);
    sf_wake(search->waker);
}

/* A read of no bytes finds out what the file is, and a further one what its compression hides. */
static void start_read(sf_format_search *search, sf_shard *shard)
{
    if (search->held != shard) {
        sf_format_search_stop(search);
        sf_shard_hold(search->held = shard);
        search->reads++;
    }
    search->is_reading = true;
    search->has_decoded = shard->is_sniffed;
    search->request = (sf_request){.shard = shard,
                                   .bytes = shard->is_sniffed ? sizeof search->head : 0,
                                   .buffer = search->head,
                                   .deadline_ms = sf_now_ms(),
                                   .owner = search,
                                   .done = on_read,
                                   .decode.purpose = SF_READ_DISCOVERY};
    sf_shard_read(&search->request);
}

static void examine_next(sf_format_search *search)
{
    sf_shard *shard = &search->shards[search->next];
    bool has_decoded = search->held == shard && search->has_decoded;
    if (!shard->is_sniffed || (sf_shard_is_compressed(shard) && !has_decoded))
        start_read(search, shard);
    else if (shard->found != SF_CONTAINER_EMPTY)
        settle(search, sf_container_meant_by(shard->found));
    else if (++search->next == search->count || search->reads == MAX_READS)
        settle(search, SF_CONTAINER_TAR);
}

int sf_format_search_run(sf_format_search *search, sf_failure *failure)
{
    if (search->is_done)
        return 0;
    while (!is_settled(search) && !search->is_reading && !search->failure.cause)
        examine_next(search);
    if (search->is_reading)
        return SF_PENDING;
    for (uint32_t i = 0; i < search->count && !search->failure.cause; i++)
        sf_shard_check_format(&search->shards[i], &search->failure);
    if (search->failure.cause)
        *failure = search->failure;
    search->is_done = !search->failure.cause;
    return search->failure.cause;
}

void sf_format_search_stop(sf_format_search *search)
{
    sf_request_cancel(&search->request);
    search->is_reading = false;
    if (search->held)
        sf_shard_release(search->held);
    search->held = NULL;
}
