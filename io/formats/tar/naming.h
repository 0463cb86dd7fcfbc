/* WebDataset's rules for which sample and field a member's name stands for. */
#ifndef SF_IO_FORMATS_TAR_NAMING_H
#define SF_IO_FORMATS_TAR_NAMING_H

#include "io/formats/tar/tar.h"

/** The length of the member's key, or 0 if it belongs to no sample.
 * A dot follows the key, and the rest of the name is the field. */
size_t sf_member_key_bytes(const sf_member *member);

/** The same for a file's name. */
static inline size_t sf_name_key_bytes(const char *name)
{
    return sf_member_key_bytes(
        &(sf_member){.type = SF_MEMBER_FILE, .name = name, .name_bytes = strlen(name)});
}

/** Field names are lower-cased, in ASCII, so that no locale has a say. */
static inline char sf_field_char(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/** Refuse two members of one sample whose names, of `bytes` each, differ only in case. */
int sf_fail_same_field(const char *first, const char *second, size_t bytes, sf_failure *failure);

static inline uint64_t sf_member_field_hash(const sf_member *member, size_t key_bytes)
{
    uint64_t hash = SF_HASH_START;
    for (size_t i = key_bytes; i < member->name_bytes; i++)
        hash = sf_hash_byte(hash, (uint8_t)sf_field_char(member->name[i]));
    return hash;
}

#endif
