/* Accounts for a trainer's time: how much it trains, and how much it waits for the network or for
 * workers. The functions take the time as an argument, and do no I/O. */
#ifndef SF_RUNTIME_IPC_WAIT_STATS_H
#define SF_RUNTIME_IPC_WAIT_STATS_H

#include "io/base/base.h"

typedef enum {
    SF_ACTIVITY_TRAINING, /* anything outside the loader */
    SF_ACTIVITY_NETWORK,  /* waiting for the server */
    SF_ACTIVITY_WORK,     /* waiting for decoding, transforms or copying */
    SF_ACTIVITIES,
} sf_activity;

/** A growing amount: its total, and a sum that decays within some seconds. */
typedef struct {
    uint64_t total, recent;
} sf_tally;

/* A trainer that has taken so many batches of an epoch is not just having a look. */
#define SF_SETTLING_BATCHES 2

/** All zero is a trainer that has not asked for anything. Any values are safe to pass, since the
 * server reads them from shared memory. */
typedef struct {
    uint64_t activity, since_us;
    uint64_t epoch, position; /* after the latest batch that it was handed */
    uint64_t finished_epochs; /* whose last batch it was handed */
    uint64_t epoch_batches;   /* since it came to this epoch */
    uint64_t settled_us;      /* when those reached SF_SETTLING_BATCHES */
    uint64_t handed_us;       /* when it got the latest */
    sf_tally time_us[SF_ACTIVITIES];
    sf_tally microsamples; /* fine enough to fade smoothly */
} sf_wait_stats;

/** Start another activity. The time since the previous call counts for the previous activity. */
void sf_wait_stats_switch(sf_wait_stats *wait_stats, sf_activity activity, uint64_t now_us);
/** Record that the trainer got a batch, and trains again. The time before its first batch is left
 * out of the totals. */
void sf_wait_stats_hand_over(sf_wait_stats *wait_stats, uint64_t samples, uint64_t epoch,
                             uint64_t position, uint64_t now_us);

/** Whether two trainers are working on different epochs at the same time, and not just because one
 * of them is faster. */
bool sf_wait_stats_epochs_differ(const sf_wait_stats *a, const sf_wait_stats *b);

typedef struct {
    uint64_t samples;
    double samples_per_second;
    double seconds[SF_ACTIVITIES];
    double waiting_share;   /* of the last seconds */
    const char *bottleneck; /* "trainer", "network" or "workers" */
    const char *verdict;    /* the same as a sentence, with the remedy */
} sf_wait_summary;

sf_wait_summary sf_wait_stats_read(sf_wait_stats wait_stats, uint64_t now_us);

/** How fast a counter grows. All zero is one that has not begun. */
typedef struct {
    uint64_t since_us;
    sf_tally amount, time_us;
} sf_rate;

/** Record the counter's new total, and return its recent growth in a second. */
double sf_rate_update(sf_rate *rate, uint64_t total, uint64_t now_us);

#endif
