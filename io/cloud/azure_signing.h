/* The two ways to sign a request to Azure that need no token: a SAS, and the account's key. */
#ifndef SF_IO_CLOUD_AZURE_SIGNING_H
#define SF_IO_CLOUD_AZURE_SIGNING_H

#include "io/transports/transfer.h"

/** A copy of the URL, with the SAS for it if there is one and the URL has none. The caller frees
 * it. Returns NULL if memory is short. */
char *sf_azure_add_sas(const sf_access *access, const char *url);

/** Whether the account's key is known, and is for this URL. */
bool sf_azure_has_key(const sf_access *access, const char *url);

/** Append the headers that sign a transfer with the account's key. Those of its headers that start
 * with "x-ms-" are signed too. Returns 0 or a negative cause. */
int sf_azure_sign(sf_transfer *transfer, time_t now);

#endif
