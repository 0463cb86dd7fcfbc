#include "io/cloud/lister.h"

#include "io/base/json.h"
#include "io/base/text.h"
#include "io/cloud/listing.h"
#include "io/cloud/listing_urls.h"
#include "io/locations/azure.h"
#include "io/locations/data_files.h"
#include "io/locations/glob.h"
#include "io/locations/hub.h"
#include "io/requests/fetch.h"

enum {
    /* Where all shards are named, a listing only saves asking each for its size. A folder may hold
     * millions of other files, so each page must save this many requests. */
    SHARDS_A_PAGE = 8,
    MAX_PAGES = 20000,
    /* Each folder gets its own listing, since what sorts between two folders may be vast. Beyond
     * this many, folders share a listing. */
    MAX_FOLDERS = 16,
};

/* The locations that one listing answers: those in a folder of a bucket or of a revision. */
typedef struct {
    char *root;   /* what its locations have in common, up to their paths */
    char *pinned; /* on the Hub, `root` with the commit in place of the revision */
    char *folder;
    bool on_hub, is_foreign;
    uint32_t first, names;
    char *prefix; /* what all wanted paths start with */
    bool needs_listing, may_have_folder;
    bool is_deep; /* some wanted paths may lie in folders below the prefix */
    sf_listing_pages pages;
} listing_group;

struct sf_lister {
    sf_tenant *tenant, *anonymous;
    const char *const *locations;
    const sf_hint *hints;
    uint32_t count;
    sf_waker ended;

    listing_group *groups;
    size_t group_count, group_capacity, current;
    uint32_t *group_of; /* each location's group, from 1, or 0 if it has none */
    enum {
        ASKING_REVISION,
        RESOLVING_ONE,
        LISTING
    } step;
    uint32_t page_count;
    char *next_page; /* what the latest page has said of the next, or NULL */
    sf_fetch fetch;
    sf_timer start_timer;
    sf_failure failure;
};

static const char *hub_endpoint(const sf_lister *lister)
{
    return lister->tenant->access->hub_endpoint;
}

static bool is_on_hub(const sf_lister *lister, const char *location)
{
    sf_hub_file file;
    return sf_hub_split(location, hub_endpoint(lister), &file);
}

/* Returns 0 for a location that is in no store, or that has a query of its own in Azure. */
static size_t root_bytes(const sf_lister *lister, const char *location)
{
    sf_hub_file file;
    if (sf_url_is_in_bucket(location))
        return (size_t)(sf_url_key(location) - location);
    if (sf_hub_split(location, hub_endpoint(lister), &file))
        return (size_t)(file.path - location);
    size_t bytes = sf_azure_root_bytes(location, lister->tenant->access->az_endpoint);
    return bytes && location[bytes] == '/' && !strchr(location, '?') ? bytes + 1 : 0;
}

/* A location's path as listings spell it, from malloc, with room for one more character. */
static char *path_of(const char *location, size_t root)
{
    const char *rest = location + root;
    char *path = sf_printed("%s/", rest);
    if (path)
        path[!sf_url_is_in_bucket(location) ? strcspn(rest, "?") : strlen(rest)] = 0;
    if (path && !sf_url_is_in_bucket(location))
        sf_url_decode(path);
    return path;
}

static bool is_folder(const char *path)
{
    return !*path || path[strlen(path) - 1] == '/';
}

/* Returns NULL if memory is short. */
static listing_group *find_group(sf_lister *lister, uint32_t nth, size_t root, const char *path)
{
    const char *location = lister->locations[nth];
    const char *slash = memrchr(path, '/', sf_glob_literal_bytes(path));
    size_t folder = slash ? (size_t)(slash - path) : 0;
    for (size_t i = 0, folders = 0; i < lister->group_count; i++) {
        listing_group *each = &lister->groups[i];
        if (strncmp(each->root, location, root) == 0 && !each->root[root] &&
            (++folders == MAX_FOLDERS ||
             (strncmp(each->folder, path, folder) == 0 && !each->folder[folder])))
            return each;
    }
    listing_group added = {.root = strndup(location, root),
                           .folder = strndup(path, folder),
                           .prefix = strdup(path),
                           .on_hub = is_on_hub(lister, location),
                           .first = nth};
    if (added.root && added.folder && added.prefix &&
        sf_vector_reserve(&lister->groups, &lister->group_capacity, lister->group_count + 1,
                          sizeof added)) {
        lister->groups[lister->group_count] = added;
        return &lister->groups[lister->group_count++];
    }
    free(added.prefix);
    free(added.folder);
    free(added.root);
    return NULL;
}

