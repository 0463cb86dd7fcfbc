/* Pages of the listings of S3, GCS, Azure and the Hub, and the files that they name. */
#ifndef SF_IO_CLOUD_LISTING_H
#define SF_IO_CLOUD_LISTING_H

#include "io/locations/shard_list.h"

typedef struct {
    char *path;
    sf_hint hint;
} sf_listed;

/** All zero is empty. */
typedef struct {
    sf_listed *files;
    size_t count, capacity;
    uint64_t text_bytes;
} sf_listing_pages;

/* These two add a page, and return 0 or a negative cause. If the page is cut short or garbled, they
 * add nothing, and the failure's class is SF_CLASS_OUTAGE. */

/** A page of ListObjectsV2 or of Azure's List Blobs. *next, to be freed, is the token of the next
 * page, or NULL. */
int sf_listing_add_bucket_page(sf_listing_pages *pages, const char *text, size_t bytes, char **next,
                               sf_failure *failure);
/** A page of the Hub's tree. `is_fixed` says whether it is of a commit. */
int sf_listing_add_hub_page(sf_listing_pages *pages, const char *text, size_t bytes, bool is_fixed,
                            sf_failure *failure);
/** The query of the next page in a Link header, which the caller frees. Returns NULL if there is
 * none, or if `link` is NULL. */
char *sf_listing_next_query(const char *link);

/** Sort the files by path, in byte order. */
void sf_listing_sort(sf_listing_pages *pages);
/** In sorted pages, the first file whose path is not before the first `bytes` of `path`. */
size_t sf_listing_find(const sf_listing_pages *pages, const char *path, size_t bytes);
void sf_listing_free(sf_listing_pages *pages);

#endif
