#include "io/formats/containers.h"

#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_format.h"

static const sf_format *const formats[] = {
    [SF_CONTAINER_TAR] = &sf_tar_format,
};

const sf_format *sf_format_of(sf_container container)
{
    return formats[container < SF_COUNT(formats) ? container : SF_CONTAINER_TAR];
}

/* Formats go first, because a tar starts with a member's name, which may look like any magic. */
sf_file_type sf_file_type_of(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < SF_COUNT(formats); i++) {
        if (formats[i]->has_header_at(&(sf_view){head, 0, bytes}, 0))
            return (sf_file_type){.container = (sf_container)i};
    }
    return sf_sniff_magic(head, bytes);
}

bool sf_name_has_key(const char *name, const char *key)
{
    return *key && sf_name_key_bytes(name) == strlen(key);
}
