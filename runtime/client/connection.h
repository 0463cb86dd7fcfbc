/* A client's connection to one server: its socket, ring and arena. Borrowed batches keep it alive,
 * so their bytes outlast both the feed and the server. */
#ifndef SF_RUNTIME_CLIENT_CONNECTION_H
#define SF_RUNTIME_CLIENT_CONNECTION_H

#include "io/reactor/reactor.h"
#include "runtime/ipc/endpoint.h"
#include "runtime/ipc/protocol.h"

typedef struct {
    uint32_t holders;
    pid_t owner; /* a forked child must leave the connection to its parent */
    int fd;
    int64_t server_pid;
    sf_reactor_kind reactor;
    sf_ring ring;
    int arena_fd; /* both from the first batch on */
    sf_mapping arena;

    bool count_asked;
    uint64_t claimed;        /* slots taken from the ring */
    uint64_t looked_until;   /* slots that were asked for before their turn end here */
    uint64_t returned_until; /* all slots before it have been given back */
    uint64_t kept_slots;     /* so many of those are not released yet, and stay readable */
    bool was_short;          /* of memory, so it keeps none */
    bool *returned;          /* by slot: given back, but after one that is not */

    uint32_t patience_ms; /* with a server that does not answer */
    uint64_t heartbeat, silent_ms, checked_ms;
    uint64_t waiting_since_ms; /* or 0 */
} sf_connection;

/** Connect, starting `program` as the server if none answers. The caller is the one holder. */
int sf_connection_open(const sf_endpoint *endpoint, const char *program,
                       const sf_open_request *open, sf_connection **out, sf_failure *failure);
void sf_connection_release(sf_connection *connection);

/** Called each second of a wait, with a warning or NULL. Returns whether to go on waiting. */
typedef bool sf_wait_callback(const char *warning);

/** A LIST or FETCH message. */
typedef struct {
    sf_message_type type;
    const sf_open_request *open;
    const char *program;
    sf_wait_callback *attend; /* may be NULL */
} sf_question;

/** Ask on a connection of its own, and wait. The caller frees *finding. */
int sf_connection_ask(const sf_question *question, char **result, size_t *bytes,
                      sf_failure *failure);

/** Ask a running server for its overview, which the caller frees. Returns SF_ENDPOINT_SILENT if
 * there is none. */
int sf_connection_watch(const sf_endpoint *endpoint, char **overview, size_t *bytes,
                        sf_failure *failure);

enum {
    SF_CLAIM_TIMEOUT = 1,
    SF_CLAIM_SERVER_GONE
};

/** Wait until the ring has the news. Returns as sf_connection_claim() does. */
int sf_connection_await(sf_connection *connection, sf_announcement news, uint64_t deadline_ms,
                        sf_failure *failure);

/** Take the next slot, waiting until deadline_ms or a signal. Returns 0, one of the above or a
 * negative cause. The slot's number is connection->claimed - 1. */
int sf_connection_claim(sf_connection *connection, uint64_t deadline_ms, sf_slot **slot,
                        sf_failure *failure);
/** Wait until a later slot is published, without taking it. Returns as sf_connection_claim() does,
 * but leaves the report of a failure to the slot that is due. */
int sf_connection_look_at(sf_connection *connection, uint64_t sequence, uint64_t deadline_ms);
/** Give a claimed slot back. Any order will do. */
void sf_connection_return(sf_connection *connection, uint64_t sequence);
/** Set kept_slots. */
void sf_connection_keep(sf_connection *connection, uint64_t slots);

#endif
