/* A client's connection to one server: its socket, ring and arena. Borrowed batches keep it alive,
 * so their bytes outlast both the feed and the server. One thread at a time may use it. */
#ifndef SF_RUNTIME_CLIENT_CONNECTION_H
#define SF_RUNTIME_CLIENT_CONNECTION_H

#include "io/reactor/reactor.h"
#include "runtime/ipc/endpoint.h"
#include "runtime/ipc/protocol.h"

typedef struct {
    _Atomic uint32_t holders; /* the client, each borrowed batch and each loan */
    pid_t owner;              /* A forked child must leave the connection to this process. */
    int fd;
    int64_t server_pid;
    sf_reactor_kind reactor;
    sf_ring ring;
    int arena_fd; /* This and `arena` are set from the first batch on. */
    sf_mapping arena;

    uint64_t loan_bytes[SF_RING_LOANS];
    bool count_asked;
    uint64_t claimed;        /* slots taken from the ring */
    uint64_t looked_until;   /* slots that were asked for before their turn end here */
    uint64_t returned_until; /* all slots before it have been given back */
    uint64_t kept_slots;     /* so many of those are not released yet, and stay readable */
    bool was_short;          /* The server has run short of memory, so no slots are kept. */
    bool *returned;          /* by slot, for those that were given back out of order */

    uint32_t patience_ms; /* after which a server that does not answer is an error */
    uint64_t heartbeat, silent_ms, checked_ms;
    uint64_t waiting_since_ms; /* or 0 */
} sf_connection;

/** Connect, and start `program` as the server if none answers. Returns 0, with the caller as the
 * one holder, or a negative cause. */
int sf_connection_open(const sf_endpoint *endpoint, const char *program,
                       const sf_open_request *open, sf_connection **out, sf_failure *failure);
/** Drop one holder. The last one closes the connection. `connection` may be NULL. */
void sf_connection_release(sf_connection *connection);

/** Takes over the socket of a RELAY message. It is called on the thread that connects. */
typedef void sf_relay_handler(int fd);
/** Set this process's handler, before any connection opens. Without one, such sockets are closed.
 */
void sf_connection_set_relay_handler(sf_relay_handler *handler);

/** Called each second of a wait, with a warning or NULL. Returns whether to go on waiting. */
typedef bool sf_wait_callback(const char *warning);

/** A LIST or FETCH message. */
typedef struct {
    sf_message_type type;
    const sf_open_request *open;
    const char *program;
    sf_wait_callback *on_wait; /* may be NULL */
} sf_question;

/** Send the question on a new connection, and wait for the answer. Returns 0, with a *result that
 * the caller frees, or a negative cause. */
int sf_connection_ask(const sf_question *question, char **result, size_t *bytes,
                      sf_failure *failure);

/** Ask a running server for its status as JSON, which the caller frees. Returns 0,
 * SF_ENDPOINT_SILENT if no server listens, or a negative cause. */
int sf_connection_watch(const sf_endpoint *endpoint, char **status, size_t *bytes,
                        sf_failure *failure);

enum {
    SF_CLAIM_TIMEOUT = 1,
    SF_CLAIM_SERVER_GONE
};

/** Wait until the server has announced a result. Returns as sf_connection_claim() does. */
int sf_connection_await(sf_connection *connection, sf_announcement kind, uint64_t deadline_ms,
                        sf_failure *failure);

/** Take the next slot, waiting until deadline_ms or a signal. Returns 0, SF_CLAIM_TIMEOUT,
 * SF_CLAIM_SERVER_GONE or a negative cause. The slot's number is connection->claimed - 1. */
int sf_connection_claim(sf_connection *connection, uint64_t deadline_ms, sf_slot **slot,
                        sf_failure *failure);
/** Wait until a later slot is published, without taking it. Returns as sf_connection_claim() does,
 * but leaves the report of a failure to the slot that is due. */
int sf_connection_look_at(sf_connection *connection, uint64_t sequence, uint64_t deadline_ms);
/** Give a claimed slot back, in any order. The server reuses a slot's memory only after all earlier
 * slots are back too. */
void sf_connection_return(sf_connection *connection, uint64_t sequence);
/** Keep the latest so many slots readable after they are given back. */
void sf_connection_keep(sf_connection *connection, uint64_t slots);

#endif
