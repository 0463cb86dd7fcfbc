#include "bindings/c/batch.h"

#include "bindings/c/images.h"

#include <stdlib.h>
#include <string.h>

static const sf_unpacked_sample *sample_at(const sf_batch *batch, size_t sample)
{
    return &batch->unpacked.samples[sample];
}

size_t sf_batch_size(const sf_batch *batch)
{
    return batch->unpacked.sample_count;
}

const char *sf_batch_key(const sf_batch *batch, size_t sample)
{
    return batch->unpacked.text + sample_at(batch, sample)->key;
}

bool sf_batch_is_pad(const sf_batch *batch, size_t sample)
{
    return sample_at(batch, sample)->descriptor.pad;
}

uint64_t sf_batch_position(const sf_batch *batch, size_t sample)
{
    return sample_at(batch, sample)->descriptor.position;
}

uint64_t sf_batch_id(const sf_batch *batch, size_t sample)
{
    return sample_at(batch, sample)->descriptor.id;
}

uint32_t sf_batch_bucket(const sf_batch *batch)
{
    return sf_borrowed_slot(&batch->borrowed)->bucket;
}

size_t sf_batch_field_count(const sf_batch *batch, size_t sample)
{
    return sample_at(batch, sample)->field_count;
}

static sf_field publish(const sf_unpacked *unpacked, const sf_unpacked_field *field)
{
    return (sf_field){unpacked->text + field->name, field->data, field->bytes};
}

sf_field sf_batch_field(const sf_batch *batch, size_t sample, size_t index)
{
    const sf_unpacked *unpacked = &batch->unpacked;
    return publish(unpacked, &unpacked->fields[sample_at(batch, sample)->first_field + index]);
}

sf_field sf_batch_find(const sf_batch *batch, size_t sample, const char *name)
{
    const sf_unpacked *unpacked = &batch->unpacked;
    const sf_unpacked_field *field = sf_unpacked_find(unpacked, sample_at(batch, sample), name);
    return field ? publish(unpacked, field) : (sf_field){.name = name};
}

const void *sf_batch_tar(const sf_batch *batch, size_t sample, size_t *bytes)
{
    bool is_row = sf_unpacked_is_row(sample_at(batch, sample));
    *bytes = is_row ? 0 : sample_at(batch, sample)->descriptor.bytes;
    return is_row ? NULL : sample_at(batch, sample)->data;
}

void sf_batch_free(sf_batch *batch)
{
    if (!batch)
        return;
    sf_unpacked_free(&batch->unpacked);
    sf_gaps_close(&batch->gaps);
    free(batch);
}

void sf_batch_release(sf_batch *batch)
{
    if (!batch)
        return;
    sf_batch_abandon_images(batch);
    sf_borrowed_release(&batch->borrowed);
    sf_batch_free(batch);
}