static bool want(sf_lister *lister, uint32_t nth, size_t root, char *path)
{
    bool is_named = !is_folder(path) && !sf_glob_is_wild(path);
    sf_container format = sf_data_files_format(path);
    /* Spark names its folders in buckets like Parquet files. */
    bool may_be_folder =
        is_named && (format == SF_CONTAINER_UNKNOWN ||
                     (format == SF_CONTAINER_PARQUET && lister->count <= SHARDS_A_PAGE &&
                      !is_on_hub(lister, lister->locations[nth])));
    /* Listing only the folder is cheaper than listing every name that starts like it. */
    if (may_be_folder && lister->count <= SHARDS_A_PAGE)
        memcpy(path + strlen(path), "/", sizeof "/");
    listing_group *group = find_group(lister, nth, root, path);
    if (!group)
        return false;
    size_t literal = sf_glob_literal_bytes(path);
    size_t common = 0;
    while (common < literal && group->prefix[common] == path[common])
        common++;
    bool may_end_in_folder =
        !is_folder(path) && format == SF_CONTAINER_UNKNOWN && (is_named || strchr(path, '['));
    group->is_deep |= may_end_in_folder || strchr(group->prefix + common, '/') ||
                      strchr(path + common, '/') || strstr(path, "**");
    group->may_have_folder |= may_be_folder;
    group->needs_listing |= !is_named;
    group->is_foreign |= lister->hints[nth].is_foreign != 0;
    group->prefix[common] = 0;
    group->names++;
    lister->group_of[nth] = (uint32_t)(group - lister->groups) + 1;
    return true;
}

static int find_stores(sf_lister *lister)
{
    bool fine = (lister->group_of = calloc(lister->count, sizeof *lister->group_of)) != NULL;
    for (uint32_t i = 0; fine && i < lister->count; i++) {
        size_t root = root_bytes(lister, lister->locations[i]);
        char *path = root ? path_of(lister->locations[i], root) : NULL;
        fine = !root || (path && want(lister, i, root, path));
        free(path);
    }
    return fine ? 0 : sf_fail_memory(&lister->failure);
}

/* The pool asks again for a page that this refuses as garbled. */
static int add_page(sf_fetch *page, sf_failure *failure)
{
    sf_lister *lister = SF_CONTAINER(page, sf_lister, fetch);
    listing_group *group = &lister->groups[lister->current];
    sf_hub_file file;
    free(lister->next_page);
    lister->next_page = group->on_hub ? sf_listing_next_query(page->header_value) : NULL;
    if (!sf_hub_split(group->root, hub_endpoint(lister), &file))
        return sf_listing_add_bucket_page(&group->pages, page->data, page->bytes,
                                          &lister->next_page, failure);
    return sf_listing_add_hub_page(&group->pages, page->data, page->bytes, !file.is_bucket,
                                   failure);
}

static int fetch(sf_lister *lister, char *location, char *query)
{
    const listing_group *group = &lister->groups[lister->current];
    lister->fetch.tenant = group->is_foreign ? lister->anonymous : lister->tenant;
    lister->fetch.check = lister->step == LISTING ? add_page : NULL;
    lister->fetch.header_name = lister->step == LISTING ? "Link" : "X-Repo-Commit";
    return sf_fetch_start(&lister->fetch, location, query, lister->step == RESOLVING_ONE)
               ? SF_PENDING
               : sf_fail_memory(&lister->failure);
}

static int ask_page(sf_lister *lister, const char *next)
{
    const listing_group *group = &lister->groups[lister->current];
    lister->step = LISTING;
    lister->page_count = next ? lister->page_count + 1 : 1;
    if (lister->page_count > MAX_PAGES)
        return sf_fail(&lister->failure, SF_CAUSE_SOURCE, "the listing has more than %d pages",
                       MAX_PAGES);
    const sf_page_question question = {group->pinned ? group->pinned : group->root, group->prefix,
                                       group->is_deep, next};
    if (group->on_hub)
        return fetch(lister, sf_hub_page_url(&question, hub_endpoint(lister)), NULL);
    if (!sf_url_is_in_bucket(group->root))
        return fetch(lister, sf_azure_page_url(&question), NULL);
    char *query = sf_bucket_page_query(&question);
    return fetch(lister, query ? strdup(group->root) : NULL, query);
}

static bool is_pinned(const sf_lister *lister, const listing_group *group)
{
    sf_hub_file file;
    return group->pinned || !sf_hub_split(group->root, hub_endpoint(lister), &file) ||
           file.is_bucket || sf_hub_is_commit(file.revision, (size_t)file.revision_bytes);
}

static int pin(const sf_lister *lister, listing_group *group, const char *commit,
               sf_failure *failure)
{
    sf_hub_file file;
    if (!commit || !sf_hub_is_commit(commit, strlen(commit)))
        return 0;
    sf_hub_split(group->root, hub_endpoint(lister), &file);
    group->pinned = sf_printed("%.*s%s/", (int)(file.revision - group->root), group->root, commit);
    return group->pinned ? 0 : sf_fail_memory(failure);
}

