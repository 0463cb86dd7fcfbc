/* Copies of samples that wait in a bucket after their windows have gone. They lie on the heap,
 * because a page that is held in the arena would keep a whole room from being reused. A stream's
 * consumers share them. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_KEPT_SAMPLES_H
#define SF_RUNTIME_SERVER_MEMORY_KEPT_SAMPLES_H

#include "io/base/base.h"
#include "io/base/list.h"

typedef struct sf_kept_sample {
    sf_link link;                /* in the list of those that have their bytes */
    struct sf_kept_sample **own; /* its window's pointer to it, or NULL once that has gone */
    uint32_t holders;
    uint64_t offset, bytes; /* in the shard */
    uint8_t *data;          /* NULL once it has made way for newer ones */
} sf_kept_sample;

/** The owner initialises the list, and sets max_bytes. */
typedef struct {
    sf_link by_age;
    uint64_t bytes, max_bytes;
} sf_kept_samples;

/** Copy a sample, unless *own has it already, and hold it. Returns NULL if there is no room, or if
 * `data` is NULL. */
sf_kept_sample *sf_kept_samples_add(sf_kept_samples *all, sf_kept_sample **own, const uint8_t *data,
                                    uint64_t offset, uint64_t bytes);
/** `sample` may be NULL. */
void sf_kept_samples_release(sf_kept_samples *all, sf_kept_sample *sample);

#endif
