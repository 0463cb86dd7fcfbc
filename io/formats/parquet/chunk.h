/* A column chunk: as a footer describes it, and packed into about 15 bytes, as a file keeps it.
 * These functions are pure. */
#ifndef SF_IO_FORMATS_PARQUET_CHUNK_H
#define SF_IO_FORMATS_PARQUET_CHUNK_H

#include "io/base/range.h"
#include "io/formats/parquet/thrift.h"

#define SF_PARQUET_MAX_PACKED_CHUNK_BYTES 80
#define SF_PARQUET_ALL_PAGES UINT32_MAX

typedef struct {
    sf_range range;
    uint64_t values;      /* with nulls */
    uint64_t plain_bytes; /* about the size of its values without compression or a dictionary */
    uint64_t codec;

    /* These are kept only for a group that is split. */
    sf_range index;            /* its offset index, or empty */
    uint64_t dictionary_pages; /* how many data pages use the dictionary, or SF_PARQUET_ALL_PAGES */
} sf_parquet_chunk;

typedef struct {
    sf_parquet_chunk kept;
    uint64_t type, uncompressed_bytes, dictionary_bytes;
    uint64_t data_pages; /* 0 if the footer does not say */
    bool has_metadata, is_encrypted, is_in_other_file;
} sf_parquet_chunk_entry;

/** Read a footer's ColumnChunk. Its ranges are not checked. */
void sf_parquet_chunk_read(sf_thrift *reader, sf_parquet_chunk_entry *entry);

/** Write at most SF_PARQUET_MAX_PACKED_CHUNK_BYTES, and return their end. */
uint8_t *sf_parquet_chunk_pack(uint8_t *to, const sf_parquet_chunk *chunk, bool is_split);
sf_parquet_chunk sf_parquet_chunk_unpack(sf_thrift *packed, bool is_split);

#endif
