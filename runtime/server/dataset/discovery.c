#include "runtime/server/dataset/discovery.h"

#include "io/shard/content_check.h"
#include "runtime/server/dataset/metadata_cache.h"
#include "sampler/order.h"

#include <stdlib.h>

enum {
    MIN_CACHED_SHARDS = 4096, /* asking for fewer sizes takes only a few seconds */
    RECHECK_DELAY_MS = 5000,
};

static bool caches_sizes(const sf_discovery *discovery)
{
    return discovery->shards >= MIN_CACHED_SHARDS &&
           !sf_url_is_file(discovery->shard_files->location) && !discovery->has_pipes &&
           !discovery->is_listed;
}

static int status(const sf_discovery *discovery, bool done, sf_failure *failure)
{
    if (!discovery->failure.cause)
        return done ? 0 : SF_PENDING;
    *failure = discovery->failure;
    return failure->cause;
}

/* One wrong cached size would give this machine another order than the others, so it fails the
 * stream. */
static void on_rechecked(void *owner, const sf_failure *failure)
{
    sf_discovery *discovery = owner;
    if (failure)
        discovery->failure = *failure;
    sf_wake(discovery->waker);
}

static void add_up_sizes(sf_discovery *discovery)
{
    uint64_t total = 0;
    for (const sf_shard *shard = discovery->shard_files;
         shard < discovery->shard_files + discovery->shards; shard++) {
        /* With the limits on shards and lanes, this keeps the order's sums within 64 bits. */
        if (shard->bytes > SF_UNSIZED) {
            sf_failure_set(&discovery->failure, SF_CAUSE_DATA,
                           "%s: larger than the limit of 8 TiB for a shard",
                           sf_url_redact(shard->location).text);
            return;
        }
        total += shard->bytes;
    }
    discovery->total_bytes = total;
    discovery->has_sizes = true;
    if (discovery->sizes_from_cache)
        discovery->recheck =
            sf_probe_open(discovery->shard_files, discovery->shards, SF_PROBE_CHANGEABLE,
                          RECHECK_DELAY_MS, on_rechecked, discovery);
    else if (caches_sizes(discovery))
        sf_metadata_cache_store_sizes(&discovery->cache, discovery->shard_files, discovery->shards);
}

static void on_sizes(void *owner, const sf_failure *failure);

