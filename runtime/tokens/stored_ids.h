/* Reads a document's ids where a field has them already: in a row's list, or in an .npy file. */
#ifndef SF_RUNTIME_TOKENS_STORED_IDS_H
#define SF_RUNTIME_TOKENS_STORED_IDS_H

#include "runtime/client/unpack.h"

/** It borrows the field's bytes. */
typedef struct {
    const uint8_t *data;
    size_t count;
    size_t stride; /* from one number to the next, in bytes */
    size_t width;  /* of a number, in bytes */
    bool is_signed, is_swapped;
} sf_stored_ids;

static inline sf_stored_ids sf_stored_ids_of_int32(const void *ids, size_t count)
{
    return (sf_stored_ids){(const uint8_t *)ids, count, sizeof(int32_t),
                           sizeof(int32_t),      true,  false};
}

/** A null has no ids. Returns 0, SF_CAUSE_DATA for a damaged file, or SF_CAUSE_SETTING if the field
 * holds something else. */
int sf_stored_ids_find(const sf_unpacked_field *field, sf_stored_ids *ids, sf_failure *failure);
/** Returns false if an id is negative or needs more than 31 bits. */
bool sf_stored_ids_copy(const sf_stored_ids *ids, int32_t *out);

#endif
