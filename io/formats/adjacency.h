/* Detects samples whose members are not adjacent. A key may occur twice in a shard. If it repeats a
 * field that it had before, it starts a new sample. If it comes only with other fields, it is the
 * second half of a sample that has been split.
 *
 * The two halves may lie in windows that are read at different times, so the table remembers keys.
 * Past 131,072 keys it keeps only a share, chosen by their hashes. An unsorted tar has split
 * samples everywhere, and is still detected early.
 *
 * The halves may also be scanned on different machines. At most one of them has the dataset's usual
 * fields, so it is enough if the machines tell each other of the samples that have other fields. */
#ifndef SF_IO_FORMATS_ADJACENCY_H
#define SF_IO_FORMATS_ADJACENCY_H

#include "io/base/base.h"

#include <pthread.h>

#define SF_MAX_UNUSUAL_SAMPLES 64

typedef struct {
    uint32_t shard;
    uint64_t key_hash, field_bits;
} sf_adjacency_sample;

/** A zeroed table is empty. Scans on several threads may share it, through sf_adjacency_check()
 * and sf_adjacency_take_unusual(). */
typedef struct {
    pthread_mutex_t lock; /* guards all the rest; zeros are a valid mutex on Linux */
    struct sf_adjacency_slot *slots;
    uint32_t capacity, count;
    uint64_t ignored_bits; /* A key whose hash has any of these bits is not remembered. */

    uint64_t usual_bits, usual_lead; /* the fields that lead a majority vote, and by how much */
    /* What other machines should be told. */
    sf_adjacency_sample unusual[SF_MAX_UNUSUAL_SAMPLES];
    uint32_t unusual_count;
} sf_adjacency;

/** The bits for one field. A sample's fields are summarised by the bitwise or of their bits. */
uint64_t sf_adjacency_field_bits(uint64_t field_hash);

/** Remember a sample. Returns false if its key was seen before, and had none of its fields. */
bool sf_adjacency_note(sf_adjacency *adjacency, uint64_t key_hash, uint64_t field_bits);
/** Like sf_adjacency_note(), and list in `unusual` a sample that this machine has scanned, if it
 * has other fields than most. If it returns false, it lists both halves, so that every machine
 * fails. */
bool sf_adjacency_check(sf_adjacency *adjacency, sf_adjacency_sample sample, bool is_scanned);
/** Move that list to `samples`, which has room for SF_MAX_UNUSUAL_SAMPLES. Returns its length. */
uint32_t sf_adjacency_take_unusual(sf_adjacency *adjacency, sf_adjacency_sample *samples);
void sf_adjacency_free(sf_adjacency *adjacency);

#endif
