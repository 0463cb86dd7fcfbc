#include "io/locations/url.h"

#include "io/formats/sniff.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_HOST_BYTES = 255
};

const char *sf_url_skip_user(const char *at)
{
    const char *sign = memrchr(at, '@', strcspn(at, "/?#"));
    return sign ? sign + 1 : at;
}

static bool split_port(sf_url *url)
{
    const char *end = url->authority + url->authority_bytes;
    const char *colon = memrchr(url->authority, ':', url->authority_bytes);
    url->host_bytes = url->authority_bytes;
    url->port = url->secure ? 443 : 80;
    if (!colon || end[-1] == ']')
        return true;
    char *stop;
    unsigned long port = strtoul(colon + 1, &stop, 10);
    url->host_bytes = (size_t)(colon - url->authority);
    url->port = (uint16_t)port;
    return isdigit((uint8_t)colon[1]) && stop == end && port > 0 && port <= UINT16_MAX;
}

bool sf_url_split(const char *text, sf_url *url)
{
    url->secure = sf_starts_in_any_case(text, "https://");
    if (!url->secure && !sf_starts_in_any_case(text, "http://"))
        return false;
    for (const char *c = text; *c; c++) {
        if (sf_url_needs_escape(*c))
            return false;
    }
    const char *start = text + strlen(url->secure ? "https://" : "http://");
    url->authority = sf_url_skip_user(start);
    url->has_user = url->authority != start;
    url->authority_bytes = strcspn(url->authority, "/?#");
    url->path = url->authority + url->authority_bytes;
    if (!split_port(url) || url->host_bytes == 0 || url->host_bytes > MAX_HOST_BYTES)
        return false;
    snprintf(url->origin, sizeof url->origin, "%s://%.*s:%u", url->secure ? "https" : "http",
             (int)url->host_bytes, url->authority, url->port);
    for (char *c = url->origin; *c; c++)
        *c = (char)tolower((uint8_t)*c);
    return true;
}

bool sf_url_has_bucket(const char *text)
{
    if (!sf_url_is_in_bucket(text))
        return false;
    const char *end = text + SF_BUCKET_AT;
    while (isalnum((uint8_t)*end) || (*end && strchr("-._", *end)))
        end++;
    return end > text + SF_BUCKET_AT && *end == '/';
}

sf_scheme sf_url_scheme(const char *location)
{
    sf_url url;
    if (sf_url_is_file(location))
        return SF_SCHEME_FILE;
    if (sf_url_is_pipe(location))
        return SF_SCHEME_PIPE;
    if (sf_url_has_bucket(location))
        return sf_url_is_s3(location) ? SF_SCHEME_S3 : SF_SCHEME_GS;
    return sf_url_split(location, &url) ? SF_SCHEME_HTTP : SF_SCHEME_NONE;
}

const char *sf_url_key(const char *location)
{
    return strchr(location + SF_BUCKET_AT, '/') + 1;
}

bool sf_url_same_host(const char *a, const char *b)
{
    sf_url first;
    sf_url second;
    if (sf_url_has_bucket(a))
        return strncmp(a, b, (size_t)(sf_url_key(a) - a)) == 0;
    return sf_url_split(a, &first) && sf_url_split(b, &second) &&
           strcmp(first.origin, second.origin) == 0;
}

char *sf_url_encode(const char *text, const char *kept)
{
    char *out = malloc(3 * strlen(text) + 1);
    if (!out)
        return NULL;
    char *at = out;
    for (; *text; text++) {
        bool stays = (!sf_url_needs_escape(*text) && isalnum((uint8_t)*text)) ||
                     strchr("-._~", *text) || strchr(kept, *text);
        at += sprintf(at, stays ? "%c" : "%%%02X", (uint8_t)*text);
    }
    *at = 0;
    return out;
}

void sf_url_decode(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (*text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]) &&
            strncmp(text, "%00", 3) != 0) {
            *out++ = (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = 0;
}

static int name_bytes(const char *text, const char *others)
{
    int bytes = 0;
    while (isalnum((uint8_t)text[bytes]) || (text[bytes] && strchr(others, text[bytes])))
        bytes++;
    return bytes;
}

/* The first word of a command that is named like a shard, or "". */
static sf_url_label shard_in_command(const char *command)
{
    sf_url_label word = {""};
    for (const char *at = command; *at && !sf_name_is_shard(word.text);) {
        int bytes = name_bytes(at, "-._");
        snprintf(word.text, sizeof word.text, "%.*s", bytes < 200 ? bytes : 0, at);
        at += bytes ? bytes : 1;
    }
    return sf_name_is_shard(word.text) ? word : (sf_url_label){""};
}

/* A command line may hold credentials anywhere, even in a first word that sets a variable. */
static sf_url_label redact_command(const char *command)
{
    const char *program = command + strspn(command, " ");
    int bytes = name_bytes(program, "-._/");
    sf_url_label shard = shard_in_command(command);
    sf_url_label label;
    snprintf(label.text, sizeof label.text, "pipe:%.*s ...%s%.200s", bytes < 100 ? bytes : 0,
             program, *shard.text ? " " : "", shard.text);
    return label;
}

sf_url_label sf_url_redact(const char *url)
{
    const char *command = sf_url_is_file(url) ? NULL : strstr(url, "pipe:");
    if (command && (command == url || strchr(": \t\n", command[-1])))
        return redact_command(command + strlen("pipe:"));
    bool is_literal = sf_url_is_file(url) || sf_url_has_bucket(url);
    const char *slashes = is_literal ? NULL : strstr(url, "://");
    sf_url_label label;
    sf_url parts;
    /* A URL may be malformed because its password or secret key holds a slash, so hide all of it.
     */
    if (slashes && strchr(slashes, '@') && !sf_starts_with(url, "hf://") &&
        !sf_url_split(url, &parts)) {
        snprintf(label.text, sizeof label.text, "%.*s://...", (int)sf_min(slashes - url, 32), url);
        return label;
    }
    size_t scheme_bytes = slashes ? (size_t)(slashes + 3 - url) : 0;
    const char *rest = slashes ? sf_url_skip_user(slashes + 3) : url;
    size_t bytes = slashes ? strcspn(rest, "?#") : strlen(rest);

    /* The end of a long name tells shards apart. */
    enum {
        HEAD_BYTES = 100,
        TAIL_BYTES = 250
    };
    size_t tail = bytes > HEAD_BYTES + TAIL_BYTES ? TAIL_BYTES : 0;
    snprintf(label.text, sizeof label.text, "%.*s%.*s%s%.*s", (int)sf_min(scheme_bytes, 32), url,
             tail ? HEAD_BYTES : (int)bytes, rest, tail ? "..." : "", (int)tail,
             rest + bytes - tail);
    return label;
}

sf_url_label sf_url_file_name(const char *location)
{
    if (sf_url_is_pipe(location))
        return shard_in_command(location);
    sf_url url;
    bool remote = sf_url_split(location, &url);
    const char *path = remote ? url.path : location;
    const char *end = path + (remote ? strcspn(path, "?") : strlen(path));
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    const char *name = slash ? slash + 1 : path;
    sf_url_label label;
    char whole[3 * sizeof label.text];
    snprintf(whole, sizeof whole, "%.*s", (int)(end - name), name);
    if (remote)
        sf_url_decode(whole);
    snprintf(label.text, sizeof label.text, "%.*s", (int)sizeof label.text - 1, whole);
    return label;
}
