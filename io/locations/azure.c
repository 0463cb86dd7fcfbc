#include "io/locations/azure.h"

#include "io/locations/access.h"

#define PUBLIC_SUFFIX "core.windows.net"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

/* A token is good for every account, so it must go to no host but these. */
static const char *const suffixes[] = {PUBLIC_SUFFIX, "core.chinacloudapi.cn",
                                       "core.usgovcloudapi.net", "fabric.microsoft.com"};

/* If `host` is ACCOUNT.SERVICE.SUFFIX up to a slash or its end, returns the suffix. */
static const char *suffix_of(const char *host, const char *service)
{
    const char *rest = host + strspn(host, NAME_LETTERS);
    if (rest == host || !sf_starts_with(rest, service))
        return NULL;
    rest += strlen(service);
    for (size_t i = 0; i < SF_COUNT(suffixes); i++) {
        if (strcspn(rest, "/") == strlen(suffixes[i]) && sf_starts_with(rest, suffixes[i]))
            return suffixes[i];
    }
    return NULL;
}

/* A connection string is "Name=value;Name=value". `name` includes its "=". */
static char *setting(const char *connection, const char *name, const char *otherwise)
{
    const char *value = NULL;
    for (const char *at = connection; *at && !value; at += strcspn(at, ";")) {
        at += strspn(at, "; \t\r\n");
        value = sf_starts_in_any_case(at, name) ? at + strlen(name) : NULL;
    }
    value = value ? value : otherwise;
    value += strspn(value, " \t?");
    return strndup(value, strcspn(value, "; \t\r\n"));
}

static char *default_endpoint(const char *connection, const char *name)
{
    char *suffix = setting(connection, "EndpointSuffix=", PUBLIC_SUFFIX);
    char *endpoint = suffix ? sf_printed("https://%s.blob.%s", name, suffix) : NULL;
    free(suffix);
    return endpoint;
}

int sf_azure_account_read(sf_azure_account *account, sf_failure *failure)
{
    const char *connection = SF_FIRST_SET("AZURE_STORAGE_CONNECTION_STRING");
    *account = (sf_azure_account){
        .name = setting(connection, "AccountName=",
                        SF_FIRST_SET("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")),
        .endpoint = setting(connection, "BlobEndpoint=", ""),
        .key = setting(connection, "AccountKey=",
                       SF_FIRST_SET("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY")),
        .sas =
            setting(connection, "SharedAccessSignature=", SF_FIRST_SET("AZURE_STORAGE_SAS_TOKEN")),
    };
    if (account->name && *account->name && account->endpoint && !*account->endpoint) {
        free(account->endpoint);
        account->endpoint = default_endpoint(connection, account->name);
    }
    if (!account->name || !account->endpoint || !account->key || !account->sas)
        return sf_fail_memory(failure);
    for (char *end = strchr(account->endpoint, 0); end > account->endpoint && end[-1] == '/';)
        *--end = 0;
    sf_url url;
    if (account->name[strspn(account->name, NAME_LETTERS)] ||
        (*account->endpoint &&
         (!sf_url_split(account->endpoint, &url) || strpbrk(account->endpoint, "?#"))))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the account or the endpoint in AZURE_STORAGE_ACCOUNT_NAME or "
                       "AZURE_STORAGE_CONNECTION_STRING is malformed");
    return 0;
}

void sf_azure_account_clear(sf_azure_account *account)
{
    free(account->name);
    free(account->endpoint);
    free(account->key);
    free(account->sas);
    *account = (sf_azure_account){0};
}

size_t sf_azure_root_bytes(const char *url, const char *endpoint)
{
    const char *at = NULL;
    if (sf_url_is_under(url, endpoint))
        at = url + strlen(endpoint);
    else if (sf_starts_with(url, "https://") && suffix_of(url + strlen("https://"), ".blob."))
        at = strchr(url + strlen("https://"), '/');
    size_t container_bytes = at ? strcspn(at + 1, "/?") : 0;
    return container_bytes ? (size_t)(at - url) + 1 + container_bytes : 0;
}

