#include "io/formats/values/bucket_rule.h"

#include "io/base/json.h"
#include "io/formats/values/scalar.h"
#include "io/formats/values/value_reader.h"

#include <stdio.h>

#define EXAMPLE "{\"by\": \"json.seconds\", \"edges\": [2, 5]}"

static int read_edges(const json_t *edges, sf_bucket_rule *rule, sf_failure *failure)
{
    size_t count = json_array_size(edges);
    if (count == 0 || count >= SF_MAX_BUCKETS)
        return sf_fail(failure, SF_CAUSE_SETTING, "edges must be a list of 1 to %d numbers",
                       SF_MAX_BUCKETS - 1);
    rule->count = (uint32_t)count + 1;
    for (size_t i = 0; i < count; i++) {
        rule->numbers[i] = json_number_value(json_array_get(edges, i));
        if (!json_is_number(json_array_get(edges, i)) ||
            (i > 0 && rule->numbers[i] <= rule->numbers[i - 1]))
            return sf_fail(failure, SF_CAUSE_SETTING, "edges must be numbers that rise");
    }
    return 0;
}

static int read_sizes(const json_t *sizes, sf_bucket_rule *rule, sf_failure *failure)
{
    size_t count = json_array_size(sizes);
    if (count == 0 || count > SF_MAX_BUCKETS)
        return sf_fail(failure, SF_CAUSE_SETTING, "sizes must be a list of 1 to %d sizes",
                       SF_MAX_BUCKETS);
    rule->count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        int height;
        int width;
        if (json_unpack(json_array_get(sizes, i), "[ii!]", &height, &width) < 0 || height < 1 ||
            width < 1)
            return sf_fail(failure, SF_CAUSE_SETTING, "each size must be a height and a width");
        rule->numbers[i] = (double)width / height;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (rule->numbers[earlier] == rule->numbers[i])
                return sf_fail(failure, SF_CAUSE_SETTING,
                               "%d by %d has the aspect of an earlier size, and would get no image",
                               height, width);
        }
    }
    return 0;
}

static int read_rule(const json_t *json, sf_bucket_rule *rule, sf_failure *failure)
{
    static const char *const kinds[] = {"by", "bytes", "aspect"};
    const char *name = NULL;
    for (size_t i = 0; !name && i < SF_COUNT(kinds); i++) {
        name = json_string_value(json_object_get(json, kinds[i]));
        rule->kind = (sf_measure_kind)i;
    }
    const char *on_missing = json_string_value(json_object_get(json, "on_missing"));
    rule->skips_missing = on_missing && strcmp(on_missing, "skip") == 0;
    if (!name || json_object_size(json) != 2U + (on_missing != NULL) ||
        (on_missing && !rule->skips_missing && strcmp(on_missing, "raise") != 0))
        return sf_fail(failure, SF_CAUSE_SETTING, "expected JSON such as " EXAMPLE);
    if (!*name || strlen(name) >= sizeof rule->name)
        return sf_fail(failure, SF_CAUSE_SETTING, "the field's name must have 1 to %zu bytes",
                       sizeof rule->name - 1);
    snprintf(rule->name, sizeof rule->name, "%s", name);
    return rule->kind == SF_MEASURE_ASPECT
               ? read_sizes(json_object_get(json, "sizes"), rule, failure)
               : read_edges(json_object_get(json, "edges"), rule, failure);
}

int sf_bucket_rule_parse(const char *text, sf_bucket_rule *rule, sf_failure *failure)
{
    *rule = (sf_bucket_rule){0};
    json_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    int rc = read_rule(json, rule, failure);
    json_decref(json);
    if (rc < 0) {
        sf_failure_prefix(failure, "buckets");
        return rc;
    }
    rule->hash =
        sf_hash_byte(sf_hash_text(rule->name), (uint8_t)(2 * rule->kind + rule->skips_missing));
    rule->hash =
        sf_hash_bytes(rule->hash, (const char *)rule->numbers, rule->count * sizeof *rule->numbers);
    return 0;
}

bool sf_measure_image(const uint8_t *data, size_t bytes, sf_measurement *out)
{
    sf_image_size size;
    sf_image_size_result result = sf_image_size_read(data, bytes, &size);
    *out = result == SF_IMAGE_SIZE_FOUND
               ? (sf_measurement){SF_MEASURED_NUMBER, (double)size.width / size.height}
               : (sf_measurement){SF_MEASURED_NO_IMAGE, 0};
    return result != SF_IMAGE_SIZE_LATER;
}

static int refuse_type(const sf_bucket_rule *rule, const sf_packed_value *value, const char *wanted,
                       sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SETTING, "buckets: '%.200s' is %s, not %s", rule->name,
                   sf_value_kind_name(value->kind), wanted);
}

int sf_measure_value(const sf_bucket_rule *rule, const sf_packed_value *value, sf_measurement *out,
                     sf_failure *failure)
{
    *out = (sf_measurement){0};
    if (!value || value->kind == SF_VALUE_NULL)
        return 0;
    if (rule->kind == SF_MEASURE_VALUE) {
        sf_digits digits;
        sf_scalar scalar = sf_scalar_of(value, &digits);
        if (!sf_scalar_is_number(&scalar))
            return refuse_type(rule, value, "a number", failure);
        if (!sf_scalar_is_nan(&scalar))
            *out = (sf_measurement){SF_MEASURED_NUMBER, (double)scalar.number};
        return 0;
    }
    /* For filters, the Hub's struct for a media file stays a struct. */
    const sf_packed_value *bytes = sf_packed_member(value, "bytes", strlen("bytes"));
    value = bytes ? bytes : value;
    if (value->kind == SF_VALUE_NULL)
        return 0;
    if (!sf_packed_is_bytes(value))
        return refuse_type(rule, value, "bytes or text", failure);
    if (rule->kind == SF_MEASURE_BYTES)
        *out = (sf_measurement){SF_MEASURED_NUMBER, value->bytes};
    else
        sf_measure_image(sf_packed_payload(value), value->bytes, out);
    return 0;
}

/* A quotient rounds alike on all machines, which a logarithm need not. */
static double factor_between(double a, double b)
{
    return a > b ? a / b : b / a;
}

static uint32_t bucket_of(const sf_bucket_rule *rule, double number)
{
    uint32_t bucket = 0;
    for (uint32_t i = 1; i < rule->count; i++) {
        bool is_better = rule->kind == SF_MEASURE_ASPECT
                             ? factor_between(number, rule->numbers[i]) <
                                   factor_between(number, rule->numbers[bucket])
                             : number >= rule->numbers[i - 1];
        bucket = is_better ? i : bucket;
    }
    return bucket;
}

int sf_bucket_choose(const sf_bucket_rule *rule, sf_measurement measured, uint8_t *bucket,
                     sf_failure *failure)
{
    if (measured.outcome == SF_MEASURED_NUMBER) {
        *bucket = (uint8_t)bucket_of(rule, measured.number);
        return 1;
    }
    bool is_no_image = measured.outcome == SF_MEASURED_NO_IMAGE;
    if (rule->skips_missing || (is_no_image && rule->skips_unreadable))
        return 0;
    return sf_fail(
        failure, SF_CAUSE_DATA,
        "buckets: its '%.200s' %s; on_missing_field=\"skip\" leaves such samples out", rule->name,
        is_no_image ? "has no header of a JPEG, PNG, WebP or GIF" : "is missing, null or NaN");
}
