/* WebDataset's rules for splitting a member's name into a sample's key and a field. */
#ifndef SF_IO_FORMATS_TAR_NAMING_H
#define SF_IO_FORMATS_TAR_NAMING_H

#include "io/formats/fields.h"
#include "io/formats/tar/tar.h"

/** The length of the member's key, or 0 if it belongs to no sample.
 * A dot follows the key, and the rest of the name is the field. */
size_t sf_member_key_bytes(const sf_member *member);

/** Like sf_member_key_bytes(), for the name of a plain file. */
static inline size_t sf_name_key_bytes(const char *name)
{
    return sf_member_key_bytes(
        &(sf_member){.type = SF_MEMBER_FILE, .name = name, .name_bytes = strlen(name)});
}

/** Fail because two members of one sample have names, of `bytes` each, that differ only in case. */
int sf_fail_same_field(const char *first, const char *second, size_t bytes, sf_failure *failure);

static inline uint64_t sf_member_field_hash(const sf_member *member, size_t key_bytes)
{
    return sf_field_hash(member->name + key_bytes + 1, member->name_bytes - key_bytes - 1);
}

#endif
