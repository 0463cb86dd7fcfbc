#include "io/locations/url.h"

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
