/* Reads Thrift's compact protocol, in which Parquet writes footers, page headers and indexes.
 *
 * A reader borrows its bytes, allocates nothing and never reads past their end. Its first error
 * sticks: every later call then returns 0 or false, so callers test `error` once, at the end.
 *
 *     for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
 *         if (field.id == 1)
 *             size = sf_thrift_size(reader, field.type);
 *         else
 *             sf_thrift_skip(reader, field.type);
 *     }
 *
 * Each function that reads a value takes the type that was announced for it, and sets
 * SF_THRIFT_INVALID if that is not the expected one. One thread at a time may use a reader. */
#ifndef SF_IO_FORMATS_PARQUET_THRIFT_H
#define SF_IO_FORMATS_PARQUET_THRIFT_H

#include "io/base/base.h"

#define SF_THRIFT_MAX_DEPTH 32 /* of a value that is skipped */

typedef enum {
    SF_THRIFT_STOP,
    SF_THRIFT_TRUE,
    SF_THRIFT_FALSE,
    SF_THRIFT_I8,
    SF_THRIFT_I16,
    SF_THRIFT_I32,
    SF_THRIFT_I64,
    SF_THRIFT_DOUBLE,
    SF_THRIFT_BINARY,
    SF_THRIFT_LIST,
    SF_THRIFT_SET,
    SF_THRIFT_MAP,
    SF_THRIFT_STRUCT,
    SF_THRIFT_UUID,
} sf_thrift_type;

typedef enum {
    SF_THRIFT_OK,
    SF_THRIFT_SHORT,   /* the bytes end inside a value, so more of them might help */
    SF_THRIFT_INVALID, /* more bytes would not help */
} sf_thrift_error;

typedef struct {
    const uint8_t *at, *end;
    sf_thrift_error error;
} sf_thrift;

/** The field of a struct that is being read. It is all zero before the first one. */
typedef struct {
    int32_t id;
    sf_thrift_type type;
} sf_thrift_field;

/** A string or binary value, within the reader's bytes. It is not terminated. */
typedef struct {
    const char *data;
    uint32_t bytes;
} sf_thrift_text;

static inline sf_thrift sf_thrift_open(const uint8_t *data, size_t bytes)
{
    return (sf_thrift){.at = data, .end = data + bytes};
}

/** Stop the reader with this error, unless it has one already. */
void sf_thrift_fail(sf_thrift *reader, sf_thrift_error error);

/** Move to a struct's next field, whose value the caller must then read or skip. Returns false at
 * the struct's end, and after an error. */
bool sf_thrift_next(sf_thrift *reader, sf_thrift_field *field);
/** Check that a struct follows. The caller then reads it with sf_thrift_next(). */
bool sf_thrift_struct(sf_thrift *reader, sf_thrift_type type);
/** Start a list, and return its length, which is at most the number of bytes that are left. The
 * caller then reads that many values of *item_type. */
uint32_t sf_thrift_list(sf_thrift *reader, sf_thrift_type type, sf_thrift_type *item_type);
/** The same for a list of structs. */
uint32_t sf_thrift_structs(sf_thrift *reader, sf_thrift_type type);

/** The value of a boolean field. */
bool sf_thrift_bool(sf_thrift *reader, sf_thrift_type type);
/** An integer of any width. */
int64_t sf_thrift_int(sf_thrift *reader, sf_thrift_type type);
/** An integer that is invalid if it is negative. The result of an i32 fits in 31 bits. */
uint64_t sf_thrift_size(sf_thrift *reader, sf_thrift_type type);
sf_thrift_text sf_thrift_binary(sf_thrift *reader, sf_thrift_type type);
bool sf_thrift_text_is(sf_thrift_text text, const char *expected);
/** An unsigned LEB128 number, without a type. */
uint64_t sf_thrift_varint(sf_thrift *reader);
/** Pass over a field's value. */
void sf_thrift_skip(sf_thrift *reader, sf_thrift_type type);

#endif
