#include "runtime/client/unpack.h"

#include "io/base/vector.h"
#include "io/formats/containers.h"
#include "io/formats/fields.h"

#include <inttypes.h>
#include <stdalign.h>

/* The public header promises this alignment of a field's data, so a copy has to keep it. */
#define COPY_ALIGNMENT 512

/* A block never moves, since fields point into it. */
struct sf_value_block {
    struct sf_value_block *previous;
    size_t used_bytes, room_bytes;
    alignas(SF_VALUE_ALIGNMENT) uint8_t data[];
};

typedef struct {
    sf_unpacked *batch;
    sf_unpacked_sample *sample;
} destination;

/* Copy a value that lasts only as long as the format's call. Returns its new payload, or NULL. */
static const uint8_t *keep_value(sf_unpacked_sample *sample, const sf_packed_value *value)
{
    size_t bytes = sf_packed_bytes(value);
    struct sf_value_block *block = sample->values;
    if (!block || bytes > block->room_bytes - block->used_bytes) {
        size_t room_bytes = bytes + (block ? block->room_bytes : 512);
        if (!(block = malloc(sizeof *block + room_bytes)))
            return NULL;
        *block = (struct sf_value_block){sample->values, 0, room_bytes};
        sample->values = block;
    }
    uint8_t *copy = memcpy(block->data + block->used_bytes, value, bytes);
    block->used_bytes += bytes;
    return copy + sizeof *value;
}

static void free_sample(sf_unpacked_sample *sample)
{
    free(sample->copy);
    for (struct sf_value_block *block; (block = sample->values); free(block))
        sample->values = block->previous;
}

/* Append a terminated copy to the batch's text. Returns NULL if memory is short. */
static char *add_text(sf_unpacked *batch, const char *text, size_t bytes, size_t *offset)
{
    if (!sf_vector_reserve(&batch->text, &batch->text_capacity, batch->text_bytes + bytes + 1, 1))
        return NULL;
    *offset = batch->text_bytes;
    batch->text_bytes += bytes + 1;
    batch->text[*offset + bytes] = 0;
    return memcpy(batch->text + *offset, text, bytes);
}

static bool add_field(void *owner, const sf_stored_field *field)
{
    sf_unpacked *batch = ((destination *)owner)->batch;
    sf_unpacked_sample *sample = ((destination *)owner)->sample;
    if (!field->value && sample->field_count == 0 &&
        !add_text(batch, field->key, field->key_bytes, &sample->key))
        return false;
    sf_unpacked_field added = {0, field->name_bytes, field->data, field->bytes, field->value};
    char *name = add_text(batch, field->name, field->name_bytes, &added.name);
    if (field->value &&
        (uintptr_t)field->value - (uintptr_t)sample->data >= sample->descriptor.bytes)
        added.data = keep_value(sample, field->value);
    if (!name || !added.data ||
        !sf_vector_reserve(&batch->fields, &batch->field_capacity, batch->field_count + 1,
                           sizeof *batch->fields))
        return false;
    for (size_t i = 0; !field->value && i < field->name_bytes; i++)
        name[i] = sf_field_char(name[i]);
    batch->fields[batch->field_count++] = added;
    sample->field_count++;
    return true;
}

uint32_t sf_dataset_of_shard(const sf_stream_spec *stream, uint32_t shard)
{
    uint32_t dataset = stream->dataset_count - 1;
    while (stream->datasets[dataset].first_shard > shard)
        dataset--;
    return dataset;
}

/* A row's key is "SHARD/STEM/N". A record's descriptor has the id of its file's first row. */
static int identify_row(sf_unpacked *batch, sf_unpacked_sample *sample, const char *location,
                        uint32_t shard_in_dataset, sf_failure *failure)
{
    uint64_t number = sample->descriptor.shard_offset;
    if (sample->descriptor.container == SF_CONTAINER_PARQUET) {
        memcpy(&number, sample->data + offsetof(sf_record, row), sizeof number);
        sample->descriptor.id += number;
    }
    const sf_url_label name =
        sf_url_is_pipe(location) ? (sf_url_label){"pipe"} : sf_url_file_name(location);
    char key[sizeof name.text + 40];
    int bytes = snprintf(key, sizeof key, "%" PRIu32 "/%.*s/%" PRIu64, shard_in_dataset,
                         (int)strcspn(name.text, "."), name.text, number);
    return add_text(batch, key, (size_t)bytes, &sample->key) ? 0 : sf_fail_memory(failure);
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
    if (descriptor->bytes > limit || descriptor->arena_offset > limit - descriptor->bytes ||
        descriptor->shard >= stream->shards)
        return sf_fail(failure, SF_CAUSE_SYSTEM, "the ring is corrupt");
    sf_unpacked_sample *sample = &batch->samples[row];
    free_sample(sample);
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
    const sf_dataset_spec *dataset =
        &stream->datasets[sf_dataset_of_shard(stream, descriptor->shard)];
    const sf_stored_sample stored = {
        .view = {sample->data, descriptor->shard_offset, descriptor->bytes},
        .is_unscanned = descriptor->unscanned,
        .next_header = descriptor->has_next_header
                           ? arena->data + descriptor->arena_offset + descriptor->bytes
                           : NULL,
        .fields = dataset->fields,
        .field_count = dataset->field_count,
    };
    int rc = format->unpack(&stored, add_field, &(destination){batch, sample}, failure);
    if (rc == 0 && sf_unpacked_is_row(sample))
        return identify_row(batch, sample, stream->locations[descriptor->shard],
                            descriptor->shard - dataset->first_shard, failure);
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
        free_sample(&batch->samples[i]);
    free(batch->samples);
    free(batch->fields);
    free(batch->text);
    *batch = (sf_unpacked){0};
}

