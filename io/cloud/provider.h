/* The endpoints, credentials, regions and advice that S3, GCS, Azure and the Hub add to plain HTTP.
 */
#ifndef SF_IO_CLOUD_PROVIDER_H
#define SF_IO_CLOUD_PROVIDER_H

#include "io/requests/tenant.h"

/** The table for sf_tenant.provider. Other locations pass through it unchanged. */
extern const sf_provider sf_cloud_provider;

/** The Hub's token as the tenant sends it now, or "" if it sends none. It is valid until the
 * reactor runs again. */
const char *sf_cloud_hub_token(const sf_tenant *tenant);

#endif
