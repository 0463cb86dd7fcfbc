#include "runtime/client/client.h"

#include "runtime/ipc/message.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SERVERS_LOST = 20
};

static const sf_order_settings *order_of(const sf_client *client)
{
    return &client->open.stream.resume_order;
}

bool sf_client_is_connected(const sf_client *client)
{
    return client->connection && client->connection->owner == getpid();
}

void sf_client_stop(sf_client *client)
{
    if (client->started && sf_client_is_connected(client))
        sf_message_send(client->connection->fd, SF_MESSAGE_START, &(sf_start){0}, sizeof(sf_start));
    client->started = false;
}

void sf_client_disconnect(sf_client *client)
{
    const sf_connection *own = sf_client_is_connected(client) ? client->connection : NULL;
    /* Borrowed batches keep the connection open. Stop its consumer, or the server would make the
     * other ranks wait for it. */
    if (own && own->holders > 1)
        sf_message_send(own->fd, SF_MESSAGE_START, &(sf_start){0}, sizeof(sf_start));
    if (own)
        sf_endpoint_tidy(&client->endpoint);
    sf_connection_release(client->connection);
    client->connection = NULL;
    client->started = false;
}

int sf_client_connect(sf_client *client, sf_failure *failure)
{
    if (sf_client_is_connected(client))
        return 0;
    /* A forked child continues from the same point, on a connection of its own. */
    sf_client_disconnect(client);
    return sf_connection_open(&client->endpoint, client->program, &client->open,
                              &client->connection, failure);
}

int sf_client_open(sf_client *client, sf_open_request *open, const char *program,
                   sf_failure *failure)
{
    *client = (sf_client){.open = *open, .program = strdup(program)};
    *open = (sf_open_request){0};
    client->point = calloc(1, sf_resume_point_bytes(order_of(client)));
    int rc = client->program && client->point ? sf_endpoint_locate(&client->endpoint, NULL, failure)
                                              : sf_fail_memory(failure);
    if (rc == 0)
        rc = sf_client_connect(client, failure);
    if (rc < 0)
        sf_client_close(client);
    return rc;
}

void sf_client_close(sf_client *client)
{
    sf_client_disconnect(client);
    sf_open_request_free(&client->open);
    sf_history_clear(&client->history);
    free(client->reads);
    free(client->point);
    free(client->program);
}

/* If the server is gone or stuck, the wait for the batch finds out. */
static void send_message(sf_client *client, sf_start *start)
{
    assert(client->connection);
    start->generation = ++client->generation;
    atomic_store(&client->connection->ring.control->generation, client->generation);
    sf_message_send(client->connection->fd, SF_MESSAGE_START, start,
                    sizeof *start + start->cursor_count * sizeof(sf_lane_cursor));
    client->started = true;
}

static int send_start(sf_client *client, sf_failure *failure)
{
    if (client->reads) {
        send_message(client, client->reads);
        return 0;
    }
    sf_start *start = malloc(sizeof *start + order_of(client)->lanes * sizeof(sf_lane_cursor));
    if (!start)
        return sf_fail_memory(failure);
    *start = (sf_start){.epoch = client->point->epoch, .position = client->point->position};
    sf_lane_cursor *cursors = (void *)(start + 1);
    for (uint32_t turn = 0; turn < order_of(client)->lanes; turn++) {
        if (client->point->cursors[turn].before > 0)
            cursors[start->cursor_count++] = client->point->cursors[turn];
    }
    send_message(client, start);
    free(start);
    sf_history_add(&client->history, order_of(client), client->point);
    return 0;
}

int sf_client_ask(sf_client *client, const sf_lane_read *reads, uint32_t count, sf_failure *failure)
{
    sf_start *start = realloc(client->reads, sizeof *start + count * sizeof *reads);
    if (!start)
        return sf_fail_memory(failure);
    *start = (sf_start){.cursor_count = count};
    if (count > 0)
        memcpy(start + 1, reads, count * sizeof *reads);
    client->reads = start;
    client->started = client->epoch_ended = false;
    return 0;
}

static int fail_changed(const sf_client *client, const sf_dataset_identity *now,
                        sf_failure *failure)
{
    const sf_stream_spec *stream = &client->open.stream;
    uint64_t change = now->versions_hash - client->identity.versions_hash;
    uint64_t weighted = now->weighted_versions_hash - client->identity.weighted_versions_hash;
    uint32_t shard = 0;
    while (shard < stream->shards && change * (shard + 1) != weighted)
        shard++;
    return sf_fail(
        failure, SF_CAUSE_SOURCE,
        "%s%s: changed during the run: a size, ETag or modification time is new; " SF_CHANGE_REMEDY,
        shard < stream->shards ? "" : "several of the shards from ",
        sf_shard_label(stream, shard).text);
}

