#include "io/formats/values/literal.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#define DIGITS "0123456789"

enum {
    MAX_EXPONENT = 9999,
    MAX_WHOLE_FLOAT = 1 << 24, /* Up to this, even 32 bits hold every whole number. */
    MAX_SECONDS_DIGITS = 18,
    FRACTION_DIGITS = 9,
};

/* Each reader below returns false if its text is malformed. Those of bytes and decimals overwrite
 * the text with the literal's data. */

static bool read_bytes(char *text, sf_scalar *literal)
{
    size_t count = strlen(text);
    if (count % 2 || strspn(text, DIGITS "abcdefABCDEF") != count)
        return false;
    for (size_t i = 0; i < count / 2; i++)
        text[i] = (char)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    *literal = (sf_scalar){.type = SF_SCALAR_BYTES, .data = text, .bytes = count / 2};
    return true;
}

static bool read_float(const char *text, sf_scalar *literal)
{
    bool is_nan = strcmp(text, "nan") == 0;
    long double infinity = *text == '-' ? -HUGE_VALL : HUGE_VALL;
    *literal = (sf_scalar){.type = SF_SCALAR_FLOAT, .number = is_nan ? (long double)NAN : infinity};
    return is_nan || strcmp(text + (*text == '-'), "inf") == 0;
}

static bool skip(const char **at, char expected)
{
    bool is_there = **at == expected;
    *at += is_there;
    return is_there;
}

/* A decimal that is a small whole number becomes an integer, so that 3 has one canonical text. */
static void simplify_decimal(sf_scalar *literal)
{
    if (literal->exponent < 0 || (int64_t)literal->bytes + literal->exponent > 20)
        return;
    long double whole = 0;
    for (size_t i = 0; i < literal->bytes + (size_t)literal->exponent; i++)
        whole = whole * 10 + (i < literal->bytes ? literal->data[i] - '0' : 0);
    if (whole <= (literal->is_negative ? -(long double)INT64_MIN : (long double)UINT64_MAX))
        *literal =
            (sf_scalar){.type = SF_SCALAR_INTEGER, .number = literal->is_negative ? -whole : whole};
}

static bool read_decimal(char *text, sf_scalar *literal)
{
    char *digits = text + (*text == '-');
    size_t count = strspn(digits, DIGITS);
    size_t decimals = digits[count] == '.' ? strspn(digits + count + 1, DIGITS) : 0;
    const char *at = digits + count + (decimals ? decimals + 1 : 0);
    if (decimals)
        memmove(digits + count, digits + count + 1, decimals);
    uint64_t exponent = 0;
    bool is_small = false;
    if (skip(&at, 'e') || skip(&at, 'E')) {
        is_small = !skip(&at, '+') && skip(&at, '-');
        if (!sf_parse_u64(&at, &exponent) || exponent > MAX_EXPONENT)
            return false;
    }
    *literal = sf_scalar_decimal(*text == '-', digits, count + decimals,
                                 (is_small ? -1 : 1) * (int64_t)exponent - (int64_t)decimals);
    if (count == 0 || *at || literal->bytes > SF_MAX_DECIMAL_DIGITS ||
        llabs(literal->exponent) > MAX_EXPONENT)
        return false;
    simplify_decimal(literal);
    return true;
}

/* Read exactly `count` digits of a number that is at most `high`. */
static bool take_number(const char **at, size_t count, int high, int *number)
{
    *number = 0;
    for (size_t i = 0; i < count; i++, (*at)++) {
        if (!isdigit((uint8_t)**at))
            return false;
        *number = *number * 10 + **at - '0';
    }
    return *number <= high;
}

static bool take_fraction(const char **at, sf_scalar *literal)
{
    if (!skip(at, '.'))
        return true;
    size_t count = strspn(*at, DIGITS);
    for (size_t i = 0; i < FRACTION_DIGITS; i++)
        literal->nanoseconds = literal->nanoseconds * 10 + (i < count ? (*at)[i] - '0' : 0);
    *at += count;
    return count > 0 && count <= FRACTION_DIGITS;
}

