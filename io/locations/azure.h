/* How Azure Blob Storage names its blobs. An az:// or abfss:// URL becomes an HTTPS one at once:
 * ENDPOINT/CONTAINER/PATH, where the endpoint is usually https://ACCOUNT.blob.core.windows.net. */
#ifndef SF_IO_LOCATIONS_AZURE_H
#define SF_IO_LOCATIONS_AZURE_H

#include "io/base/base.h"
#include "io/base/failure.h"

/** The account that the environment names. The strings are owned, and empty if they are not set. */
typedef struct {
    char *name, *endpoint, *key, *sas;
} sf_azure_account;

/** Returns 0 or a negative cause. Call sf_azure_account_clear() in either case. */
int sf_azure_account_read(sf_azure_account *account, sf_failure *failure);
void sf_azure_account_clear(sf_azure_account *account);

/** The length of "ENDPOINT/CONTAINER" in a URL whose host is one of Azure's or which
 * lies under `endpoint`. Returns 0 for any other location. `endpoint` may be empty. */
size_t sf_azure_root_bytes(const char *url, const char *endpoint);

/** Whether a URL's query has a parameter, whose `name` includes its "=" and perhaps a value. */
bool sf_azure_query_has(const char *url, const char *name);

/** In lines of the form "CONTAINER?SAS", find the SAS for a URL, or NULL. It ends with its line. */
const char *sf_azure_find_signature(const char *lines, const char *url);

/** Turn what follows "az://" into a URL, which the caller frees. Returns 0 or a negative cause. */
int sf_azure_normalize(const char *rest, char **location, sf_failure *failure);

/** If an HTTPS URL is one of Azure's, a copy that has a slash after the container and names the
 * Blob endpoint, which also serves Data Lake's files. Otherwise NULL. */
char *sf_azure_blob_url(const char *url);

#endif
