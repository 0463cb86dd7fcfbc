/* Decides which clients share a stream or a listing.
 *
 * They must have the same key: the settings of sf_stream_spec, the credentials, the working
 * directory of commands, and the variables that a command names or that choose an account.
 *
 * The rest of the environment and the cache folder are a client's context. A script may read any
 * variable, so clients with different contexts share only if they are different processes of one
 * job. Those read the same dataset by definition. */
#ifndef SF_RUNTIME_SERVER_STREAM_SHARING_H
#define SF_RUNTIME_SERVER_STREAM_SHARING_H

#include "runtime/ipc/protocol.h"

/** A client's request, with the hashes that are compared. */
typedef struct {
    const sf_open_request *open;
    uint64_t variables; /* a hash of the variables that belong to the key */
    uint64_t context;
} sf_stream_key;

/** The clients that have joined a stream or a listing. All zero is empty. */
typedef struct {
    sf_stream_key first;
    struct sf_sharer {
        uint64_t process, context;
    } *members; /* the processes of the first client's job */
    size_t count, capacity;
} sf_sharers;

/** The key borrows `open`. */
sf_stream_key sf_stream_key_of(const sf_open_request *open);

/** Start with the client that made `open`, which must outlive `sharers`.
 * Returns false if memory is short. */
bool sf_sharers_init(sf_sharers *sharers, const sf_open_request *open);
/** Whether a client with this key may join. */
bool sf_sharers_accept(const sf_sharers *sharers, const sf_stream_key *key);
/** Record a client that was accepted. Returns false if memory is short. */
bool sf_sharers_add(sf_sharers *sharers, const sf_stream_key *key);
void sf_sharers_free(sf_sharers *sharers);

#endif
