#include "io/transports/reply.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_VALUE_BYTES = 255,
    MAX_WAIT_SECONDS = 1000000
};

/* Moves *at past the digits. */
static uint64_t take_number(const char **at)
{
    size_t digits = strspn(*at, "0123456789");
    uint64_t value = digits > 0 && digits <= 18 ? strtoull(*at, NULL, 10) : SF_UNKNOWN;
    *at += digits;
    return value;
}

static uint64_t parse_integer(const char *text)
{
    uint64_t value = take_number(&text);
    return *text ? SF_UNKNOWN : value;
}

/* "bytes 0-99/1234", where "*" may stand for either side of the slash. */
static void parse_content_range(sf_reply *reply, const char *at)
{
    if (!sf_starts_in_any_case(at, "bytes "))
        return;
    at += strlen("bytes ");
    uint64_t first = take_number(&at);
    at += *at == '-' || *at == '*';
    uint64_t last = take_number(&at);
    if (*at != '/')
        return;
    reply->range_total = parse_integer(at + 1);
    bool is_valid = last != SF_UNKNOWN && first <= last && last < reply->range_total;
    reply->range_first = is_valid ? first : SF_UNKNOWN;
    reply->range_last = is_valid ? last : SF_UNKNOWN;
}

static uint64_t longer_wait_ms(uint64_t wait_ms, uint64_t seconds)
{
    if (seconds == SF_UNKNOWN)
        return wait_ms;
    return sf_max(wait_ms == SF_UNKNOWN ? 0 : wait_ms, sf_min(seconds, MAX_WAIT_SECONDS) * 1000);
}

static void ask_to_wait(sf_reply *reply, uint64_t seconds)
{
    reply->min_wait_ms = longer_wait_ms(reply->min_wait_ms, seconds);
}

static void parse_retry_after(sf_reply *reply, const char *value)
{
    uint64_t seconds = parse_integer(value);
    if (seconds == SF_UNKNOWN)
        reply->retry_date = curl_getdate(value, NULL);
    ask_to_wait(reply, seconds);
}

static void sum_up_wait(sf_reply *reply, time_t now)
{
    int64_t seconds = reply->retry_date - (reply->date > 0 ? reply->date : now);
    reply->wait_ms = longer_wait_ms(reply->min_wait_ms, reply->retry_date <= 0 ? SF_UNKNOWN
                                                        : seconds > 0          ? (uint64_t)seconds
                                                                               : 0);
}

/* `name` includes its "=". */
static uint64_t parameter(const char *at, const char *end, const char *name)
{
    while ((at = memchr(at, ';', (size_t)(end - at)))) {
        at += 1 + strspn(at + 1, " ");
        if (sf_starts_with(at, name)) {
            at += strlen(name);
            return take_number(&at);
        }
    }
    return SF_UNKNOWN;
}

/* A list of "name";r=REMAINING;t=SECONDS, where the entry with the fewest requests left counts. */
static void parse_rate_limit(sf_reply *reply, const char *at)
{
    for (const char *end; *at; at = end + (*end == ',')) {
        end = at + strcspn(at, ",");
        uint64_t left = parameter(at, end, "r=");
        uint64_t seconds = parameter(at, end, "t=");
        if (left == 0)
            ask_to_wait(reply, seconds);
        if (left < reply->quota_left && seconds != SF_UNKNOWN) {
            reply->quota_left = left;
            reply->quota_ms = sf_min(seconds, MAX_WAIT_SECONDS) * 1000;
        }
    }
}

uint64_t sf_etag_version(const char *etag)
{
    /* A proxy may weaken a tag, and a listing may leave out its quotes. */
    if (sf_starts_with(etag, "W/"))
        etag += 2;
    uint64_t hash = SF_HASH_START;
    for (; *etag; etag++)
        hash = *etag == '"' ? hash : sf_hash_byte(hash, (uint8_t)*etag);
    return hash | 1;
}

static void parse_etag(sf_validator *validator, const char *value)
{
    validator->tag = sf_etag_version(value);
    validator->is_weak = sf_starts_with(value, "W/");
}

/* The text is hashed, so that a change shows even in a date that libcurl cannot parse. */
static void parse_last_modified(sf_validator *validator, const char *value)
{
    uint64_t hash = sf_hash_text(value);
    validator->modified = (uint32_t)(hash ^ hash >> 32) | 1;
    validator->modified_s = curl_getdate(value, NULL);
}

static void parse_generation(sf_reply *reply, const char *value)
{
    reply->has_generation = true;
    parse_etag(&reply->validator, value);
}

/* Takes the first line. If that is cut, its last word is dropped: a part of a secret would not be
 * recognised as one. */
static void take_message(sf_reply *reply, const char *at, const char *end, bool is_whole)
{
    size_t bytes = 0;
    for (; at < end && *at != '<' && *at != '\n' && bytes + 1 < sizeof reply->message; at++)
        reply->message[bytes++] = (char)(*at >= ' ' && *at <= '~' ? *at : ' ');
    bool is_cut = at < end ? *at != '<' && *at != '\n' : !is_whole;
    while (is_cut && bytes > 0)
        is_cut = reply->message[--bytes] != ' ';
    reply->message[bytes] = 0;
}

static void take_code(sf_reply *reply, const char *at, const char *end)
{
    size_t bytes = 0;
    for (; at < end && isalpha((uint8_t)*at) && bytes + 1 < sizeof reply->code; at++)
        reply->code[bytes++] = *at;
    reply->code[bytes] = 0;
}

