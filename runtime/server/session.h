/* A session is one client's connection to the server. It reads the client's messages, and attaches
 * it to a stream as a consumer. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SESSION_H
#define SF_RUNTIME_SERVER_SESSION_H

#include "io/requests/pool.h"

/** What the sessions of one server share. */
typedef struct sf_sessions {
    sf_reactor *reactor;
    sf_pool *pool;
    sf_link list;
    sf_link streams; /* those that new consumers may join */
    uint32_t streams_opened, consumers_opened;
    uint32_t keep_ms; /* as in sf_stream */
    sf_link listing_jobs;
    /** Called when the last session has ended. `only_watched` means that it only asked about the
     * server. */
    void (*emptied)(struct sf_sessions *sessions, bool only_watched);
    /** Called when the only client wants another kind of reactor. Returns whether the server is
     * leaving. */
    bool (*make_way)(struct sf_sessions *sessions);
} sf_sessions;

/** Serve a connection until it ends. Takes over `fd`, and closes it at once if its other end is
 * another user's. */
void sf_session_open(sf_sessions *sessions, int fd);
/** Close every session, stream and listing job. */
void sf_sessions_close_all(sf_sessions *sessions);

#endif
