#include "io/locations/repository.h"

#include "io/locations/data_files.h"
#include "io/locations/dataset_card.h"
#include "io/locations/splits.h"
#include "io/locations/url.h"

#define DEFAULT_CONFIG "default"

typedef struct {
    sf_finder *finder;
    sf_failure *failure;
    const sf_repository_choice *choice;
    const char *root; /* ends in a slash */
    sf_hint hint;     /* for the locations that are made from the root */
    sf_dataset_card card;
    char label[520]; /* names the folder, and its config if it has several, in messages */
} repository;

typedef struct {
    char text[480];
} name_list;

static name_list list_names(const sf_strings *names)
{
    name_list list = {""};
    size_t bytes = 0;
    for (size_t i = 0; i < names->count; i++) {
        size_t room = sizeof list.text - bytes;
        if (room < 120) {
            snprintf(list.text + bytes, room, " and %zu more", names->count - i);
            break;
        }
        bytes += (size_t)snprintf(list.text + bytes, room, "%s\"%.80s\"", i ? ", " : "",
                                  names->items[i]);
    }
    return list;
}

/* `setting` is "config" or "split", and `wanted` is its value or NULL. */
static int fail_to_choose(const repository *r, const char *setting, const char *wanted,
                          const sf_strings *names)
{
    if (wanted)
        return sf_fail(r->failure, SF_CAUSE_SETTING, "%s has no %s \"%.80s\"; it has %s", r->label,
                       setting, wanted, list_names(names).text);
    if (names->count == 1)
        return sf_fail(r->failure, SF_CAUSE_SETTING,
                       "%s has the split %s beside shards of no split; choose it with the setting "
                       "split, or name the shards with a glob",
                       r->label, list_names(names).text);
    return sf_fail(r->failure, SF_CAUSE_SETTING,
                   "%s has several %ss; choose one with the setting %s: %s", r->label, setting,
                   setting, list_names(names).text);
}

static bool is_encoded(const repository *r)
{
    return sf_url_scheme(r->root) == SF_SCHEME_HTTP;
}

/* The location of a path or glob within the config's folder. Returns NULL if memory is short. */
static char *locate(const repository *r, const char *pattern)
{
    char *path = sf_printed("%s%s", r->card.folder ? r->card.folder : "", pattern);
    char *encoded = path && is_encoded(r) ? sf_url_encode(path, "/*") : NULL;
    const char *rest = is_encoded(r) ? encoded : path;
    char *location = rest ? sf_printed("%s%s", r->root, rest) : NULL;
    free(encoded);
    free(path);
    return location;
}

static int read_card(repository *r, const sf_shard_list *own, const char *name)
{
    size_t at = 0;
    while (at < own->locations.count &&
           strcmp(own->locations.items[at] + strlen(r->root), name) != 0)
        at++;
    if (at == own->locations.count || r->card.configs.count > 0)
        return 0;
    char *location = own->locations.items[at];
    char *text = NULL;
    size_t bytes;
    int rc = r->finder->read(r->finder, location, r->hint, SF_MAX_CARD_BYTES + 1, &text, &bytes);
    if (rc < 0)
        return rc;
    const char *yaml = text;
    if (strcmp(name, SF_README_NAME) == 0)
        rc = sf_dataset_card_find_yaml(&yaml, &bytes, r->failure);
    if (rc == 0 && bytes > 0)
        rc = sf_dataset_card_parse(yaml, bytes, r->choice->config, r->choice->split, &r->card,
                                   r->failure);
    free(text);
    if (rc == SF_CAUSE_DATA) {
        sf_failure_prefix(r->failure, "%s", sf_url_redact(location).text);
        sf_failure_advise(r->failure, "to do without this file, name the shards with a glob");
    }
    return rc;
}

static int choose_config(repository *r)
{
    sf_strings *configs = &r->card.configs;
    const char *wanted = r->choice->config;
    if (configs->count == 0 && (!wanted || strcmp(wanted, DEFAULT_CONFIG) == 0))
        return 0;
    if (configs->count == 0 && !sf_strings_adopt(configs, strdup(DEFAULT_CONFIG)))
        return sf_fail_memory(r->failure);
    if (!r->card.config)
        return fail_to_choose(r, "config", wanted, configs);
    if (configs->count > 1)
        snprintf(r->label, sizeof r->label, "the config \"%.80s\" of %s", r->card.config,
                 sf_url_redact(r->root).text);
    return 0;
}

