#include "runtime/client.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SERVERS_LOST = 20
};

static uint32_t lanes_of(const sf_client *client)
{
    return client->open.stream.order.lanes;
}

static bool lanes_never_end(const sf_client *client)
{
    return client->open.stream.order.epoch_size != 0;
}

static void copy_place(const sf_client *client, sf_place *to, const sf_place *from)
{
    to->epoch = from->epoch;
    to->position = from->position;
    memcpy(to->marks, from->marks, lanes_of(client) * sizeof *to->marks);
}

static void forget_marks(const sf_client *client, sf_place *place)
{
    memset(place->marks, 0, lanes_of(client) * sizeof *place->marks);
}

static void disconnect(sf_client *client)
{
    /* Borrowed batches keep the connection open, but nobody should wait for it any more. */
    const sf_connection *connection = client->connection;
    if (connection && connection->holders > 1 && connection->owner == getpid())
        sf_message_send(connection->fd, SF_MESSAGE_START, &(sf_start){0}, sizeof(sf_start));
    sf_connection_release(client->connection);
    client->connection = NULL;
    client->started = false;
}

int sf_client_connect(sf_client *client, sf_failure *failure)
{
    /* A forked child continues from the same place, on a connection of its own. */
    if (client->connection && client->connection->owner != getpid())
        disconnect(client);
    if (client->connection)
        return 0;
    return sf_connection_open(&client->endpoint, client->program, &client->open,
                              &client->connection, failure);
}

int sf_client_open(sf_client *client, sf_open *open, const char *program, sf_failure *failure)
{
    *client = (sf_client){.open = *open, .program = strdup(program)};
    *open = (sf_open){0};
    client->place.marks = calloc(lanes_of(client), sizeof(sf_mark));
    client->epoch_place.marks = calloc(lanes_of(client), sizeof(sf_mark));
    int rc = client->program && client->place.marks && client->epoch_place.marks
                 ? sf_endpoint_locate(&client->endpoint, NULL, failure)
                 : sf_fail_memory(failure);
    if (rc == 0)
        rc = sf_client_connect(client, failure);
    if (rc < 0)
        sf_client_close(client);
    return rc;
}

void sf_client_close(sf_client *client)
{
    disconnect(client);
    sf_open_free(&client->open);
    free(client->place.marks);
    free(client->epoch_place.marks);
    free(client->program);
}

static int send_start(sf_client *client, sf_failure *failure)
{
    assert(client->connection);
    sf_start *start = malloc(sizeof *start + lanes_of(client) * sizeof(sf_mark));
    if (!start)
        return sf_fail_memory(failure);
    *start = (sf_start){++client->generation, client->place.epoch, client->place.position, 0};
    sf_mark *marks = (void *)(start + 1);
    for (uint32_t turn = 0; turn < lanes_of(client); turn++) {
        if (client->place.marks[turn].samples > 0)
            marks[start->mark_count++] = client->place.marks[turn];
    }
    /* If the server is gone or stuck, the wait for the batch finds out. */
    sf_message_send(client->connection->fd, SF_MESSAGE_START, start,
                    sizeof *start + start->mark_count * sizeof *marks);
    free(start);
    client->started = true;
    return 0;
}

static void move_past(sf_client *client, sf_slot *slot)
{
    sf_place *place = &client->place;
    const sf_mark *marks = sf_slot_marks(&client->connection->ring, slot);
    for (uint32_t i = 0; i < slot->mark_count && i < lanes_of(client); i++) {
        if (marks[i].turn < lanes_of(client))
            place->marks[marks[i].turn] = marks[i];
    }
    place->position = slot->end_position;
    client->servers_lost = 0;
    if (!slot->last)
        return;
    place->epoch++;
    place->position = 0;
    if (lanes_never_end(client))
        copy_place(client, &client->epoch_place, place);
    else
        forget_marks(client, place);
}

/* A new server pins the shards anew, so only the client can tell that they have changed. After an
 * error the user may have mended one, which is fine for an epoch that starts from nothing. */
static int check_edition(sf_client *client, sf_failure *failure)
{
    uint64_t edition = atomic_load(&client->connection->ring.control->edition);
    bool afresh = client->failed && client->place.position == 0 &&
                  (!lanes_never_end(client) || client->place.epoch == 0);
    if (client->edition && edition != client->edition && !afresh)
        return sf_fail(failure, SF_CAUSE_SOURCE,
                       "%s%s: changed during the run: a size, ETag or modification time is new",
                       sf_url_redact(client->open.stream.locations[0]).text,
                       client->open.stream.shards > 1 ? " or a later shard" : "");
    client->edition = edition;
    client->failed = false;
    return 0;
}

