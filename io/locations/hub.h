/* How the Hugging Face Hub names its files. An hf:// URL becomes a resolve URL at once:
 * ENDPOINT/[datasets/]OWNER/NAME/resolve/REVISION/PATH, or
 * ENDPOINT/buckets/OWNER/NAME/resolve/PATH. */
#ifndef SF_IO_LOCATIONS_HUB_H
#define SF_IO_LOCATIONS_HUB_H

#include "io/base/base.h"
#include "io/base/failure.h"

#define SF_HUB_PUBLIC "https://huggingface.co"
#define SF_HUB_SHORT "https://hf.co" /* redirects to SF_HUB_PUBLIC */

/** Parts of a resolve URL, which are percent-encoded. The pointers point into the URL. */
typedef struct {
    int endpoint_bytes;
    bool is_model;    /* otherwise `repo` starts with its kind, as in "datasets/" */
    bool is_bucket;   /* it has no revisions, so revision_bytes is 0 */
    const char *repo; /* up to "/resolve/" */
    int repo_bytes;
    const char *revision;
    int revision_bytes;
    const char *path;
} sf_hub_file;

/** HF_ENDPOINT or the public Hub, without a trailing slash. The caller frees it. Returns NULL if
 * memory is short. */
char *sf_hub_endpoint(void);

/** Returns false unless `url` is a resolve URL of `endpoint` or of the public Hub. */
bool sf_hub_split(const char *url, const char *endpoint, sf_hub_file *file);

/** Whether the first `bytes` of a text are a commit's hash. */
bool sf_hub_is_commit(const char *text, size_t bytes);

/** Turn what follows "hf://" into a resolve URL, which the caller frees. Returns 0 or a negative
 * cause. */
int sf_hub_normalize(const char *rest, char **location, sf_failure *failure);

#endif
