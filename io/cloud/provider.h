/* The endpoints, credentials, regions and advice that S3, GCS and the Hub add to plain HTTP. */
#ifndef SF_IO_CLOUD_PROVIDER_H
#define SF_IO_CLOUD_PROVIDER_H

#include "io/requests/tenant.h"

/** The table for sf_tenant.provider. Other locations pass through it unchanged. */
extern const sf_provider sf_cloud_provider;

#endif
