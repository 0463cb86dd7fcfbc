#include "io/formats/parquet/pages/encodings.h"

#include <inttypes.h>

#define STEP_VALUES 512 /* that are unpacked at once, on the stack */

#define TYPE(name) (1U << SF_PARQUET_##name)
#define ALL_TYPES 0xffU

static const struct {
    const char *name;
    unsigned types;
} ENCODINGS[] = {
    [SF_ENCODING_PLAIN] = {"PLAIN", ALL_TYPES},
    [SF_ENCODING_PLAIN_DICTIONARY] = {"PLAIN_DICTIONARY", ALL_TYPES},
    [SF_ENCODING_RLE] = {"RLE", TYPE(BOOLEAN)},
    [SF_ENCODING_BIT_PACKED] = {"BIT_PACKED", 0},
    [SF_ENCODING_DELTA_BINARY_PACKED] = {"DELTA_BINARY_PACKED", TYPE(INT32) | TYPE(INT64)},
    [SF_ENCODING_DELTA_LENGTH_BYTE_ARRAY] = {"DELTA_LENGTH_BYTE_ARRAY", TYPE(BYTE_ARRAY)},
    [SF_ENCODING_DELTA_BYTE_ARRAY] = {"DELTA_BYTE_ARRAY",
                                      TYPE(BYTE_ARRAY) | TYPE(FIXED_LEN_BYTE_ARRAY)},
    [SF_ENCODING_RLE_DICTIONARY] = {"RLE_DICTIONARY", ALL_TYPES},
    [SF_ENCODING_BYTE_STREAM_SPLIT] = {"BYTE_STREAM_SPLIT", TYPE(INT32) | TYPE(INT64) |
                                                                TYPE(FLOAT) | TYPE(DOUBLE) |
                                                                TYPE(FIXED_LEN_BYTE_ARRAY)},
};

static int fail_values(const sf_page_values *reader, sf_failure *failure)
{
    return sf_fail_damage(failure, "its %s values are damaged or end too early",
                          ENCODINGS[reader->encoding].name);
}

static uint64_t bytes_left(const sf_page_values *reader)
{
    return (uint64_t)(reader->end - reader->at);
}

static bool take(sf_page_values *reader, uint64_t bytes, sf_byte_array *out)
{
    if (bytes > bytes_left(reader))
        return false;
    *out = (sf_byte_array){reader->at, bytes};
    reader->at += bytes;
    return true;
}

static bool take_with_length(sf_page_values *reader, sf_byte_array *out)
{
    return take(reader, 4, out) && take(reader, sf_load_u32(out->data), out);
}

static bool start_deltas(sf_page_values *reader, sf_delta_reader *deltas)
{
    const uint8_t *end =
        sf_delta_open(deltas, reader->at, reader->end) ? sf_delta_end(*deltas) : NULL;
    if (end)
        reader->at = end;
    return end != NULL;
}

/* A page whose values are all null may have no bytes at all, so this waits for the first value. */
static bool start(sf_page_values *reader)
{
    sf_byte_array part;
    reader->is_started = true;
    switch (reader->encoding) {
    case SF_ENCODING_PLAIN_DICTIONARY:
    case SF_ENCODING_RLE_DICTIONARY:
        if (!take(reader, 1, &part) || *part.data > 32)
            return false;
        reader->rle = sf_rle_open(reader->at, bytes_left(reader), *part.data);
        return true;
    case SF_ENCODING_RLE:
        if (!take_with_length(reader, &part))
            return false;
        reader->rle = sf_rle_open(part.data, part.bytes, 1);
        return true;
    case SF_ENCODING_DELTA_BINARY_PACKED:
        return sf_delta_open(&reader->deltas, reader->at, reader->end);
    case SF_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return start_deltas(reader, &reader->deltas);
    case SF_ENCODING_DELTA_BYTE_ARRAY:
        return start_deltas(reader, &reader->prefixes) && start_deltas(reader, &reader->deltas);
    case SF_ENCODING_BYTE_STREAM_SPLIT:
        reader->split_count = bytes_left(reader) / sf_max(reader->width, 1);
        reader->split_next = 0;
        return reader->split_count * reader->width == bytes_left(reader);
    default:
        if (reader->type == SF_PARQUET_BOOLEAN)
            reader->rle = sf_rle_open_packed(reader->at, bytes_left(reader), 1, SF_RUN_PACKED);
        return true;
    }
}

static bool read_plain(sf_page_values *reader, uint64_t count, void *out)
{
    if (reader->type == SF_PARQUET_BOOLEAN)
        return sf_rle_read_bytes(&reader->rle, out, count);
    if (reader->type == SF_PARQUET_BYTE_ARRAY) {
        for (sf_byte_array *array = out; count > 0; count--)
            if (!take_with_length(reader, array++))
                return false;
        return true;
    }
    sf_byte_array all;
    if (!take(reader, count * reader->width, &all))
        return false;
    memcpy(out, all.data, all.bytes);
    return true;
}