static int borrow(sf_client *client, sf_slot *slot, sf_borrowed *batch, sf_failure *failure)
{
    sf_connection *connection = client->connection;
    *batch = (sf_borrowed){.connection = connection, .sequence = connection->claimed - 1};
    connection->holders++;
    sf_unpacked *unpacked = &batch->unpacked;
    uint32_t count = (uint32_t)sf_min(slot->count, connection->ring.batch_size);
    int rc = sf_unpack(unpacked, &connection->arena, sf_slot_descriptors(slot), count, failure);
    if (rc == SF_CAUSE_DATA) {
        const sf_descriptor *place = &unpacked->samples[unpacked->sample_count].descriptor;
        const char *shard =
            client->open.stream.locations[place->shard % client->open.stream.shards];
        sf_failure_prefix(failure, "%s, at byte %" PRIu64, sf_url_redact(shard).text,
                          place->shard_offset);
    }
    if (rc == 0)
        move_past(client, slot);
    if (rc == 0 && count > 0) {
        client->epoch_ended = slot->last;
        return 0;
    }
    sf_borrowed_release(batch);
    return rc < 0 ? rc : SF_CLIENT_END;
}

void sf_borrowed_release(sf_borrowed *batch)
{
    sf_unpacked_free(&batch->unpacked);
    sf_connection_return(batch->connection, batch->sequence);
    sf_connection_release(batch->connection);
}

static int claim(sf_client *client, uint64_t deadline_ms, sf_slot **slot, sf_failure *failure)
{
    for (;;) {
        int rc = sf_client_connect(client, failure);
        if (rc == 0 && !client->started)
            rc = send_start(client, failure);
        if (rc == 0)
            rc = sf_connection_claim(client->connection, deadline_ms, slot, failure);
        if (rc == SF_CLAIM_SERVER_GONE) {
            disconnect(client);
            client->loss_unreported = true;
            if (++client->servers_lost < MOST_SERVERS_LOST)
                continue;
            client->servers_lost = 0;
            return sf_fail(failure, SF_CAUSE_SYSTEM,
                           "the server died %d times without delivering a batch; "
                           "if the system kills it for memory, lower the memory setting",
                           MOST_SERVERS_LOST);
        }
        if (rc != 0)
            return rc < 0 ? rc : SF_CLIENT_TIMEOUT;
        if ((*slot)->generation == client->generation)
            return 0;
        sf_connection_return(client->connection, client->connection->claimed - 1);
    }
}

int sf_client_next(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch, sf_failure *failure)
{
    if (client->epoch_ended || client->place.epoch >= client->open.feed.end_epoch) {
        client->epoch_ended = false;
        return SF_CLIENT_END;
    }
    sf_slot *slot = NULL;
    int rc = claim(client, sf_now_ms() + timeout_ms, &slot, failure);
    if (rc == 0 && slot->failed) {
        *failure = *sf_slot_failure(slot);
        rc = failure->cause < 0 ? failure->cause : SF_CAUSE_SYSTEM;
    } else if (rc == 0 && (rc = check_edition(client, failure)) == 0) {
        rc = borrow(client, slot, batch, failure);
    }
    if (rc < 0) {
        client->failed = true;
        disconnect(client);
    }
    return rc;
}

const char *sf_client_warning(sf_client *client)
{
    if (!client->loss_unreported)
        return client->connection ? sf_ring_next_warning(&client->connection->ring) : NULL;
    client->loss_unreported = false;
    return "the server died; another takes over from the same place";
}

static bool is_before(uint64_t epoch, uint64_t position, const sf_place *place)
{
    return epoch < place->epoch || (epoch == place->epoch && position < place->position);
}

int sf_client_seek(sf_client *client, uint64_t epoch, uint64_t position, sf_failure *failure)
{
    sf_place *place = &client->place;
    if (sf_place_check(&client->open.stream.order, epoch, position, failure) < 0)
        return SF_CAUSE_SETTING;
    client->epoch_ended = false;
    if (epoch == place->epoch && position == place->position)
        return 0;

    /* Marks hold for every later place in the same lanes. */
    if (!lanes_never_end(client)) {
        if (epoch != place->epoch || position < place->position)
            forget_marks(client, place);
    } else if (is_before(epoch, position, place)) {
        if (is_before(epoch, position, &client->epoch_place)) {
            client->epoch_place.epoch = 0;
            forget_marks(client, &client->epoch_place);
        }
        copy_place(client, place, &client->epoch_place);
    }
    place->epoch = epoch;
    place->position = position;
    client->started = false;
    return 0;
}
