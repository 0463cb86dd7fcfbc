#include "io/parquet/input_budget.h"

/* This keeps 32 connections busy with requests of 8 MiB. */
#define MAX_GRANTED_BYTES (288 * SF_MIB)

static uint64_t granted_bytes;
static sf_link waiting = {&waiting, &waiting};

static void grant(void)
{
    while (!sf_list_empty(&waiting)) {
        sf_input_claim *claim = SF_CONTAINER(waiting.next, sf_input_claim, link);
        if (granted_bytes > 0 && granted_bytes + claim->bytes > MAX_GRANTED_BYTES)
            return;
        sf_link_remove(&claim->link);
        granted_bytes += claim->bytes;
        claim->is_granted = true;
        sf_wake(claim->granted);
    }
}

void sf_input_claim_make(sf_input_claim *claim, uint64_t bytes)
{
    claim->bytes = bytes;
    SF_LIST_INSERT_BY(sf_input_claim, claim, &waiting, deadline_ms);
    grant();
}

void sf_input_claim_return(sf_input_claim *claim)
{
    sf_link_remove(&claim->link);
    granted_bytes -= claim->is_granted ? claim->bytes : 0;
    claim->bytes = 0;
    claim->is_granted = false;
    grant();
}
