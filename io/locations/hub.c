#include "io/locations/hub.h"

#include "io/locations/url.h"

#include <stdio.h>
#include <stdlib.h>

char *sf_hub_endpoint(void)
{
    const char *given = getenv("HF_ENDPOINT");
    const char *endpoint = given && *given ? given : SF_HUB_PUBLIC;
    size_t bytes = strlen(endpoint);
    while (bytes > 0 && endpoint[bytes - 1] == '/')
        bytes--;
    if (bytes == strlen(SF_HUB_SHORT) && sf_starts_with(endpoint, SF_HUB_SHORT))
        return strdup(SF_HUB_PUBLIC);
    return strndup(endpoint, bytes);
}

/* Returns the end of the repository's kind, owner and name. Old repositories have no owner. */
static const char *skip_repo(const char *repo, bool *is_model)
{
    *is_model = !sf_starts_with(repo, "datasets/") && !sf_starts_with(repo, "spaces/") &&
                !sf_starts_with(repo, "buckets/");
    const char *at = *is_model ? repo : strchr(repo, '/') + 1;
    at += strcspn(at, "/@");
    if (*at == '/' && !sf_starts_with(at, "/resolve/"))
        at += 1 + strcspn(at + 1, "/@");
    return at;
}

bool sf_hub_split(const char *url, const char *endpoint, sf_hub_file *file)
{
    if (!sf_url_is_under(url, endpoint))
        endpoint = SF_HUB_PUBLIC;
    if (!sf_url_is_under(url, endpoint))
        return false;
    file->endpoint_bytes = (int)strlen(endpoint);
    file->repo = url + file->endpoint_bytes + 1;
    const char *at = skip_repo(file->repo, &file->is_model);
    if (!sf_starts_with(at, "/resolve/"))
        return false;
    file->repo_bytes = (int)(at - file->repo);
    file->revision = at + strlen("/resolve/");
    file->is_bucket = sf_starts_with(file->repo, "buckets/");
    file->revision_bytes = file->is_bucket ? 0 : (int)strcspn(file->revision, "/?");
    file->path = file->revision + file->revision_bytes + !file->is_bucket;
    return (file->is_bucket || file->revision_bytes > 0) && file->path[-1] == '/';
}

bool sf_hub_is_commit(const char *text, size_t bytes)
{
    return bytes == 40 && strspn(text, "0123456789abcdef") >= bytes;
}

/* The Hub's own refs have slashes. Any other revision writes them as %2F. */
static size_t revision_bytes(const char *text)
{
    size_t bytes = sf_starts_with(text, "refs/pr/")        ? strlen("refs/pr/")
                   : sf_starts_with(text, "refs/convert/") ? strlen("refs/convert/")
                                                           : 0;
    return bytes + strcspn(text + bytes, "/");
}

int sf_hub_normalize(const char *rest, char **location, sf_failure *failure)
{
    bool is_model;
    if (sf_starts_with(rest, "models/"))
        rest += strlen("models/");
    const char *repo_end = skip_repo(rest, &is_model);
    size_t bytes = *repo_end == '@' ? revision_bytes(repo_end + 1) : 0;
    const char *path = *repo_end == '@' ? repo_end + 1 + bytes : repo_end;
    bool is_bucket = sf_starts_with(rest, "buckets/");
    if (is_bucket && (*repo_end == '@' || repo_end[-1] == '/'))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the form is hf://buckets/OWNER/NAME/PATH; a bucket has no revisions");
    if (repo_end == rest || repo_end[-1] == '/' || (*repo_end == '@' && bytes == 0))
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the form is hf://datasets/OWNER/NAME/PATH, with an optional @REVISION after NAME");
    char *given = bytes ? strndup(repo_end + 1, bytes) : strdup(is_bucket ? "" : "main");
    char *parts[] = {sf_hub_endpoint(), given ? sf_url_encode(given, "%") : NULL,
                     sf_url_encode(path + (*path == '/'), "/*")};
    char *out = NULL;
    int rc = 0;
    if (!parts[0] || !parts[1] || !parts[2] ||
        asprintf(&out, "%s/%.*s/resolve/%s%s%s", parts[0], (int)(repo_end - rest), rest, parts[1],
                 is_bucket ? "" : "/", parts[2]) < 0) {
        rc = sf_fail_memory(failure);
    } else if (sf_url_scheme(out) != SF_SCHEME_HTTP) {
        rc = sf_fail(failure, SF_CAUSE_SETTING,
                     "the repository's name is malformed, or HF_ENDPOINT is no http or https URL");
        free(out);
    } else {
        *location = out;
    }
    for (size_t i = 0; i < SF_COUNT(parts); i++)
        free(parts[i]);
    free(given);
    return rc;
}