/* A new server accepts the shards as it finds them, so only the client can tell that they have
 * changed during the run. One change is allowed: after an error the user may have repaired a shard,
 * which does no harm if nothing of the current pass has been delivered. */
static int adopt_identity(sf_client *client, sf_failure *failure)
{
    const sf_dataset_identity *identity = &client->connection->ring.control->identity;
    const sf_resume_point *point = client->point;
    bool afresh = client->failed && point->position == 0 &&
                  (!order_of(client)->epoch_size || point->epoch == 0);
    client->failed = false;
    if (client->discovered && identity->versions_hash == client->identity.versions_hash)
        return 0;
    if (client->discovered && !afresh)
        return fail_changed(client, identity, failure);
    if (client->discovered)
        sf_history_clear(&client->history);
    client->identity = *identity;
    sf_open_request_note_served(&client->open);
    client->discovered = true;
    return 0;
}

/* Record that the server has died. Returns 0 unless that has happened too often. */
static int lose_server(sf_client *client, sf_failure *failure)
{
    sf_client_disconnect(client);
    client->loss_unreported = true;
    if (++client->servers_lost < MAX_SERVERS_LOST)
        return 0;
    client->servers_lost = 0;
    return sf_fail(failure, SF_CAUSE_SYSTEM,
                   "the server died %d times without delivering a batch; "
                   "if the system kills it for memory, lower the memory setting",
                   MAX_SERVERS_LOST);
}

/* Each call that waits for the server ends here. After a failure it adds advice and disconnects, so
 * that the next call gets a fresh look at the shards. */
static int conclude(sf_client *client, int rc, sf_failure *failure)
{
    if (rc < 0) {
        if (failure->error_class == SF_CLASS_DAMAGE)
            sf_failure_advise(failure, client->open.stream.skips_damage
                                           ? "replace the shard, or leave out the index"
                                           : "replace the shard, or pass on_error=\"skip\"; "
                                             "shardfeed verify lists all damaged shards");
        client->waiting_since_ms = 0;
        client->failed = true;
        sf_client_disconnect(client);
    }
    return rc;
}

static int await_announcement(sf_client *client, sf_announcement kind, uint32_t timeout_ms,
                              sf_failure *failure)
{
    uint64_t deadline_ms = sf_now_ms() + timeout_ms;
    for (;;) {
        int rc = sf_client_connect(client, failure);
        if (rc == 0)
            rc = sf_connection_await(client->connection, kind, deadline_ms, failure);
        if (rc != SF_CLAIM_SERVER_GONE)
            return rc > 0 ? SF_CLIENT_TIMEOUT : rc;
        if (lose_server(client, failure) < 0)
            return SF_CAUSE_SYSTEM;
    }
}

int sf_client_discover(sf_client *client, uint32_t timeout_ms, sf_failure *failure)
{
    if (client->discovered)
        return 0;
    int rc = await_announcement(client, SF_ANNOUNCE_DISCOVERY, timeout_ms, failure);
    return conclude(client, rc == 0 ? adopt_identity(client, failure) : rc, failure);
}

int sf_client_count(sf_client *client, uint32_t timeout_ms, sf_failure *failure)
{
    if (client->counted)
        return 0;
    int rc = sf_client_discover(client, timeout_ms, failure);
    if (rc != 0)
        return rc;
    rc = await_announcement(client, SF_ANNOUNCE_COUNT, timeout_ms, failure);
    if (rc == SF_CAUSE_SETTING) {
        /* The server may have counted a whole pass by the next call, so that one asks again. */
        if (sf_client_is_connected(client)) {
            sf_ring_forget(&client->connection->ring, SF_ANNOUNCE_COUNT);
            client->connection->count_asked = false;
        }
        return SF_CLIENT_UNCOUNTABLE;
    }
    if (rc == 0) {
        assert(client->connection);
        client->epoch_samples = client->connection->ring.control->epoch_samples;
        client->counted = true;
    }
    return conclude(client, rc, failure);
}