static int begin_group(sf_lister *lister)
{
    listing_group *group = &lister->groups[lister->current];
    for (const listing_group *earlier = lister->groups; earlier < group && !group->pinned;
         earlier++) {
        if (earlier->pinned && strcmp(earlier->root, group->root) == 0 &&
            !(group->pinned = strdup(earlier->pinned)))
            return sf_fail_memory(&lister->failure);
    }
    if (!group->on_hub && !group->needs_listing && !group->may_have_folder &&
        group->names <= SHARDS_A_PAGE)
        return 0;
    if (is_pinned(lister, group))
        return ask_page(lister, NULL);
    lister->step = ASKING_REVISION;
    return fetch(lister, sf_hub_revision_url(group->root, hub_endpoint(lister)), NULL);
}

static int take_revision(sf_lister *lister, listing_group *group)
{
    json_error_t error;
    json_t *info = sf_json_parse(lister->fetch.data, lister->fetch.bytes, &error);
    int rc = pin(lister, group, json_string_value(json_object_get(info, "sha")), &lister->failure);
    json_decref(info);
    return rc;
}

/* A mirror may lack the API for revisions. A file's resolve URL tells the commit too. */
static int end_listing(sf_lister *lister, listing_group *group)
{
    sf_listing_sort(&group->pages);
    if (is_pinned(lister, group))
        return 0;
    lister->step = RESOLVING_ONE;
    char *path = group->pages.count ? sf_url_encode(group->pages.files->path, "/") : NULL;
    char *url =
        path ? sf_printed("%s%s", group->root, path) : strdup(lister->locations[group->first]);
    free(path);
    return fetch(lister, url, NULL);
}

static int take_page(sf_lister *lister, listing_group *group)
{
    lister->fetch.tenant->knows_hosts = true;
    bool goes_on = lister->next_page && (group->needs_listing || group->may_have_folder ||
                                         lister->page_count < group->names / SHARDS_A_PAGE);
    return goes_on ? ask_page(lister, lister->next_page) : end_listing(lister, group);
}

/* If a listing is optional, its failure is ignored. The shards' own requests will report the cause.
 */
static int take_reply(sf_lister *lister, const sf_failure *failure)
{
    listing_group *group = &lister->groups[lister->current];
    int status = lister->fetch.request.status;
    bool is_refused =
        (status >= 400 && status < 500 && status != 408 && status != 429) || status == 501;
    /* A folder that the Hub does not have is an empty one, as it is in a bucket. */
    bool is_absent = failure && status == 404 && strstr(failure->text, "EntryNotFound");
    bool is_needed =
        lister->step == LISTING && ((group->needs_listing && !is_absent) || lister->page_count > 1);
    if (failure && (!is_refused || is_needed)) {
        lister->failure = *failure;
        sf_failure_prefix(&lister->failure, "cannot list %s",
                          sf_url_redact(lister->locations[group->first]).text);
        return lister->failure.cause;
    }
    if (lister->step == LISTING)
        return failure ? end_listing(lister, group) : take_page(lister, group);
    char *commit = lister->fetch.header_value;
    if (lister->step == RESOLVING_ONE)
        return pin(lister, group, commit ? sf_text_trim(commit) : NULL, &lister->failure);
    int rc = failure ? 0 : take_revision(lister, group);
    return rc < 0 ? rc : ask_page(lister, NULL);
}

/* `rc` is 0 once the groups before the current one are done. */
static void advance(sf_lister *lister, int rc)
{
    while (rc == 0 && lister->current < lister->group_count) {
        rc = begin_group(lister);
        lister->current += rc == 0;
    }
    if (rc != SF_PENDING)
        sf_wake(lister->ended);
}

static void on_fetched(sf_fetch *fetched, const sf_failure *failure)
{
    sf_lister *lister = SF_CONTAINER(fetched, sf_lister, fetch);
    int rc = take_reply(lister, failure);
    lister->current += rc == 0;
    advance(lister, rc);
}

static void on_start(sf_timer *timer)
{
    sf_lister *lister = SF_CONTAINER(timer, sf_lister, start_timer);
    advance(lister, find_stores(lister));
}

sf_lister *sf_lister_start(sf_tenant *tenant, sf_tenant *anonymous, const char *const *locations,
                           const sf_hint *hints, uint32_t count, sf_waker ended)
{
    sf_lister *lister = malloc(sizeof *lister);
    if (!lister)
        return NULL;
    *lister = (sf_lister){.tenant = tenant,
                          .anonymous = anonymous,
                          .locations = locations,
                          .hints = hints,
                          .count = count,
                          .ended = ended,
                          .fetch = {.max_bytes = 256 * SF_MIB, .done = on_fetched},
                          .start_timer.fire = on_start};
    sf_timer_start(sf_pool_reactor(tenant->pool), &lister->start_timer, 0);
    return lister;
}