typedef struct {
    const char *root;
    bool wants_special; /* the glob names a folder such as __pycache__ or __MACOSX */
} glob_scope;

/* In a store, a root that is named like a glob may match other folders too. */
static bool is_in_scope(const char *location, const void *context)
{
    const glob_scope *scope = context;
    if (!sf_starts_with(location, scope->root))
        return false;
    const char *special = strstr(location + strlen(scope->root) - 1, "/__");
    return scope->wants_special || !special || !strchr(special + 1, '/');
}

/* Append the files of the patterns that are named like shards. A file may come more than once. */
static int find_files(const repository *r, char *const *patterns, size_t count,
                      sf_shard_list *found)
{
    sf_shard_list wanted = {0};
    sf_matches matches = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = sf_shard_list_add(&wanted, locate(r, patterns[i]), r->hint, r->failure);
    if (rc == 0 && count > 0)
        rc = r->finder->find(r->finder, &wanted, &matches);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        if (matches.each[i].kind == SF_MATCH_FOLDER) {
            rc = sf_fail(r->failure, SF_CAUSE_DATA,
                         "%s: data_files names the folder \"%.200s\"; for its files, add /*",
                         r->label, patterns[i]);
            break;
        }
        sf_shard_list files = {0};
        rc = sf_matches_take(&matches, i, &files, r->failure);
        const char *own_part = wanted.locations.items[i] + strlen(r->root) - 1;
        sf_shard_list_keep(&files, is_in_scope,
                           &(glob_scope){r->root, strstr(own_part, "/__") != NULL});
        sf_data_files_drop_metadata(&files);
        sf_data_files_keep_format(&files, SF_CONTAINER_UNKNOWN);
        if (rc == 0)
            rc = sf_shard_list_move_all(&files, found, r->failure);
        sf_shard_list_free(&files);
    }
    sf_matches_free(&matches);
    sf_shard_list_free(&wanted);
    return rc;
}

static int take_declared_split(const repository *r, sf_shard_list *found)
{
    const sf_dataset_card *card = &r->card;
    const char *wanted = r->choice->split;
    bool is_declared = !wanted && card->splits.count == 1;
    for (size_t i = 0; wanted && i < card->splits.count; i++)
        is_declared |= strcmp(card->splits.items[i], wanted) == 0;
    if (!is_declared)
        return fail_to_choose(r, "split", wanted, &card->splits);
    int rc = find_files(r, card->patterns.items, card->patterns.count, found);
    if (rc == 0 && found->locations.count == 0)
        return sf_fail(r->failure, SF_CAUSE_SOURCE,
                       "%s: no tar, Parquet or JSON Lines file matches the split's data_files: %s",
                       r->label, list_names(&card->patterns).text);
    return rc < 0 ? rc : sf_shard_list_drop_repeats(found, r->failure);
}

static int find_splits(const repository *r, const sf_shard_list *files, sf_named_splits *splits)
{
    sf_strings paths = {0};
    char *folder = locate(r, "");
    bool fine = folder != NULL;
    for (size_t i = 0; fine && i < files->locations.count; i++) {
        const char *location = files->locations.items[i];
        fine = sf_strings_adopt(&paths, strdup(location + strnlen(location, strlen(folder))));
        if (fine && is_encoded(r))
            sf_url_decode(paths.items[i]);
    }
    int rc = fine ? sf_splits_find(&paths, splits, r->failure) : sf_fail_memory(r->failure);
    sf_strings_free(&paths);
    free(folder);
    return rc;
}

static int fail_with_splits(const repository *r, const sf_named_splits *splits)
{
    sf_strings names = {0};
    bool fine = true;
    for (size_t i = 0; fine && i < splits->count; i++)
        fine = sf_strings_adopt(&names, strdup(splits->each[i].name));
    int rc =
        fine ? fail_to_choose(r, "split", r->choice->split, &names) : sf_fail_memory(r->failure);
    sf_strings_free(&names);
    return rc;
}

/* Whether a split has every file that is of the format of its first. */
static bool is_whole(const sf_named_split *split, const sf_shard_list *files)
{
    char *const *locations = files->locations.items;
    sf_container format = sf_data_files_format(locations[split->files[0]]);
    size_t left = 0;
    for (size_t i = 0; i < files->locations.count; i++)
        left += sf_data_files_format(locations[i]) == format;
    for (size_t i = 0; i < split->count; i++)
        left -= sf_data_files_format(locations[split->files[i]]) == format;
    return left == 0;
}