static int claim_any(sf_client *client, uint64_t deadline_ms, sf_slot **slot, sf_failure *failure)
{
    for (;;) {
        int rc = sf_client_connect(client, failure);
        if (rc == 0 && !client->started)
            rc = send_start(client, failure);
        if (rc == 0)
            rc = sf_connection_claim(client->connection, deadline_ms, slot, failure);
        if (rc != SF_CLAIM_SERVER_GONE)
            return rc > 0 ? SF_CLIENT_TIMEOUT : rc;
        if (lose_server(client, failure) < 0)
            return SF_CAUSE_SYSTEM;
    }
}

/* A failure in the ring may be out of date. The read-ahead may have given up on a host long ago,
 * while the trainer was busy with something else, so an outage is tried once more. */
static bool is_worth_asking_again(sf_client *client, const sf_failure *failure)
{
    uint64_t waited_ms = sf_now_ms() - client->waiting_since_ms;
    sf_connection *connection = client->connection;
    /* The batch may have lacked only the memory that a search for substitutes was using. */
    if (failure->cause == SF_CAUSE_SETTING &&
        (connection->claimed <= connection->looked_until || connection->kept_slots > 0)) {
        connection->looked_until = connection->kept_slots = 0;
        connection->was_short = true;
        sf_connection_return(connection, connection->claimed - 1);
        client->started = false;
        return true;
    }
    if (failure->error_class != SF_CLASS_OUTAGE || client->has_asked_again ||
        waited_ms >= client->open.stream.datasets->access.retry_timeout_ms / 2)
        return false;
    sf_client_disconnect(client);
    return client->has_asked_again = true;
}

static void show_wait_stats(sf_client *client)
{
    if (sf_client_is_connected(client))
        client->connection->ring.control->wait_stats = client->wait_stats;
}

void sf_client_note_activity(sf_client *client, sf_activity activity)
{
    sf_wait_stats_switch(&client->wait_stats, activity, sf_now_us());
    show_wait_stats(client);
}

void sf_client_note_batch(sf_client *client, uint64_t samples, uint64_t epoch, uint64_t position)
{
    sf_wait_stats_hand_over(&client->wait_stats, samples, epoch, position, sf_now_us());
    show_wait_stats(client);
    /* The server compares the ranks' epochs when it is woken, which a full ring may put off. */
    uint64_t batches = client->wait_stats.epoch_batches;
    if (client->open.feed.split.world_size > 1 && batches > SF_SETTLING_BATCHES &&
        (batches & (batches - 1)) == 0 && sf_client_is_connected(client))
        sf_ring_doorbell(&client->connection->ring);
}

/* Claim the slot with the next batch. Slots from before the latest START are given back unread. */
static int claim(sf_client *client, uint32_t timeout_ms, sf_slot **slot, sf_failure *failure)
{
    uint64_t now_ms = sf_now_ms();
    if (!client->waiting_since_ms) {
        client->waiting_since_ms = now_ms;
        client->has_asked_again = false;
    }
    do {
        int rc;
        while ((rc = claim_any(client, now_ms + timeout_ms, slot, failure)) == 0 &&
               (*slot)->generation != client->generation)
            sf_connection_return(client->connection, client->connection->claimed - 1);
        if (rc != 0)
            return rc;
        if (!(*slot)->failed) {
            client->waiting_since_ms = 0;
            return adopt_identity(client, failure);
        }
        *failure = *sf_slot_failure(*slot);
    } while (is_worth_asking_again(client, failure));
    return failure->cause < 0 ? failure->cause : SF_CAUSE_SYSTEM;
}

int sf_client_claim(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch, sf_failure *failure)
{
    if (client->epoch_ended || client->point->epoch >= client->open.feed.end_epoch) {
        client->epoch_ended = false;
        return SF_CLIENT_END;
    }
    sf_slot *slot = NULL;
    sf_activity activity = (sf_activity)client->wait_stats.activity;
    sf_client_note_activity(client, SF_ACTIVITY_NETWORK);
    int rc = claim(client, timeout_ms, &slot, failure);
    sf_client_note_activity(client, activity);
    if (rc != 0)
        return conclude(client, rc, failure);
    client->connection->holders++;
    *batch = (sf_borrowed){
        .connection = client->connection,
        .sequence = client->connection->claimed - 1,
        .generation = client->generation,
        .epoch = client->point->epoch,
        .position = client->point->position,
    };
    sf_borrowed_read_slot(batch);
    if (client->reads)
        client->servers_lost = 0;
    if (batch->count > 0 || client->reads)
        return 0;
    sf_client_advance(client, batch);
    sf_borrowed_release(batch);
    return SF_CLIENT_END;
}

