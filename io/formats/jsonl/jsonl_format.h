/* JSON Lines as a shard format. A sample is a line that is not blank, with its line feed. */
#ifndef SF_IO_FORMATS_JSONL_JSONL_FORMAT_H
#define SF_IO_FORMATS_JSONL_JSONL_FORMAT_H

#include "io/formats/format.h"

extern const sf_format sf_jsonl_format;

#endif
