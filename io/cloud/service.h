/* Which store a location belongs to. */
#ifndef SF_IO_CLOUD_SERVICE_H
#define SF_IO_CLOUD_SERVICE_H

#include "io/locations/access.h"
#include "io/locations/azure.h"
#include "io/locations/hub.h"

typedef enum {
    SF_SERVICE_HUB,
    SF_SERVICE_S3,
    SF_SERVICE_GCS,
    SF_SERVICE_AZURE,
    SF_SERVICE_NONE,
} sf_service;

/** The service whose credentials go with a location. Beside a mirror, the public Hub gets none. */
static inline sf_service sf_service_of(const sf_access *access, const char *location)
{
    if (sf_url_is_in_bucket(location))
        return sf_url_is_s3(location) ? SF_SERVICE_S3 : SF_SERVICE_GCS;
    if (sf_url_is_under(location, access->hub_endpoint))
        return SF_SERVICE_HUB;
    return sf_azure_root_bytes(location, access->az_endpoint) ? SF_SERVICE_AZURE : SF_SERVICE_NONE;
}

#endif
