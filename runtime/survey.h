/* What must be known of a dataset before its order is: each shard's size, and how large the first
 * samples are. */
#ifndef SF_RUNTIME_SURVEY_H
#define SF_RUNTIME_SURVEY_H

#include "io/load.h"
#include "io/probe.h"
#include "sampler/order.h"

/** Set the first group, and zero the rest. */
typedef struct sf_survey {
    sf_source *sources;
    uint32_t shards;
    const sf_order_settings *settings;
    sf_order *order; /* opened on success */
    /** Runs once, from the reactor. failure is NULL on success. */
    void (*done)(struct sf_survey *survey, const sf_failure *failure);

    uint64_t sample_bytes; /* the mean over the dataset's head */

    sf_probe *probe;
    sf_load *load;
    uint32_t head_shard;
} sf_survey;

int sf_survey_start(sf_survey *survey, sf_failure *failure);
/** Cancels what is under way. */
void sf_survey_stop(sf_survey *survey);

#endif
