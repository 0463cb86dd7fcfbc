#include "io/cloud/sigv4.h"

#include "io/locations/access.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

typedef struct {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
} digest;

typedef struct {
    char text[2 * SHA256_DIGEST_LENGTH + 1];
} hex;

static hex hex_of(digest value)
{
    hex out;
    for (size_t i = 0; i < sizeof value.bytes; i++)
        sprintf(out.text + 2 * i, "%02x", value.bytes[i]);
    return out;
}

static digest keyed(const void *key, size_t key_bytes, const char *text)
{
    digest out = {{0}};
    HMAC(EVP_sha256(), key, (int)key_bytes, (const uint8_t *)text, strlen(text), out.bytes, NULL);
    return out;
}

/* "name:value", with the name in lower case and single spaces in the value. */
static char *canonical_header(const char *header)
{
    char *out = malloc(strlen(header) + 1);
    if (!out)
        return NULL;
    char *at = out;
    for (; *header != ':'; header++)
        *at++ = (char)tolower((uint8_t)*header);
    *at++ = *header++;
    for (const char *gap = ""; *(header += strspn(header, " \t")); gap = " ") {
        size_t bytes = strcspn(header, " \t");
        at = mempcpy(stpcpy(at, gap), header, bytes);
        header += bytes;
    }
    *at = 0;
    return out;
}

static int compare_names(const void *left, const void *right)
{
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    while (*a == *b && *a != ':') {
        a++;
        b++;
    }
    return (*a == ':' ? 0 : *a) - (*b == ':' ? 0 : *b);
}

bool sf_canonical_headers(const sf_strings *headers, const char *start, sf_strings *lines)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (sf_starts_in_any_case(headers->items[i], start) &&
            !sf_strings_adopt(lines, canonical_header(headers->items[i])))
            return false;
    }
    if (lines->count > 0)
        qsort((void *)lines->items, lines->count, sizeof *lines->items, compare_names);
    return true;
}

/* *names, from malloc, lists the signed headers. */
static bool hash_request(const sf_url *url, const sf_strings *headers, char **names, digest *hash)
{
    sf_strings lines = {0};
    size_t bytes = strlen(url->path) + sizeof "GET\n\n\n\n\n" EMPTY_HASH;
    for (size_t i = 0; i < headers->count; i++)
        bytes += 2 * (strlen(headers->items[i]) + 1);
    bool made = sf_canonical_headers(headers, "host:", &lines) &&
                sf_canonical_headers(headers, "x-amz-", &lines);
    char *text = made && lines.count ? malloc(bytes) : NULL;
    if (text) {
        int path_bytes = (int)strcspn(url->path, "?");
        char *at = text + sprintf(text, "GET\n%.*s\n%s\n", path_bytes, url->path,
                                  url->path + path_bytes + (url->path[path_bytes] == '?'));
        for (size_t i = 0; i < lines.count; i++)
            at += sprintf(at, "%s\n", lines.items[i]);
        const char *first_name = at + 1;
        for (size_t i = 0; i < lines.count; i++)
            at += sprintf(at, "%c%.*s", i ? ';' : '\n', (int)strcspn(lines.items[i], ":"),
                          lines.items[i]);
        *names = strdup(first_name);
        at = stpcpy(at, "\n" EMPTY_HASH);
        SHA256((const uint8_t *)text, (size_t)(at - text), hash->bytes);
    }
    free(text);
    sf_strings_free(&lines);
    return *names != NULL;
}

bool sf_sigv4_sign(const sf_url *url, const char *region, const sf_keys *keys, time_t now,
                   sf_strings *headers)
{
    struct tm parts;
    char day[16];
    char moment[32];
    gmtime_r(&now, &parts);
    strftime(day, sizeof day, "%Y%m%d", &parts);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &parts);
    char *names = NULL;
    char *secret = sf_printed("AWS4%s", keys->secret);
    digest hash;
    bool made = secret &&
                (sf_headers_have(headers, "Host:") ||
                 sf_strings_adopt(headers, sf_printed("Host: %.*s", (int)url->authority_bytes,
                                                      url->authority))) &&
                sf_strings_adopt(headers, sf_printed("x-amz-date: %s", moment)) &&
                sf_strings_adopt(headers, strdup("x-amz-content-sha256: " EMPTY_HASH)) &&
                (!*keys->token ||
                 sf_strings_adopt(headers, sf_printed("x-amz-security-token: %s", keys->token))) &&
                hash_request(url, headers, &names, &hash);
    if (made) {
        char scope[128];
        char summary[256];
        snprintf(scope, sizeof scope, "%s/%.64s/s3/aws4_request", day, region);
        snprintf(summary, sizeof summary, "AWS4-HMAC-SHA256\n%s\n%s\n%s", moment, scope,
                 hex_of(hash).text);
        digest key = keyed(secret, strlen(secret), day);
        const char *const steps[] = {region, "s3", "aws4_request", summary};
        for (size_t i = 0; i < SF_COUNT(steps); i++)
            key = keyed(key.bytes, sizeof key.bytes, steps[i]);
        made = sf_strings_adopt(headers,
                                sf_printed("Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, "
                                           "SignedHeaders=%s, Signature=%s",
                                           keys->id, scope, names, hex_of(key).text));
    }
    free(secret);
    free(names);
    return made;
}
