/* jansson is not used here, since it has no unsigned or large integers, no exact decimals and no
 * NaN, and would copy every image. */
#include "bindings/cli/commands/row_json.h"

#include "bindings/c/handles.h"

#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BASE64_STEP_BYTES = 3 * 4096,
    MAX_DECIMAL_BYTES = 128, /* Arrow's widest decimal has 32 */
    DAY_SECONDS = 86400,
    DAYS_IN_400_YEARS = 146097,
};

static void print_text(const uint8_t *text, size_t bytes)
{
    putchar_unlocked('"');
    size_t done = 0;
    for (size_t at = 0; at < bytes; at++) {
        uint8_t byte = text[at];
        bool is_c1 = byte == 0xc2 && at + 1 < bytes && text[at + 1] < 0xa0;
        if (byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f && !is_c1)
            continue;
        fwrite_unlocked(text + done, 1, at - done, stdout);
        at += is_c1;
        done = at + 1;
        if (byte == '"' || byte == '\\' || byte == '\n')
            printf("\\%c", byte == '\n' ? 'n' : byte);
        else
            printf("\\u%04x", text[at]);
    }
    fwrite_unlocked(text + done, 1, bytes - done, stdout);
    putchar_unlocked('"');
}

static void print_base64(const uint8_t *data, size_t bytes)
{
    putchar_unlocked('"');
    for (size_t at = 0; at < bytes; at += BASE64_STEP_BYTES) {
        uint8_t text[BASE64_STEP_BYTES / 3 * 4 + 1];
        int written = EVP_EncodeBlock(text, data + at, (int)sf_min(bytes - at, BASE64_STEP_BYTES));
        fwrite_unlocked(text, 1, (size_t)written, stdout);
    }
    putchar_unlocked('"');
}

