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

void sf_meter_switch(sf_meter *meter, sf_doing doing, uint64_t now_us)
{
    uint64_t elapsed_us = elapse(&meter->since_us, now_us);
    for (size_t i = 0; i < SF_DOINGS; i++)
        fade(&meter->time_us[i], elapsed_us);
    fade(&meter->microsamples, elapsed_us);
    add(&meter->time_us[meter->doing % SF_DOINGS], elapsed_us);
    meter->doing = doing;
}

void sf_meter_hand_over(sf_meter *meter, uint64_t samples, uint64_t epoch, uint64_t position,
                        uint64_t now_us)
{
    sf_meter_switch(meter, SF_DOING_TRAINING, now_us);
    bool is_first = meter->microsamples.total == 0;
    add(&meter->microsamples, samples * MILLION);
    if (is_first) {
        memset(meter->time_us, 0, sizeof meter->time_us);
        meter->microsamples.recent = 0;
    }
    meter->finished_epochs += position == 0;
    meter->epoch_batches = (epoch == meter->epoch ? meter->epoch_batches : 0) + (position > 0);
    if (meter->epoch_batches == SF_SETTLING_BATCHES)
        meter->settled_us = now_us;
    meter->handed_us = now_us;
    meter->epoch = epoch;
    meter->position = position;
}

static bool works_beside(const sf_meter *meter, const sf_meter *other)
{
    return other->epoch_batches >= SF_SETTLING_BATCHES && meter->handed_us > other->settled_us;
}

bool sf_meters_disagree(const sf_meter *a, const sf_meter *b)
{
    return a->epoch != b->epoch && a->epoch - a->finished_epochs != b->epoch - b->finished_epochs &&
           works_beside(a, b) && works_beside(b, a);
}

sf_reading sf_meter_read(sf_meter meter, uint64_t now_us)
{
    static const char *const words[SF_DOINGS][2] = {
        {"trainer", "The trainer is the bottleneck: batches are ready when it asks for them."},
        {"network", ("The network or disk is the bottleneck: raise max_requests if all are in "
                     "flight and the host does not throttle, or set cache_size.")},
        {"workers", ("The workers are the bottleneck: raise num_workers, or make decoding and the "
                     "transform cheaper.")},
    };
    sf_meter_switch(&meter, SF_DOING_TRAINING, now_us);
    sf_reading reading = {.samples = meter.microsamples.total / MILLION};
    double recent_us[SF_DOINGS];
    for (size_t i = 0; i < SF_DOINGS; i++) {
        reading.seconds[i] = reading.samples ? (double)meter.time_us[i].total / MILLION : 0;
        recent_us[i] = (double)meter.time_us[i].recent;
    }
    double waiting_us = recent_us[SF_DOING_NETWORK] + recent_us[SF_DOING_WORK];
    double all_us = waiting_us + recent_us[SF_DOING_TRAINING] + 1;
    reading.samples_per_second = (double)meter.microsamples.recent / all_us;
    reading.waiting_share = waiting_us / all_us;
    sf_doing worst =
        recent_us[SF_DOING_WORK] > recent_us[SF_DOING_NETWORK] ? SF_DOING_WORK : SF_DOING_NETWORK;
    worst = reading.waiting_share < NOTABLE_WAITING ? SF_DOING_TRAINING : worst;
    reading.bottleneck = words[worst][0];
    bool has_begun = reading.samples > 0 || worst != SF_DOING_TRAINING;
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
