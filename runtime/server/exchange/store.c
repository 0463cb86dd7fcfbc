#include "runtime/server/exchange/store.h"

#include "io/base/vector.h"
#include "runtime/server/exchange/folder.h"

#include <inttypes.h>

enum {
    LOGS = 8,
    SLOTS = 1024,
    MIN_KEPT_MS = 5000, /* so that a burst is read before it is emptied */
    GAP_MS = 10000, /* after which a number's writer is taken to have died before it set the key */
};

typedef struct {
    uint64_t done;      /* the latest number in this slot that needs no more reading */
    uint64_t missing;   /* the latest that was found missing, */
    uint64_t missed_ms; /* and since when */
    uint64_t own;       /* the latest that this writer set, */
    uint64_t own_ms;    /* when it did, */
    size_t own_bytes;   /* and its size, unless it has been emptied or replaced */
} slot;

typedef struct {
    sf_carrier carrier;
    sf_relay *relay;
    sf_sender sender;
    sf_part_buffer request;
    bool lacks_memory; /* for a part of that request */

    uint64_t head;       /* the highest number that is known to be taken; the first is 1 */
    uint64_t oldest_own; /* No earlier number holds a bundle of this writer. */
    uint64_t own_bytes, history_bytes;
    slot slots[SLOTS];
} tcp_store;

static void put(tcp_store *self, const void *data, size_t bytes)
{
    self->lacks_memory |= !sf_part_buffer_add(&self->request, data, bytes);
}

static void put_text(tcp_store *self, const char *text)
{
    put(self, text, strlen(text));
}

/* Slot number SLOTS is the counter. */
static void put_key(tcp_store *self, uint64_t slot_number)
{
    char key[48];
    snprintf(key, sizeof key, "shardfeed/1/%" PRIu64 "/%" PRIu64, self->sender.key % LOGS,
             slot_number);
    put_text(self, key);
}

static bool call(tcp_store *self, sf_part *answer)
{
    sf_part request = {self->request.data, self->request.bytes};
    self->request.bytes = 0;
    return !self->lacks_memory && sf_relay_call(self->relay, request, answer) &&
           sf_relay_take_word(answer, "ok");
}

static bool add_to_head(tcp_store *self, const char *amount)
{
    put_text(self, "add");
    put_key(self, SLOTS);
    put_text(self, amount);
    sf_part answer;
    sf_part sum;
    char text[20] = {0};
    if (!call(self, &answer) || !sf_part_take(&answer, &sum) || sum.bytes >= sizeof text)
        return false;
    memcpy(text, sum.data, sum.bytes);
    uint64_t head = strtoull(text, NULL, 10);
    if (head < self->head || head > INT64_MAX) /* Something else has changed the counter. */
        return false;
    self->head = head;
    return true;
}

static uint64_t oldest_number(const tcp_store *self)
{
    return self->head < SLOTS ? 1 : self->head - SLOTS + 1;
}

/* Without messages, the value is the number alone. */
static bool set_slot(tcp_store *self, uint64_t number, sf_part messages)
{
    sf_part_buffer value = {0};
    self->lacks_memory |= !sf_part_buffer_extend(&value, &number, sizeof number) ||
                          (messages.bytes && !sf_bundle_write(&value, self->sender, messages));
    put_text(self, "set");
    put_key(self, number % SLOTS);
    put(self, value.data, value.bytes);
    sf_part_buffer_free(&value);
    slot *place = &self->slots[number % SLOTS];
    self->own_bytes += messages.bytes - place->own_bytes;
    place->own_bytes = messages.bytes;
    place->own = number;
    place->done = sf_max(place->done, number);
    return call(self, &(sf_part){0});
}

/* A slot that is about to be taken again is left to its next writer. */
static bool empty_oldest(tcp_store *self, uint64_t now_ms)
{
    enum {
        MARGIN = 32
    };
    self->own_bytes = 0;
    self->oldest_own = sf_max(self->oldest_own, oldest_number(self));
    for (slot *place = self->slots; place < self->slots + SLOTS; place++) {
        if (place->own + SLOTS < self->head + MARGIN)
            place->own_bytes = 0;
        self->own_bytes += place->own_bytes;
    }
    for (; self->own_bytes > self->history_bytes && self->oldest_own < self->head;
         self->oldest_own++) {
        const slot *place = &self->slots[self->oldest_own % SLOTS];
        if (place->own_bytes && now_ms < place->own_ms + MIN_KEPT_MS)
            break;
        if (place->own_bytes && !set_slot(self, place->own, (sf_part){0}))
            return false;
    }
    return true;
}

static bool send_bundle(sf_carrier *carrier, sf_part messages, uint64_t now_ms)
{
    tcp_store *self = SF_CONTAINER(carrier, tcp_store, carrier);
    if (!add_to_head(self, "1"))
        return false;
    self->slots[self->head % SLOTS].own_ms = now_ms;
    return set_slot(self, self->head, messages) && empty_oldest(self, now_ms);
}

