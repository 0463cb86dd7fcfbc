#include "io/cloud/listing.h"

#include "io/base/json.h"
#include "io/transports/reply.h"

#include <expat.h>

#define MAX_TEXT_BYTES (512 * SF_MIB)

enum {
    MAX_FILES = 5000000,
    MAX_VALUE_BYTES = 8192,
};

/* Takes over `path`. */
static int add(sf_listing_pages *pages, char *path, sf_hint hint, sf_failure *failure)
{
    pages->text_bytes += path ? strlen(path) : 0;
    if (pages->count == MAX_FILES || pages->text_bytes > MAX_TEXT_BYTES) {
        free(path);
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the listing has more than %d files, or 512 MiB of names; start the glob with "
            "more of the path",
            MAX_FILES);
    }
    if (!path ||
        !sf_vector_reserve(&pages->files, &pages->capacity, pages->count + 1, sizeof(sf_listed))) {
        free(path);
        return sf_fail_memory(failure);
    }
    pages->files[pages->count++] = (sf_listed){path, hint};
    return 0;
}

typedef struct {
    sf_listing_pages *pages;
    sf_failure *failure;
    int rc;
    bool is_listing, is_encoded, is_truncated;
    char *key, *next;
    sf_hint hint;
    size_t bytes;
    char text[MAX_VALUE_BYTES + 1]; /* of the innermost element */
} bucket_page;

static void on_start(void *user, const char *name, const char **attributes)
{
    (void)attributes;
    bucket_page *page = user;
    page->is_listing |= strcmp(name, "ListBucketResult") == 0;
    page->bytes = 0;
}

static void on_text(void *user, const char *text, int bytes)
{
    bucket_page *page = user;
    size_t fitting = sf_min((size_t)bytes, MAX_VALUE_BYTES - page->bytes);
    memcpy(page->text + page->bytes, text, fitting);
    page->bytes += fitting;
}

static void on_end(void *user, const char *name)
{
    bucket_page *page = user;
    page->text[page->bytes] = 0;
    char **text = strcmp(name, "Key") == 0                     ? &page->key
                  : strcmp(name, "NextContinuationToken") == 0 ? &page->next
                                                               : NULL;
    if (text) {
        free(*text);
        *text = strdup(page->text);
    } else if (strcmp(name, "Size") == 0) {
        page->hint.bytes = strtoull(page->text, NULL, 10);
    } else if (strcmp(name, "ETag") == 0) {
        page->hint.version = page->bytes ? sf_etag_version(page->text) : 0;
    } else if (strcmp(name, "EncodingType") == 0) {
        page->is_encoded = strcmp(page->text, "url") == 0;
    } else if (strcmp(name, "IsTruncated") == 0) {
        page->is_truncated = strcmp(page->text, "true") == 0;
    } else if (strcmp(name, "Contents") == 0 && page->key && page->rc == 0) {
        page->rc = add(page->pages, page->key, page->hint, page->failure);
        page->key = NULL;
        page->hint = (sf_hint){0};
    }
}

int sf_listing_add_bucket_page(sf_listing_pages *pages, const char *text, size_t bytes, char **next,
                               sf_failure *failure)
{
    size_t first = pages->count;
    bucket_page page = {.pages = pages, .failure = failure};
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return sf_fail_memory(failure);
    XML_SetUserData(parser, &page);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    bool is_sound = XML_Parse(parser, text, (int)bytes, true) == XML_STATUS_OK && page.is_listing &&
                    (!page.is_truncated || (page.next && *page.next));
    XML_ParserFree(parser);
    free(page.key);
    /* Keys are encoded as in an HTML form, where a plus stands for a space. */
    for (size_t i = first; page.is_encoded && i < pages->count; i++) {
        for (char *plus = pages->files[i].path; (plus = strchr(plus, '+'));)
            *plus = ' ';
        sf_url_decode(pages->files[i].path);
    }
    *next = page.rc == 0 && is_sound && page.is_truncated ? page.next : NULL;
    if (!*next)
        free(page.next);
    if (page.rc == 0 && !is_sound)
        return sf_fail(failure, SF_CAUSE_SOURCE,
                       "the reply is no listing of a bucket; check the endpoint");
    return page.rc;
}

int sf_listing_add_hub_page(sf_listing_pages *pages, const char *text, size_t bytes,
                            sf_failure *failure)
{
    json_error_t error;
    json_t *list = sf_json_parse(text, bytes, &error);
    int rc = json_is_array(list)
                 ? 0
                 : sf_fail(failure, SF_CAUSE_SOURCE,
                           "the reply is no listing of a repository; check HF_ENDPOINT");
    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *type = json_string_value(json_object_get(entry, "type"));
        const char *path = json_string_value(json_object_get(entry, "path"));
        const char *object = json_string_value(json_object_get(entry, "oid"));
        sf_hint hint = {.version = object ? sf_etag_version(object) : 1, .is_fixed = true};
        if (!sf_json_number(json_object_get(json_object_get(entry, "lfs"), "size"), &hint.bytes) &&
            !sf_json_number(json_object_get(entry, "size"), &hint.bytes))
            hint.bytes = 0;
        if (path && type && strcmp(type, "file") == 0)
            rc = add(pages, strdup(path), hint, failure);
    }
    json_decref(list);
    return rc;
}

char *sf_listing_next_query(const char *link)
{
    for (const char *end; link && (link = strchr(link, '<')) && (end = strchr(link, '>'));
         link = end) {
        const char *query = memchr(link, '?', (size_t)(end - link));
        const char *next = strstr(end, "next");
        if (query && next && next < end + strcspn(end, "<"))
            return strndup(query + 1, (size_t)(end - query - 1));
    }
    return NULL;
}

void sf_listing_sort(sf_listing_pages *pages)
{
    if (pages->count > 0) /* the path is an entry's first member */
        qsort(pages->files, pages->count, sizeof *pages->files, sf_strings_compare);
}

size_t sf_listing_find(const sf_listing_pages *pages, const char *path, size_t bytes)
{
    size_t low = 0;
    for (size_t high = pages->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(pages->files[middle].path, path, bytes) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void sf_listing_free(sf_listing_pages *pages)
{
    for (size_t i = 0; i < pages->count; i++)
        free(pages->files[i].path);
    free(pages->files);
    *pages = (sf_listing_pages){0};
}