bool sf_unpacked_value(const sf_unpacked_field *field, sf_value_view *value)
{
    if (!field->is_typed) {
        *value =
            (sf_value_view){{.kind = SF_VALUE_BYTES, .bytes = (uint32_t)field->bytes}, field->data};
        return true;
    }
    sf_items room =
        sf_items_within(field->data - sizeof value->head,
                        sizeof value->head + sf_round_up(field->bytes, SF_VALUE_ALIGNMENT));
    return sf_items_read(&room, value);
}

static bool is_named(const sf_value_view *name, const char *text)
{
    return name->head.bytes == strlen(text) && memcmp(name->payload, text, name->head.bytes) == 0;
}

bool sf_value_is_media_path(const sf_value_view *value, sf_value_view *path)
{
    if (value->head.kind != SF_VALUE_STRUCT)
        return false;
    bool lacks_bytes = false;
    bool has_path = false;
    sf_items members = sf_items_in(value);
    sf_value_view name;
    sf_value_view member;
    for (int i = 0; i < 2 && sf_items_read(&members, &name) && sf_items_read(&members, &member);
         i++) {
        lacks_bytes |= member.head.kind == SF_VALUE_NULL && is_named(&name, "bytes");
        if (member.head.kind == SF_VALUE_TEXT && is_named(&name, "path")) {
            has_path = true;
            *path = member;
        }
    }
    return lacks_bytes && has_path && !sf_items_remain(&members);
}

int sf_unpacked_check_file(const sf_unpacked_field *field, sf_failure *failure)
{
    sf_value_view value;
    sf_value_view path;
    if (!sf_unpacked_value(field, &value))
        return sf_fail(failure, SF_CAUSE_DATA, "it is corrupt in shared memory");
    if (value.head.kind == SF_VALUE_BYTES || value.head.kind == SF_VALUE_MEDIA)
        return 0;
    if (sf_value_is_media_path(&value, &path))
        return sf_fail(failure, SF_CAUSE_DATA, "the row has no bytes for it, only the path '%.*s'",
                       (int)sf_min(path.head.bytes, 300), (const char *)path.payload);
    return sf_fail(failure, SF_CAUSE_DATA, "it is %s, not the bytes of a file",
                   sf_value_kind_name(value.head.kind));
}

/* Rows may have hundreds of fields, and nearly every name is asked for as it is. Of two columns
 * with one name the last counts, as it does in pyarrow's rows. */
static const sf_unpacked_field *find_as_written(const sf_unpacked *batch,
                                                const sf_unpacked_sample *sample, const char *name)
{
    size_t bytes = strlen(name);
    for (size_t i = sample->field_count; i-- > 0;) {
        const sf_unpacked_field *field = &batch->fields[sample->first_field + i];
        if (field->name_bytes == bytes && memcmp(batch->text + field->name, name, bytes) == 0)
            return field;
    }
    return NULL;
}

const sf_unpacked_field *sf_unpacked_find(const sf_unpacked *batch,
                                          const sf_unpacked_sample *sample,
                                          const char *alternatives)
{
    bool is_row = sf_unpacked_is_row(sample);
    const sf_unpacked_field *best = is_row ? find_as_written(batch, sample, alternatives) : NULL;
    if (best)
        return best;
    int best_choice = 0;
    for (size_t i = 0; i < sample->field_count; i++) {
        const sf_unpacked_field *field = &batch->fields[sample->first_field + i];
        const char *name = batch->text + field->name;
        int choice = is_row ? sf_row_field_choice(alternatives, name, field->name_bytes)
                            : sf_field_choice(alternatives, name, field->name_bytes);
        if (choice == 0)
            return field;
        if (choice > 0 && (!best || choice < best_choice)) {
            best = field;
            best_choice = choice;
        }
    }
    return best;
}
