#include "runtime/client/resolve.h"

#include "io/base/fs.h"
#include "io/cloud/accounts.h"
#include "io/formats/sniff.h"
#include "io/locations/data_files.h"
#include "io/locations/glob.h"
#include "io/locations/hub.h"
#include "io/locations/list_file.h"
#include "io/locations/location.h"
#include "io/locations/pattern.h"
#include "io/locations/repository.h"
#include "runtime/client/kept_answers.h"

#include <errno.h>

typedef struct {
    sf_draft *draft;
    sf_dataset_spec *dataset;
    sf_failure *failure;
    bool list_has_counts;
    bool has_json_data; /* a name that ends in .json has turned out to be a shard's */
    sf_repository_choice choice;
    sf_finder finder;
} search;

static int expand_patterns(const char *const *patterns, size_t count, sf_shard_list *found,
                           sf_failure *failure)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        sf_strings names = {0};
        rc = sf_pattern_expand(patterns[i], &names, failure);
        if (rc < 0)
            sf_failure_prefix(failure, "%s", sf_url_redact(patterns[i]).text);
        for (size_t n = 0; rc == 0 && n < names.count; n++) {
            char *location;
            rc = sf_url_normalize(names.items[n], &location, failure);
            if (rc == 0)
                rc = sf_shard_list_add(found, location, (sf_hint){0}, failure);
        }
        sf_strings_free(&names);
    }
    return rc;
}

static int read_accounts(const search *s, sf_access *access, char *const *locations, size_t count)
{
    if (!s->draft->resolver)
        return 0;
    return sf_accounts_read(access, (const char *const *)locations, count, &s->draft->key_commands,
                            &s->draft->owned, s->failure);
}

static int take_signatures(const search *s, const sf_shard_list *list)
{
    return sf_accounts_take_signatures(&s->dataset->access, list->locations.items,
                                       list->locations.count, &s->draft->owned, s->failure);
}

static int ask(const search *s, sf_message_type type, const sf_access *access,
               char *const *locations, const sf_hint *hints, size_t count, char **result,
               size_t *bytes)
{
    static const uint64_t start = 0;
    static const uint64_t weight = 1;
    const sf_stream_spec stream = {
        .order = {.lanes = 1, .version = 1},
        .locations = (const char *const *)locations,
        .hints = hints,
        .shards = (uint32_t)count,
        .datasets = &(sf_dataset_spec){.access = *access, .shards = (uint32_t)count},
        .dataset_count = 1,
        .sources = &(sf_mix_source_spec){.lanes = 1},
        .weights = {1, 1, &start, &weight},
    };
    sf_resolver *resolver = s->draft->resolver;
    sf_kept_answer kept = sf_kept_answer_of(&s->draft->stream, type, &stream);
    if (access->hub_offline && sf_kept_answer_load(&kept, result, bytes))
        return 0;
    sf_open_request question;
    int rc = sf_open_request_encode(&question, &s->draft->feed, &stream, s->failure);
    if (rc < 0)
        return rc;
    rc = resolver->ask(resolver, type, &question, result, bytes, s->failure);
    sf_open_request_free(&question);
    if (rc == 0 && s->draft->stream.cache_bytes)
        sf_kept_answer_store(&kept, *result, *bytes);
    return rc;
}

/* A local file is cut off after max_bytes, and a remote one as the type of message says. */
static int read_start(const search *s, sf_message_type type, char *location, sf_hint hint,
                      size_t max_bytes, char **text, size_t *bytes)
{
    if (!sf_url_is_file(location)) {
        sf_access access = s->dataset->access;
        int rc = read_accounts(s, &access, &location, 1);
        return rc < 0 ? rc : ask(s, type, &access, &location, &hint, 1, text, bytes);
    }
    *text = (char *)sf_fs_read(location, max_bytes, bytes);
    return *text ? 0
                 : sf_fail(s->failure, SF_CAUSE_SOURCE, "%s: %s", sf_url_redact(location).text,
                           strerror(errno));
}

static int read_file(sf_finder *finder, char *location, sf_hint hint, size_t max_bytes, char **text,
                     size_t *bytes)
{
    return read_start(SF_CONTAINER(finder, search, finder), SF_MESSAGE_FETCH, location, hint,
                      max_bytes, text, bytes);
}

static int read_list(search *s, char *location, char **text, size_t *bytes)
{
    int rc = read_file(&s->finder, location, (sf_hint){0}, SF_MAX_LIST_BYTES + 1, text, bytes);
    if (rc == 0 && *bytes > SF_MAX_LIST_BYTES)
        return sf_fail(s->failure, SF_CAUSE_SOURCE,
                       "%s: larger than the limit of 256 MiB for a list",
                       sf_url_redact(location).text);
    return rc;
}