/* With a constant width, the compiler makes each copy one move. */
static inline bool look_up(const sf_dictionary *dictionary, const uint32_t *indexes, uint64_t count,
                           size_t width, uint8_t *out)
{
    const uint8_t *items = dictionary->items;
    uint64_t limit = dictionary->count;
    for (uint64_t i = 0; i < count; i++) {
        if (indexes[i] >= limit)
            return false;
        memcpy(out + i * width, items + indexes[i] * width, width);
    }
    return true;
}

static bool read_indexes(sf_page_values *reader, uint64_t count, uint8_t *out)
{
    uint32_t indexes[STEP_VALUES];
    if (!sf_rle_read(&reader->rle, indexes, count))
        return false;
    switch (reader->width) {
    case 4:
        return look_up(&reader->dictionary, indexes, count, 4, out);
    case 8:
        return look_up(&reader->dictionary, indexes, count, 8, out);
    case 16:
        return look_up(&reader->dictionary, indexes, count, 16, out);
    default:
        return look_up(&reader->dictionary, indexes, count, reader->width, out);
    }
}

static bool read_deltas(sf_page_values *reader, uint64_t count, void *out)
{
    if (reader->type == SF_PARQUET_INT64)
        return sf_delta_read(&reader->deltas, out, count);
    uint64_t numbers[STEP_VALUES];
    if (!sf_delta_read(&reader->deltas, numbers, count))
        return false;
    for (uint64_t i = 0; i < count; i++)
        ((uint32_t *)out)[i] = (uint32_t)numbers[i];
    return true;
}

static bool read_delta_lengths(sf_page_values *reader, uint64_t count, sf_byte_array *out)
{
    uint64_t lengths[STEP_VALUES];
    if (!sf_delta_read(&reader->deltas, lengths, count))
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!take(reader, (uint32_t)lengths[i], &out[i]))
            return false;
    return true;
}

static bool read_split(sf_page_values *reader, uint64_t count, uint8_t *out)
{
    size_t width = reader->width;
    if (count > reader->split_count - reader->split_next)
        return false;
    for (size_t byte = 0; byte < width; byte++) {
        const uint8_t *stream = reader->at + byte * reader->split_count + reader->split_next;
        for (uint64_t i = 0; i < count; i++)
            out[i * width + byte] = stream[i];
    }
    reader->split_next += count;
    return true;
}

/* `count` is at most STEP_VALUES. */
static bool read_step(sf_page_values *reader, uint64_t count, void *out)
{
    switch (reader->encoding) {
    case SF_ENCODING_PLAIN_DICTIONARY:
    case SF_ENCODING_RLE_DICTIONARY:
        return read_indexes(reader, count, out);
    case SF_ENCODING_DELTA_BINARY_PACKED:
        return read_deltas(reader, count, out);
    case SF_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return read_delta_lengths(reader, count, out);
    case SF_ENCODING_BYTE_STREAM_SPLIT:
        return read_split(reader, count, out);
    default:
        return read_plain(reader, count, out);
    }
}

/* Make the first value that is not owned yet the owner of a copy of these bytes. */
static int own(sf_leaf_values *values, sf_page_memory *memory, sf_byte_array array,
               sf_failure *failure)
{
    uint64_t bytes = values->heap_bytes + array.bytes;
    if (bytes > SF_MAX_VALUE_BYTES)
        return sf_fail_row_bytes(failure);
    int rc = sf_page_buffer_reserve(memory, &values->heap, bytes, values->heap_bytes, failure);
    if (rc)
        return rc;
    memcpy(values->heap.data + values->heap_bytes, array.data, array.bytes);
    values->heap_bytes = bytes;
    ((sf_byte_array *)values->items.data)[values->owned++] = (sf_byte_array){NULL, array.bytes};
    return 0;
}

/* Each value of DELTA_BYTE_ARRAY is a prefix of the previous one, and then a suffix of its own. */
static int read_prefixed(sf_page_values *reader, sf_leaf_values *values, sf_failure *failure)
{
    uint64_t number;
    sf_byte_array suffix;
    if (!sf_delta_read(&reader->prefixes, &number, 1) || !read_delta_lengths(reader, 1, &suffix))
        return fail_values(reader, failure);
    uint64_t prefix = (uint32_t)number;
    uint64_t bytes = prefix + suffix.bytes;
    bool is_fixed = reader->type == SF_PARQUET_FIXED_LEN_BYTE_ARRAY;
    if (prefix > reader->previous_bytes || (is_fixed && bytes != reader->width))
        return fail_values(reader, failure);
    int rc = sf_page_buffer_reserve(reader->memory, &reader->previous, bytes, prefix, failure);
    if (rc)
        return rc;
    memcpy(reader->previous.data + prefix, suffix.data, suffix.bytes);
    reader->previous_bytes = bytes;
    if (is_fixed)
        memcpy(values->items.data + values->count * bytes, reader->previous.data, bytes);
    else
        rc = own(values, reader->memory, (sf_byte_array){reader->previous.data, bytes}, failure);
    values->count++;
    return rc;
}

