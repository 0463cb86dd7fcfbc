#include "runtime/server/dataset/discovery.h"

#include "io/shard/content_check.h"
#include "runtime/server/dataset/metadata_cache.h"
#include "sampler/order.h"

#include <stdlib.h>

enum {
    LEAST_CACHED_SHARDS = 4096, /* fewer are asked in a few seconds */
    RECHECK_DELAY_MS = 5000,
};

static bool caches_sizes(const sf_survey *survey)
{
    return survey->shards >= LEAST_CACHED_SHARDS && !sf_url_is_file(survey->sources->location) &&
           !survey->has_pipes && !survey->is_listed;
}

static int status(const sf_survey *survey, bool done, sf_failure *failure)
{
    if (!survey->failure.cause)
        return done ? 0 : SF_PENDING;
    *failure = survey->failure;
    return failure->cause;
}

/* One wrong size would give this machine another order than the others. */
static void on_rechecked(void *owner, const sf_failure *failure)
{
    sf_survey *survey = owner;
    if (failure)
        survey->failure = *failure;
    sf_wake(survey->waker);
}

static void add_up_sizes(sf_survey *survey)
{
    uint64_t total = 0;
    for (const sf_source *source = survey->sources; source < survey->sources + survey->shards;
         source++) {
        if (sf_source_check_format(source, &survey->failure) < 0)
            return;
        /* With the limits on shards and lanes, this keeps the order's sums within 64 bits. */
        if (source->bytes > SF_UNSIZED) {
            sf_failure_set(&survey->failure, SF_CAUSE_DATA,
                           "%s: larger than the limit of 8 TiB for a shard",
                           sf_url_redact(source->location).text);
            return;
        }
        total += source->bytes;
    }
    survey->total_bytes = total;
    survey->has_sizes = true;
    if (survey->sizes_from_cache)
        survey->recheck = sf_probe_open(survey->sources, survey->shards, SF_PROBE_CHANGEABLE,
                                        RECHECK_DELAY_MS, on_rechecked, survey);
    else if (caches_sizes(survey))
        sf_cache_store_sizes(survey->cache_folder, survey->sources, survey->shards,
                             &survey->cache_failure);
}

static void on_sizes(void *owner, const sf_failure *failure);

