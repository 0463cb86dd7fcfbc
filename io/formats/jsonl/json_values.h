/* Parses a JSON object into packed values, with simdjson. Any thread may call this. Each thread has
 * its own parser and scratch memory, which are reused from call to call and freed with the thread.
 *
 * The values are those of Python's json.loads(). An integer is an INT, or else a UINT, or else a
 * BIG_INT. Any other number is a FLOAT, as are NaN, Infinity and -Infinity. An array is a LIST. An
 * object is a STRUCT whose names are unique: a repeated name keeps its first place and its last
 * value. Half of a surrogate pair is refused. */
#ifndef SF_IO_FORMATS_JSONL_JSON_VALUES_H
#define SF_IO_FORMATS_JSONL_JSON_VALUES_H

#include "io/base/failure.h"
#include "io/formats/values/value.h"

#define SF_MAX_JSON_BYTES (256 * SF_MIB) /* of one line, or of a tar's JSON member */

/** Chooses among an object's top-level members. The name is not terminated. */
typedef struct {
    bool (*wants)(const void *owner, const char *name, size_t name_bytes);
    const void *owner;
} sf_json_choice;

/** Parse one object, which may have a UTF-8 mark before it and white space around it. The text
 * needs no padding. All of it is checked, whichever members are chosen.
 *
 * Returns 0 and sets *object to a STRUCT of the chosen members, or of all if `choice` is NULL. It
 * is valid until this thread's next call, so copy what has to last. Otherwise returns
 * SF_CAUSE_SYSTEM, or damage with a text such as "not valid JSON: ..." that names no file. */
int sf_json_parse_object(const uint8_t *text, size_t bytes, const sf_json_choice *choice,
                         const sf_packed_value **object, sf_failure *failure);

/** Whether the bytes are valid UTF-8. */
bool sf_is_utf8(const void *data, size_t bytes);

#endif
