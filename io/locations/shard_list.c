#include "io/locations/shard_list.h"

#include "io/locations/pattern.h"

int sf_shard_list_add(sf_shard_list *list, char *location, sf_hint hint, sf_failure *failure)
{
    size_t count = list->locations.count;
    list->text_bytes += location ? strlen(location) : 0;
    if (sf_pattern_check_total(count + 1, list->text_bytes, failure) < 0) {
        free(location);
        return SF_CAUSE_SETTING;
    }
    if (!sf_strings_adopt(&list->locations, location) ||
        !sf_vector_reserve(&list->hints, &list->hint_capacity, count + 1, sizeof hint))
        return sf_fail_memory(failure);
    list->hints[count] = hint;
    return 0;
}

void sf_shard_list_free(sf_shard_list *list)
{
    sf_strings_free(&list->locations);
    free(list->hints);
    *list = (sf_shard_list){0};
}

int sf_shard_list_move(sf_shard_list *from, size_t nth, sf_shard_list *to, sf_failure *failure)
{
    char *location = from->locations.items[nth];
    from->locations.items[nth] = NULL;
    return sf_shard_list_add(to, location, from->hints[nth], failure);
}

int sf_shard_list_move_all(sf_shard_list *from, sf_shard_list *to, sf_failure *failure)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < from->locations.count; i++)
        rc = sf_shard_list_move(from, i, to, failure);
    return rc;
}

void sf_shard_list_keep(sf_shard_list *list,
                        bool (*keeps)(const char *location, const void *context),
                        const void *context)
{
    size_t kept = 0;
    list->text_bytes = 0;
    for (size_t i = 0; i < list->locations.count; i++) {
        char *location = list->locations.items[i];
        if (!keeps(location, context)) {
            free(location);
            continue;
        }
        list->text_bytes += strlen(location);
        list->hints[kept] = list->hints[i];
        list->locations.items[kept++] = location;
    }
    list->locations.count = kept;
}

/* Compares two places in a list by their locations, and equal locations by their places. */
static int compare_places(const void *a, const void *b)
{
    char *const *first = *(char *const *const *)a;
    char *const *second = *(char *const *const *)b;
    int order = strcmp(*first, *second);
    return order ? order : (first > second) - (first < second);
}

static bool is_not_blank(const char *location, const void *unused)
{
    (void)unused;
    return *location != 0;
}

int sf_shard_list_drop_repeats(sf_shard_list *list, sf_failure *failure)
{
    size_t count = list->locations.count;
    char ***places = (char ***)calloc(count + 1, sizeof *places);
    if (!places)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < count; i++)
        places[i] = &list->locations.items[i];
    qsort((void *)places, count, sizeof *places, compare_places);
    for (size_t i = count; i-- > 1;) {
        if (strcmp(*places[i], *places[i - 1]) == 0)
            **places[i] = 0;
    }
    free((void *)places);
    sf_shard_list_keep(list, is_not_blank, NULL);
    return 0;
}