static bool is_list(const char *location)
{
    if (sf_url_is_file(location))
        return sf_name_is_list(location) && !location[sf_glob_local_literal_bytes(location)];
    const sf_url_label name = sf_url_file_name(location);
    return !sf_url_is_pipe(location) && sf_name_is_list(name.text) &&
           !memchr(location, '*', strcspn(location, "?"));
}

/* A .json file may be a list or data, so its start is read first. After one that is data the others
 * are taken to be data too, which saves a request for each. Sets *text if the file is a list. */
static int read_if_list(search *s, char *location, bool is_alone, char **text, size_t *bytes)
{
    if (sf_container_of_name(sf_url_file_name(location).text) != SF_CONTAINER_JSONL)
        return read_list(s, location, text, bytes);
    if (s->has_json_data)
        return 0;
    int rc =
        read_start(s, SF_MESSAGE_PEEK, location, (sf_hint){0}, SF_LIST_HEAD_BYTES, text, bytes);
    if (rc < 0)
        return rc;
    bool expects_data = !is_alone || s->dataset->container == SF_CONTAINER_JSONL;
    s->has_json_data = sf_list_file_is_data(*text, *bytes, expects_data);
    if (!s->has_json_data && *bytes < SF_LIST_HEAD_BYTES)
        return 0;
    free(*text);
    *text = NULL;
    return s->has_json_data ? 0 : read_list(s, location, text, bytes);
}

static int expand_lists(search *s, sf_shard_list *named, sf_shard_list *found)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < named->locations.count; i++) {
        char *location = named->locations.items[i];
        char *text = NULL;
        size_t bytes;
        if (s->draft->resolver && is_list(location))
            rc = read_if_list(s, location, named->locations.count == 1, &text, &bytes);
        if (rc == 0)
            rc = text ? sf_list_file_parse(location, text, bytes, found, &s->list_has_counts,
                                           s->failure)
                      : sf_shard_list_move(named, i, found, s->failure);
        free(text);
    }
    return rc;
}

static bool uses_cloud(const sf_access *access)
{
    return access->hub_endpoint || access->s3_region || access->gs_endpoint || access->az_endpoint;
}

/* Each location that is in no store matches itself, as a file. */
static int match_remote(const search *s, const sf_shard_list *named, sf_matches *matches)
{
    char *const *locations = named->locations.items;
    size_t count = named->locations.count;
    sf_access *access = &s->dataset->access;
    int rc = read_accounts(s, access, locations, count);
    bool has_remote = false;
    for (size_t i = 0; i < count; i++)
        has_remote |= !sf_url_is_file(locations[i]);
    if (rc == 0 && has_remote && uses_cloud(access)) {
        char *result = NULL;
        size_t bytes;
        rc = ask(s, SF_MESSAGE_LIST, access, locations, named->hints, count, &result, &bytes);
        if (rc == 0)
            rc = sf_matches_unpack(matches, count, result, bytes, s->failure);
        free(result);
        return rc;
    }
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = sf_matches_add_file(matches, locations[i], named->hints[i], s->failure);
    return rc;
}

static int find_matches(sf_finder *finder, const sf_shard_list *named, sf_matches *matches)
{
    const search *s = SF_CONTAINER(finder, search, finder);
    sf_matches remote = {0};
    int rc = match_remote(s, named, &remote);
    for (size_t i = 0; rc == 0 && i < remote.count; i++) {
        const char *location = named->locations.items[i];
        if (s->draft->resolver && sf_url_is_file(location))
            rc = sf_glob_local(location, matches, s->failure);
        else if ((rc = sf_matches_begin(matches, remote.each[i].kind, s->failure)) == 0)
            rc = sf_matches_take(&remote, i, &matches->files, s->failure);
    }
    sf_matches_free(&remote);
    return rc;
}

static int add_shards(search *s, const char *location, sf_matches *matches, size_t nth,
                      sf_shard_list *shards)
{
    sf_match_kind kind = matches->each[nth].kind;
    if (kind != SF_MATCH_FOLDER && s->draft->resolver && (s->choice.config || s->choice.split))
        return sf_fail(s->failure, SF_CAUSE_SETTING,
                       "%s needs a repository or a folder, but %s is %s",
                       s->choice.config ? "config" : "split", sf_url_redact(location).text,
                       kind == SF_MATCH_GLOB ? "a glob" : "neither, or does not exist");
    if (kind == SF_MATCH_FILE)
        return sf_matches_take(matches, nth, shards, s->failure);
    sf_shard_list files = {0};
    int rc = sf_matches_take(matches, nth, &files, s->failure);
    if (rc == 0 && kind == SF_MATCH_FOLDER) {
        rc = sf_repository_resolve(&s->finder, &files, &s->choice, shards);
    } else if (rc == 0) {
        bool has_any = files.locations.count > 0;
        sf_data_files_keep_glob(&files, s->choice.format);
        rc = files.locations.count > 0
                 ? sf_shard_list_move_all(&files, shards, s->failure)
                 : sf_fail(s->failure, SF_CAUSE_SOURCE, "%s: no %s matches",
                           sf_url_redact(location).text, has_any ? "shard" : "file");
    }
    sf_shard_list_free(&files);
    return rc;
}

