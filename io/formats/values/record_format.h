/* Rows that the server has decoded into records, which is how Parquet reaches a client. Any thread
 * may call these functions. */
#ifndef SF_IO_FORMATS_VALUES_RECORD_FORMAT_H
#define SF_IO_FORMATS_VALUES_RECORD_FORMAT_H

#include "io/formats/format.h"

/** A sample is one sf_record. Parquet is never scanned, so this has no functions for a scan. */
extern const sf_format sf_record_format;

/** Pass each member of a STRUCT to the sink, as a field. Returns 0 or a negative cause. */
int sf_pass_members(const sf_packed_value *row, sf_field_sink *sink, void *owner,
                    sf_failure *failure);

#endif
