#include "io/formats/fields.h"

#include "io/base/vector.h"

static bool is_same_field(const char *a, const char *b, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if (sf_field_char(a[i]) != sf_field_char(b[i]))
            return false;
    }
    return true;
}

/* A slash ends the alternatives too, since no field has one. */
int sf_field_choice(const char *alternatives, const char *field, size_t field_bytes)
{
    for (int index = 0;; index++) {
        size_t bytes = strcspn(alternatives, ";/");
        if (bytes == field_bytes && is_same_field(alternatives, field, bytes))
            return index;
        if (alternatives[bytes] != ';')
            return -1;
        alternatives += bytes + 1;
    }
}

int sf_field_check(const char *alternatives, sf_failure *failure)
{
    for (const char *at = alternatives;; at++) {
        size_t bytes = strcspn(at, ";/");
        if (bytes == 0 || at[bytes] == '/' || at[0] == '.' || at[0] == ' ' || at[bytes - 1] == ' ')
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "fields: '%s' must be extensions without their first dot, joined by "
                           "semicolons, as in 'jpg;png'",
                           alternatives);
        at += bytes;
        if (!*at)
            return 0;
    }
}

/* Sorts the strings, drops repeats and frees the list. Returns NULL if memory is short. */
static char *join_as_set(sf_strings *list, char separator)
{
    size_t bytes = 1;
    for (size_t i = 0; i < list->count; i++)
        bytes += strlen(list->items[i]) + 1;
    sf_strings_sort_unique(list, 0);
    char *text = calloc(bytes, 1);
    char *end = text;
    for (size_t i = 0; text && i < list->count; i++) {
        if (i > 0)
            *end++ = separator;
        for (const char *c = list->items[i]; *c; c++)
            *end++ = *c;
    }
    sf_strings_free(list);
    return text;
}

static char *normalize(const char *alternatives)
{
    sf_strings names = {0};
    for (const char *at = alternatives; *at; at += *at == ';') {
        size_t bytes = strcspn(at, ";");
        char *name = strndup(at, bytes);
        for (size_t i = 0; name && i < bytes; i++)
            name[i] = sf_field_char(name[i]);
        if (!sf_strings_adopt(&names, name)) {
            sf_strings_free(&names);
            return NULL;
        }
        at += bytes;
    }
    return join_as_set(&names, ';');
}

int sf_requirement_make(const char *const *fields, size_t count, char **requirement,
                        sf_failure *failure)
{
    if (count > SF_MAX_REQUIRED_FIELDS)
        return sf_fail(failure, SF_CAUSE_SETTING, "at most %d fields can be required, not %zu",
                       SF_MAX_REQUIRED_FIELDS, count);
    sf_strings clauses = {0};
    for (size_t i = 0; i < count; i++) {
        int rc = sf_field_check(fields[i], failure);
        if (rc == 0 && !sf_strings_adopt(&clauses, normalize(fields[i])))
            rc = sf_fail_memory(failure);
        if (rc < 0) {
            sf_strings_free(&clauses);
            return rc;
        }
    }
    *requirement = join_as_set(&clauses, '/');
    return *requirement ? 0 : sf_fail_memory(failure);
}

static const char *next_clause(const char *clause)
{
    clause += strcspn(clause, "/");
    return clause + (*clause == '/');
}

uint64_t sf_requirement_parts(const char *requirement)
{
    uint64_t clauses = 0;
    for (const char *clause = requirement; *clause; clause = next_clause(clause))
        clauses = clauses << 1 | 1;
    return clauses;
}

uint64_t sf_requirement_met(const char *requirement, const char *field, size_t field_bytes)
{
    uint64_t met = 0;
    for (const char *clause = requirement; *clause; clause = next_clause(clause))
        met = met << 1 | (sf_field_choice(clause, field, field_bytes) >= 0);
    return met;
}
