/* Turns a slot's descriptors into keys and fields. This runs in the client, so each rank's core
 * does its share, and the server needs only 8 bytes to know a sample. */
#ifndef SF_RUNTIME_CLIENT_UNPACK_H
#define SF_RUNTIME_CLIENT_UNPACK_H

#include "io/formats/values/value_reader.h"
#include "runtime/ipc/protocol.h"

typedef struct {
    size_t name, name_bytes; /* in `text`; the name of a row's field may hold a NUL */
    const uint8_t *data;     /* a member's bytes or a value's payload, which is never NULL */
    size_t bytes;
    bool is_typed; /* It is a row's field, so the head of a packed value goes before `data`. */
} sf_unpacked_field;

typedef struct {
    sf_descriptor descriptor; /* with the sample's own id */
    const uint8_t *data;      /* its stored bytes, in the arena or in `copy` */
    uint8_t *copy;
    struct sf_value_block *values; /* that were parsed from those bytes */
    size_t key;                    /* offset in `text` */
    size_t first_field, field_count;
} sf_unpacked_sample;

/** All zero is empty. */
typedef struct {
    sf_unpacked_sample *samples;
    sf_unpacked_field *fields;
    char *text; /* terminated keys and field names */
    size_t sample_count, field_count, text_bytes;
    size_t field_capacity, text_capacity;
} sf_unpacked;

/** Fill an empty `batch`. A failure names its shard from `stream`. */
int sf_unpack(sf_unpacked *batch, const sf_stream_spec *stream, const sf_mapping *arena,
              const sf_descriptor *descriptors, uint32_t count, sf_failure *failure);
/** Give an empty `batch` so many rows without fields. Returns false if memory is short. */
bool sf_unpacked_make_rows(sf_unpacked *batch, uint32_t count);
/** Fill one row anew, which may move `text`. After a failure the row is of no use. */
int sf_unpack_row(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                  const sf_mapping *arena, const sf_descriptor *descriptor, sf_failure *failure);
/** The same with a copy of the sample's bytes, which the batch owns. */
int sf_unpack_copy(sf_unpacked *batch, uint32_t row, const sf_stream_spec *stream,
                   const sf_mapping *arena, const sf_descriptor *descriptor, sf_failure *failure);
void sf_unpacked_free(sf_unpacked *batch);

static inline bool sf_unpacked_is_row(const sf_unpacked_sample *sample)
{
    return sf_container_has_rows(sample->descriptor.container);
}

/** The number of the dataset that has this shard. */
uint32_t sf_dataset_of_shard(const sf_stream_spec *stream, uint32_t shard);

/** The field as a value; a tar's member counts as BYTES. Returns false if a row is corrupt. */
bool sf_unpacked_value(const sf_unpacked_field *field, sf_value_view *value);

/** Returns 0 if the field's data are a file's bytes, as a decoder of images needs. Otherwise it
 * returns SF_CAUSE_DATA, with a failure that says what the field holds. */
int sf_unpacked_check_file(const sf_unpacked_field *field, sf_failure *failure);

/** Whether the value is the Hub's struct for a media file, with a path in place of the bytes. */
bool sf_value_is_media_path(const sf_value_view *value, sf_value_view *path);

/** The first of `alternatives`, such as "jpg;png", that the sample has; or NULL. */
const sf_unpacked_field *sf_unpacked_find(const sf_unpacked *batch,
                                          const sf_unpacked_sample *sample,
                                          const char *alternatives);

#endif