static bool take_date(const char **at, sf_scalar *literal)
{
    int year;
    int month;
    int day;
    if (!take_number(at, 4, 9999, &year) || !skip(at, '-') || !take_number(at, 2, 12, &month) ||
        !skip(at, '-') || !take_number(at, 2, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    literal->seconds = timegm(&date);
    return month > 0 && date.tm_mday == day; /* timegm() moves a day that does not exist. */
}

/* Read HH:MM or HH:MM:SS. */
static bool take_clock(const char **at, int64_t *seconds)
{
    int hour;
    int minute;
    int second = 0;
    if (!take_number(at, 2, 23, &hour) || !skip(at, ':') || !take_number(at, 2, 59, &minute) ||
        (skip(at, ':') && !take_number(at, 2, 59, &second)))
        return false;
    *seconds = (hour * 60 + minute) * 60 + second;
    return true;
}

static bool read_date(const char *text, sf_scalar *literal)
{
    const char *at = text;
    *literal = (sf_scalar){.type = SF_SCALAR_DATE};
    return take_date(&at, literal) && !*at;
}

static bool read_time(const char *text, sf_scalar *literal)
{
    const char *at = text;
    *literal = (sf_scalar){.type = SF_SCALAR_TIME};
    return take_clock(&at, &literal->seconds) && take_fraction(&at, literal) && !*at;
}

static bool read_timestamp(const char *text, sf_scalar *literal)
{
    const char *at = text;
    int64_t clock;
    int64_t offset = 0;
    *literal = (sf_scalar){0};
    if (!take_date(&at, literal) || !(skip(&at, 'T') || skip(&at, ' ')) ||
        !take_clock(&at, &clock) || !take_fraction(&at, literal))
        return false;
    literal->type = *at ? SF_SCALAR_ZONED_TIMESTAMP : SF_SCALAR_LOCAL_TIMESTAMP;
    bool is_west = *at == '-';
    if (!skip(&at, 'Z') && (skip(&at, '+') || skip(&at, '-')) && !take_clock(&at, &offset))
        return false;
    literal->seconds += clock + (is_west ? offset : -offset);
    /* The canonical text is in UTC, where the year must have four digits too. */
    struct tm utc;
    gmtime_r(&(time_t){literal->seconds}, &utc);
    return !*at && utc.tm_year + 1900 >= 0 && utc.tm_year + 1900 <= 9999;
}

static sf_scalar negated(sf_scalar duration)
{
    duration.seconds = -duration.seconds - (duration.nanoseconds > 0);
    duration.nanoseconds = (SF_NANOSECONDS - duration.nanoseconds) % SF_NANOSECONDS;
    return duration;
}

static bool read_duration(const char *text, sf_scalar *literal)
{
    const char *at = text + (*text == '-');
    uint64_t seconds;
    *literal = (sf_scalar){.type = SF_SCALAR_DURATION};
    if (strspn(at, DIGITS) > MAX_SECONDS_DIGITS || !sf_parse_u64(&at, &seconds) ||
        !take_fraction(&at, literal))
        return false;
    literal->seconds = (int64_t)seconds;
    if (*text == '-')
        *literal = negated(*literal);
    return !*at;
}

static const struct {
    const char *tag, *form;
    bool (*read)(const char *text, sf_scalar *literal); /* One of these two is set. */
    bool (*read_in_place)(char *text, sf_scalar *literal);
} tagged[] = {
    {"bytes", "pairs of hexadecimal digits", NULL, read_bytes},
    {"float", "\"nan\", \"inf\" or \"-inf\"", read_float, NULL},
    {"decimal", "a number of at most 80 digits, such as \"-1.25\"", NULL, read_decimal},
    {"date", "a day, such as \"2024-02-29\"", read_date, NULL},
    {"timestamp", "such as \"2024-02-29T12:00:00.5\", perhaps with \"Z\" or \"+01:00\" after it",
     read_timestamp, NULL},
    {"time", "such as \"12:00:00.5\"", read_time, NULL},
    {"duration", "a number of seconds, such as \"90.5\"", read_duration, NULL},
};

static char *keep_copy(const json_t *string, sf_strings *storage)
{
    size_t bytes = json_string_length(string) + 1;
    char *copy = malloc(bytes);
    return sf_strings_adopt(storage, copy) ? memcpy(copy, json_string_value(string), bytes) : NULL;
}

static int read_tagged(const json_t *json, sf_strings *storage, sf_scalar *literal,
                       sf_failure *failure)
{
    for (size_t i = 0; json_object_size(json) == 1 && i < SF_COUNT(tagged); i++) {
        const json_t *string = json_object_get(json, tagged[i].tag);
        if (!json_is_string(string))
            continue;
        char *text = keep_copy(string, storage);
        if (!text)
            return sf_fail_memory(failure);
        if (strlen(text) == json_string_length(string) &&
            (tagged[i].read ? tagged[i].read(text, literal)
                            : tagged[i].read_in_place(text, literal)))
            return 0;
        return sf_fail(failure, SF_CAUSE_SETTING, "the text of \"%s\" must be %s", tagged[i].tag,
                       tagged[i].form);
    }
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "an object must have one member with text, named bytes, float, decimal, date, "
                   "timestamp, time or duration");
}

static sf_scalar from_real(double real)
{
    /* Many writers of JSON do not tell 3.0 from 3, so the two are the same literal. */
    if (real >= -MAX_WHOLE_FLOAT && real <= MAX_WHOLE_FLOAT && real == (int32_t)real)
        return (sf_scalar){.type = SF_SCALAR_INTEGER, .number = (int32_t)real};
    return (sf_scalar){.type = SF_SCALAR_FLOAT, .number = real};
}

int sf_literal_read(const json_t *json, sf_strings *storage, sf_scalar *literal,
                    sf_failure *failure)
{
    switch (json_typeof(json)) {
    case JSON_TRUE:
    case JSON_FALSE:
        *literal = (sf_scalar){.type = SF_SCALAR_BOOL, .number = json_is_true(json)};
        return 0;
    case JSON_INTEGER:
        *literal = (sf_scalar){.type = SF_SCALAR_INTEGER, .number = json_integer_value(json)};
        return 0;
    case JSON_REAL:
        *literal = from_real(json_real_value(json));
        return 0;
    case JSON_STRING:
        *literal = (sf_scalar){.type = SF_SCALAR_TEXT,
                               .data = keep_copy(json, storage),
                               .bytes = json_string_length(json)};
        return literal->data ? 0 : sf_fail_memory(failure);
    case JSON_OBJECT:
        return read_tagged(json, storage, literal, failure);
    case JSON_ARRAY:
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "only \"in\" and \"not in\" take a list, whose items are single values");
    default:
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "nothing can be compared with null (None), since a null fails every test; "
                       "\"not in\" with an empty list keeps the values that are not null");
    }
}