static void probe(sf_survey *survey, uint32_t shards)
{
    survey->probe = sf_probe_open(
        survey->sources, shards, survey->sizes_from_cache ? SF_PROBE_CHANGEABLE : SF_PROBE_UNPINNED,
        0, on_sizes, survey);
    if (!survey->probe)
        sf_failure_set(&survey->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static void on_sizes(void *owner, const sf_failure *failure)
{
    sf_survey *survey = owner;
    sf_survey_stop(survey);
    if (!failure) {
        add_up_sizes(survey);
    } else if (survey->sizes_from_cache) {
        sf_survey_distrust_cache(survey);
        for (uint32_t i = 0; i < survey->shards; i++)
            survey->sources[i].pinned = false;
        probe(survey, survey->shards);
    } else {
        survey->failure = *failure;
    }
    sf_wake(survey->waker);
}

static void look_at_names(sf_survey *survey)
{
    for (const sf_source *source = survey->sources; source < survey->sources + survey->shards;
         source++) {
        const char *location = source->location;
        survey->has_pipes |= sf_url_is_pipe(location);
        survey->is_listed |= source->pinned;
        survey->has_compressed_names |= sf_name_is_compressed(
            sf_url_is_file(location) ? location : sf_url_file_name(location).text);
    }
}

bool sf_survey_needs_whole_shards(const sf_survey *survey)
{
    return survey->has_pipes || survey->has_compressed_names ||
           sf_source_is_compressed(survey->sources) || survey->sources->tar_bytes;
}

int sf_survey_sizes(sf_survey *survey, sf_failure *failure)
{
    if (survey->has_sizes)
        return 0;
    if (!survey->probe && !survey->failure.cause) {
        look_at_names(survey);
        survey->sizes_from_cache =
            caches_sizes(survey) &&
            sf_cache_load_sizes(survey->cache_folder, survey->sources, survey->shards);
        probe(survey, survey->sizes_from_cache ? SF_RECHECKED_SHARDS : survey->shards);
    }
    return status(survey, false, failure);
}

static void on_fingerprint(void *owner, const sf_fingerprinter_result *result,
                           const sf_failure *cause)
{
    sf_survey_read *read = owner;
    sf_survey *survey = read->survey;
    sf_shard_fingerprint *own = &survey->fingerprints[read - survey->reads];
    sf_source *source = &survey->sources[own->shard];
    sf_failure failure = cause ? *cause : (sf_failure){0};
    read->fingerprinter = NULL;
    survey->reads_under_way--;
    if (!cause) {
        own->fingerprint = result->fingerprint;
        if (source->unchecked_content && sf_content_judge(source, result, &failure) == 0 &&
            !read->head_only)
            source->unchecked_content = NULL;
    }
    /* The earliest shard's failure counts, so that every run names the same one. */
    if (failure.cause && (!survey->failure.cause || own->shard < survey->failed_shard)) {
        survey->failure = failure;
        survey->failed_shard = own->shard;
    }
    sf_wake(survey->waker);
}

static void start_fingerprint(sf_survey *survey, uint32_t nth)
{
    uint32_t gaps = (uint32_t)sf_max(survey->fingerprint_count - 1, 1);
    uint32_t shard = (uint32_t)((uint64_t)nth * (survey->shards - 1) / gaps);
    sf_source *source = &survey->sources[shard];
    sf_survey_read *read = &survey->reads[nth];
    survey->fingerprints[nth].shard = shard;
    /* A pipe runs to its end. The first one has to run anyway, for the head. */
    if (!source->pinned && shard > 0)
        return;
    *read = (sf_survey_read){survey, NULL, !source->pinned || source->ignores_range};
    read->fingerprinter = sf_fingerprinter_start(&(sf_fingerprinter_plan){
        .source = source,
        .members_end = source->unchecked_content ? source->unchecked_content->members_end : 0,
        .head_only = read->head_only,
        .deadline_ms = sf_now_ms(),
        .done = on_fingerprint,
        .owner = read,
    });
    if (read->fingerprinter)
        survey->reads_under_way++;
    else
        sf_failure_set(&survey->failure, SF_CAUSE_SYSTEM, "out of memory");
}

int sf_survey_fingerprints(sf_survey *survey, sf_failure *failure)
{
    while (survey->reads_started < survey->fingerprint_count)
        start_fingerprint(survey, survey->reads_started++);
    return survey->reads_under_way ? SF_PENDING : status(survey, true, failure);
}

void sf_survey_distrust_cache(sf_survey *survey)
{
    if (survey->sizes_from_cache)
        sf_cache_drop_sizes(survey->cache_folder, survey->sources, survey->shards);
    survey->sizes_from_cache = false;
}

int sf_survey_fail_empty(const sf_survey *survey, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA,
                   "the dataset is empty: no sample in %s%s; a sample's files need an "
                   "extension, as in 0001.jpg%s",
                   sf_url_redact(survey->sources[0].location).text,
                   survey->shards > 1 ? " or any other shard" : "",
                   survey->sources->is_damaged ? "; but it is damaged: see shardfeed verify" : "");
}

static void on_head(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    sf_survey *survey = owner;
    survey->load = NULL;
    if (failure) {
        survey->failure = *failure;
    } else if (result->scan.sample_bytes == 0) {
        survey->head_shard++;
    } else {
        free(result->scan.spans);
        survey->sample_bytes =
            result->scan.sample_bytes / (result->scan.count + result->scan.skipped);
        survey->nested = result->scan.nested;
    }
    sf_wake(survey->waker);
}

int sf_survey_head(sf_survey *survey, sf_failure *failure)
{
    if (survey->sample_bytes || survey->load || survey->failure.cause)
        return status(survey, survey->sample_bytes > 0, failure);
    if (survey->head_shard == survey->shards)
        return sf_survey_fail_empty(survey, failure);
    sf_source *source = &survey->sources[survey->head_shard];
    /* The order of whole shards owes nothing to the head, so it may be longer. That shows how well
     * they are compressed. */
    uint64_t more_bytes = sf_survey_needs_whole_shards(survey) ? 512 * SF_KIB : 0;
    survey->load = sf_load_start(&(sf_load_plan){
        .source = source,
        .scan = &(sf_scan_plan){.min_bytes = more_bytes,
                                .min_samples = SF_HEAD_SAMPLES,
                                .is_head = true,
                                .strays = survey->strays,
                                .shard = survey->head_shard},
        .hop_bytes = sf_max(16 * SF_KIB, more_bytes / 2),
        .bridge_bytes = more_bytes,
        .deadline_ms = sf_now_ms(),
        .done = on_head,
        .owner = survey,
    });
    return survey->load ? SF_PENDING : sf_fail_memory(failure);
}

void sf_survey_stop(sf_survey *survey)
{
    sf_probe_close(survey->probe);
    sf_probe_close(survey->recheck);
    sf_load_cancel(survey->load);
    for (uint32_t i = 0; i < survey->reads_started; i++) {
        sf_fingerprinter_cancel(survey->reads[i].fingerprinter);
        survey->reads[i].fingerprinter = NULL;
    }
    survey->probe = survey->recheck = NULL;
    survey->load = NULL;
}
