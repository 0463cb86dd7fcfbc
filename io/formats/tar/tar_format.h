/* WebDataset's tar shards, as a shard format. */
#ifndef SF_IO_FORMATS_TAR_TAR_FORMAT_H
#define SF_IO_FORMATS_TAR_TAR_FORMAT_H

#include "io/formats/format.h"

extern const sf_format sf_tar_format;

#endif
