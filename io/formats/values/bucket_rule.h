/* The rule that gives each sample a bucket. docs/buckets.md specifies it. Its text is JSON:
 *
 *     {"by": "json.seconds", "edges": [2, 5]}
 *     {"bytes": "wav;flac", "edges": [100000], "on_missing": "skip"}
 *     {"aspect": "jpg;png", "sizes": [[512, 512], [448, 576]]}
 *
 * A rule never changes after it is parsed, so any thread may use it. */
#ifndef SF_IO_FORMATS_VALUES_BUCKET_RULE_H
#define SF_IO_FORMATS_VALUES_BUCKET_RULE_H

#include "io/base/failure.h"
#include "io/formats/values/image_size.h"
#include "io/formats/values/value.h"

#define SF_MAX_BUCKETS 256

typedef enum {
    SF_MEASURE_VALUE,
    SF_MEASURE_BYTES,
    SF_MEASURE_ASPECT,
} sf_measure_kind;

typedef struct {
    sf_measure_kind kind;
    char name[1024];                /* a path for a value, and otherwise a field or alternatives */
    uint32_t count;                 /* of buckets */
    double numbers[SF_MAX_BUCKETS]; /* the edges, or each bucket's width over its height */
    bool skips_missing;
    bool skips_unreadable; /* the caller sets this */
    uint64_t hash;         /* of all that a sample's bucket depends on */
} sf_bucket_rule;

/** What a sample has for the rule. All zero is nothing. */
typedef struct {
    enum {
        SF_MEASURED_NOTHING,
        SF_MEASURED_NUMBER,
        SF_MEASURED_NO_IMAGE,
    } outcome;
    double number;
} sf_measurement;

/** Returns 0 or SF_CAUSE_SETTING. */
int sf_bucket_rule_parse(const char *text, sf_bucket_rule *rule, sf_failure *failure);

/** Measure an image from the first bytes of its file. Returns false if more of them might tell. */
bool sf_measure_image(const uint8_t *data, size_t bytes, sf_measurement *out);
/** Measure a value, which may be NULL. Returns 0, or SF_CAUSE_SETTING if its type does not suit. */
int sf_measure_value(const sf_bucket_rule *rule, const sf_packed_value *value, sf_measurement *out,
                     sf_failure *failure);

/** Returns 1 and sets *bucket, 0 if the sample is to be left out, or a negative cause. */
int sf_bucket_choose(const sf_bucket_rule *rule, sf_measurement measured, uint8_t *bucket,
                     sf_failure *failure);

#endif