/* Returns NULL if the user has to choose, or has to choose another. */
static const sf_named_split *choose_split(const repository *r, const sf_named_splits *splits,
                                          const sf_shard_list *files)
{
    const char *wanted = r->choice->split ? r->choice->split : SF_DEFAULT_SPLIT;
    for (size_t i = 0; i < splits->count && (r->choice->split || splits->count == 1); i++) {
        if (strcmp(splits->each[i].name, wanted) == 0)
            return &splits->each[i];
    }
    /* Names such as train-dev-0.tar put the same files into several splits, which are then one. */
    bool is_one = !r->choice->split;
    for (size_t i = 0; is_one && i < splits->count; i++)
        is_one = is_whole(&splits->each[i], files);
    return is_one ? splits->each : NULL;
}

/* With `takes_all`, the splits only have to show that `files` may be read as one. */
static int take_named_split(const repository *r, sf_shard_list *files, bool takes_all,
                            sf_shard_list *found)
{
    if (files->locations.count == 0)
        return sf_fail(r->failure, SF_CAUSE_SOURCE,
                       "%s: the folder has no shard, such as a .tar, .parquet or .jsonl file",
                       r->label);
    sf_named_splits splits = {0};
    int rc = find_splits(r, files, &splits);
    const sf_named_split *split = rc == 0 ? choose_split(r, &splits, files) : NULL;
    if (rc == 0 && !split)
        rc = fail_with_splits(r, &splits);
    if (rc == 0 && takes_all)
        rc = sf_shard_list_move_all(files, found, r->failure);
    for (size_t i = 0; rc == 0 && split && !takes_all && i < split->count; i++)
        rc = sf_shard_list_move(files, split->files[i], found, r->failure);
    sf_splits_free(&splits);
    return rc;
}

static int search_folder(const repository *r, sf_shard_list *own, sf_shard_list *found)
{
    const sf_repository_choice *choice = r->choice;
    bool may_be_tars = choice->format == SF_CONTAINER_UNKNOWN || choice->format == SF_CONTAINER_TAR;
    /* A plain folder of tars stands for them alone: its subfolders may be other splits. */
    sf_data_files_keep_format(own, SF_CONTAINER_TAR);
    if (own->locations.count > 0 && may_be_tars && !r->card.config && !choice->config &&
        !choice->split)
        return take_named_split(r, own, true, found);
    sf_shard_list files = {0};
    int rc = find_files(r, (char *[]){"**"}, 1, &files);
    /* The files that lie beside tars must not make splits of their own. */
    sf_container format = sf_data_files_main_format(&files, choice->format);
    if (format == SF_CONTAINER_TAR || format == choice->format)
        sf_data_files_keep_format(&files, format);
    if (rc == 0)
        rc = take_named_split(r, &files, false, found);
    sf_shard_list_free(&files);
    return rc;
}

int sf_repository_resolve(sf_finder *finder, sf_shard_list *files,
                          const sf_repository_choice *choice, sf_shard_list *shards)
{
    char *root = strdup(files->locations.items[0]);
    if (!root)
        return sf_fail_memory(finder->failure);
    repository r = {.finder = finder,
                    .failure = finder->failure,
                    .choice = choice,
                    .root = root,
                    .hint = {.is_foreign = files->hints[0].is_foreign}};
    snprintf(r.label, sizeof r.label, "%s", sf_url_redact(root).text);
    sf_shard_list found = {0};
    int rc = read_card(&r, files, SF_CARD_YAML_NAME);
    if (rc == 0)
        rc = read_card(&r, files, SF_README_NAME);
    if (rc == 0)
        rc = choose_config(&r);
    if (rc == 0)
        rc = r.card.splits.count > 0 ? take_declared_split(&r, &found)
                                     : search_folder(&r, files, &found);
    if (rc == 0) {
        sf_data_files_keep_format(&found, sf_data_files_main_format(&found, choice->format));
        rc = sf_shard_list_move_all(&found, shards, r.failure);
    }
    sf_shard_list_free(&found);
    sf_dataset_card_free(&r.card);
    free(root);
    return rc;
}
