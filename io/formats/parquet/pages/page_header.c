#include "io/formats/parquet/pages/page_header.h"

/* The numbers of fields are those of PageHeader and its members in parquet.thrift. */
enum {
    KIND = 1,
    DECODED_BYTES = 2,
    STORED_BYTES = 3,
    CRC = 4,
    DATA_HEADER = 5,
    DICTIONARY_HEADER = 7,
    DATA_V2_HEADER = 8,
    V2_IS_COMPRESSED = 7,
};

static uint32_t read_size(sf_thrift *reader, sf_thrift_type type)
{
    uint64_t size = sf_thrift_size(reader, type);
    if (size > INT32_MAX)
        sf_thrift_fail(reader, SF_THRIFT_INVALID);
    return (uint32_t)size;
}

/* Reads the header of one kind of page. Its first `count` fields are required sizes, which go where
 * `places` says. */
static void read_inner(sf_thrift *reader, sf_thrift_field outer, uint32_t *const *places,
                       int32_t count, sf_page_header *header)
{
    unsigned missing = (1U << count) - 1;
    sf_thrift_struct(reader, outer.type);
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        if (field.id >= 1 && field.id <= count) {
            *places[field.id - 1] = read_size(reader, field.type);
            missing &= ~(1U << (field.id - 1));
        } else if (outer.id == DATA_V2_HEADER && field.id == V2_IS_COMPRESSED) {
            header->is_compressed = sf_thrift_bool(reader, field.type);
        } else {
            sf_thrift_skip(reader, field.type);
        }
    }
    if (missing)
        sf_thrift_fail(reader, SF_THRIFT_INVALID);
}

static void read_field(sf_thrift *reader, sf_thrift_field field, sf_page_header *header)
{
    uint32_t unused;
    uint32_t *const v1[] = {&header->values, &header->encoding, &header->definition_encoding,
                            &header->repetition_encoding};
    uint32_t *const v2[] = {
        &header->values,          &unused, &unused, &header->encoding, &header->definition_bytes,
        &header->repetition_bytes};
    switch (field.id) {
    case KIND:
        header->kind = read_size(reader, field.type);
        break;
    case DECODED_BYTES:
        header->decoded_bytes = read_size(reader, field.type);
        break;
    case STORED_BYTES:
        header->stored_bytes = read_size(reader, field.type);
        break;
    case CRC:
        header->crc = (uint32_t)sf_thrift_int(reader, field.type);
        header->has_crc = true;
        break;
    case DATA_HEADER:
        read_inner(reader, field, v1, SF_COUNT(v1), header);
        break;
    case DICTIONARY_HEADER:
        read_inner(reader, field, v1, 2, header);
        break;
    case DATA_V2_HEADER:
        read_inner(reader, field, v2, SF_COUNT(v2), header);
        break;
    default:
        sf_thrift_skip(reader, field.type);
    }
}

sf_thrift_error sf_page_header_parse(const uint8_t *data, uint32_t bytes, sf_page_header *header)
{
    sf_thrift reader = sf_thrift_open(data, bytes);
    unsigned seen = 0;
    *header = (sf_page_header){.is_compressed = true};
    for (sf_thrift_field field = {0}; sf_thrift_next(&reader, &field);) {
        read_field(&reader, field, header);
        if (field.id >= KIND && field.id <= DATA_V2_HEADER)
            seen |= 1U << field.id;
    }
    unsigned required = 1U << KIND | 1U << DECODED_BYTES | 1U << STORED_BYTES;
    unsigned inner = header->kind == SF_PAGE_DATA         ? 1U << DATA_HEADER
                     : header->kind == SF_PAGE_DICTIONARY ? 1U << DICTIONARY_HEADER
                     : header->kind == SF_PAGE_DATA_V2    ? 1U << DATA_V2_HEADER
                                                          : 0;
    /* A page of an unknown kind with a known kind's header is damaged, and must not be passed over.
     */
    unsigned any_inner = 1U << DATA_HEADER | 1U << DICTIONARY_HEADER | 1U << DATA_V2_HEADER;
    if ((seen & required) != required || (seen & any_inner) != inner)
        sf_thrift_fail(&reader, SF_THRIFT_INVALID);
    header->header_bytes = (uint32_t)(reader.at - data);
    return reader.error;
}
