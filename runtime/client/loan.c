#include "runtime/client/loan.h"

enum {
    MEMORY_SHARE = 8, /* the loans of a machine's ranks may take one part in so many */
    PAGE_BYTES = 4096,
};

/* The arena holds whole pages. */
static uint64_t bytes_held_by(const sf_borrowed *batch)
{
    const sf_descriptor *descriptors = sf_slot_descriptors(sf_borrowed_slot(batch));
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++)
        bytes += descriptors[i].bytes + PAGE_BYTES;
    return bytes;
}

bool sf_loan_take(sf_loan *loan, const sf_client *client, const sf_borrowed *batch)
{
    sf_connection *connection = batch->connection;
    sf_ring_control *control = connection->ring.control;
    uint64_t bytes = bytes_held_by(batch);
    uint64_t all_bytes = bytes;
    uint32_t unused = SF_RING_LOANS;
    for (uint32_t i = 0; i < SF_RING_LOANS; i++) {
        uint64_t state = control->loans[i];
        unused = state == 0 ? i : unused;
        all_bytes += state && !(state & SF_LOAN_RETURNED) ? connection->loan_bytes[i] : 0;
    }
    if (unused == SF_RING_LOANS || all_bytes > control->metrics[SF_METRIC_MEMORY_LIMIT] /
                                                   MEMORY_SHARE /
                                                   sf_max(client->open.feed.local_ranks, 1))
        return false;
    connection->loan_bytes[unused] = bytes;
    control->loans[unused] = sf_loan_of(batch->sequence);
    connection->holders++;
    *loan = (sf_loan){connection, unused};
    return true;
}

void sf_loan_return(sf_loan *loan)
{
    if (loan->connection->owner == getpid())
        loan->connection->ring.control->loans[loan->nth] |= SF_LOAN_RETURNED;
    sf_connection_release(loan->connection);
}
