/* Notices samples whose members are not adjacent. A key may come again, but then with a field that
 * it had before; if it comes with others only, it is the rest of a sample.
 *
 * The two halves may lie in windows that are read at different times, so keys are remembered. Past
 * 131,072 of them, only a share that is chosen by their hashes. An unsorted tar has such halves
 * everywhere, and is still found out early. */
#ifndef SF_IO_FORMATS_ADJACENCY_H
#define SF_IO_FORMATS_ADJACENCY_H

#include "io/base/base.h"

/** All zero is empty. */
typedef struct {
    struct sf_stray *slots;
    uint32_t capacity, count;
    uint64_t ignored_bits; /* a key with one of them is not remembered */
} sf_adjacency;

/** A summary of a sample's fields is the bitwise or of these. */
uint64_t sf_adjacency_field_bits(uint64_t field_hash);

/** Remember a sample. Returns false if its key was seen before, and had none of its fields. */
bool sf_adjacency_note(sf_adjacency *adjacency, uint64_t key_hash, uint64_t field_bits);
void sf_adjacency_free(sf_adjacency *adjacency);

#endif
