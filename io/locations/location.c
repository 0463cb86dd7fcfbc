#include "io/locations/location.h"

#include "io/base/vector.h"
#include "io/locations/azure.h"
#include "io/locations/hub.h"
#include "io/locations/url.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns NULL unless the URL is another spelling of one of a store's. */
static char *usual_spelling(const char *url)
{
    return sf_url_is_under(url, SF_HUB_SHORT)
               ? sf_printed(SF_HUB_PUBLIC "%s", url + strlen(SF_HUB_SHORT))
               : sf_azure_blob_url(url);
}

static int normalize_http(const char *text, char **location, sf_failure *failure)
{
    char *out = malloc(3 * strlen(text) + 1);
    if (!out)
        return sf_fail_memory(failure);
    char *at = out;
    bool control = false;
    for (; *text && *text != '#'; text++) {
        control |= (uint8_t)*text < ' ';
        at += sprintf(at, sf_url_needs_escape(*text) ? "%%%02X" : "%c", (uint8_t)*text);
    }
    *at = 0;
    sf_url url;
    if (control || !sf_url_split(out, &url)) {
        free(out);
        return sf_fail(failure, SF_CAUSE_SETTING, "not a valid URL: %s",
                       control ? "it holds a control character" : "its host or port is malformed");
    }
    char *usual = usual_spelling(out);
    *location = usual ? usual : out;
    if (usual)
        free(out);
    return 0;
}

char *sf_path_expand_home(const char *path)
{
    if (*path != '~')
        return strdup(path);
    const char *rest = path + strcspn(path, "/");
    char user[256];
    snprintf(user, sizeof user, "%.*s", (int)(rest - path - 1), path + 1);
    const char *home = *user ? NULL : getenv("HOME");
    struct passwd entry;
    struct passwd *found = NULL;
    char texts[4096];
    if (*user)
        getpwnam_r(user, &entry, texts, sizeof texts, &found);
    else if (!home || !*home)
        getpwuid_r(getuid(), &entry, texts, sizeof texts, &found);
    home = found ? found->pw_dir : home;
    return home && *home ? sf_printed("%s%s", home, rest) : strdup(path);
}

int sf_path_absolute(const char *path, char **location, sf_failure *failure)
{
    char *expanded = sf_path_expand_home(path);
    if (!expanded)
        return sf_fail_memory(failure);
    if (*expanded == '/') {
        *location = expanded;
        return 0;
    }
    char *folder = getcwd(NULL, 0);
    int rc = folder ? 0 : sf_fail_errno(failure, errno, "find the working directory");
    if (folder && !(*location = sf_printed("%s/%s", folder, expanded)))
        rc = sf_fail_memory(failure);
    free(folder);
    free(expanded);
    return rc;
}

static int normalize_file_url(const char *rest, char **location, sf_failure *failure)
{
    if (sf_starts_in_any_case(rest, "//localhost/"))
        rest += strlen("//localhost");
    else if (strncmp(rest, "///", 3) == 0)
        rest += 2;
    else if (strncmp(rest, "//", 2) == 0)
        return sf_fail(failure, SF_CAUSE_SETTING, "a file URL is file:///path, with no host");
    char *path = strdup(rest);
    if (!path)
        return sf_fail_memory(failure);
    sf_url_decode(path);
    int rc = sf_path_absolute(path, location, failure);
    free(path);
    return rc;
}

static int normalize_bucket(const char *scheme, const char *rest, char **location,
                            sf_failure *failure)
{
    if (sf_starts_with(rest, "arn:"))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "an ARN cannot name a bucket here; for an access point, use its alias");
    char *out = sf_printed("%s://%s%s", scheme, rest, strchr(rest, '/') ? "" : "/");
    if (!out)
        return sf_fail_memory(failure);
    if (!sf_url_has_bucket(out)) {
        free(out);
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the bucket's name is malformed; credentials come from the environment");
    }
    *location = out;
    return 0;
}

/* `names` are schemes in lower case, each between spaces. */
static bool has_scheme_of(const char *text, const char *names)
{
    char own[16];
    int bytes = (int)strcspn(text, ": ");
    return sf_starts_with(text + bytes, "://") &&
           snprintf(own, sizeof own, " %.*s ", bytes, text) < (int)sizeof own &&
           strcasestr(names, own);
}

bool sf_url_has_scheme(const char *text)
{
    return sf_starts_in_any_case(text, "http:") || sf_starts_in_any_case(text, "https:") ||
           sf_starts_in_any_case(text, "file:") || sf_starts_in_any_case(text, "pipe:") ||
           sf_starts_with(text + strcspn(text, ":/"), "://");
}

int sf_url_normalize(const char *text, char **location, sf_failure *failure)
{
    if (!*text)
        return sf_fail(failure, SF_CAUSE_SETTING, "a shard's URL is empty");
    int rc;
    if (isspace((uint8_t)*text) && sf_url_has_scheme(text + strspn(text, " \t\r\n")))
        return sf_fail(failure, SF_CAUSE_SETTING, "a shard's URL starts with white space");
    if (!sf_url_has_scheme(text))
        rc = sf_path_absolute(text, location, failure);
    else if (sf_starts_in_any_case(text, "http:") || sf_starts_in_any_case(text, "https:"))
        rc = normalize_http(text, location, failure);
    else if (sf_starts_in_any_case(text, "file:"))
        rc = normalize_file_url(text + strlen("file:"), location, failure);
    else if (has_scheme_of(text, " s3 s3a "))
        rc = normalize_bucket("s3", strchr(text, '/') + 2, location, failure);
    else if (has_scheme_of(text, " gs gcs "))
        rc = normalize_bucket("gs", strchr(text, '/') + 2, location, failure);
    else if (has_scheme_of(text, " az abfs abfss "))
        rc = sf_azure_normalize(strchr(text, '/') + 2, location, failure);
    else if (sf_starts_in_any_case(text, "hf://"))
        rc = sf_hub_normalize(text + strlen("hf://"), location, failure);
    else if (sf_url_is_pipe(text))
        rc = (*location = strdup(text)) ? 0 : sf_fail_memory(failure);
    else
        rc = sf_fail(failure, SF_CAUSE_SETTING,
                     "unsupported URL scheme; use http://, https://, hf://, s3://, gs://, az://, "
                     "file://, pipe: or a path");
    if (rc < 0)
        sf_failure_prefix(failure, "%s",
                          sf_starts_in_any_case(text, "pipe:") ? "pipe:"
                                                               : sf_url_redact(text).text);
    return rc;
}