static int add_file(const listing_group *group, const char *path, sf_hint hint,
                    sf_shard_list *shards, sf_failure *failure)
{
    char *encoded = sf_url_is_in_bucket(group->root) ? strdup(path) : sf_url_encode(path, "/");
    char *location =
        encoded ? sf_printed("%s%s", group->pinned ? group->pinned : group->root, encoded) : NULL;
    free(encoded);
    hint.is_foreign = group->is_foreign;
    return sf_shard_list_add(shards, location,
                             hint.bytes ? hint : (sf_hint){.is_foreign = hint.is_foreign}, failure);
}

static bool is_in_matching_folder(const char *glob, const char *path)
{
    const char *slash = strrchr(path, '/');
    char folders[2][2048];
    snprintf(folders[0], sizeof folders[0], "%.*s", (int)strlen(glob) - 1, glob);
    snprintf(folders[1], sizeof folders[1], "%.*s", slash ? (int)(slash - path) : 0, path);
    return slash && sf_glob_is_folders_file(slash + 1) && sf_glob_matches(folders[0], folders[1]);
}

static bool glob_stands_for(const char *glob, const char *path)
{
    return is_folder(glob) ? is_in_matching_folder(glob, path)
                           : !is_folder(path) && sf_glob_matches(glob, path);
}

/* Whether the listing has a file below a path that does not end in a slash. */
static bool has_files_below(const sf_listing_pages *pages, char *path)
{
    size_t bytes = strlen(path);
    path[bytes] = '/';
    size_t at = sf_listing_find(pages, path, bytes + 1);
    bool has_any = at < pages->count && strncmp(pages->files[at].path, path, bytes + 1) == 0;
    path[bytes] = 0;
    return has_any;
}

static int add_match(const listing_group *group, char *wanted, sf_matches *matches,
                     sf_failure *failure)
{
    const sf_listing_pages *pages = &group->pages;
    size_t literal = sf_glob_literal_bytes(wanted);
    size_t at = sf_listing_find(pages, wanted, SIZE_MAX);
    const char *next = at < pages->count ? pages->files[at].path : "";
    bool is_listed = !is_folder(wanted) && strcmp(next, wanted) == 0;
    if (!is_listed && !is_folder(wanted) && has_files_below(pages, wanted))
        memcpy(wanted + strlen(wanted), "/", sizeof "/");
    sf_match_kind kind = wanted[literal] && !is_listed ? SF_MATCH_GLOB : SF_MATCH_FILE;
    if (is_folder(wanted) && (!wanted[literal] || sf_starts_with(next, wanted)))
        kind = SF_MATCH_FOLDER;
    int rc = sf_matches_begin(matches, kind, failure);
    if (rc == 0 && kind != SF_MATCH_GLOB)
        rc = add_file(group, wanted, is_listed ? pages->files[at].hint : (sf_hint){0},
                      &matches->files, failure);
    if (kind == SF_MATCH_FILE)
        return rc;
    literal = kind == SF_MATCH_FOLDER ? strlen(wanted) : literal;
    for (at = sf_listing_find(pages, wanted, literal);
         rc == 0 && at < pages->count && strncmp(pages->files[at].path, wanted, literal) == 0;
         at++) {
        const sf_listed *file = &pages->files[at];
        if (kind == SF_MATCH_FOLDER ? sf_glob_is_folders_file(file->path + literal)
                                    : glob_stands_for(wanted, file->path))
            rc = add_file(group, file->path, file->hint, &matches->files, failure);
    }
    return rc;
}

int sf_lister_result(const sf_lister *lister, sf_matches *matches, sf_failure *failure)
{
    int rc = lister->failure.cause;
    if (rc < 0)
        *failure = lister->failure;
    for (uint32_t i = 0; rc == 0 && i < lister->count; i++) {
        const char *location = lister->locations[i];
        if (!lister->group_of[i]) {
            rc = sf_matches_add_file(matches, location, lister->hints[i], failure);
            continue;
        }
        const listing_group *group = &lister->groups[lister->group_of[i] - 1];
        char *wanted = path_of(location, strlen(group->root));
        rc = wanted ? add_match(group, wanted, matches, failure) : sf_fail_memory(failure);
        free(wanted);
    }
    return rc;
}

void sf_lister_close(sf_lister *lister)
{
    if (!lister)
        return;
    sf_timer_stop(&lister->start_timer);
    sf_fetch_clear(&lister->fetch);
    for (size_t i = 0; i < lister->group_count; i++) {
        listing_group *group = &lister->groups[i];
        sf_listing_free(&group->pages);
        free(group->prefix);
        free(group->folder);
        free(group->pinned);
        free(group->root);
    }
    free(lister->next_page);
    free(lister->group_of);
    free(lister->groups);
    free(lister);
}
