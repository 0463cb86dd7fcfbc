/* WebDataset's rules for which sample and field a member's name stands for. */
#ifndef SF_IO_NAMING_H
#define SF_IO_NAMING_H

#include "io/tar.h"

/** The length of the member's key, or 0 if it belongs to no sample.
 * A dot follows the key, and the rest of the name is the field. */
size_t sf_member_key_bytes(const sf_member *member);

/** Field names are lower-cased, in ASCII, so that no locale has a say. */
static inline char sf_field_char(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

#endif
