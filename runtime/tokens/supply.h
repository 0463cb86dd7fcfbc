/* Gives a packer the tokens of the documents that it has borrowed. Batches must be supplied in the
 * order in which they were borrowed, and before their release. */
#ifndef SF_RUNTIME_TOKENS_SUPPLY_H
#define SF_RUNTIME_TOKENS_SUPPLY_H

#include "runtime/tokens/packer.h"

typedef struct {
    /* Either the ids that the caller has made, with each document's number of them, ... */
    const int32_t *ids;
    const uint32_t *lengths;
    /* ... or for each dataset the field that holds them, which may name alternatives. */
    const char *const *fields;
    /** Is told of each document that on_error="skip" leaves out. */
    void (*skipped)(void *owner, const sf_failure *why);
    void *owner;
} sf_token_supply;

/** Returns 0 or a negative cause, after which the packer has to go anew. */
int sf_packer_supply(sf_packer *packer, const sf_borrowed *batch, const sf_token_supply *supply,
                     sf_failure *failure);

#endif
