/* Detects samples whose members are not adjacent. A key may occur twice in a shard. If it repeats a
 * field that it had before, it starts a new sample. If it comes only with other fields, it is the
 * second half of a sample that has been split.
 *
 * The two halves may lie in windows that are read at different times, so the table remembers keys.
 * Past 131,072 keys it keeps only a share, chosen by their hashes. An unsorted tar has split
 * samples everywhere, and is still detected early. */
#ifndef SF_IO_FORMATS_ADJACENCY_H
#define SF_IO_FORMATS_ADJACENCY_H

#include "io/base/base.h"

/** A zeroed table is empty. One thread at a time may use it. */
typedef struct {
    struct sf_adjacency_slot *slots;
    uint32_t capacity, count;
    uint64_t ignored_bits; /* A key whose hash has any of these bits is not remembered. */
} sf_adjacency;

/** The bits for one field. A sample's fields are summarised by the bitwise or of their bits. */
uint64_t sf_adjacency_field_bits(uint64_t field_hash);

/** Remember a sample. Returns false if its key was seen before, and had none of its fields. */
bool sf_adjacency_note(sf_adjacency *adjacency, uint64_t key_hash, uint64_t field_bits);
void sf_adjacency_free(sf_adjacency *adjacency);

#endif