static void probe(sf_discovery *discovery, uint32_t shards)
{
    discovery->probe =
        sf_probe_open(discovery->shard_files, shards,
                      discovery->sizes_from_cache ? SF_PROBE_CHANGEABLE : SF_PROBE_UNPINNED, 0,
                      on_sizes, discovery);
    if (!discovery->probe)
        sf_failure_set(&discovery->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static void on_sizes(void *owner, const sf_failure *failure)
{
    sf_discovery *discovery = owner;
    sf_probe_close(discovery->probe);
    discovery->probe = NULL;
    if (!failure) {
        add_up_sizes(discovery);
    } else if (discovery->sizes_from_cache) {
        sf_discovery_distrust_cache(discovery);
        for (uint32_t i = 0; i < discovery->shards; i++)
            discovery->shard_files[i].pinned = false;
        probe(discovery, discovery->shards);
    } else {
        discovery->failure = *failure;
    }
    sf_wake(discovery->waker);
}

static void look_at_names(sf_discovery *discovery)
{
    for (const sf_shard *shard = discovery->shard_files;
         shard < discovery->shard_files + discovery->shards; shard++) {
        const char *location = shard->location;
        discovery->has_pipes |= sf_url_is_pipe(location);
        discovery->is_listed |= shard->pinned;
        discovery->has_compressed_names |= sf_name_is_compressed(
            sf_url_is_file(location) ? location : sf_url_file_name(location).text);
    }
}

bool sf_discovery_needs_whole_shards(const sf_discovery *discovery)
{
    return discovery->has_pipes || discovery->has_compressed_names ||
           sf_shard_is_compressed(discovery->shard_files) || discovery->shard_files->decoded_bytes;
}

int sf_discovery_sizes(sf_discovery *discovery, sf_failure *failure)
{
    sf_format_search *search = &discovery->format_search;
    if (discovery->has_sizes && !search->is_done && sf_cache_files_flush(&discovery->cache))
        return SF_PENDING;
    if (discovery->has_sizes)
        return sf_format_search_run(search, failure);
    if (!discovery->probe && !discovery->failure.cause) {
        *search = (sf_format_search){.shards = discovery->shard_files,
                                     .count = discovery->shards,
                                     .waker = discovery->waker};
        if (sf_format_search_names(search, &discovery->failure) < 0)
            return status(discovery, false, failure);
        look_at_names(discovery);
        if (caches_sizes(discovery) &&
            sf_metadata_cache_load_sizes(&discovery->cache, discovery->shard_files,
                                         discovery->shards, &discovery->sizes_from_cache))
            return SF_PENDING;
        probe(discovery, discovery->sizes_from_cache ? SF_RECHECKED_SHARDS : discovery->shards);
    }
    return status(discovery, false, failure);
}

static void on_fingerprint(void *owner, const sf_fingerprinter_result *result,
                           const sf_failure *cause)
{
    sf_discovery_read *read = owner;
    sf_discovery *discovery = read->discovery;
    sf_shard_fingerprint *own = &discovery->fingerprints[read - discovery->reads];
    sf_shard *shard = &discovery->shard_files[own->shard];
    sf_failure failure = cause ? *cause : (sf_failure){0};
    read->fingerprinter = NULL;
    discovery->reads_under_way--;
    if (!cause) {
        own->fingerprint = result->fingerprint;
        if (shard->content.unchecked && sf_content_judge(shard, result, &failure) == 0 &&
            !read->head_only)
            shard->content.unchecked = NULL;
    }
    /* The earliest shard's failure counts, so that every run names the same one. */
    if (failure.cause && (!discovery->failure.cause || own->shard < discovery->failed_shard)) {
        discovery->failure = failure;
        discovery->failed_shard = own->shard;
    }
    sf_wake(discovery->waker);
}

static void start_fingerprint(sf_discovery *discovery, uint32_t nth)
{
    uint32_t gaps = (uint32_t)sf_max(discovery->fingerprint_count - 1, 1);
    uint32_t shard = (uint32_t)((uint64_t)nth * (discovery->shards - 1) / gaps);
    sf_shard *shard_file = &discovery->shard_files[shard];
    sf_discovery_read *read = &discovery->reads[nth];
    discovery->fingerprints[nth].shard = shard;
    /* Skip pipes, since a command would run to its end. The first has to run anyway, for the head.
     */
    if (!shard_file->pinned && shard > 0)
        return;
    *read = (sf_discovery_read){discovery, NULL,
                                !shard_file->pinned || shard_file->server.ignores_range};
    read->fingerprinter = sf_fingerprinter_start(&(sf_fingerprinter_plan){
        .shard = shard_file,
        .members_end =
            shard_file->content.unchecked ? shard_file->content.unchecked->members_end : 0,
        .head_only = read->head_only,
        .deadline_ms = sf_now_ms(),
        .done = on_fingerprint,
        .owner = read,
    });
    if (read->fingerprinter)
        discovery->reads_under_way++;
    else
        sf_failure_set(&discovery->failure, SF_CAUSE_SYSTEM, "out of memory");
}

int sf_discovery_fingerprints(sf_discovery *discovery, sf_failure *failure)
{
    while (discovery->reads_started < discovery->fingerprint_count)
        start_fingerprint(discovery, discovery->reads_started++);
    sf_format_search_stop(&discovery->format_search);
    return discovery->reads_under_way ? SF_PENDING : status(discovery, true, failure);
}

void sf_discovery_distrust_cache(sf_discovery *discovery)
{
    if (discovery->sizes_from_cache)
        sf_metadata_cache_drop_sizes(&discovery->cache, discovery->shard_files, discovery->shards);
    discovery->sizes_from_cache = false;
}

int sf_discovery_fail_empty(const sf_discovery *discovery, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA, "the dataset is empty: no sample in %s%s%s%s",
                   sf_url_redact(discovery->shard_files[0].location).text,
                   discovery->shards > 1 ? " or any other shard" : "",
                   discovery->shard_files->type.container == SF_CONTAINER_TAR
                       ? "; a sample's files need an extension, as in 0001.jpg"
                       : "",
                   discovery->shard_files->is_damaged ? "; but it is damaged: see shardfeed verify"
                                                      : "");
}

static void on_head(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    sf_discovery *discovery = owner;
    discovery->load = NULL;
    if (failure) {
        discovery->failure = *failure;
    } else if (result->scan.sample_bytes == 0) {
        discovery->head_shard++;
    } else {
        free(result->scan.spans);
        discovery->sample_bytes =
            result->scan.sample_bytes / (result->scan.count + result->scan.skipped);
        discovery->nested = result->scan.nested;
    }
    sf_wake(discovery->waker);
}

int sf_discovery_head(sf_discovery *discovery, sf_failure *failure)
{
    if (discovery->sample_bytes || discovery->load || discovery->failure.cause)
        return status(discovery, discovery->sample_bytes > 0, failure);
    if (discovery->head_shard == discovery->shards)
        return sf_discovery_fail_empty(discovery, failure);
    sf_shard *shard = &discovery->shard_files[discovery->head_shard];
    /* The order of whole shards does not depend on the head, so a longer one is read, which shows
     * how well the shards are compressed. */
    uint64_t more_bytes = sf_discovery_needs_whole_shards(discovery) ? 512 * SF_KIB : 0;
    /* A tar's scan hops over the members' data, so further samples cost it little. */
    bool reads_all = sf_shard_format(shard)->is_delimited;
    discovery->load = sf_load_start(&(sf_load_plan){
        .shard = shard,
        .scan = &(sf_scan_plan){.min_bytes = sf_max(more_bytes, reads_all ? 16 * SF_KIB : 0),
                                .min_samples = reads_all ? 1 : SF_HEAD_SAMPLES,
                                .is_head = true,
                                .adjacency = discovery->adjacency,
                                .shard = discovery->head_shard},
        .hop_bytes = reads_all ? 4 * SF_MIB : sf_max(16 * SF_KIB, more_bytes / 2),
        .bridge_bytes = more_bytes,
        .deadline_ms = sf_now_ms(),
        .done = on_head,
        .owner = discovery,
    });
    return discovery->load ? SF_PENDING : sf_fail_memory(failure);
}

void sf_discovery_stop(sf_discovery *discovery)
{
    sf_probe_close(discovery->probe);
    sf_probe_close(discovery->recheck);
    sf_format_search_stop(&discovery->format_search);
    sf_load_cancel(discovery->load);
    for (uint32_t i = 0; i < discovery->reads_started; i++) {
        sf_fingerprinter_cancel(discovery->reads[i].fingerprinter);
        discovery->reads[i].fingerprinter = NULL;
    }
    discovery->probe = discovery->recheck = NULL;
    discovery->load = NULL;
}
