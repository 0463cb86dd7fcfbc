#include "runtime/client/unpack.h"

#include "io/base/vector.h"
#include "io/formats/containers.h"
#include "io/formats/fields.h"

#include <inttypes.h>

/* The public header promises this alignment of a field's data, so a copy has to keep it. */
#define COPY_ALIGNMENT 512

typedef struct {
    sf_unpacked *batch;
    sf_unpacked_sample *sample;
} destination;

static bool add_field(void *owner, const sf_stored_field *field)
{
    sf_unpacked *batch = ((destination *)owner)->batch;
    sf_unpacked_sample *sample = ((destination *)owner)->sample;
    if (!sf_vector_reserve(&batch->text, &batch->text_capacity,
                           batch->text_bytes + field->key_bytes + field->name_bytes + 2, 1) ||
        !sf_vector_reserve(&batch->fields, &batch->field_capacity, batch->field_count + 1,
                           sizeof *batch->fields))
        return false;
    char *out = batch->text + batch->text_bytes;
    if (sample->field_count++ == 0) {
        sample->key = batch->text_bytes;
        out = mempcpy(out, field->key, field->key_bytes);
        *out++ = 0;
    }
    batch->fields[batch->field_count++] =
        (sf_unpacked_field){(size_t)(out - batch->text), field->data, field->bytes};
    for (const char *at = field->name, *end = at + field->name_bytes; at < end; at++)
        *out++ = sf_field_char(*at);
    *out++ = 0;
    batch->text_bytes = (size_t)(out - batch->text);
    return true;
}

static void prefetch(const sf_mapping *arena, const sf_descriptor *sample)
{
    if (sample->bytes <= arena->bytes && sample->arena_offset <= arena->bytes - sample->bytes)
        sf_format_of(sample->container)
            ->prefetch(arena->data + sample->arena_offset, sample->bytes);
}

static int unpack_sample(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                         const sf_mapping *arena, const sf_descriptor *descriptor, bool copies,
                         sf_failure *failure)
{
    const sf_format *format = sf_format_of(descriptor->container);
    uint64_t limit =
        arena->bytes -
        (descriptor->has_next_header ? sf_min(format->next_header_bytes, arena->bytes) : 0);
    if (descriptor->bytes > limit || descriptor->arena_offset > limit - descriptor->bytes)
        return sf_fail(failure, SF_CAUSE_SYSTEM, "the ring is corrupt");
    sf_unpacked_sample *sample = &batch->samples[row];
    free(sample->copy);
    *sample = (sf_unpacked_sample){.descriptor = *descriptor,
                                   .data = arena->data + descriptor->arena_offset,
                                   .first_field = batch->field_count};
    if (copies) {
        sample->copy =
            aligned_alloc(COPY_ALIGNMENT, sf_round_up(descriptor->bytes + 1, COPY_ALIGNMENT));
        if (!sample->copy)
            return sf_fail_memory(failure);
        sample->data = memcpy(sample->copy, sample->data, descriptor->bytes);
    }
    const sf_stored_sample stored = {
        .view = {sample->data, descriptor->shard_offset, descriptor->bytes},
        .is_unscanned = descriptor->unscanned,
        .next_header = descriptor->has_next_header
                           ? arena->data + descriptor->arena_offset + descriptor->bytes
                           : NULL,
    };
    int rc = format->unpack(&stored, add_field, &(destination){batch, sample}, failure);
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "%s, at byte %" PRIu64,
                          sf_shard_label(stream, descriptor->shard).text, descriptor->shard_offset);
    return rc;
}

int sf_unpack_row(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                  const sf_mapping *arena, const sf_descriptor *descriptor, sf_failure *failure)
{
    return unpack_sample(batch, row, stream, arena, descriptor, false, failure);
}

int sf_unpack_copy(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                   const sf_mapping *arena, const sf_descriptor *descriptor, sf_failure *failure)
{
    return unpack_sample(batch, row, stream, arena, descriptor, true, failure);
}

bool sf_unpacked_make_rows(sf_unpacked *batch, uint32_t count)
{
    batch->samples = calloc(sf_max(count, 1), sizeof *batch->samples);
    batch->sample_count = batch->samples ? count : 0;
    return batch->samples != NULL;
}

int sf_unpack(sf_unpacked *batch, const sf_stream_spec *stream, const sf_mapping *arena,
              const sf_descriptor *descriptors, uint32_t count, sf_failure *failure)
{
    int rc = sf_unpacked_make_rows(batch, count) ? 0 : sf_fail_memory(failure);
    for (uint32_t i = 0; rc == 0 && i < count; i++) {
        if (i + 1 < count)
            prefetch(arena, &descriptors[i + 1]);
        rc = sf_unpack_row(batch, i, stream, arena, &descriptors[i], failure);
    }
    return rc;
}

void sf_unpacked_free(sf_unpacked *batch)
{
    for (size_t i = 0; i < batch->sample_count; i++)
        free(batch->samples[i].copy);
    free(batch->samples);
    free(batch->fields);
    free(batch->text);
    *batch = (sf_unpacked){0};
}

const sf_unpacked_field *sf_unpacked_find(const sf_unpacked *batch,
                                          const sf_unpacked_sample *sample,
                                          const char *alternatives)
{
    const sf_unpacked_field *best = NULL;
    int best_choice = 0;
    for (size_t i = 0; i < sample->field_count; i++) {
        const sf_unpacked_field *field = &batch->fields[sample->first_field + i];
        const char *name = batch->text + field->name;
        int choice = sf_field_choice(alternatives, name, strlen(name));
        if (choice == 0)
            return field;
        if (choice > 0 && (!best || choice < best_choice)) {
            best = field;
            best_choice = choice;
        }
    }
    return best;
}
