/* Keeps a batch's bytes in the arena after its release, for as long as the program refers to them.
 * Loans may take only a small part of the memory, so no number of them can stop the stream. */
#ifndef SF_RUNTIME_CLIENT_LOAN_H
#define SF_RUNTIME_CLIENT_LOAN_H

#include "runtime/client/client.h"

typedef struct {
    sf_connection *connection;
    uint32_t nth;
} sf_loan;

/** Call this before releasing the batch. Returns false if too much is lent already. */
bool sf_loan_take(sf_loan *loan, const sf_client *client, const sf_borrowed *batch);
/** Any thread may call this, also after the client has closed. */
void sf_loan_return(sf_loan *loan);

#endif
