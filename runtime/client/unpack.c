#include "runtime/client/unpack.h"

#include "io/base/vector.h"
#include "io/formats/fields.h"
#include "io/formats/tar/naming.h"

#include <inttypes.h>

static bool add_member(sf_unpacked *batch, sf_unpacked_sample *sample, const sf_member *member,
                       size_t key_bytes, const uint8_t *data)
{
    if (!sf_vector_reserve(&batch->text, &batch->text_capacity,
                           batch->text_bytes + member->name_bytes + 1, 1) ||
        !sf_vector_reserve(&batch->fields, &batch->field_capacity, batch->field_count + 1,
                           sizeof *batch->fields))
        return false;
    char *out = batch->text + batch->text_bytes;
    if (sample->field_count++ == 0) {
        sample->key = batch->text_bytes;
        memcpy(out, member->name, key_bytes);
        out += key_bytes;
        *out++ = 0;
    }
    batch->fields[batch->field_count++] =
        (sf_unpacked_field){(size_t)(out - batch->text), data, member->data_bytes};
    for (size_t i = key_bytes + 1; i < member->name_bytes; i++)
        *out++ = sf_field_char(member->name[i]);
    *out++ = 0;
    batch->text_bytes = (size_t)(out - batch->text);
    return true;
}

static bool continues_sample(const sf_unpacked *batch, const sf_unpacked_sample *sample,
                             const sf_member *member, size_t key_bytes)
{
    if (member->type != SF_MEMBER_FILE || sample->field_count == 0)
        return member->type == SF_MEMBER_FILE && member->start == sample->descriptor.shard_offset;
    const char *key = batch->text + sample->key;
    return strlen(key) == key_bytes && memcmp(key, member->name, key_bytes) == 0;
}

static int unpack_members(sf_unpacked *batch, sf_unpacked_sample *sample, sf_tar *tar,
                          sf_failure *failure)
{
    const sf_descriptor *place = &sample->descriptor;
    sf_view view = {sample->data, place->shard_offset, place->bytes};
    sf_tar_init(tar, view.offset, view.offset + view.bytes, place->unscanned);
    sf_member member = {0};
    bool sound = true;
    int rc;
    while ((rc = sf_tar_next(tar, &view, &member, failure)) == SF_TAR_MEMBER) {
        size_t key_bytes = sf_member_key_bytes(&member);
        const uint8_t *data = view.data + (member.header + SF_TAR_BLOCK - view.offset);
        if (key_bytes && place->unscanned)
            sound &= continues_sample(batch, sample, &member, key_bytes);
        if (key_bytes && !add_member(batch, sample, &member, key_bytes, data))
            return sf_fail_memory(failure);
    }
    if (rc >= 0 && sound && sample->field_count > 0 && member.end == tar->end)
        return 0;
    if (!place->unscanned)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "changed during the run: a sample is no longer there; " SF_CHANGE_REMEDY);
    return sf_fail_damage(failure, "the index has a sample here, but the shard has not: the "
                                   "index is stale, or the shard is damaged");
}

/* Each header says where the next one is, so they would miss the cache one after another. Small
 * samples are mostly headers, of which the name, the size and the magic word are read. With 1 kB
 * samples this saves about a quarter of the C client's time. */
static void prefetch_headers(const sf_mapping *arena, const sf_descriptor *sample)
{
    uint64_t bytes = sf_min(sample->bytes, 12 * SF_TAR_BLOCK);
    for (uint64_t at = 0; at < bytes && sample->arena_offset + bytes <= arena->bytes;
         at += SF_TAR_BLOCK) {
        const uint8_t *block = arena->data + sample->arena_offset + at;
        __builtin_prefetch(block);
        __builtin_prefetch(block + 64);
        __builtin_prefetch(block + 128);
        __builtin_prefetch(block + 256);
        __builtin_prefetch(block + 320);
    }
}

/* A scan would have seen such zeros, and left out the sample before them. */
static int check_next_header(const sf_unpacked *batch, const uint8_t *header, sf_failure *failure)
{
    const sf_unpacked_field *last = &batch->fields[batch->field_count - 1];
    if (last->bytes == 0 || last->data[last->bytes - 1] != 0 ||
        !sf_tar_is_zero(header, SF_TAR_BLOCK))
        return 0;
    return sf_fail_damage(failure, "the sample ends in zeros that run over the next one's header: "
                                   "the index is stale, or the shard is damaged");
}

static int unpack_sample(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                         const sf_mapping *arena, const sf_descriptor *place, bool copies,
                         sf_failure *failure)
{
    uint64_t limit =
        arena->bytes - (place->has_next_header ? sf_min(SF_TAR_BLOCK, arena->bytes) : 0);
    if (place->bytes > limit || place->arena_offset > limit - place->bytes)
        return sf_fail(failure, SF_CAUSE_SYSTEM, "the ring is corrupt");
    sf_unpacked_sample *sample = &batch->samples[row];
    free(sample->copy);
    *sample = (sf_unpacked_sample){.descriptor = *place,
                                   .data = arena->data + place->arena_offset,
                                   .first_field = batch->field_count};
    if (copies) {
        sample->copy = aligned_alloc(SF_TAR_BLOCK, sf_round_up(place->bytes + 1, SF_TAR_BLOCK));
        if (!sample->copy)
            return sf_fail_memory(failure);
        sample->data = memcpy(sample->copy, sample->data, place->bytes);
    }
    sf_tar tar;
    int rc = unpack_members(batch, sample, &tar, failure);
    if (rc == 0 && place->has_next_header)
        rc = check_next_header(batch, arena->data + place->arena_offset + place->bytes, failure);
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "%s, at byte %" PRIu64,
                          sf_shard_label(stream, place->shard).text, place->shard_offset);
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
            prefetch_headers(arena, &descriptors[i + 1]);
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
    int best_place = 0;
    for (size_t i = 0; i < sample->field_count; i++) {
        const sf_unpacked_field *field = &batch->fields[sample->first_field + i];
        const char *name = batch->text + field->name;
        int place = sf_field_choice(alternatives, name, strlen(name));
        if (place == 0)
            return field;
        if (place > 0 && (!best || place < best_place)) {
            best = field;
            best_place = place;
        }
    }
    return best;
}
