#include "runtime/server/memory/kept_samples.h"

#include <stdlib.h>

static void drop_bytes(sf_kept_samples *all, sf_kept_sample *sample)
{
    all->bytes -= sample->data ? sample->bytes : 0;
    sf_link_remove(&sample->link);
    free(sample->data);
    sample->data = NULL;
}

sf_kept_sample *sf_kept_samples_add(sf_kept_samples *all, sf_kept_sample **own, const uint8_t *data,
                                    uint64_t offset, uint64_t bytes)
{
    if (*own) {
        (*own)->holders++;
        return *own;
    }
    if (!data || bytes > all->max_bytes)
        return NULL;
    while (all->bytes + bytes > all->max_bytes)
        drop_bytes(all, SF_CONTAINER(all->by_age.next, sf_kept_sample, link));
    sf_kept_sample *sample = malloc(sizeof *sample);
    uint8_t *copy = sample ? malloc(bytes) : NULL;
    if (!copy) {
        free(sample);
        return NULL;
    }
    *sample = (sf_kept_sample){.own = own,
                               .holders = 1,
                               .offset = offset,
                               .bytes = bytes,
                               .data = memcpy(copy, data, bytes)};
    sf_list_append(&all->by_age, &sample->link);
    all->bytes += bytes;
    return *own = sample;
}

void sf_kept_samples_release(sf_kept_samples *all, sf_kept_sample *sample)
{
    if (!sample || --sample->holders > 0)
        return;
    drop_bytes(all, sample);
    if (sample->own)
        *sample->own = NULL;
    free(sample);
}