/* Act on the value that the slot of `number` has. Returns false if the inbox is full. */
static bool deliver(tcp_store *self, uint64_t number, sf_part value, sf_inbox *inbox,
                    uint64_t now_ms)
{
    slot *place = &self->slots[number % SLOTS];
    uint64_t found = 0;
    if (value.bytes >= sizeof found)
        memcpy(&found, value.data, sizeof found);
    if (found < number) {
        if (place->missing != number)
            place->missed_ms = now_ms;
        place->missing = number;
        if (now_ms < place->missed_ms + GAP_MS)
            return true;
    }
    sf_sender sender;
    sf_part messages;
    if (found == number && sf_bundle_find(&value, &sender, &messages) &&
        sender.key == self->sender.key && !inbox->take(inbox, messages))
        return false;
    place->done = number;
    return true;
}

static bool receive_bundles(sf_carrier *carrier, sf_inbox *inbox, uint64_t now_ms)
{
    tcp_store *self = SF_CONTAINER(carrier, tcp_store, carrier);
    if (!add_to_head(self, "0"))
        return false;
    for (uint64_t next = oldest_number(self); next <= self->head;) {
        uint64_t numbers[SF_RELAY_MAX_KEYS];
        size_t count = 0;
        for (; next <= self->head && count < SF_COUNT(numbers); next++) {
            if (self->slots[next % SLOTS].done < next)
                numbers[count++] = next;
        }
        if (count == 0)
            break;
        put_text(self, "get");
        for (size_t i = 0; i < count; i++)
            put_key(self, numbers[i] % SLOTS);
        sf_part values;
        sf_part value;
        if (!call(self, &values))
            return false;
        for (size_t i = 0; i < count && sf_part_take(&values, &value); i++) {
            if (!deliver(self, numbers[i], value, inbox, now_ms))
                return true;
        }
    }
    return true;
}

static void close_tcp_store(sf_carrier *carrier)
{
    tcp_store *self = SF_CONTAINER(carrier, tcp_store, carrier);
    sf_part_buffer_free(&self->request);
    free(self);
}

static sf_carrier *open_tcp_store(sf_relay *relay, uint64_t key, uint32_t machines)
{
    tcp_store *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->carrier = (sf_carrier){send_bundle, receive_bundles, close_tcp_store};
    self->relay = relay;
    self->sender = (sf_sender){key, sf_unique_number()};
    self->history_bytes = sf_carrier_history_bytes(machines);
    return &self->carrier;
}

/* A folder, for as long as the process group has the same FileStore. */
typedef struct {
    sf_carrier carrier;
    sf_relay *relay;
    sf_carrier *folder;
    char *path;
} file_store;

static bool ask_for_store(sf_relay *relay, sf_part *answer)
{
    sf_part_buffer request = {0};
    bool has_answered = sf_part_buffer_add(&request, "open", 4) &&
                        sf_relay_call(relay, (sf_part){request.data, request.bytes}, answer);
    sf_part_buffer_free(&request);
    return has_answered;
}

/* The folder for an answer to "open", which the caller frees, or NULL. */
static char *folder_path(sf_part answer)
{
    sf_part file;
    return sf_relay_take_word(&answer, "file") && sf_part_take(&answer, &file)
               ? sf_printed("%.*s.shardfeed", (int)file.bytes, (const char *)file.data)
               : NULL;
}

static bool send_to_folder(sf_carrier *carrier, sf_part messages, uint64_t now_ms)
{
    sf_carrier *folder = SF_CONTAINER(carrier, file_store, carrier)->folder;
    return folder->send(folder, messages, now_ms);
}

static bool receive_from_folder(sf_carrier *carrier, sf_inbox *inbox, uint64_t now_ms)
{
    file_store *self = SF_CONTAINER(carrier, file_store, carrier);
    sf_part answer;
    char *path = ask_for_store(self->relay, &answer) ? folder_path(answer) : NULL;
    bool is_same = path && strcmp(path, self->path) == 0;
    free(path);
    return is_same && self->folder->receive(self->folder, inbox, now_ms);
}

static void close_file_store(sf_carrier *carrier)
{
    file_store *self = SF_CONTAINER(carrier, file_store, carrier);
    self->folder->close(self->folder);
    free(self->path);
    free(self);
}

sf_carrier *sf_store_open(sf_relay *relay, uint64_t key, uint32_t machines, uint64_t now_ms)
{
    sf_part answer;
    if (!ask_for_store(relay, &answer))
        return NULL;
    if (sf_relay_take_word(&answer, "tcp"))
        return open_tcp_store(relay, key, machines);
    char *path = folder_path(answer);
    file_store *self = path ? malloc(sizeof *self) : NULL;
    sf_carrier *folder = self ? sf_folder_open(path, true, key, machines, now_ms) : NULL;
    if (!folder) {
        free(self);
        free(path);
        return NULL;
    }
    *self =
        (file_store){{send_to_folder, receive_from_folder, close_file_store}, relay, folder, path};
    return &self->carrier;
}
