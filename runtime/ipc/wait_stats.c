#include "runtime/ipc/wait_stats.h"

#define MILLION 1000000
#define FADING_US (5.0 * MILLION)
#define NOTABLE_WAITING 0.05

static void fade(sf_tally *tally, uint64_t elapsed_us)
{
    uint64_t recent = sf_min(tally->recent, INT64_MAX);
    tally->recent = (uint64_t)((double)recent * (FADING_US / (FADING_US + (double)elapsed_us)));
}

static void add(sf_tally *tally, uint64_t amount)
{
    tally->total += amount;
    tally->recent += amount;
}

static uint64_t elapse(uint64_t *since_us, uint64_t now_us)
{
    uint64_t elapsed_us = *since_us && now_us > *since_us ? now_us - *since_us : 0;
    *since_us = now_us;
    return elapsed_us;
}

void sf_wait_stats_switch(sf_wait_stats *wait_stats, sf_activity activity, uint64_t now_us)
{
    uint64_t elapsed_us = elapse(&wait_stats->since_us, now_us);
    for (size_t i = 0; i < SF_ACTIVITIES; i++)
        fade(&wait_stats->time_us[i], elapsed_us);
    fade(&wait_stats->microsamples, elapsed_us);
    add(&wait_stats->time_us[wait_stats->activity % SF_ACTIVITIES], elapsed_us);
    wait_stats->activity = activity;
}

void sf_wait_stats_hand_over(sf_wait_stats *wait_stats, uint64_t samples, uint64_t epoch,
                             uint64_t position, uint64_t now_us)
{
    sf_wait_stats_switch(wait_stats, SF_ACTIVITY_TRAINING, now_us);
    bool is_first = wait_stats->microsamples.total == 0;
    add(&wait_stats->microsamples, samples * MILLION);
    if (is_first) {
        memset(wait_stats->time_us, 0, sizeof wait_stats->time_us);
        wait_stats->microsamples.recent = 0;
    }
    wait_stats->finished_epochs += position == 0;
    wait_stats->epoch_batches =
        (epoch == wait_stats->epoch ? wait_stats->epoch_batches : 0) + (position > 0);
    if (wait_stats->epoch_batches == SF_SETTLING_BATCHES)
        wait_stats->settled_us = now_us;
    wait_stats->handed_us = now_us;
    wait_stats->epoch = epoch;
    wait_stats->position = position;
}

static bool works_beside(const sf_wait_stats *wait_stats, const sf_wait_stats *other)
{
    return other->epoch_batches >= SF_SETTLING_BATCHES && wait_stats->handed_us > other->settled_us;
}

bool sf_wait_stats_epochs_differ(const sf_wait_stats *a, const sf_wait_stats *b)
{
    return a->epoch != b->epoch && a->epoch - a->finished_epochs != b->epoch - b->finished_epochs &&
           works_beside(a, b) && works_beside(b, a);
}

sf_wait_summary sf_wait_stats_read(sf_wait_stats wait_stats, uint64_t now_us)
{
    static const char *const words[SF_ACTIVITIES][2] = {
        {"trainer", "The trainer is the bottleneck: batches are ready when it asks for them."},
        {"network", ("The network or disk is the bottleneck: raise max_requests if all are in "
                     "flight and the host does not throttle, or set cache_size.")},
        {"workers", ("The workers are the bottleneck: raise num_workers, or make decoding and the "
                     "transform cheaper.")},
    };
    sf_wait_stats_switch(&wait_stats, SF_ACTIVITY_TRAINING, now_us);
    sf_wait_summary reading = {.samples = wait_stats.microsamples.total / MILLION};
    double recent_us[SF_ACTIVITIES];
    for (size_t i = 0; i < SF_ACTIVITIES; i++) {
        reading.seconds[i] = reading.samples ? (double)wait_stats.time_us[i].total / MILLION : 0;
        recent_us[i] = (double)wait_stats.time_us[i].recent;
    }
    double waiting_us = recent_us[SF_ACTIVITY_NETWORK] + recent_us[SF_ACTIVITY_WORK];
    double all_us = waiting_us + recent_us[SF_ACTIVITY_TRAINING] + 1;
    reading.samples_per_second = (double)wait_stats.microsamples.recent / all_us;
    reading.waiting_share = waiting_us / all_us;
    sf_activity worst = recent_us[SF_ACTIVITY_WORK] > recent_us[SF_ACTIVITY_NETWORK]
                            ? SF_ACTIVITY_WORK
                            : SF_ACTIVITY_NETWORK;
    worst = reading.waiting_share < NOTABLE_WAITING ? SF_ACTIVITY_TRAINING : worst;
    reading.bottleneck = words[worst][0];
    bool has_begun = reading.samples > 0 || worst != SF_ACTIVITY_TRAINING;
    reading.verdict = has_begun ? words[worst][1] : "The trainer has not asked for a batch yet.";
    return reading;
}

double sf_rate_update(sf_rate *rate, uint64_t total, uint64_t now_us)
{
    uint64_t elapsed_us = elapse(&rate->since_us, now_us);
    fade(&rate->amount, elapsed_us);
    fade(&rate->time_us, elapsed_us);
    add(&rate->amount, total - sf_min(total, rate->amount.total));
    add(&rate->time_us, elapsed_us);
    return (double)rate->amount.recent * MILLION / (double)sf_max(rate->time_us.recent, 1000);
}