int sf_page_values_read(sf_page_values *reader, uint64_t count, sf_leaf_values *values,
                        sf_failure *failure)
{
    if (count == 0)
        return 0;
    if (!reader->is_started && !start(reader))
        return fail_values(reader, failure);
    uint64_t end = values->count + count;
    uint64_t width = reader->width;
    if (end * width > SF_MAX_VALUE_BYTES)
        return sf_fail_row_bytes(failure);
    int rc = sf_page_buffer_reserve(reader->memory, &values->items, end * width,
                                    values->count * width, failure);
    while (rc == 0 && values->count < end) {
        if (reader->encoding == SF_ENCODING_DELTA_BYTE_ARRAY) {
            rc = read_prefixed(reader, values, failure);
            continue;
        }
        uint64_t step = sf_min(end - values->count, STEP_VALUES);
        if (!read_step(reader, step, values->items.data + values->count * width))
            return fail_values(reader, failure);
        values->count += step;
    }
    return rc;
}

int sf_page_values_open(sf_page_values *reader, uint32_t encoding, const uint8_t *data,
                        uint64_t bytes, sf_failure *failure)
{
    if (encoding == SF_ENCODING_ALP)
        return sf_fail(failure, SF_CAUSE_DATA, "its encoding, ALP, is not supported");
    if (encoding >= SF_COUNT(ENCODINGS))
        return sf_fail(failure, SF_CAUSE_DATA, "its encoding, number %" PRIu32 ", is not supported",
                       encoding);
    if (!(ENCODINGS[encoding].types & 1U << reader->type))
        return sf_fail_damage(failure, "its encoding, number %" PRIu32 ", does not suit its type",
                              encoding);
    reader->encoding = encoding;
    reader->is_started = false;
    reader->at = data;
    reader->end = data + bytes;
    return 0;
}

int sf_page_values_set_dictionary(sf_page_values *reader, const sf_page_header *header,
                                  const uint8_t *data, uint64_t bytes, sf_failure *failure)
{
    sf_dictionary *dictionary = &reader->dictionary;
    uint64_t count = header->values;
    uint64_t least_bits = reader->type == SF_PARQUET_BOOLEAN      ? 1
                          : reader->type == SF_PARQUET_BYTE_ARRAY ? 32
                                                                  : 8 * (uint64_t)reader->width;
    if (header->encoding != SF_ENCODING_PLAIN && header->encoding != SF_ENCODING_PLAIN_DICTIONARY)
        return sf_fail_damage(failure, "a dictionary is not PLAIN");
    if (least_bits > 0 && count > 8 * bytes / least_bits)
        return sf_fail_damage(failure, "it is too small for its %" PRIu64 " values", count);
    if (count > SF_MAX_DICTIONARY_VALUES)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "its dictionary has %" PRIu64 " values, above the limit of %" PRIu32, count,
                       SF_MAX_DICTIONARY_VALUES);
    dictionary->items = data;
    dictionary->count = count;
    if (reader->type != SF_PARQUET_BOOLEAN && reader->type != SF_PARQUET_BYTE_ARRAY)
        return 0;
    int rc = sf_page_values_open(reader, SF_ENCODING_PLAIN, data, bytes, failure);
    if (rc == 0)
        rc = sf_page_values_read(reader, count, &dictionary->decoded, failure);
    dictionary->items = dictionary->decoded.items.data;
    return rc;
}

void sf_page_values_init(sf_page_values *reader, const sf_parquet_leaf *leaf,
                         sf_page_memory *memory)
{
    const uint32_t widths[] = {
        [SF_PARQUET_BOOLEAN] = 1,
        [SF_PARQUET_INT32] = 4,
        [SF_PARQUET_INT64] = 8,
        [SF_PARQUET_INT96] = 12,
        [SF_PARQUET_FLOAT] = 4,
        [SF_PARQUET_DOUBLE] = 8,
        [SF_PARQUET_BYTE_ARRAY] = sizeof(sf_byte_array),
        [SF_PARQUET_FIXED_LEN_BYTE_ARRAY] = leaf->fixed_bytes,
    };
    *reader = (sf_page_values){.memory = memory, .type = leaf->type, .width = widths[leaf->type]};
}

void sf_page_values_free(sf_page_values *reader)
{
    sf_leaf_values_free(&reader->dictionary.decoded, reader->memory);
    sf_page_buffer_free(reader->memory, &reader->previous);
}

int sf_leaf_values_detach(sf_leaf_values *values, const sf_page_values *reader, sf_failure *failure)
{
    const sf_byte_array *arrays = (const sf_byte_array *)values->items.data;
    int rc = 0;
    while (rc == 0 && reader->type == SF_PARQUET_BYTE_ARRAY && values->owned < values->count)
        rc = own(values, reader->memory, arrays[values->owned], failure);
    return rc;
}

void sf_leaf_values_settle(sf_leaf_values *values)
{
    sf_byte_array *arrays = (sf_byte_array *)values->items.data;
    const uint8_t *at = values->heap.data;
    for (uint64_t i = 0; i < values->owned; at += arrays[i++].bytes)
        arrays[i].data = at;
}

void sf_leaf_values_free(sf_leaf_values *values, sf_page_memory *memory)
{
    sf_page_buffer_free(memory, &values->items);
    sf_page_buffer_free(memory, &values->heap);
}
