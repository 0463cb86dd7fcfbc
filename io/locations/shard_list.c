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

char *sf_shard_list_pack(const sf_shard_list *list, size_t *bytes)
{
    *bytes = list->text_bytes + list->locations.count * (sizeof(sf_hint) + 1);
    char *block = malloc(*bytes + 1);
    char *at = block;
    for (size_t i = 0; block && i < list->locations.count; i++)
        at = stpcpy(mempcpy(at, &list->hints[i], sizeof(sf_hint)), list->locations.items[i]) + 1;
    return block;
}

int sf_shard_list_unpack(sf_shard_list *list, const char *block, size_t bytes, sf_failure *failure)
{
    int rc = 0;
    for (size_t at = 0; rc == 0 && at + sizeof(sf_hint) < bytes;) {
        sf_hint hint;
        memcpy(&hint, block + at, sizeof hint);
        at += sizeof hint;
        rc = sf_shard_list_add(list, strndup(block + at, bytes - at), hint, failure);
        at += strnlen(block + at, bytes - at) + 1;
    }
    return rc;
}
