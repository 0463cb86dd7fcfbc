#include "io/formats/parquet/chunk.h"

/* The format's numbers for pages and encodings. */
enum {
    DATA_PAGE = 0,
    DATA_PAGE_V2 = 3,
    PLAIN_DICTIONARY = 2,
    RLE_DICTIONARY = 8,
};

/* Sizes that only enter estimates are cut to this, so that no sum of them overflows. */
#define MAX_ESTIMATE (UINT64_C(1) << 40)

static uint64_t read_estimate(sf_thrift *reader, sf_thrift_type type)
{
    int64_t value = sf_thrift_int(reader, type);
    return value < 0 ? 0 : sf_min((uint64_t)value, MAX_ESTIMATE);
}

static void read_page_counts(sf_thrift *reader, sf_thrift_type type, sf_parquet_chunk_entry *entry)
{
    uint64_t dictionary_pages = 0;
    for (uint32_t n = sf_thrift_structs(reader, type); n > 0 && !reader->error; n--) {
        uint64_t values[3] = {0}; /* a type of page, an encoding, and how many pages have them */
        for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
            if (field.id >= 1 && field.id <= 3)
                values[field.id - 1] = read_estimate(reader, field.type);
            else
                sf_thrift_skip(reader, field.type);
        }
        if (values[0] != DATA_PAGE && values[0] != DATA_PAGE_V2)
            continue;
        entry->data_pages += values[2];
        if (values[1] == PLAIN_DICTIONARY || values[1] == RLE_DICTIONARY)
            dictionary_pages += values[2];
    }
    if (dictionary_pages < entry->data_pages)
        entry->kept.dictionary_pages = sf_min(dictionary_pages, SF_PARQUET_ALL_PAGES);
}

static uint64_t read_unencoded_bytes(sf_thrift *reader, sf_thrift_type type)
{
    uint64_t bytes = 0;
    sf_thrift_struct(reader, type);
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        if (field.id == 1)
            bytes = read_estimate(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
    return bytes;
}

static void read_metadata(sf_thrift *reader, sf_parquet_chunk_entry *entry)
{
    sf_parquet_chunk *chunk = &entry->kept;
    uint64_t data_at = 0;
    int64_t dictionary_at = 0;
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        if (field.id == 1)
            entry->type = sf_thrift_size(reader, field.type);
        else if (field.id == 4)
            chunk->codec = sf_thrift_size(reader, field.type);
        else if (field.id == 5)
            chunk->values = sf_thrift_size(reader, field.type);
        else if (field.id == 6)
            entry->uncompressed_bytes = read_estimate(reader, field.type);
        else if (field.id == 7)
            chunk->range.bytes = sf_thrift_size(reader, field.type);
        else if (field.id == 9)
            data_at = sf_thrift_size(reader, field.type);
        else if (field.id == 11)
            dictionary_at = sf_thrift_int(reader, field.type);
        else if (field.id == 13)
            read_page_counts(reader, field.type, entry);
        else if (field.id == 16)
            chunk->plain_bytes = read_unencoded_bytes(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
    /* Some writers give a chunk without a dictionary a dictionary's offset of 0. */
    bool has_dictionary = dictionary_at > 0 && (uint64_t)dictionary_at < data_at;
    chunk->range.offset = has_dictionary ? (uint64_t)dictionary_at : data_at;
    chunk->plain_bytes = sf_max(chunk->plain_bytes, entry->uncompressed_bytes);
    entry->dictionary_bytes = sf_min(data_at - chunk->range.offset, chunk->range.bytes);
    entry->has_metadata = true;
}

void sf_parquet_chunk_read(sf_thrift *reader, sf_parquet_chunk_entry *entry)
{
    *entry = (sf_parquet_chunk_entry){.kept.dictionary_pages = SF_PARQUET_ALL_PAGES};
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        entry->is_encrypted |= field.id == 8 || field.id == 9;
        if (field.id == 1)
            entry->is_in_other_file = sf_thrift_binary(reader, field.type).bytes > 0;
        else if (field.id == 3 && sf_thrift_struct(reader, field.type))
            read_metadata(reader, entry);
        else if (field.id == 4)
            entry->kept.index.offset = (uint64_t)sf_thrift_int(reader, field.type);
        else if (field.id == 5)
            entry->kept.index.bytes = (uint64_t)sf_thrift_int(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
}

static uint8_t *put_varint(uint8_t *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to = (uint8_t)value;
    return to + 1;
}

uint8_t *sf_parquet_chunk_pack(uint8_t *to, const sf_parquet_chunk *chunk, bool is_split)
{
    to = put_varint(to, chunk->range.offset);
    to = put_varint(to, chunk->range.bytes);
    to = put_varint(to, chunk->values);
    to = put_varint(to, chunk->plain_bytes);
    to = put_varint(to, chunk->codec);
    if (!is_split)
        return to;
    to = put_varint(to, chunk->index.offset);
    to = put_varint(to, chunk->index.bytes);
    return put_varint(to, chunk->dictionary_pages);
}

sf_parquet_chunk sf_parquet_chunk_unpack(sf_thrift *packed, bool is_split)
{
    sf_parquet_chunk chunk = {0};
    chunk.range.offset = sf_thrift_varint(packed);
    chunk.range.bytes = sf_thrift_varint(packed);
    chunk.values = sf_thrift_varint(packed);
    chunk.plain_bytes = sf_thrift_varint(packed);
    chunk.codec = sf_thrift_varint(packed);
    if (is_split) {
        chunk.index.offset = sf_thrift_varint(packed);
        chunk.index.bytes = sf_thrift_varint(packed);
        chunk.dictionary_pages = sf_thrift_varint(packed);
    }
    return chunk;
}
