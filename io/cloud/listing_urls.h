/* The URLs at which the stores list their files. Each function returns a string that the caller
 * frees, or NULL if memory is short. */
#ifndef SF_IO_CLOUD_LISTING_URLS_H
#define SF_IO_CLOUD_LISTING_URLS_H

#include "io/base/base.h"

typedef struct {
    const char *root;   /* of a bucket, a container or a revision, with a slash at its end */
    const char *prefix; /* what all wanted paths start with */
    bool is_deep;       /* some of them may lie in folders below the prefix */
    const char *next;   /* what the previous page has said of this one, or NULL for the first */
} sf_page_question;

/** The query for a page of S3 or GCS. */
char *sf_bucket_page_query(const sf_page_question *question);
char *sf_azure_page_url(const sf_page_question *question);
char *sf_hub_page_url(const sf_page_question *question, const char *hub_endpoint);
/** The URL that tells the commit of the revision at `root`. */
char *sf_hub_revision_url(const char *root, const char *hub_endpoint);

#endif
