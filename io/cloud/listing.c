#include "io/cloud/listing.h"

#include "io/base/date.h"
#include "io/base/json.h"
#include "io/transports/reply.h"

#include <curl/curl.h>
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

/* Text that is plainly something else comes from a wrong endpoint, which no retry mends. */
static int fail_as_no_listing(bool is_garbled, const char *remedy, sf_failure *failure)
{
    if (!is_garbled)
        return sf_fail(failure, SF_CAUSE_SOURCE, "the reply is no listing; check %s", remedy);
    sf_failure_set(failure, SF_CAUSE_SOURCE, "the listing is garbled or cut short");
    failure->error_class = SF_CLASS_OUTAGE;
    return SF_CAUSE_SOURCE;
}

typedef struct {
    sf_listing_pages *pages;
    sf_failure *failure;
    int rc;
    bool is_listing, is_azure, is_error;
    bool is_encoded, is_truncated;
    char *key, *next;
    sf_hint hint;
    bool has_generation, has_encoded_name, is_folder;
    size_t bytes;
    char text[MAX_VALUE_BYTES + 1]; /* of the innermost element */
} bucket_page;

static void on_start(void *user, const char *name, const char **attributes)
{
    bucket_page *page = user;
    page->is_azure |= strcmp(name, "EnumerationResults") == 0;
    page->is_listing |= page->is_azure || strcmp(name, "ListBucketResult") == 0;
    page->is_error |= strcmp(name, "Error") == 0;
    page->has_encoded_name =
        *attributes && strcmp(attributes[0], "Encoded") == 0 && strcmp(attributes[1], "true") == 0;
    page->bytes = 0;
}

static void on_text(void *user, const char *text, int bytes)
{
    bucket_page *page = user;
    size_t fitting = sf_min((size_t)bytes, MAX_VALUE_BYTES - page->bytes);
    memcpy(page->text + page->bytes, text, fitting);
    page->bytes += fitting;
}

static uint32_t seconds_of(const bucket_page *page)
{
    time_t moment = page->is_azure ? curl_getdate(page->text, NULL) : 0;
    if (!page->is_azure && !sf_time_parse(page->text, &moment))
        return 0;
    return moment > 0 && moment <= UINT32_MAX ? (uint32_t)moment : 0;
}

/* Each name is S3's or Azure's. */
static bool is_either(const bucket_page *page, const char *name, const char *of_s3,
                      const char *of_azure)
{
    return strcmp(name, page->is_azure ? of_azure : of_s3) == 0;
}

static void take_property(bucket_page *page, const char *name)
{
    bool is_generation = strcmp(name, "Generation") == 0;
    if (is_either(page, name, "Size", "Content-Length"))
        page->hint.bytes = strtoull(page->text, NULL, 10);
    else if (is_generation || (is_either(page, name, "ETag", "Etag") && !page->has_generation))
        page->hint.version = page->bytes ? sf_etag_version(page->text) : 0;
    else if (is_either(page, name, "LastModified", "Last-Modified"))
        page->hint.modified_s = seconds_of(page);
    else if (strcmp(name, "ResourceType") == 0)
        page->is_folder = strcmp(page->text, "directory") == 0;
    else if (strcmp(name, "EncodingType") == 0)
        page->is_encoded = strcmp(page->text, "url") == 0;
    else if (strcmp(name, "IsTruncated") == 0)
        page->is_truncated = strcmp(page->text, "true") == 0;
    page->has_generation |= is_generation;
}

static void on_end(void *user, const char *name)
{
    bucket_page *page = user;
    page->text[page->bytes] = 0;
    char **text = is_either(page, name, "Key", "Name")                           ? &page->key
                  : is_either(page, name, "NextContinuationToken", "NextMarker") ? &page->next
                                                                                 : NULL;
    if (text) {
        if (page->has_encoded_name)
            sf_url_decode(page->text);
        free(*text);
        *text = strdup(page->text);
    } else if (!is_either(page, name, "Contents", "Blob")) {
        take_property(page, name);
    } else if (page->key && page->rc == 0) {
        if (page->is_folder)
            free(page->key);
        else
            page->rc = add(page->pages, page->key, page->hint, page->failure);
        page->key = NULL;
        page->hint = (sf_hint){0};
        page->has_generation = page->is_folder = false;
    }
}

static void drop_from(sf_listing_pages *pages, size_t first)
{
    while (pages->count > first) {
        char *path = pages->files[--pages->count].path;
        pages->text_bytes -= strlen(path);
        free(path);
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
    bool is_xml = XML_Parse(parser, text, (int)bytes, true) == XML_STATUS_OK;
    XML_ParserFree(parser);
    free(page.key);
    bool has_token = page.next && *page.next;
    bool is_sound = is_xml && page.is_listing && (has_token || !page.is_truncated);
    *next = page.rc == 0 && is_sound && has_token && (page.is_truncated || page.is_azure)
                ? page.next
                : NULL;
    if (!*next)
        free(page.next);
    if (page.rc == 0 && !is_sound) {
        drop_from(pages, first);
        bool is_garbled = page.is_error ||
                          (!is_xml && (first > 0 || bytes == 0 || *text == '<' || page.is_listing));
        return fail_as_no_listing(is_garbled, "the endpoint", failure);
    }
    /* Keys are encoded as in an HTML form, where a plus stands for a space. */
    for (size_t i = first; page.is_encoded && i < pages->count; i++) {
        for (char *plus = pages->files[i].path; (plus = strchr(plus, '+'));)
            *plus = ' ';
        sf_url_decode(pages->files[i].path);
    }
    return page.rc;
}

static const char *string_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* The version is the hash by which the Hub's CDN knows the file, where the entry has that. */
static sf_hint hint_of(const json_t *entry, bool is_fixed)
{
    const json_t *lfs = json_object_get(entry, "lfs");
    const char *const hashes[] = {string_of(entry, "oid"), string_of(lfs, "oid"),
                                  string_of(entry, "xetHash")};
    sf_hint hint = {.version = is_fixed, .is_fixed = is_fixed};
    for (size_t i = 0; i < SF_COUNT(hashes); i++) {
        /* A gated repository's hashes may be hidden behind asterisks. */
        if (hashes[i] && *hashes[i] && *hashes[i] != '*')
            hint.version = sf_etag_version(hashes[i]);
    }
    if (!sf_json_number(json_object_get(lfs, "size"), &hint.bytes) &&
        !sf_json_number(json_object_get(entry, "size"), &hint.bytes))
        hint.bytes = 0;
    return hint;
}

int sf_listing_add_hub_page(sf_listing_pages *pages, const char *text, size_t bytes, bool is_fixed,
                            sf_failure *failure)
{
    json_error_t error;
    json_t *list = sf_json_parse(text, bytes, &error);
    int rc = json_is_array(list) ? 0
                                 : fail_as_no_listing(!list && (bytes == 0 || *text == '['),
                                                      "HF_ENDPOINT", failure);
    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *type = string_of(entry, "type");
        const char *path = string_of(entry, "path");
        if (path && type && strcmp(type, "file") == 0)
            rc = add(pages, strdup(path), hint_of(entry, is_fixed), failure);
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
    drop_from(pages, 0);
    free(pages->files);
    *pages = (sf_listing_pages){0};
}
