#include "io/formats/containers.h"

#include "io/formats/jsonl/json_head.h"
#include "io/formats/jsonl/jsonl_format.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_format.h"
#include "io/formats/values/record_format.h"

const sf_format *const sf_formats[SF_FORMAT_COUNT] = {
    [SF_CONTAINER_TAR] = &sf_tar_format,
    [SF_CONTAINER_JSONL] = &sf_jsonl_format,
    [SF_CONTAINER_PARQUET] = &sf_record_format,
};

/* Tar goes first, because it starts with a member's name, which may look like any magic. */
sf_file_type sf_file_type_of(const uint8_t *head, size_t bytes)
{
    if (sf_tar_format.has_header_at(&(sf_view){head, 0, bytes}, 0))
        return (sf_file_type){.container = SF_CONTAINER_TAR};
    sf_container json = sf_json_head_container(head, bytes);
    return json == SF_CONTAINER_UNKNOWN ? sf_sniff_magic(head, bytes)
                                        : (sf_file_type){.container = json};
}

bool sf_name_has_key(const char *name, const char *key)
{
    return *key && sf_name_key_bytes(name) == strlen(key);
}
