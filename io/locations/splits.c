#include "io/locations/splits.h"

#include "io/locations/glob.h"

#include <fnmatch.h>

#define SEPARATOR "[-._ 0-9]"
#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

/* A glob that has a word for a split between its two halves. */
typedef struct {
    const char *before, *after;
} word_pattern;

static const word_pattern in_folder_names[] = {
    {"**/", "/**"},
    {"**/", SEPARATOR "*/**"},
    {"**/*" SEPARATOR, "/**"},
    {"**/*" SEPARATOR, SEPARATOR "*/**"},
    {NULL, NULL},
};

static const word_pattern in_file_names[] = {
    {"**/", SEPARATOR "*"},
    {"**/*" SEPARATOR, SEPARATOR "*"},
    {NULL, NULL},
};

/* The first word of each row is the name of its split. */
static const char *const split_words[][5] = {
    {SF_DEFAULT_SPLIT, "training"},
    {"validation", "valid", "dev", "val"},
    {"test", "testing", "eval", "evaluation"},
};

/* Returns false if memory is short. */
static bool add_file(sf_named_splits *splits, const char *name, size_t name_bytes, size_t file)
{
    sf_named_split *split = NULL;
    for (size_t i = splits->count; !split && i-- > 0;) {
        const char *other = splits->each[i].name;
        if (strncmp(other, name, name_bytes) == 0 && !other[name_bytes])
            split = &splits->each[i];
    }
    if (!split) {
        if (!sf_vector_reserve(&splits->each, &splits->capacity, splits->count + 1, sizeof *split))
            return false;
        split = &splits->each[splits->count];
        *split = (sf_named_split){.name = strndup(name, name_bytes)};
        if (!split->name)
            return false;
        splits->count++;
    }
    if (!sf_vector_reserve(&split->files, &split->capacity, split->count + 1, sizeof file))
        return false;
    split->files[split->count++] = file;
    return true;
}

static bool find_numbered(const sf_strings *paths, sf_named_splits *splits)
{
    bool fine = true;
    for (size_t i = 0; fine && i < paths->count; i++) {
        if (!sf_starts_with(paths->items[i], "data/"))
            continue;
        const char *name = paths->items[i] + strlen("data/");
        size_t bytes = strchr(name, '/') ? 0 : strlen(name);
        while (bytes > 0 && fnmatch("-" FIVE_DIGITS "-of-" FIVE_DIGITS "*.*", name + bytes, 0) != 0)
            bytes--;
        fine = bytes == 0 || add_file(splits, name, bytes, i);
    }
    return fine;
}

static bool find_split(const sf_strings *paths, const char *const *words,
                       const word_pattern *patterns, sf_named_splits *splits)
{
    bool *is_taken = calloc(paths->count + 1, sizeof *is_taken);
    bool fine = is_taken != NULL;
    for (const char *const *word = words; *word; word++) {
        for (const word_pattern *pattern = patterns; pattern->before; pattern++) {
            char glob[64];
            snprintf(glob, sizeof glob, "%s%s%s", pattern->before, *word, pattern->after);
            for (size_t i = 0; fine && i < paths->count; i++) {
                const char *path = paths->items[i];
                if (is_taken[i] || !strstr(path, *word) || !sf_glob_matches(glob, path))
                    continue;
                is_taken[i] = true;
                fine = add_file(splits, words[0], strlen(words[0]), i);
            }
        }
    }
    free(is_taken);
    return fine;
}

static bool find_words(const sf_strings *paths, const word_pattern *patterns,
                       sf_named_splits *splits)
{
    bool fine = true;
    for (size_t i = 0; fine && i < SF_COUNT(split_words); i++)
        fine = find_split(paths, split_words[i], patterns, splits);
    return fine;
}

static bool take_all(const sf_strings *paths, sf_named_splits *splits)
{
    bool fine = true;
    for (size_t i = 0; fine && i < paths->count; i++)
        fine = add_file(splits, SF_DEFAULT_SPLIT, strlen(SF_DEFAULT_SPLIT), i);
    return fine;
}

int sf_splits_find(const sf_strings *paths, sf_named_splits *splits, sf_failure *failure)
{
    bool fine = find_numbered(paths, splits);
    if (fine && splits->count == 0)
        fine = find_words(paths, in_folder_names, splits);
    if (fine && splits->count == 0)
        fine = find_words(paths, in_file_names, splits);
    if (fine && splits->count == 0)
        fine = take_all(paths, splits);
    return fine ? 0 : sf_fail_memory(failure);
}

void sf_splits_free(sf_named_splits *splits)
{
    for (size_t i = 0; i < splits->count; i++) {
        free(splits->each[i].name);
        free(splits->each[i].files);
    }
    free(splits->each);
    *splits = (sf_named_splits){0};
}