void sf_client_advance(sf_client *client, const sf_borrowed *batch)
{
    sf_slot *slot = sf_borrowed_slot(batch);
    sf_resume_point_advance(client->point, order_of(client), slot,
                            sf_slot_cursors(&batch->connection->ring, slot));
    if (slot->cursor_count > 0 || slot->last)
        sf_history_add(&client->history, order_of(client), client->point);
    client->skipped += slot->skipped;
    client->servers_lost = 0;
    client->epoch_ended = slot->last && batch->count > 0;
}

void sf_client_put_back(sf_client *client, const sf_borrowed *batch)
{
    client->connection->claimed--;
    sf_connection_release(batch->connection);
}

int sf_client_reject(sf_client *client, sf_borrowed *batch, sf_failure *failure)
{
    sf_borrowed_release(batch);
    return conclude(client, failure->cause, failure);
}

int sf_client_borrow(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch,
                     sf_failure *failure)
{
    int rc = sf_client_claim(client, timeout_ms, batch, failure);
    if (rc == 0)
        sf_client_advance(client, batch);
    return rc;
}

void sf_borrowed_release(sf_borrowed *batch)
{
    sf_connection_return(batch->connection, batch->sequence);
    sf_connection_release(batch->connection);
}

bool sf_client_has_batch(sf_client *client)
{
    sf_connection *connection = client->connection;
    return connection && client->started && sf_ring_has(&connection->ring, connection->claimed);
}

const char *sf_client_warning(sf_client *client)
{
    if (!client->loss_unreported)
        return client->connection ? sf_ring_next_warning(&client->connection->ring) : NULL;
    client->loss_unreported = false;
    return "the server died; another takes over from the same place";
}

static bool is_at(const sf_client *client, uint64_t epoch, uint64_t position)
{
    return epoch == client->point->epoch && position == client->point->position;
}

int sf_client_seek(sf_client *client, uint64_t epoch, uint64_t position, sf_failure *failure)
{
    if (sf_resume_point_check(order_of(client), epoch, position, failure) < 0)
        return SF_CAUSE_SETTING;
    client->epoch_ended = false;
    client->started &= is_at(client, epoch, position);
    sf_resume_point_move(client->point, order_of(client), epoch, position);
    return 0;
}

void sf_client_go(sf_client *client, const sf_resume_point *point)
{
    client->epoch_ended = false;
    /* Restart even at the same position if the cursors differ. With them, the server may not have
     * to scan the earlier pieces. */
    if (client->started &&
        memcmp(client->point, point, sf_resume_point_bytes(order_of(client))) == 0)
        return;
    client->started = false;
    memcpy(client->point, point, sf_resume_point_bytes(order_of(client)));
}

/* Move to a position and look at the batch there. If the position lies past the epoch's end, the
 * slot is empty and tells the epoch's size, which is put into *size. */
static int find_epoch_size(sf_client *client, uint64_t epoch, uint64_t position,
                           uint32_t timeout_ms, uint64_t *size, sf_failure *failure)
{
    sf_slot *slot = NULL;
    int rc = sf_client_seek(client, epoch, position, failure);
    if (rc < 0 || position == 0)
        return rc;
    rc = conclude(client, claim(client, timeout_ms, &slot, failure), failure);
    if (rc == 0) {
        client->connection->claimed--; /* The slot stays the next one. */
        *size = slot->count == 0 ? slot->end_position : 0;
    }
    return rc;
}

int sf_client_seek_count(sf_client *client, uint64_t epoch, uint64_t samples, uint32_t timeout_ms,
                         sf_failure *failure)
{
    const sf_split *split = &client->open.feed.split;
    uint64_t size = order_of(client)->epoch_size;
    /* Counting makes an index where that is cheap, and then nothing before the position is read. */
    int rc = samples ? sf_client_count(client, timeout_ms, failure) : 0;
    if (rc != 0 && rc != SF_CLIENT_UNCOUNTABLE)
        return rc;
    size = size ? size : client->epoch_samples;
    rc = size ? 0 : find_epoch_size(client, epoch, samples, timeout_ms, &size, failure);
    if (rc != 0 || size == 0)
        return rc;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    if (split->tail == SF_SLICE_DROP && size >= global)
        size -= size % global;
    return sf_client_seek(client, epoch + sf_min(samples / size, SF_MAX_POSITION + 1),
                          samples % size, failure);
}
