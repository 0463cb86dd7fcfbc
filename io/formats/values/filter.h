/* A filter, which keeps or drops a sample by its values. docs/filters.md specifies it.
 *
 * Its text is JSON. A condition is [path, operator, value], a list of conditions is an "and", and
 * a list of such lists is an "or":
 *
 *     [["score", ">=", 3], ["json.lang", "in", ["de", "fr"]]]
 *
 * A path is a top-level name, and then the names of members of structs, joined by dots. A name may
 * itself hold dots. A filter never changes after it is parsed, so any thread may use it.
 *
 * A filter also carries the rule for buckets, which reads a sample's values in the same places. It
 * may then have no conditions. */
#ifndef SF_IO_FORMATS_VALUES_FILTER_H
#define SF_IO_FORMATS_VALUES_FILTER_H

#include "io/base/failure.h"
#include "io/formats/values/bucket_rule.h"

#define SF_MAX_FILTER_BYTES SF_MIB /* of the text */
#define SF_MAX_FILTER_CONDITIONS 1024
#define SF_MAX_FILTER_PATHS 63 /* that differ from each other */
#define SF_MAX_FILTER_PATH_BYTES 1024

typedef struct sf_filter sf_filter;

/** Returns 0 and sets *filter, which the caller frees, or returns a negative cause. For NULL or
 * empty text, *filter is NULL, which stands for no filter. */
int sf_filter_parse(const char *text, sf_filter **filter, sf_failure *failure);
/** Give a filter a copy of the rule, before any other use. A filter that is NULL is made first.
 * Returns false if memory is short. */
bool sf_filter_set_buckets(sf_filter **filter, const sf_bucket_rule *rule);
/** The filter's rule for buckets, or NULL. The filter may be NULL. */
const sf_bucket_rule *sf_filter_buckets(const sf_filter *filter);
/** The filter may be NULL. */
void sf_filter_free(sf_filter *filter);

/** The canonical text, which the filter owns. It does not depend on spacing, on the spelling of
 * operators, or on the order and repetition of conditions and of a list's items. It is empty for
 * a NULL filter. */
const char *sf_filter_text(const sf_filter *filter);

/** A hash of the canonical text and of the rule for buckets, which is 0 only for a NULL filter. */
uint64_t sf_filter_hash(const sf_filter *filter);

/** The number of different paths, and each of them. The filter owns the text. */
uint32_t sf_filter_path_count(const sf_filter *filter);
const char *sf_filter_path(const sf_filter *filter, uint32_t nth);

/** Whether `name` is a whole path, or the start of one up to a dot. The name need not be
 * terminated. For a NULL filter the answer is false. */
bool sf_filter_reads(const sf_filter *filter, const char *name, size_t bytes);
/** The conditions' paths of which that is true, with bit n for path n. */
uint64_t sf_filter_paths_from(const sf_filter *filter, const char *name, size_t bytes);

/** Test a row, which is a struct with at least those of its members that the filter reads. Returns
 * 1 to keep it and 0 to drop it. If any condition meets a value of a type that it cannot be
 * compared with, this returns SF_CAUSE_SETTING, with a failure that names the path and both types.
 * A FLOAT from a column of 32 or 16 bits must have that number as its `detail`. */
int sf_filter_test(const sf_filter *filter, const sf_packed_value *row, sf_failure *failure);

/** The same, and then for a row that is kept what sf_bucket_choose() does, if there are buckets. */
int sf_filter_sort(const sf_filter *filter, const sf_packed_value *row, uint8_t *bucket,
                   sf_failure *failure);
/** Measure a row for the filter's buckets, as sf_measure_value() does. */
int sf_filter_measure(const sf_filter *filter, const sf_packed_value *row, sf_measurement *out,
                      sf_failure *failure);

/** The paths at which the row has a value, be it null, with bit n for path n. */
uint64_t sf_filter_paths_in(const sf_filter *filter, const sf_packed_value *row);

static inline uint64_t sf_filter_all_paths(const sf_filter *filter)
{
    return (UINT64_C(1) << sf_filter_path_count(filter)) - 1;
}

/** Returns 0 if `paths` has all bits. Otherwise returns SF_CAUSE_SETTING, with a failure that names
 * the first path that is lacking, and says that it is not in `place`. */
int sf_filter_check_paths(const sf_filter *filter, uint64_t paths, const char *place,
                          sf_failure *failure);

#endif
