#include "io/cloud/listing_urls.h"

#include "io/base/vector.h"
#include "io/locations/hub.h"
#include "io/locations/url.h"

char *sf_bucket_page_query(const sf_page_question *question)
{
    const char *token = question->next;
    char *prefix = sf_url_encode(question->prefix, "");
    char *encoded = sf_url_encode(token ? token : "", "");
    char *query = prefix && encoded
                      ? sf_printed("%s%s%s%sencoding-type=url&list-type=2&prefix=%s",
                                   token ? "continuation-token=" : "", encoded, token ? "&" : "",
                                   question->is_deep ? "" : "delimiter=%2F&", prefix)
                      : NULL;
    free(encoded);
    free(prefix);
    return query;
}

char *sf_azure_page_url(const sf_page_question *question)
{
    char *prefix = sf_url_encode(question->prefix, "");
    char *marker = sf_url_encode(question->next ? question->next : "", "");
    char *url = prefix && marker ? sf_printed("%.*s?restype=container&comp=list%s%s%s%s%s",
                                              (int)strlen(question->root) - 1, question->root,
                                              question->is_deep ? "" : "&delimiter=%2F",
                                              *prefix ? "&prefix=" : "", prefix,
                                              *marker ? "&marker=" : "", marker)
                                 : NULL;
    free(marker);
    free(prefix);
    return url;
}

static char *api_url(const char *root, const sf_hub_file *file, const char *action,
                     const char *folder, const char *query)
{
    return sf_printed("%.*s/api/%s%.*s/%s%s%.*s%s%s?%s", file->endpoint_bytes, root,
                      file->is_model ? "models/" : "", file->repo_bytes, file->repo, action,
                      file->is_bucket ? "" : "/", file->revision_bytes, file->revision,
                      *folder ? "/" : "", folder, query);
}

/* Only the query of a Link header is used, since a mirror may pass on the Hub's own links. */
char *sf_hub_page_url(const sf_page_question *question, const char *hub_endpoint)
{
    sf_hub_file file;
    sf_hub_split(question->root, hub_endpoint, &file);
    const char *slash = strrchr(question->prefix, '/');
    char *path = strndup(question->prefix, slash ? (size_t)(slash - question->prefix) : 0);
    char *folder = path ? sf_url_encode(path, file.is_bucket ? "" : "/") : NULL;
    /* A bucket's path is a mere prefix, so a listing of one level might show only the folder
     * itself.
     */
    bool is_deep = question->is_deep || (file.is_bucket && slash);
    char *query = sf_url_encode(question->next ? question->next
                                : is_deep      ? "recursive=true"
                                               : "recursive=false",
                                "%&=+/:,[]");
    char *url = folder && query ? api_url(question->root, &file, "tree", folder, query) : NULL;
    free(query);
    free(folder);
    free(path);
    return url;
}

char *sf_hub_revision_url(const char *root, const char *hub_endpoint)
{
    sf_hub_file file;
    sf_hub_split(root, hub_endpoint, &file);
    return api_url(root, &file, "revision", "", "expand=sha");
}
