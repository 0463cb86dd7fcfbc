#include "io/formats/containers.h"

#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_format.h"

const sf_format *const sf_formats[SF_FORMAT_COUNT] = {
    [SF_CONTAINER_TAR] = &sf_tar_format,
};

/* Formats go first, because a tar starts with a member's name, which may look like any magic. */
sf_file_type sf_file_type_of(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < SF_FORMAT_COUNT; i++) {
        if (sf_formats[i]->has_header_at(&(sf_view){head, 0, bytes}, 0))
            return (sf_file_type){.container = (sf_container)i};
    }
    return sf_sniff_magic(head, bytes);
}

bool sf_name_has_key(const char *name, const char *key)
{
    return *key && sf_name_key_bytes(name) == strlen(key);
}