static void print_float(double number)
{
    if (!isfinite(number)) {
        fputs(isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity", stdout);
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    printf("%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* Print the integer in big-endian two's complement, divided by ten to the power of `decimals`. */
static void print_decimal(const uint8_t *data, size_t bytes, int64_t decimals)
{
    uint8_t size[MAX_DECIMAL_BYTES];
    bool is_negative = bytes > 0 && data[0] >= 0x80;
    for (size_t i = bytes, carry = is_negative; i-- > 0; carry >>= 8) {
        carry += (uint8_t)(is_negative ? ~data[i] : data[i]);
        size[i] = (uint8_t)carry;
    }
    char digits[3 * MAX_DECIMAL_BYTES]; /* the last one first */
    int64_t count = 0;
    for (bool is_left = true; is_left;) {
        unsigned rest = 0;
        is_left = false;
        for (size_t i = 0; i < bytes; i++) {
            rest = rest << 8 | size[i];
            size[i] = (uint8_t)(rest / 10);
            rest %= 10;
            is_left |= size[i] != 0;
        }
        digits[count++] = (char)('0' + rest);
    }
    fputs(is_negative ? "-" : "", stdout);
    for (int64_t place = count > decimals ? count - 1 : decimals; place >= 0; place--) {
        putchar_unlocked(place < count ? digits[place] : '0');
        if (place == decimals && place > 0)
            putchar_unlocked('.');
    }
    if (decimals < 0)
        printf("e%" PRId64, -decimals);
}

static void print_duration(sf_value value)
{
    uint8_t data[sizeof value.integer];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)((uint64_t)value.integer >> (56 - 8 * i));
    print_decimal(data, sizeof data, value.decimals);
}

/* Divide *value, rounding down, and return the remainder, which is not negative. */
static int64_t split_off(int64_t *value, int64_t divisor)
{
    int64_t rest = *value % divisor;
    *value = *value / divisor - (rest < 0);
    return rest < 0 ? rest + divisor : rest;
}

/* The calendar repeats every 400 years, so gmtime_r() need not know the far ones. */
static void print_date(int64_t days)
{
    time_t seconds = split_off(&days, DAYS_IN_400_YEARS) * DAY_SECONDS;
    struct tm date;
    gmtime_r(&seconds, &date);
    int64_t year = 400 * days + 1900 + date.tm_year;
    printf(year < 0 || year > 9999 ? "%+05" PRId64 : "%04" PRId64, year);
    printf("-%02d-%02d", date.tm_mon + 1, date.tm_mday);
}

static void print_moment(sf_value value)
{
    int64_t units_a_second = 1;
    for (int64_t i = 0; i < value.decimals; i++)
        units_a_second *= 10;
    int64_t days = value.integer;
    putchar_unlocked('"');
    if (value.type == SF_TYPE_DATE) {
        print_date(days);
    } else {
        int64_t fraction = split_off(&days, units_a_second);
        int seconds = (int)split_off(&days, DAY_SECONDS);
        if (value.type == SF_TYPE_TIMESTAMP) {
            print_date(days);
            putchar_unlocked('T');
        }
        printf("%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
        if (fraction)
            printf(".%0*" PRId64, (int)value.decimals, fraction);
    }
    fputs(value.type == SF_TYPE_TIMESTAMP && value.bytes ? "Z\"" : "\"", stdout);
}

static void print_uuid(const uint8_t *data)
{
    for (int i = 0; i < 16; i++)
        printf("%s%02x", i == 0 ? "\"" : i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", data[i]);
    putchar_unlocked('"');
}

/* A map's keys need not be strings, nor differ, so it is a list of pairs. */
static void print_items(sf_value rest)
{
    bool is_struct = rest.type == SF_TYPE_STRUCT;
    bool is_map = rest.type == SF_TYPE_MAP;
    putchar_unlocked(is_struct ? '{' : '[');
    sf_value item;
    for (const char *comma = ""; sf_value_take(&rest, &item); comma = ",") {
        fputs_unlocked(comma, stdout);
        if (is_map)
            putchar_unlocked('[');
        row_json_print_value(item);
        if ((is_struct || is_map) && sf_value_take(&rest, &item)) {
            putchar_unlocked(is_map ? ',' : ':');
            row_json_print_value(item);
        }
        if (is_map)
            putchar_unlocked(']');
    }
    putchar_unlocked(is_struct ? '}' : ']');
}

void row_json_print_value(sf_value value)
{
    switch (value.type) {
    case SF_TYPE_MISSING:
    case SF_TYPE_NULL:
        fputs("null", stdout);
        break;
    case SF_TYPE_BOOL:
        fputs(value.integer ? "true" : "false", stdout);
        break;
    case SF_TYPE_INT:
        printf("%" PRId64, value.integer);
        break;
    case SF_TYPE_UINT:
        printf("%" PRIu64, (uint64_t)value.integer);
        break;
    case SF_TYPE_BIG_INT:
        fwrite(value.data, 1, value.bytes, stdout);
        break;
    case SF_TYPE_FLOAT:
        print_float(value.real);
        break;
    case SF_TYPE_TEXT:
        print_text(value.data, value.bytes);
        break;
    case SF_TYPE_BYTES:
    case SF_TYPE_MEDIA:
        print_base64(value.data, value.bytes);
        break;
    case SF_TYPE_LIST:
    case SF_TYPE_ARRAY:
    case SF_TYPE_STRUCT:
    case SF_TYPE_MAP:
        print_items(value);
        break;
    case SF_TYPE_DATE:
    case SF_TYPE_TIME:
    case SF_TYPE_TIMESTAMP:
        print_moment(value);
        break;
    case SF_TYPE_DURATION:
        print_duration(value);
        break;
    case SF_TYPE_DECIMAL:
        if (value.bytes <= MAX_DECIMAL_BYTES)
            print_decimal(value.data, value.bytes, value.decimals);
        else
            print_base64(value.data, value.bytes);
        break;
    case SF_TYPE_UUID:
        print_uuid(value.data);
        break;
    }
}

void row_json_print(const sf_batch *batch, size_t sample)
{
    const sf_unpacked *unpacked = &batch->unpacked;
    const sf_unpacked_field *fields = unpacked->fields + unpacked->samples[sample].first_field;
    putchar_unlocked('{');
    for (size_t i = 0; i < sf_batch_field_count(batch, sample); i++) {
        fputs_unlocked(i ? "," : "", stdout);
        print_text((const uint8_t *)unpacked->text + fields[i].name, fields[i].name_bytes);
        putchar_unlocked(':');
        row_json_print_value(sf_batch_value(batch, sample, i));
    }
    putchar_unlocked('}');
}
