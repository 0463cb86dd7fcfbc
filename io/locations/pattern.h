/* WebDataset's URL patterns. */
#ifndef SF_IO_LOCATIONS_PATTERN_H
#define SF_IO_LOCATIONS_PATTERN_H

#include "io/base/failure.h"
#include "io/base/vector.h"

#ifndef SF_MAX_SHARDS /* lowered for fuzzing, which would spend its time at the limit */
#define SF_MAX_SHARDS 1000000
#endif
#define SF_MAX_URL_BYTES 16384
#define SF_MAX_LIST_BYTES (256 * SF_MIB)

/** Append what `pattern` stands for: "{08..11}", "{0..6..3}", "{a..c}", "{a,b}", nesting and
 * backslash escapes; "::" between patterns; "${X}" for the variable WDS_X.
 * Returns 0 or a negative cause. On failure `names` may have grown. */
int sf_pattern_expand(const char *pattern, sf_strings *names, sf_failure *failure);

/** Expand only braces and escapes. This is for text that the caller did not write, such as a list.
 */
int sf_pattern_expand_braces(const char *pattern, sf_strings *names, sf_failure *failure);

/** Returns a negative cause if there are too many shards or their URLs are too long in total, else
 * 0. */
int sf_pattern_check_total(uint64_t shards, uint64_t bytes, sf_failure *failure);

#endif
