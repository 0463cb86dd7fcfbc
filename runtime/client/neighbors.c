#include "runtime/client/neighbors.h"

#include <stdlib.h>
#include <string.h>

static void release_searched(sf_neighbors *neighbors)
{
    if (neighbors->searched.connection)
        sf_borrowed_release(&neighbors->searched);
    neighbors->searched = (sf_borrowed){0};
}

void sf_neighbors_note_depth(sf_neighbors *neighbors, uint32_t steps)
{
    /* An epoch's last steps can only search backwards, and may need to go a little further. */
    enum {
        SPARE_STEPS = 2
    };
    neighbors->depth = (uint32_t)sf_max(neighbors->depth, steps);
    sf_walk_prepare(neighbors->client, neighbors->depth + SPARE_STEPS);
}

void sf_neighbors_end_batch(sf_neighbors *neighbors, bool ends_epoch)
{
    release_searched(neighbors);
    if (neighbors->searcher && (ends_epoch || !neighbors->is_in_use))
        sf_client_stop(neighbors->searcher);
    neighbors->is_in_use = false;
}

void sf_neighbors_close(sf_neighbors *neighbors)
{
    release_searched(neighbors);
    if (neighbors->searcher)
        sf_client_close(neighbors->searcher);
    free(neighbors->searcher);
    neighbors->searcher = NULL;
}

static int open_searcher(sf_neighbors *neighbors, uint32_t rank, sf_failure *failure)
{
    const sf_client *client = neighbors->client;
    sf_feed_spec feed = client->open.feed;
    feed.split.rank = rank;
    feed.held_batches = 1;
    feed.is_search = true;
    sf_open_request open;
    sf_client *searcher = malloc(sizeof *searcher);
    int rc = searcher ? sf_open_request_encode(&open, &feed, &client->open.stream, failure)
                      : sf_fail_memory(failure);
    if (rc == 0)
        rc = sf_client_open(searcher, &open, client->program, failure);
    if (rc != 0) {
        free(searcher);
        return rc;
    }
    /* Shards that have changed since the client began are an error for the searcher too. */
    searcher->identity = client->identity;
    searcher->discovered = true;
    neighbors->searcher = searcher;
    return 0;
}

static void move_searcher(sf_neighbors *neighbors, uint64_t epoch, uint64_t position)
{
    const sf_client *client = neighbors->client;
    const sf_order_settings *order = &client->open.stream.resume_order;
    sf_client *searcher = neighbors->searcher;
    searcher->epoch_ended = false;
    if (searcher->started && searcher->point->epoch == epoch &&
        searcher->point->position == position)
        return;
    searcher->started = false;
    memcpy(searcher->point, client->point, sf_resume_point_bytes(order));
    sf_history_move(&client->history, order, searcher->point, epoch, position);
}

/* Make sure of neighbors->searched, which stays empty if the epoch ends before that position. */
static int search_at(sf_neighbors *neighbors, uint64_t epoch, uint64_t position, uint32_t rank,
                     uint32_t timeout_ms, sf_failure *failure)
{
    sf_borrowed *searched = &neighbors->searched;
    neighbors->is_in_use = true;
    if (neighbors->searcher && (neighbors->searcher->open.feed.split.rank != rank ||
                                !sf_client_is_connected(neighbors->searcher)))
        sf_neighbors_close(neighbors);
    if (searched->connection && searched->epoch == epoch && searched->position == position)
        return 0;
    release_searched(neighbors);
    int rc = neighbors->searcher ? 0 : open_searcher(neighbors, rank, failure);
    if (rc != 0)
        return rc;
    move_searcher(neighbors, epoch, position);
    sf_borrowed batch;
    rc = sf_client_borrow(neighbors->searcher, timeout_ms, &batch, failure);
    if (rc == 0)
        *searched = batch;
    return rc == SF_CLIENT_END ? 0 : rc;
}

static sf_neighbor neighbor_of(const sf_borrowed *batch, bool exists, bool is_lasting)
{
    return (sf_neighbor){batch->connection, batch->descriptors, exists ? batch->count : 0,
                         is_lasting};
}

int sf_neighbors_get(sf_neighbors *neighbors, const sf_borrowed *origin, int32_t step,
                     uint32_t rank, uint32_t timeout_ms, sf_neighbor *out, sf_failure *failure)
{
    sf_client *client = neighbors->client;
    const sf_split *split = &client->open.feed.split;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint64_t epoch_size = client->open.stream.order.epoch_size;
    uint64_t position = origin->position + (uint64_t)(int64_t)step * global;
    *out = (sf_neighbor){0};
    if (step > 0 && epoch_size && position + global > epoch_size)
        return 0;

    if ((uint32_t)abs(step) > neighbors->depth || !origin->connection->kept_slots)
        sf_neighbors_note_depth(neighbors, (uint32_t)abs(step));
    sf_borrowed batch = *origin;
    sf_walk walk = rank == split->rank ? SF_WALK_FOUND : SF_WALK_ELSEWHERE;
    for (int32_t i = 0; walk == SF_WALK_FOUND && i < abs(step); i++)
        walk = step > 0 ? sf_walk_await(client, &batch, timeout_ms) : sf_walk_back(&batch, global);
    if (walk == SF_WALK_FOUND)
        *out = neighbor_of(&batch, step == 0 || batch.samples == global, step >= 0);
    if (walk != SF_WALK_ELSEWHERE)
        return walk == SF_WALK_TIMEOUT ? SF_CLIENT_TIMEOUT : 0;

    int rc = search_at(neighbors, origin->epoch, position, rank, timeout_ms, failure);
    if (rc == 0)
        *out = neighbor_of(&neighbors->searched, step <= 0 || neighbors->searched.samples == global,
                           false);
    return rc;
}
