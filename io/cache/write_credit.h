/* How long requests may wait for the disk cache to store their bytes. It does no I/O and reads no
 * clock.
 *
 * Waiting is free while the trainers have batches ready. Otherwise it uses up a credit of one
 * second, which is refilled by a tenth of all time and by a millisecond for each megabyte that was
 * written. So a disk that writes 1 GB/s never runs out, and a slower one costs the trainers a tenth
 * of their time. The time that a writer has waited for a CPU is given back, since a busy machine is
 * no sign of a slow disk. */
#ifndef SF_IO_CACHE_WRITE_CREDIT_H
#define SF_IO_CACHE_WRITE_CREDIT_H

#include "io/base/base.h"

#define SF_WRITE_CREDIT_US UINT64_C(1000000)
#define SF_WRITE_CREDIT_REFILL 10 /* The credit grows by the elapsed time divided by this. */
/* Less than this would be used up before any write has ended. */
#define SF_WRITE_CREDIT_MIN_US UINT64_C(50000)

/** A zeroed credit is full. */
typedef struct {
    uint64_t spent_us, updated_us;
    bool is_spending;
} sf_write_credit;

/** Account for the time up to now_us, and say whether the time from now on counts. */
static inline void sf_write_credit_update(sf_write_credit *credit, uint64_t now_us,
                                          bool is_spending)
{
    uint64_t elapsed_us = now_us - credit->updated_us;
    uint64_t spent_us = credit->spent_us + (credit->is_spending ? elapsed_us : 0);
    spent_us -= sf_min(spent_us, elapsed_us / SF_WRITE_CREDIT_REFILL);
    *credit = (sf_write_credit){sf_min(spent_us, SF_WRITE_CREDIT_US), now_us, is_spending};
}

static inline void sf_write_credit_earn(sf_write_credit *credit, uint64_t written_bytes,
                                        uint64_t cpu_wait_us)
{
    credit->spent_us -= sf_min(credit->spent_us, written_bytes / 1000 + cpu_wait_us);
}

static inline uint64_t sf_write_credit_left_us(const sf_write_credit *credit)
{
    return SF_WRITE_CREDIT_US - credit->spent_us;
}

#endif
