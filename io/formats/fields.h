/* Field names, alternatives such as "jpg;png", and requirements. A requirement lists the fields
 * that a sample must have, as clauses joined by slashes: "cls/jpg;png".
 *
 * The names of a tar's fields ignore case. Those of a row's fields do not, and may hold any
 * character, so a requirement for rows has a form of its own: each clause starts with a slash, and
 * a backslash goes before each slash or backslash in it. Any thread may call these functions. */
#ifndef SF_IO_FORMATS_FIELDS_H
#define SF_IO_FORMATS_FIELDS_H

#include "io/base/base.h"
#include "io/base/failure.h"
#include "io/base/vector.h"

#define SF_MAX_REQUIRED_FIELDS 64
/* Selects no field of a row. It is not UTF-8, so no field has this name. */
#define SF_NO_FIELD "\xff"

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

/** The same for a row's field, whose case counts. A field that is named as the whole of
 * `alternatives`, semicolons and all, comes first. "__stored_key__" stands for a field that is
 * named "__key__", and so on for the other names that have a meaning of their own. */
int sf_row_field_choice(const char *alternatives, const char *field, size_t field_bytes);

/** Fill an empty list with every name of a row's field that one of `fields` could stand for, sorted
 * and without repeats. Returns false if memory is short. The caller frees the list either way. */
bool sf_row_field_names(const char *const *fields, size_t count, sf_strings *names);

/** Of the names that sf_row_field_names() gave, one that was asked for and that none of `present`
 * meets; or NULL. `present` holds `present_count` names, each followed by a NUL. */
const char *sf_row_field_absent(const char *const *names, size_t count, const char *present,
                                size_t present_count);

/** Returns 0, or fails if no member's name could match one of the alternatives. */
int sf_field_check(const char *alternatives, sf_failure *failure);

/** Join fields into a requirement. It is sorted and in lower case, so equal demands give equal
 * text. Returns 0 and sets *requirement, which the caller frees, or returns a negative cause. */
int sf_requirement_make(const char *const *fields, size_t count, char **requirement,
                        sf_failure *failure);

/** The same for rows. */
int sf_row_requirement_make(const char *const *fields, size_t count, char **requirement,
                            sf_failure *failure);

/** A requirement of either form, for a message. */
static inline const char *sf_requirement_text(const char *requirement)
{
    return requirement + (*requirement == '/');
}

/** A mask with one bit for each clause of a requirement. */
uint64_t sf_requirement_parts(const char *requirement);
/** The bits of the clauses that a field satisfies, in a requirement of either form. */
uint64_t sf_requirement_met(const char *requirement, const char *field, size_t field_bytes);

#endif
