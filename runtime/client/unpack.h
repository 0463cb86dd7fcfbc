/* Turns a slot's descriptors into keys and fields. This runs in the client, so each rank's core
 * does its share, and the server needs only 8 bytes to know a sample. */
#ifndef SF_RUNTIME_CLIENT_UNPACK_H
#define SF_RUNTIME_CLIENT_UNPACK_H

#include "runtime/ipc/protocol.h"

typedef struct {
    size_t name;         /* offset in `text` */
    const uint8_t *data; /* in the arena */
    size_t bytes;
} sf_unpacked_field;

typedef struct {
    sf_descriptor descriptor;
    const uint8_t *data; /* its members, in the arena or in `copy` */
    uint8_t *copy;
    size_t key; /* offset in `text` */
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

/** The first of `alternatives`, such as "jpg;png", that the sample has; or NULL. */
const sf_unpacked_field *sf_unpacked_find(const sf_unpacked *batch,
                                          const sf_unpacked_sample *sample,
                                          const char *alternatives);

#endif
