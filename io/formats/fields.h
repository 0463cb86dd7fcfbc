/* Field names, alternatives such as "jpg;png", and requirements. A requirement lists the fields
 * that a sample must have, as clauses joined by slashes: "cls/jpg;png". Any thread may call these
 * functions. */
#ifndef SF_IO_FORMATS_FIELDS_H
#define SF_IO_FORMATS_FIELDS_H

#include "io/base/base.h"
#include "io/base/failure.h"

#define SF_MAX_REQUIRED_FIELDS 64

/** One character of a field's name in lower case. Only ASCII changes, whatever the locale is. */
static inline char sf_field_char(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/** A hash of a field's name that ignores case. */
static inline uint64_t sf_field_hash(const char *field, size_t bytes)
{
    uint64_t hash = sf_hash_byte(SF_HASH_START, '.');
    for (size_t i = 0; i < bytes; i++)
        hash = sf_hash_byte(hash, (uint8_t)sf_field_char(field[i]));
    return hash;
}

/** The index of a field among `alternatives`, or -1 if it is none of them. Case is ignored. */
int sf_field_choice(const char *alternatives, const char *field, size_t field_bytes);

/** Returns 0, or fails if no member's name could match one of the alternatives. */
int sf_field_check(const char *alternatives, sf_failure *failure);

/** Join fields into a requirement. It is sorted and in lower case, so equal demands give equal
 * text. Returns 0 and sets *requirement, which the caller frees, or returns a negative cause. */
int sf_requirement_make(const char *const *fields, size_t count, char **requirement,
                        sf_failure *failure);

/** A mask with one bit for each clause of a requirement. */
uint64_t sf_requirement_parts(const char *requirement);
/** The bits of the clauses that a field satisfies. */
uint64_t sf_requirement_met(const char *requirement, const char *field, size_t field_bytes);

#endif
