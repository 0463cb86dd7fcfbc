/* Joins containers to the formats that read them. A new format is added here. Any thread may call
 * these functions. */
#ifndef SF_IO_FORMATS_CONTAINERS_H
#define SF_IO_FORMATS_CONTAINERS_H

#include "io/formats/format.h"
#include "io/formats/sniff.h"

#define SF_FORMAT_COUNT (SF_CONTAINER_PARQUET + 1)

/** The formats, by container. Use sf_format_of(), which is inline because it runs for each sample.
 */
extern const sf_format *const sf_formats[SF_FORMAT_COUNT];

/** The format that reads a container. Any other container gets tar. */
static inline const sf_format *sf_format_of(sf_container container)
{
    return sf_formats[container < SF_FORMAT_COUNT ? container : SF_CONTAINER_TAR];
}

/** The type of a file, from its first SF_SNIFF_BYTES or all of a shorter file. */
sf_file_type sf_file_type_of(const uint8_t *head, size_t bytes);

/** Whether `name`, as the name of a shard's member, is a field of the sample with this key. */
bool sf_name_has_key(const char *name, const char *key);

#endif