static int expand_globs_and_folders(search *s, const sf_shard_list *named, sf_shard_list *shards)
{
    sf_matches matches = {0};
    int rc = find_matches(&s->finder, named, &matches);
    for (size_t i = 0; rc == 0 && i < matches.count; i++)
        rc = add_shards(s, named->locations.items[i], &matches, i, shards);
    sf_matches_free(&matches);
    return rc;
}

static int keep_index_files(const search *s, sf_strings *files)
{
    const char **kept = sf_draft_allocate(s->draft, files->count, sizeof *kept);
    int rc = kept ? read_accounts(s, &s->dataset->access, files->items, files->count)
                  : sf_fail_memory(s->failure);
    s->dataset->index = kept;
    s->dataset->index_count = (uint32_t)files->count;
    for (size_t i = 0; rc == 0 && i < files->count; i++) {
        kept[i] = files->items[i];
        if (sf_url_is_pipe(kept[i]))
            return sf_fail(s->failure, SF_CAUSE_SETTING,
                           "a pipe: cannot serve, since parts are read as needed");
        files->items[i] = NULL;
        rc = sf_strings_adopt(&s->draft->owned, (char *)kept[i]) ? 0 : sf_fail_memory(s->failure);
    }
    return rc;
}

/* An index on the Hub is pinned to a commit, as the shards are. Its tables are read when they are
 * first needed, and the branch may have moved by then. */
static int keep_index(const search *s, sf_shard_list *files)
{
    const char *endpoint = s->dataset->access.hub_endpoint;
    sf_hub_file file;
    if (!endpoint || !sf_hub_split(files->locations.items[0], endpoint, &file))
        return keep_index_files(s, &files->locations);
    sf_matches pinned = {0};
    int rc = match_remote(s, files, &pinned);
    for (size_t i = 0; rc == 0 && i < pinned.count; i++) {
        if (pinned.each[i].kind == SF_MATCH_FOLDER || sf_matches_file_count(&pinned, i) == 0)
            rc = sf_fail(s->failure, SF_CAUSE_SOURCE, "%s: no file matches",
                         sf_url_redact(files->locations.items[i]).text);
    }
    if (rc == 0)
        rc = keep_index_files(s, &pinned.files.locations);
    sf_matches_free(&pinned);
    return rc;
}

static int locate_index(const search *s, const char *pattern)
{
    sf_shard_list files = {0};
    int rc = expand_patterns(&pattern, 1, &files, s->failure);
    if (rc == 0)
        rc = take_signatures(s, &files);
    if (rc == 0)
        rc = keep_index(s, &files);
    if (rc < 0)
        sf_failure_prefix(s->failure, "index");
    sf_shard_list_free(&files);
    return rc;
}

static const char *null_if_empty(const char *text)
{
    return text && *text ? text : NULL;
}

int sf_resolve_dataset(sf_draft *draft, const sf_dataset_origin *origin, sf_dataset_spec *dataset,
                       sf_failure *failure)
{
    const char *index = origin->index;
    search s = {
        .draft = draft,
        .dataset = dataset,
        .failure = failure,
        .choice = {null_if_empty(origin->config), null_if_empty(origin->split), dataset->container},
        .finder = {find_matches, read_file, failure},
    };
    sf_shard_list steps[2] = {0};
    int rc = expand_patterns(origin->urls, origin->url_count, &steps[0], failure);
    if (rc == 0 && steps[0].locations.count == 0)
        rc = sf_fail(failure, SF_CAUSE_SETTING, "the dataset is empty: urls names no shard");
    if (rc == 0)
        rc = take_signatures(&s, &steps[0]);
    if (rc == 0)
        rc = expand_lists(&s, &steps[0], &steps[1]);
    if (rc == 0)
        rc = take_signatures(&s, &steps[1]);
    if (rc == 0)
        rc = expand_globs_and_folders(&s, &steps[1], &draft->shards);
    dataset->shards = (uint32_t)draft->shards.locations.count - dataset->first_shard;
    dataset->index_is_own = !index && s.list_has_counts && steps[0].locations.count == 1;
    if (rc == 0 && index)
        rc = locate_index(&s, index);
    else if (rc == 0 && dataset->index_is_own)
        rc = keep_index(&s, &steps[0]);
    for (size_t i = 0; i < SF_COUNT(steps); i++)
        sf_shard_list_free(&steps[i]);
    return rc;
}
