/* A relay is a socket to a thread of a trainer's Python process, which acts on torch.distributed's
 * store for the server (bindings/python/shardfeed/_feed/relay.py).
 *
 * A request and its answer are each one part, which holds a list of parts:
 *
 *   open            ->  "tcp", or "file" and the path of a FileStore
 *   add KEY AMOUNT  ->  "ok" and the new sum; numbers are decimal
 *   set KEY VALUE   ->  "ok"
 *   get KEY...      ->  "ok" and each key's value, which is empty if the key is missing
 *
 * An empty answer means that the process has no store, or no longer the one of the last "open".
 * One thread at a time may use a relay. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_RELAY_H
#define SF_RUNTIME_SERVER_EXCHANGE_RELAY_H

#include "runtime/server/exchange/bundle.h"

enum {
    SF_RELAY_MAX_KEYS = 64 /* in one "get" */
};

/** The caller sets `fd` and `patience_ms`, and leaves the rest zero. */
typedef struct {
    int fd; /* -1 once the process has gone */
    uint32_t patience_ms;
    sf_part_buffer request, answer;
    size_t sent_bytes;
    bool is_busy; /* with a request that has had no answer yet */
} sf_relay;

/** Send a list of parts, and wait for the answer, which stays valid until the next call. Returns
 * false if the process has gone, or is busy for longer than its patience. A relay that is busy
 * takes requests again once its late answer has come; until then this returns at once. */
bool sf_relay_call(sf_relay *relay, sf_part request, sf_part *answer);

/** Whether the answer starts with this word, which is then taken off it. */
bool sf_relay_take_word(sf_part *answer, const char *word);

/** Close the socket, which ends the trainer's thread. It may be called again. */
void sf_relay_close(sf_relay *relay);

#endif
