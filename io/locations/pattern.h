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
 * On failure `names` may have grown. */
int sf_pattern_expand(const char *pattern, sf_strings *names, sf_failure *failure);

/** The same for braces and escapes alone, where the text is not the caller's own. */
int sf_pattern_expand_braces(const char *pattern, sf_strings *names, sf_failure *failure);

/** Refuse too many shards, or too many bytes of their URLs. */
int sf_pattern_check_total(uint64_t shards, uint64_t bytes, sf_failure *failure);

#endif
