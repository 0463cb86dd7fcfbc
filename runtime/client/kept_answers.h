/* Keeps the Hub's listings, lists and READMEs in the cache folder, so that a loader can be made
 * with HF_HUB_OFFLINE. These functions block on the disk, and a failure only leaves an answer out.
 */
#ifndef SF_RUNTIME_CLIENT_KEPT_ANSWERS_H
#define SF_RUNTIME_CLIENT_KEPT_ANSWERS_H

#include "runtime/ipc/protocol.h"

#include <limits.h>

typedef struct {
    const char *folder;
    char path[PATH_MAX]; /* empty if the answer is not kept */
} sf_kept_answer;

/** Where the answer to a question of this type is kept for `stream`. It is kept only if all remote
 * locations are on the Hub, since others may hold credentials. */
sf_kept_answer sf_kept_answer_of(const sf_stream_spec *stream, sf_message_type type,
                                 const sf_stream_spec *question);

/** Returns whether the answer was found. The caller frees *result. */
bool sf_kept_answer_load(const sf_kept_answer *kept, char **result, size_t *bytes);
void sf_kept_answer_store(const sf_kept_answer *kept, const char *result, size_t bytes);

#endif