bool sf_reply_is_page(const char *body, size_t bytes)
{
    static const char *const starts[] = {"<!doctype html", "<html"};
    for (; bytes > 0 && *body && strchr(" \t\r\n\xef\xbb\xbf", *body); body++)
        bytes--;
    for (size_t i = 0; i < SF_COUNT(starts); i++) {
        if (bytes >= strlen(starts[i]) && strncasecmp(body, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

void sf_reply_read_error(sf_reply *reply, const char *body, size_t bytes)
{
    const char *code = memmem(body, bytes, "<Code>", strlen("<Code>"));
    const char *message = memmem(body, bytes, "<Message>", strlen("<Message>"));
    if (code)
        take_code(reply, code + strlen("<Code>"), body + bytes);
    if (message)
        take_message(reply, message + strlen("<Message>"), body + bytes, false);
}

/* Returns whether the header is one of those that only the stores send. */
static bool parse_stores_header(sf_reply *reply, const char *name, const char *value)
{
    if (strcasecmp(name, "X-Amz-Bucket-Region") == 0 && sf_access_is_region(value))
        memcpy(reply->region, value, strlen(value) + 1);
    else if (strcasecmp(name, "X-Error-Code") == 0 || strcasecmp(name, "X-Ms-Error-Code") == 0)
        take_code(reply, value, value + strlen(value));
    else if (strcasecmp(name, "X-Error-Message") == 0)
        take_message(reply, value, value + strlen(value), true);
    else if (strcasecmp(name, "X-Goog-Generation") == 0)
        parse_generation(reply, value);
    else if (strcasecmp(name, "X-Goog-Stored-Content-Encoding") == 0)
        reply->is_stored_gzip = strcasecmp(value, "gzip") == 0;
    else
        return false;
    return true;
}

static void parse_header(sf_reply *reply, const char *name, const char *value)
{
    if (strcasecmp(name, "Content-Length") == 0)
        reply->content_bytes = parse_integer(value);
    else if (strcasecmp(name, "Content-Range") == 0)
        parse_content_range(reply, value);
    else if (strcasecmp(name, "Content-Type") == 0)
        reply->html = sf_starts_in_any_case(value, "text/html");
    else if (strcasecmp(name, "Transfer-Encoding") == 0)
        reply->framed = true;
    else if (strcasecmp(name, "Connection") == 0)
        reply->closes |= strcasestr(value, "close") != NULL;
    else if (strcasecmp(name, "ETag") == 0 && !reply->has_generation)
        parse_etag(&reply->validator, value);
    else if (strcasecmp(name, "Last-Modified") == 0)
        parse_last_modified(&reply->validator, value);
    else if (strcasecmp(name, "Content-Encoding") == 0)
        reply->is_encoded = true;
    else if (strcasecmp(name, "Retry-After") == 0)
        parse_retry_after(reply, value);
    else if (strcasecmp(name, "Date") == 0)
        reply->date = curl_getdate(value, NULL);
    else if (strcasecmp(name, "RateLimit") == 0)
        parse_rate_limit(reply, value);
}

static bool parse_status(sf_reply *reply, const char *line)
{
    const char *at = line + strcspn(line, " ");
    at += *at == ' ';
    uint64_t status = take_number(&at);
    *reply = (sf_reply){
        .status = status >= 100 && status <= 999 ? (int)status : 0,
        .closes = strncmp(line, "HTTP/1.0", strlen("HTTP/1.0")) == 0,
        .content_bytes = SF_UNKNOWN,
        .range_first = SF_UNKNOWN,
        .range_last = SF_UNKNOWN,
        .range_total = SF_UNKNOWN,
        .wait_ms = SF_UNKNOWN,
        .min_wait_ms = SF_UNKNOWN,
        .quota_left = SF_UNKNOWN,
    };
    return reply->status != 0;
}

bool sf_reply_parse_line(sf_reply *reply, const char *line, size_t bytes, time_t now)
{
    /* The headers that matter here are short, so a long line is truncated. */
    char text[MAX_VALUE_BYTES + 1];
    bytes = sf_min(bytes, MAX_VALUE_BYTES);
    while (bytes > 0 && isspace((uint8_t)line[bytes - 1]))
        bytes--;
    memcpy(text, line, bytes);
    text[bytes] = 0;

    if (strncmp(text, "HTTP/", strlen("HTTP/")) == 0)
        return parse_status(reply, text);
    char *colon = strchr(text, ':');
    if (!colon || reply->status == 0)
        return false;
    *colon++ = 0;
    const char *value = colon + strspn(colon, " \t");
    if (!parse_stores_header(reply, text, value))
        parse_header(reply, text, value);
    sum_up_wait(reply, now);
    reply->validator.date_s = reply->date > 0 ? reply->date : now;
    return true;
}

int sf_reply_parse(sf_reply *reply, const char *data, size_t bytes, time_t now)
{
    reply->status = 0;
    for (const char *line = data;;) {
        const char *end = memchr(line, '\n', bytes - (size_t)(line - data));
        if (!end)
            return 0;
        if (reply->status && end - line == (*line == '\r'))
            return (int)(end + 1 - data);
        if (!sf_reply_parse_line(reply, line, (size_t)(end - line), now))
            return -1;
        line = end + 1;
    }
}
