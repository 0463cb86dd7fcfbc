/* Bounds the stored bytes of Parquet pages that all of a server's loads hold on the heap. Call
 * these functions on the reactor's thread. */
#ifndef SF_IO_PARQUET_INPUT_BUDGET_H
#define SF_IO_PARQUET_INPUT_BUDGET_H

#include "io/base/base.h"
#include "io/base/list.h"

/** One load's part. The owner sets deadline_ms and `granted`, and leaves the rest zero. */
typedef struct {
    sf_link link;
    uint64_t deadline_ms; /* the nearest goes first */
    sf_waker granted;     /* must not ask for or return any part itself */
    uint64_t bytes;
    bool is_granted;
} sf_input_claim;

/** Ask for `bytes`, with a claim that has none. The waker is called when they are granted, which
 * may be from inside this call. A claim above the bound is granted when it is the only one. */
void sf_input_claim_make(sf_input_claim *claim, uint64_t bytes);
/** Give the bytes back, or stop waiting for them. This does nothing to a claim without bytes. */
void sf_input_claim_return(sf_input_claim *claim);

#endif
