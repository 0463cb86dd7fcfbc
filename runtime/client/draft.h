/* An OPEN request while it is being put together, and the memory that its members point into. */
#ifndef SF_RUNTIME_CLIENT_DRAFT_H
#define SF_RUNTIME_CLIENT_DRAFT_H

#include "io/base/vector.h"
#include "io/cloud/accounts.h"
#include "runtime/ipc/protocol.h"

/** Answers LIST and FETCH requests: through the server, or for some commands by their own I/O. */
typedef struct sf_resolver {
    /** Blocks. Returns 0 with a *result that the caller frees, or a negative cause. */
    int (*ask)(struct sf_resolver *self, sf_message_type type, const sf_open_request *question,
               char **result, size_t *bytes, sf_failure *failure);
} sf_resolver;

typedef struct {
    sf_stream_spec stream;
    sf_dataset_spec *datasets;
    sf_shard_list shards;
    sf_feed_spec feed;
    sf_resolver *resolver; /* NULL if settings are only being checked, without I/O */
    sf_key_commands key_commands;
    sf_strings owned; /* blocks from malloc, which are freed with the draft */
} sf_draft;

/** Returns zeroed memory that lasts as long as the draft, or NULL if memory is short. */
static inline void *sf_draft_allocate(sf_draft *draft, size_t count, size_t item_bytes)
{
    void *block = calloc(sf_max(count, 1), item_bytes);
    return sf_strings_adopt(&draft->owned, block) ? block : NULL;
}

#endif
