/* Turns a dataset's URLs into its shards, in three steps: patterns are expanded, then lists, and
 * then globs and folders. Only the first step can give a pipe, so no file can make the server run a
 * command. */
#ifndef SF_RUNTIME_CLIENT_RESOLVE_H
#define SF_RUNTIME_CLIENT_RESOLVE_H

#include "runtime/client/draft.h"

/** The settings that say which shards a dataset has. */
typedef struct {
    const char *const *urls;
    size_t url_count;
    const char *index;          /* a pattern, or NULL */
    const char *config, *split; /* each may be NULL */
} sf_dataset_origin;

/** Append the shards that `origin` stands for to the draft. Fill in the dataset's count of shards,
 * its index files and its credentials. It blocks while remote lists and listings are read. Returns
 * 0 or a negative cause. */
int sf_resolve_dataset(sf_draft *draft, const sf_dataset_origin *origin, sf_dataset_spec *dataset,
                       sf_failure *failure);

#endif
