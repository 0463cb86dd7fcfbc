/* The encoding of one window's table, which is the same in memory, in the cache folder and in
 * messages to peers. docs/formats.md describes it. These functions do no I/O, and any thread may
 * call them. */
#ifndef SF_RUNTIME_SERVER_DATASET_TABLE_RECORD_H
#define SF_RUNTIME_SERVER_DATASET_TABLE_RECORD_H

#include "io/formats/sample_table.h"

/* Raise this when the encoding changes, or when a scan would give another table. */
#define SF_TABLE_FORMAT_VERSION 1

/** Bytes from malloc that are being written. All zero is empty, and the owner frees `data`. */
typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
    bool failed; /* memory was short, so the bytes are incomplete */
} sf_encoder;

void sf_encode_bytes(sf_encoder *encoder, const void *data, size_t bytes);
void sf_encode_number(sf_encoder *encoder, uint64_t value);
/** Append the checksum of all that the encoder holds. */
void sf_encode_checksum(sf_encoder *encoder);

/** Borrowed bytes that are being read. They may come from outside. */
typedef struct {
    const uint8_t *at, *end;
    bool failed; /* the bytes are malformed, and every further number reads as 0 */
} sf_decoder;

/** Start to read bytes that end with a checksum. The decoder has failed if that is wrong. */
sf_decoder sf_decode_checked(const uint8_t *data, size_t bytes);
/** Read a number. One that is above `max` fails the decoder. */
uint64_t sf_decode_number(sf_decoder *decoder, uint64_t max);

/** Borrow the next bytes. Returns NULL, and fails the decoder, if there are fewer. */
const uint8_t *sf_decode_bytes(sf_decoder *decoder, size_t bytes);

static inline bool sf_decoder_has_more(const sf_decoder *decoder)
{
    return !decoder->failed && decoder->at < decoder->end;
}

/** A table. Sizes are in the format's units, and offsets count from the window's start. */
typedef struct {
    uint32_t count, skipped;
    bool piece_goes_on, is_followed, nested, starts_damaged; /* as in sf_scan_result */
    bool is_damaged;                                         /* the scan has skipped damage */
    uint64_t sample_units;                                   /* 0 if it is unknown */
    uint64_t next_units;       /* where the next window's first sample starts; 0 if none is known */
    sf_frame_start next_frame; /* as in sf_scan_result */
    const uint8_t *spans;      /* encoded and borrowed */
    size_t span_bytes;         /* 0 if the spans are unknown */
    const uint8_t *buckets;    /* borrowed: each sample's bucket; or NULL */
} sf_table_record;

static inline bool sf_table_record_has_spans(const sf_table_record *record)
{
    return record->span_bytes > 0 || record->count == 0;
}

/** The record of a scan by `plan`. Its spans are written to `spans`, which must be empty. If that
 * is NULL or memory is short, it has none. */
sf_table_record sf_table_record_from_scan(const sf_scan_result *table, const sf_scan_plan *plan,
                                          bool is_damaged, sf_encoder *spans);
/** Give a record the spans of `table`, which count from `lead_bytes` after the window's start. They
 * are written as above. */
void sf_table_record_set_spans(sf_table_record *record, const sf_scan_result *table,
                               uint64_t lead_bytes, sf_encoder *spans);
/** Fill `table` as a scan by `plan` would. If `origin` is not NULL, the record must have its spans.
 * They then count from *origin, where the first sample starts, and the caller frees them. Returns
 * false if memory is short. */
bool sf_table_record_to_scan(const sf_table_record *record, const sf_scan_plan *plan,
                             uint32_t unit_bytes, sf_scan_result *table, uint64_t *origin);

void sf_table_record_encode(sf_encoder *encoder, const sf_table_record *record);
/** Read a record, whose spans point into the decoder's bytes and are not checked yet. */
sf_table_record sf_table_record_decode(sf_decoder *decoder);
/** Whether a decoded record is one that a scan could give. */
bool sf_table_record_is_valid(const sf_table_record *record);

/** Whether two records of one window agree in all that both of them know. */
bool sf_table_records_agree(const sf_table_record *a, const sf_table_record *b);

#endif
