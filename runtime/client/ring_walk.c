#include "runtime/client/ring_walk.h"

/* Of a stream's memory, the machine's ranks may together use this part on each side of their
 * batches. */
enum {
    MEMORY_PARTS = 5
};

static bool is_usable(const sf_borrowed *batch, uint64_t sequence)
{
    const sf_slot *slot = sf_ring_slot(&batch->connection->ring, sequence);
    return batch->connection->owner == getpid() && !slot->failed &&
           slot->generation == batch->generation;
}

sf_walk sf_walk_forward(sf_borrowed *batch)
{
    if (sf_borrowed_slot(batch)->last)
        return SF_WALK_END;
    if (!sf_ring_has(&batch->connection->ring, batch->sequence + 1) ||
        !is_usable(batch, batch->sequence + 1))
        return SF_WALK_ELSEWHERE;
    batch->sequence++;
    batch->position += batch->samples;
    sf_borrowed_read_slot(batch);
    return SF_WALK_FOUND;
}

sf_walk sf_walk_back(sf_borrowed *batch, uint64_t samples)
{
    if (batch->sequence == batch->connection->ring.released || batch->position < samples ||
        !is_usable(batch, batch->sequence - 1))
        return SF_WALK_ELSEWHERE;
    batch->sequence--;
    batch->position -= samples;
    sf_borrowed_read_slot(batch);
    return SF_WALK_FOUND;
}

static uint64_t slot_bytes(const sf_ring *ring, uint64_t sequence)
{
    sf_slot *slot = sf_ring_slot(ring, sequence);
    uint64_t bytes = 0;
    for (uint32_t i = 0; !slot->failed && i < slot->count && i < ring->batch_size; i++)
        bytes += sf_slot_descriptors(slot)[i].bytes;
    return bytes;
}

static uint64_t limit_bytes(const sf_client *client)
{
    return client->connection->ring.control->metrics[SF_METRIC_MEMORY_LIMIT];
}

static uint64_t allowance_bytes(const sf_client *client)
{
    return limit_bytes(client) / MEMORY_PARTS / sf_max(client->open.feed.local_ranks, 1);
}

/* The server fills an awaited slot at any cost. Waiting for one before its turn must leave memory
 * for the read-ahead, and for the machine's other ranks. */
static bool may_await(const sf_client *client, uint64_t sequence)
{
    const sf_connection *connection = client->connection;
    const sf_ring *ring = &connection->ring;
    uint64_t held_bytes = 0;
    uint64_t early_bytes = slot_bytes(ring, sequence - 1); /* a guess at the slot's own */
    for (uint64_t each = ring->released; each < sequence; each++)
        *(each < connection->claimed ? &held_bytes : &early_bytes) += slot_bytes(ring, each);
    return sequence - ring->released < ring->slots && early_bytes <= allowance_bytes(client) &&
           held_bytes + early_bytes <= limit_bytes(client) / 2;
}

sf_walk sf_walk_await(sf_client *client, sf_borrowed *batch, uint32_t timeout_ms)
{
    sf_walk result = sf_walk_forward(batch);
    if (result != SF_WALK_ELSEWHERE)
        return result;
    uint64_t sequence = batch->sequence + 1;
    sf_connection *connection = client->connection;
    if (!sf_client_is_connected(client) || !client->started ||
        batch->generation != client->generation || !may_await(client, sequence))
        return result;
    sf_activity activity = (sf_activity)client->wait_stats.activity;
    sf_client_note_activity(client, SF_ACTIVITY_NETWORK);
    int rc = sf_connection_look_at(connection, sequence, sf_now_ms() + timeout_ms);
    sf_client_note_activity(client, activity);
    return rc == SF_CLAIM_TIMEOUT ? SF_WALK_TIMEOUT : sf_walk_forward(batch);
}

void sf_walk_prepare(sf_client *client, uint32_t steps)
{
    sf_connection *connection = client->connection;
    if (!sf_client_is_connected(client) || connection->was_short ||
        connection->ring.released == connection->claimed)
        return;
    uint64_t wanted = sf_min(steps, SF_RING_MAX_SEARCH_STEPS);
    uint64_t batch_bytes = sf_max(slot_bytes(&connection->ring, connection->claimed - 1), 1);
    atomic_store(&connection->ring.control->search_steps, wanted);
    sf_connection_keep(connection, sf_min(wanted, allowance_bytes(client) / batch_bytes));
}
