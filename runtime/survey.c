#include "runtime/survey.h"

#include <stdlib.h>

static int open_order(sf_survey *survey, bool nested, sf_failure *failure)
{
    uint64_t *sizes = calloc(survey->shards, sizeof *sizes);
    for (uint32_t i = 0; sizes && i < survey->shards; i++)
        sizes[i] = survey->sources[i].bytes;
    bool opened = sizes && sf_order_open(survey->order, survey->settings, sizes, survey->shards,
                                         survey->sample_bytes);
    free(sizes);
    if (!opened)
        return sf_fail_memory(failure);
    if (nested && survey->order->pieces > survey->shards)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s: its members are tar files themselves, so it cannot be entered in the "
                       "middle; use shuffle=\"shards\"",
                       sf_url_redact(survey->sources[survey->head_shard].location).text);
    return 0;
}

static void on_head(void *owner, const sf_load_result *result, const sf_failure *failure);

static int read_head(sf_survey *survey, sf_failure *failure)
{
    if (survey->head_shard == survey->shards)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the dataset is empty: no sample in %s%s; a sample's files need an "
                       "extension, as in 0001.jpg",
                       sf_url_redact(survey->sources[0].location).text,
                       survey->shards > 1 ? " or any other shard" : "");
    sf_source *source = &survey->sources[survey->head_shard];
    survey->load = sf_load_start(&(sf_load_plan){
        .source = source,
        .scan = &(sf_scan_plan){.shard_bytes = source->bytes,
                                .min_samples = SF_HEAD_SAMPLES,
                                .watch_nesting = true},
        .hop_bytes = 16 * SF_KIB,
        .deadline_ms = sf_now_ms(),
        .done = on_head,
        .owner = survey,
    });
    return survey->load ? 0 : sf_fail_memory(failure);
}

static void on_head(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    sf_survey *survey = owner;
    survey->load = NULL;
    if (failure) {
        survey->done(survey, failure);
        return;
    }
    const sf_scan_result *head = &result->scan;
    sf_failure own;
    if (head->count == 0) {
        survey->head_shard++;
        if (read_head(survey, &own) < 0)
            survey->done(survey, &own);
        return;
    }
    free(head->spans);
    survey->sample_bytes = head->sample_bytes / head->count;
    survey->done(survey, open_order(survey, head->nested, &own) < 0 ? &own : NULL);
}

static int check_sizes(const sf_survey *survey, sf_failure *failure)
{
    /* With the limits on shards and lanes, this keeps the order's sums within 64 bits. */
    const uint64_t most_bytes = 8192 * SF_GIB;
    for (uint32_t i = 0; i < survey->shards; i++) {
        const sf_source *source = &survey->sources[i];
        if (source->bytes == 0 || source->bytes > most_bytes)
            return sf_fail(failure, SF_CAUSE_DATA, "%s: %s", sf_url_redact(source->location).text,
                           source->bytes ? "larger than the limit of 8 TiB for a shard"
                                         : "not a tar file: it is empty (0 bytes)");
    }
    return 0;
}

static void on_sizes(void *owner, const sf_failure *failure)
{
    sf_survey *survey = owner;
    sf_survey_stop(survey);
    sf_failure own;
    if (failure)
        survey->done(survey, failure);
    else if (check_sizes(survey, &own) < 0 || read_head(survey, &own) < 0)
        survey->done(survey, &own);
}

int sf_survey_start(sf_survey *survey, sf_failure *failure)
{
    survey->probe = sf_probe_open(survey->sources, survey->shards, on_sizes, survey);
    return survey->probe ? 0 : sf_fail_memory(failure);
}

void sf_survey_stop(sf_survey *survey)
{
    sf_probe_close(survey->probe);
    sf_load_cancel(survey->load);
    survey->probe = NULL;
    survey->load = NULL;
}