static bool write_text(FILE *stream, const sf_scalar *literal)
{
    json_t *string = json_stringn(literal->data, literal->bytes);
    bool is_written = json_dumpf(string, stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) == 0;
    json_decref(string);
    return is_written;
}

/* Write the fewest digits that give the same double. Jansson makes up for the locale. */
static bool write_real(FILE *stream, double real)
{
    json_t *number = json_real(real);
    char text[40];
    size_t bytes = 0;
    bool is_exact = false;
    for (size_t digits = 15; number && digits <= 17 && !is_exact; digits++) {
        bytes =
            json_dumpb(number, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_t *again = json_loadb(text, bytes, JSON_DECODE_ANY, NULL);
        is_exact = json_equal(again, number);
        json_decref(again);
    }
    json_decref(number);
    fwrite(text, 1, bytes, stream);
    return is_exact;
}

static void write_integer(FILE *stream, long double number)
{
    if (number <= INT64_MAX)
        fprintf(stream, "%" PRId64, (int64_t)number);
    else
        fprintf(stream, "{\"decimal\":\"%" PRIu64 "\"}", (uint64_t)number);
}

static void write_moment(FILE *stream, const sf_scalar *literal)
{
    sf_scalar_type type = literal->type;
    struct tm utc;
    if (type == SF_SCALAR_DURATION) {
        sf_scalar size = literal->seconds < 0 ? negated(*literal) : *literal;
        fprintf(stream, "{\"duration\":\"%s%" PRId64 ".%09" PRIu32 "\"}",
                literal->seconds < 0 ? "-" : "", size.seconds, size.nanoseconds);
        return;
    }
    gmtime_r(&(time_t){literal->seconds}, &utc);
    if (type == SF_SCALAR_TIME)
        fputs("{\"time\":\"", stream);
    else
        fprintf(stream, "{\"%s\":\"%04d-%02d-%02d%s", type == SF_SCALAR_DATE ? "date" : "timestamp",
                utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, type == SF_SCALAR_DATE ? "" : "T");
    if (type != SF_SCALAR_DATE)
        fprintf(stream, "%02d:%02d:%02d", utc.tm_hour, utc.tm_min, utc.tm_sec);
    if (literal->nanoseconds)
        fprintf(stream, ".%09" PRIu32, literal->nanoseconds);
    fputs(type == SF_SCALAR_ZONED_TIMESTAMP ? "Z\"}" : "\"}", stream);
}

bool sf_literal_write(FILE *stream, const sf_scalar *literal)
{
    switch (literal->type) {
    case SF_SCALAR_BOOL:
        fputs(literal->number != 0 ? "true" : "false", stream);
        return true;
    case SF_SCALAR_INTEGER:
        write_integer(stream, literal->number);
        return true;
    case SF_SCALAR_FLOAT:
        if (isfinite(literal->number))
            return write_real(stream, (double)literal->number);
        fprintf(stream, "{\"float\":\"%s%s\"}", literal->number < 0 ? "-" : "",
                sf_scalar_is_nan(literal) ? "nan" : "inf");
        return true;
    case SF_SCALAR_DECIMAL:
        fprintf(stream, "{\"decimal\":\"%s%.*se%" PRId64 "\"}", literal->is_negative ? "-" : "",
                (int)literal->bytes, literal->data, literal->exponent);
        return true;
    case SF_SCALAR_TEXT:
        return write_text(stream, literal);
    case SF_SCALAR_BYTES:
        fputs("{\"bytes\":\"", stream);
        for (size_t i = 0; i < literal->bytes; i++)
            fprintf(stream, "%02x", (uint8_t)literal->data[i]);
        fputs("\"}", stream);
        return true;
    default:
        write_moment(stream, literal);
        return true;
    }
}
