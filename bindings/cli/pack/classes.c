#include "bindings/cli/pack/classes.h"

#include "bindings/cli/common/messages.h"

/* Returns the length of the leading folders that all samples share, such as "train/" in a tar of
 * that folder. The class is the next folder after them. */
static size_t common_bytes(const pack_samples *samples)
{
    const char *first = samples->items->files->name;
    for (size_t bytes = 0, longer;; bytes = longer) {
        longer = bytes + strcspn(first + bytes, "/") + 1;
        for (size_t i = 0; i < samples->count; i++) {
            const char *name = samples->items[i].files->name;
            if (!first[longer - 1] || strncmp(name, first, longer) != 0 ||
                !strchr(name + longer, '/'))
                return bytes;
        }
    }
}

static int check_sample(const pack_sample *sample, sf_failure *failure)
{
    const pack_file *files = sample->files;
    if (!strchr(files->name, '/'))
        return sf_fail(failure, SF_CAUSE_DATA, "--classes: %s lies in no folder", files->name);
    for (const pack_file *file = files; file < files + sample->count; file++) {
        if (strcasecmp(file->name + file->key_bytes, ".cls") == 0)
            return sf_fail(failure, SF_CAUSE_DATA, "--classes: there is %s already", file->name);
    }
    return 0;
}

static int compare_with_class(const void *path, const void *class)
{
    const char *name = *(const char *const *)class;
    size_t bytes = strcspn(path, "/");
    int order = strncmp(path, name, bytes);
    return order ? order : -(name[bytes] != 0);
}

static char **find_class(const sf_strings *classes, const char *path)
{
    return classes->count ? (char **)bsearch(path, (void *)classes->items, classes->count,
                                             sizeof *classes->items, compare_with_class)
                          : NULL;
}

/* Only a repeat of the last class is skipped here. Neighbouring samples mostly have the same class,
 * so few duplicates remain for the later sort to remove. */
static bool add_class(sf_strings *classes, const char *path)
{
    return (classes->count &&
            compare_with_class(path, (void *)&classes->items[classes->count - 1]) == 0) ||
           sf_strings_adopt(classes, strndup(path, strcspn(path, "/")));
}

/* Folders without samples count as classes. Otherwise a split that lacks a class would number its
 * classes differently from the other splits. */
static bool add_empty_classes(sf_strings *classes, const sf_strings *folders, const char *common,
                              size_t bytes)
{
    sf_strings empty = {0};
    bool added = true;
    for (size_t i = 0; added && i < folders->count; i++) {
        const char *folder = folders->items[i];
        if (strncmp(folder, common, bytes) == 0 && folder[bytes] &&
            !find_class(classes, folder + bytes))
            added = add_class(&empty, folder + bytes);
    }
    sf_strings_sort_unique(&empty, 0);
    if (added && empty.count)
        report(0, "warning: %zu folders without samples count as classes, such as '%s'",
               empty.count, empty.items[0]);
    for (size_t i = 0; added && i < empty.count; i++)
        added = add_class(classes, empty.items[i]);
    sf_strings_free(&empty);
    sf_strings_sort_unique(classes, 0);
    return added;
}

int pack_classes_assign(pack_samples *samples, const sf_strings *folders, sf_strings *classes,
                        sf_failure *failure)
{
    if (samples->count == 0)
        return 0;
    const pack_sample *end = samples->items + samples->count;
    size_t common = common_bytes(samples);
    for (const pack_sample *each = samples->items; each < end; each++) {
        if (check_sample(each, failure) < 0)
            return SF_CAUSE_DATA;
        if (!add_class(classes, each->files->name + common))
            return sf_fail_memory(failure);
    }
    sf_strings_sort_unique(classes, 0);
    if (!add_empty_classes(classes, folders, samples->items->files->name, common))
        return sf_fail_memory(failure);
    if (classes->count == 1)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "--classes: there is only the class '%s'; each needs a folder of its own, "
                       "with no sample beside those",
                       classes->items[0]);
    for (pack_sample *each = samples->items; each < end; each++)
        each->label = (uint32_t)(find_class(classes, each->files->name + common) - classes->items);
    return 0;
}
