/* Names of fields with alternatives, such as "jpg;png", and sets of them that a sample must have.
 */
#ifndef SF_IO_FORMATS_FIELDS_H
#define SF_IO_FORMATS_FIELDS_H

#include "io/base/base.h"
#include "io/base/failure.h"

#define SF_MAX_REQUIRED_FIELDS 64

/** The place of a field among `alternatives`, from 0, or -1. Case does not count. */
int sf_field_choice(const char *alternatives, const char *field, size_t field_bytes);

/** Refuse alternatives that no member's name could match. */
int sf_field_check(const char *alternatives, sf_failure *failure);

/** Join fields into a requirement: "cls/jpg;png". It is sorted and in lower case, so the same
 * demands give the same text. The caller frees *requirement. */
int sf_requirement_make(const char *const *fields, size_t count, char **requirement,
                        sf_failure *failure);

/** A bit for each part of a requirement. */
uint64_t sf_requirement_parts(const char *requirement);
/** The bits of the parts that a field satisfies. */
uint64_t sf_requirement_met(const char *requirement, const char *field, size_t field_bytes);

#endif
