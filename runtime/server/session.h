/* One client's connection to the server. */
#ifndef SF_RUNTIME_SERVER_SESSION_H
#define SF_RUNTIME_SERVER_SESSION_H

#include "io/requests/pool.h"

/** What the sessions of one server share. */
typedef struct sf_sessions {
    sf_reactor *reactor;
    sf_pool *pool;
    sf_link list;
    sf_link streams; /* that new feeds may join */
    uint32_t streams_opened, consumers_opened;
    uint32_t keep_ms; /* as in sf_stream */
    sf_link listing_jobs;
    /** The last session has ended. */
    void (*emptied)(struct sf_sessions *sessions, bool only_watched);
    /** The only client wants another kind of reactor. Returns whether the server is leaving. */
    bool (*make_way)(struct sf_sessions *sessions);
} sf_sessions;

/** Serve a connection until it ends. Takes over `fd`, and closes it at once if its other end is
 * another user's. */
void sf_session_open(sf_sessions *sessions, int fd);
void sf_sessions_close_all(sf_sessions *sessions);

#endif
