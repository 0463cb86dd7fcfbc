#include "io/formats/fields.h"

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

/* Some names stand for what shardfeed itself says of a sample. A row's field of such a name is
 * selected by an alias. */
static const struct {
    const char *alias, *name;
} stored_names[] = {
    {"__stored_key__", "__key__"},       {"__stored_pad__", "__pad__"},
    {"__stored_id__", "__id__"},         {"__stored_url__", "__url__"},
    {"__stored_source__", "__source__"}, {"__stored_epoch__", "__epoch__"},
};

/* Returns the name that the alternative is an alias of, or NULL. */
static const char *stored_name(const char *alternative, size_t bytes)
{
    for (size_t i = 0; bytes > 0 && alternative[0] == '_' && i < SF_COUNT(stored_names); i++) {
        const char *alias = stored_names[i].alias;
        if (strlen(alias) == bytes && memcmp(alias, alternative, bytes) == 0)
            return stored_names[i].name;
    }
    return NULL;
}

/* In a requirement, `alternatives` has escapes, and `bytes` counts them. */
static bool names_row_field(const char *alternative, size_t bytes, bool has_escapes,
                            const char *field, size_t field_bytes)
{
    const char *stored = stored_name(alternative, bytes);
    if (stored && strlen(stored) == field_bytes && memcmp(stored, field, field_bytes) == 0)
        return true;
    size_t matched = 0;
    for (size_t i = 0; i < bytes; i++) {
        i += has_escapes && alternative[i] == '\\' && i + 1 < bytes;
        if (matched == field_bytes || alternative[i] != field[matched])
            return false;
        matched++;
    }
    return matched == field_bytes;
}

static int row_field_choice(const char *alternatives, size_t bytes, bool has_escapes,
                            const char *field, size_t field_bytes)
{
    if (names_row_field(alternatives, bytes, has_escapes, field, field_bytes))
        return 0;
    const char *end = alternatives + bytes;
    const char *at = alternatives;
    for (int index = 1;; index++) {
        const char *stop = memchr(at, ';', (size_t)(end - at));
        if (!stop && index == 1)
            return -1;
        if (names_row_field(at, (size_t)((stop ? stop : end) - at), has_escapes, field,
                            field_bytes))
            return index;
        if (!stop)
            return -1;
        at = stop + 1;
    }
}

int sf_row_field_choice(const char *alternatives, const char *field, size_t field_bytes)
{
    return row_field_choice(alternatives, strlen(alternatives), false, field, field_bytes);
}

static bool add_row_field_name(sf_strings *names, const char *alternative, size_t bytes)
{
    const char *stored = stored_name(alternative, bytes);
    return sf_strings_adopt(names, strndup(alternative, bytes)) &&
           (!stored || sf_strings_adopt(names, strdup(stored)));
}

bool sf_row_field_names(const char *const *fields, size_t count, sf_strings *names)
{
    for (size_t i = 0; i < count; i++) {
        if (!add_row_field_name(names, fields[i], strlen(fields[i])))
            return false;
        for (const char *at = fields[i];; at++) {
            size_t bytes = strcspn(at, ";");
            if (!add_row_field_name(names, at, bytes))
                return false;
            at += bytes;
            if (!*at)
                break;
        }
    }
    sf_strings_sort_unique(names, 0);
    return true;
}

const char *sf_row_field_absent(const char *const *names, size_t count, const char *present,
                                size_t present_count)
{
    /* Usually every name is there as it is, which takes few comparisons to see. */
    size_t found = 0;
    const char *field = present;
    for (size_t n = 0; count > 0 && n < present_count; n++, field += strlen(field) + 1)
        found += bsearch((const void *)&field, (const void *)names, count, sizeof *names,
                         sf_strings_compare) != NULL;
    for (size_t i = 0; found < count && i < count; i++) {
        bool is_met = strcmp(names[i], SF_NO_FIELD) == 0;
        field = present;
        for (size_t n = 0; !is_met && n < present_count; n++, field += strlen(field) + 1)
            is_met = sf_row_field_choice(names[i], field, strlen(field)) >= 0;
        /* A name may be listed only as one of another name's alternatives. */
        for (size_t n = 0; !is_met && n < count; n++)
            is_met = n != i && sf_row_field_choice(names[n], names[i], strlen(names[i])) >= 0;
        if (!is_met)
            return names[i];
    }
    return NULL;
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

static int check_count(size_t count, sf_failure *failure)
{
    if (count > SF_MAX_REQUIRED_FIELDS)
        return sf_fail(failure, SF_CAUSE_SETTING, "at most %d fields can be required, not %zu",
                       SF_MAX_REQUIRED_FIELDS, count);
    return 0;
}

int sf_requirement_make(const char *const *fields, size_t count, char **requirement,
                        sf_failure *failure)
{
    if (check_count(count, failure) < 0)
        return SF_CAUSE_SETTING;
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

static char *escape(const char *alternatives)
{
    char *text = calloc(2 * strlen(alternatives) + 1, 1);
    for (char *out = text; out && *alternatives; *out++ = *alternatives++) {
        if (*alternatives == '/' || *alternatives == '\\')
            *out++ = '\\';
    }
    return text;
}

int sf_row_requirement_make(const char *const *fields, size_t count, char **requirement,
                            sf_failure *failure)
{
    if (check_count(count, failure) < 0)
        return SF_CAUSE_SETTING;
    sf_strings clauses = {0};
    for (size_t i = 0; i < count; i++) {
        if (!sf_strings_adopt(&clauses, escape(fields[i]))) {
            sf_strings_free(&clauses);
            return sf_fail_memory(failure);
        }
    }
    char *joined = join_as_set(&clauses, '/');
    *requirement = joined ? sf_printed("%s%s", count ? "/" : "", joined) : NULL;
    free(joined);
    return *requirement ? 0 : sf_fail_memory(failure);
}

static bool is_for_rows(const char *requirement)
{
    return *requirement == '/';
}

/* Returns the end of the clause of a requirement for rows that starts at `clause`. */
static const char *row_clause_end(const char *clause)
{
    while (*clause && *clause != '/')
        clause += clause[0] == '\\' && clause[1] ? 2 : 1;
    return clause;
}

static const char *next_clause(const char *clause)
{
    clause += strcspn(clause, "/");
    return clause + (*clause == '/');
}

uint64_t sf_requirement_parts(const char *requirement)
{
    uint64_t clauses = 0;
    bool for_rows = is_for_rows(requirement);
    for (const char *at = requirement; *at;
         at = for_rows ? row_clause_end(at + 1) : next_clause(at))
        clauses = clauses << 1 | 1;
    return clauses;
}

uint64_t sf_requirement_met(const char *requirement, const char *field, size_t field_bytes)
{
    uint64_t met = 0;
    if (is_for_rows(requirement)) {
        for (const char *end = requirement; *end;) {
            const char *clause = end + 1;
            end = row_clause_end(clause);
            met = met << 1 |
                  (row_field_choice(clause, (size_t)(end - clause), true, field, field_bytes) >= 0);
        }
        return met;
    }
    for (const char *clause = requirement; *clause; clause = next_clause(clause))
        met = met << 1 | (sf_field_choice(clause, field, field_bytes) >= 0);
    return met;
}
