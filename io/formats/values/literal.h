/* The values in a filter's JSON text. Those that JSON lacks are objects with one member, such as
 * {"date": "2024-02-29"}; docs/filters.md lists them. Any thread may call these functions. */
#ifndef SF_IO_FORMATS_VALUES_LITERAL_H
#define SF_IO_FORMATS_VALUES_LITERAL_H

#include "io/base/failure.h"
#include "io/base/json.h"
#include "io/base/vector.h"
#include "io/formats/values/scalar.h"

/** Read a literal, whose data is then kept in `storage`. Returns 0 or a negative cause. */
int sf_literal_read(const json_t *json, sf_strings *storage, sf_scalar *literal,
                    sf_failure *failure);

/** Write a literal's canonical JSON, which is ASCII. Returns false if memory is short. */
bool sf_literal_write(FILE *stream, const sf_scalar *literal);

#endif
