/* Writes packed values, and turns a leaf's physical values into them. A writer that runs out of
 * room goes on counting, so that one pass gives either the value or its size. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_VALUE_WRITER_H
#define SF_IO_FORMATS_PARQUET_PAGES_VALUE_WRITER_H

#include "io/formats/parquet/pages/encodings.h"

/** `data` is aligned for values. What it holds is complete if `bytes` is at most `capacity`. */
typedef struct {
    uint8_t *data;
    uint64_t bytes, capacity;
} sf_value_writer;

/** Add a value with this head, and return its payload for the caller to fill, or NULL if it does
 * not fit. The zeros after the payload are written already. */
static inline uint8_t *sf_write_head(sf_value_writer *writer, sf_packed_value head)
{
    uint64_t start = writer->bytes;
    writer->bytes += sf_packed_bytes(&head);
    if (writer->bytes > writer->capacity)
        return NULL;
    memset(writer->data + writer->bytes - SF_VALUE_ALIGNMENT, 0, SF_VALUE_ALIGNMENT);
    memcpy(writer->data + start, &head, sizeof head);
    return writer->data + start + sizeof head;
}

static inline void sf_write_value(sf_value_writer *writer, sf_packed_value head, const void *data)
{
    uint8_t *payload = sf_write_head(writer, head);
    if (payload)
        memcpy(payload, data, head.bytes);
}

/** Start a list, a struct or a map, and return what sf_write_end() takes after its content. */
static inline uint64_t sf_write_start(sf_value_writer *writer, sf_value_kind kind)
{
    sf_write_head(writer, (sf_packed_value){.kind = kind});
    return writer->bytes;
}

static inline void sf_write_end(sf_value_writer *writer, uint64_t start)
{
    if (writer->bytes <= writer->capacity)
        ((sf_packed_value *)(writer->data + start))[-1].bytes = (uint32_t)(writer->bytes - start);
}

/** Write one decoded value of a leaf. Returns false if it is text, fits, and is not UTF-8. */
bool sf_write_leaf(sf_value_writer *writer, const sf_parquet_schema *schema,
                   const sf_parquet_leaf *leaf, const uint8_t *item);
/** Write `count` decoded values of a leaf that has an element type, as one ARRAY. `items` may be
 * NULL if there are none. */
void sf_write_array(sf_value_writer *writer, const sf_parquet_leaf *leaf, const uint8_t *items,
                    uint32_t count);

#endif