bool sf_azure_query_has(const char *url, const char *name)
{
    for (const char *at = strchr(url, '?'); at; at = strchr(at + 1, '&')) {
        if (sf_starts_with(at + 1, name))
            return true;
    }
    return false;
}

const char *sf_azure_find_signature(const char *lines, const char *url)
{
    for (const char *line = lines; *line; line += strcspn(line, "\n")) {
        line += *line == '\n';
        size_t bytes = strcspn(line, "?");
        if (line[bytes] && strncmp(line, url, bytes) == 0 && strchr("/?", url[bytes]))
            return line + bytes + 1;
    }
    return NULL;
}

/* `host` is ACCOUNT or ACCOUNT.SERVICE.SUFFIX, up to a slash or the end; or NULL for the account of
 * the environment. */
static int find_endpoint(const char *host, const sf_azure_account *own, char **endpoint,
                         sf_failure *failure)
{
    if (!host && !*own->endpoint)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "no account is named; set AZURE_STORAGE_ACCOUNT_NAME, or write "
                       "az://CONTAINER@ACCOUNT/PATH");
    int bytes = host ? (int)strspn(host, NAME_LETTERS) : 0;
    if (!host || (bytes > 0 && strncmp(own->name, host, (size_t)bytes) == 0 && !own->name[bytes])) {
        *endpoint = strdup(own->endpoint);
    } else {
        const char *suffix = suffix_of(host, ".dfs.");
        suffix = suffix ? suffix : suffix_of(host, ".blob.");
        if (!suffix && (bytes == 0 || (host[bytes] && host[bytes] != '/')))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the host is none of Azure Storage's; name another endpoint as "
                           "BlobEndpoint in AZURE_STORAGE_CONNECTION_STRING");
        *endpoint =
            sf_printed("https://%.*s.blob.%s", bytes, host, suffix ? suffix : PUBLIC_SUFFIX);
    }
    return *endpoint ? 0 : sf_fail_memory(failure);
}

int sf_azure_normalize(const char *rest, char **location, sf_failure *failure)
{
    int bytes = (int)strspn(rest, "$" NAME_LETTERS);
    if (bytes == 0 || (rest[bytes] && !strchr("@/", rest[bytes])))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the container's name is malformed; credentials come from the environment");
    if (sf_azure_query_has(rest, "sig="))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a SAS goes into AZURE_STORAGE_SAS_TOKEN, or after an https:// URL");
    sf_azure_account own;
    char *endpoint = NULL;
    int rc = sf_azure_account_read(&own, failure);
    if (rc == 0)
        rc = find_endpoint(rest[bytes] == '@' ? rest + bytes + 1 : NULL, &own, &endpoint, failure);
    const char *slash = strchr(rest, '/');
    char *path = sf_url_encode(slash ? slash + 1 : "", "/*");
    if (rc == 0 && !(path && (*location = sf_printed("%s/%.*s/%s", endpoint, bytes, rest, path))))
        rc = sf_fail_memory(failure);
    free(path);
    free(endpoint);
    sf_azure_account_clear(&own);
    return rc;
}

char *sf_azure_blob_url(const char *url)
{
    const char *host = sf_starts_with(url, "https://") ? url + strlen("https://") : "";
    bool is_blob = suffix_of(host, ".blob.") != NULL;
    const char *path = strchr(host, '/');
    if (!path || (!is_blob && !suffix_of(host, ".dfs.")))
        return NULL;
    const char *service = strchr(host, '.');
    const char *suffix = strchr(service + 1, '.');
    const char *rest = path + 1 + strcspn(path + 1, "/?");
    return sf_printed("%.*s.blob%.*s/%s", (int)(service - url), url, (int)(rest - suffix), suffix,
                      rest + (*rest == '/'));
}
