#include "io/formats/values/filter.h"

#include "io/formats/values/literal.h"

#include <math.h>

#define EXAMPLE "[[\"score\", \">=\", 3]]"

typedef enum {
    EQUAL,
    NOT_EQUAL,
    LESS,
    LESS_OR_EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    IN,
    NOT_IN,
} operation;

static const char *const operators[] = {"==", "!=", "<", "<=", ">", ">=", "in", "not in"};

typedef struct {
    uint32_t path;
    operation operation;
    sf_scalar *literals; /* sorted */
    size_t literal_count;
    bool ends_clause; /* It is the last condition of an "and". */
    const char *text; /* canonical */
} condition;

struct sf_filter {
    condition *conditions;
    size_t count, capacity;
    sf_strings paths;
    sf_strings storage; /* of the literals and the conditions' texts */
    char *text;
    sf_bucket_rule *buckets;
    sf_strings bucket_paths; /* of which the first that a row has counts */
};

void sf_filter_free(sf_filter *filter)
{
    if (!filter)
        return;
    for (size_t i = 0; i < filter->count; i++)
        free(filter->conditions[i].literals);
    free(filter->conditions);
    sf_strings_free(&filter->paths);
    sf_strings_free(&filter->storage);
    sf_strings_free(&filter->bucket_paths);
    free(filter->buckets);
    free(filter->text);
    free(filter);
}

static int read_path(sf_filter *filter, const json_t *json, uint32_t *nth, sf_failure *failure)
{
    const char *path = json_string_value(json);
    size_t bytes = json_string_length(json);
    if (bytes == 0 || bytes > SF_MAX_FILTER_PATH_BYTES || strlen(path) != bytes)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a path must be text of 1 to %d bytes, without a NUL",
                       SF_MAX_FILTER_PATH_BYTES);
    for (*nth = 0; *nth < filter->paths.count; ++*nth) {
        if (strcmp(filter->paths.items[*nth], path) == 0)
            return 0;
    }
    if (*nth == SF_MAX_FILTER_PATHS)
        return sf_fail(failure, SF_CAUSE_SETTING, "the limit is %d different paths",
                       SF_MAX_FILTER_PATHS);
    return sf_strings_adopt(&filter->paths, strdup(path)) ? 0 : sf_fail_memory(failure);
}

static int read_operator(const json_t *json, operation *found, sf_failure *failure)
{
    const char *text = json_string_value(json);
    for (size_t i = 0; text && strlen(text) == json_string_length(json) && i < SF_COUNT(operators);
         i++) {
        *found = (operation)i;
        if (strcmp(text, operators[i]) == 0 || (i == EQUAL && strcmp(text, "=") == 0))
            return 0;
    }
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "the operator must be ==, =, !=, <, <=, >, >=, in or not in");
}

/* Numbers of different types have no total order, since some comparisons round. So a list is
 * sorted by their nearest doubles, and a search tests each item that rounds as its value does. */
static int compare_roughly(const sf_scalar *a, const sf_scalar *b)
{
    if (!sf_scalar_is_number(a))
        return sf_scalar_compare(a, b);
    return sf_scalar_compare(&(sf_scalar){.type = SF_SCALAR_FLOAT, .number = (double)a->number},
                             &(sf_scalar){.type = SF_SCALAR_FLOAT, .number = (double)b->number});
}

static int compare_literals(const void *left, const void *right)
{
    const sf_scalar *a = left;
    const sf_scalar *b = right;
    int order = compare_roughly(a, b);
    if (order == 0)
        order = (int)a->type - (int)b->type;
    return order ? order : sf_scalar_compare(a, b);
}

static int read_literals(sf_filter *filter, const json_t *json, condition *own, sf_failure *failure)
{
    bool takes_list = own->operation >= IN;
    if (takes_list && !json_is_array(json))
        return sf_fail(failure, SF_CAUSE_SETTING, "\"%s\" takes a list", operators[own->operation]);
    size_t count = takes_list ? json_array_size(json) : 1;
    sf_scalar *literals = own->literals = calloc(count + 1, sizeof *literals);
    if (!literals)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < count; i++) {
        int rc = sf_literal_read(takes_list ? json_array_get(json, i) : json, &filter->storage,
                                 &literals[i], failure);
        if (rc < 0)
            return rc;
        if (literals[i].type != literals->type &&
            !(sf_scalar_is_number(&literals[i]) && sf_scalar_is_number(literals)))
            return sf_fail(failure, SF_CAUSE_SETTING, "the list has both %s and %s",
                           sf_scalar_type_name(literals->type),
                           sf_scalar_type_name(literals[i].type));
    }
    qsort(literals, count, sizeof *literals, compare_literals);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_literals(&literals[own->literal_count - 1], &literals[i]) != 0)
            literals[own->literal_count++] = literals[i];
    }
    return 0;
}

/* Close a stream from open_memstream(), and return its text, or NULL if that is not whole. */
static char *close_text(FILE *stream, char **text, bool is_whole)
{
    is_whole &= !ferror(stream);
    if (fclose(stream) == 0 && is_whole)
        return *text;
    free(*text);
    return NULL;
}

static char *write_condition(const sf_filter *filter, const condition *own)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return NULL;
    const char *path = filter->paths.items[own->path];
    fputc('[', stream);
    bool is_whole = sf_literal_write(
        stream, &(sf_scalar){.type = SF_SCALAR_TEXT, .data = path, .bytes = strlen(path)});
    fprintf(stream, ",\"%s\",%s", operators[own->operation], own->operation >= IN ? "[" : "");
    for (size_t i = 0; i < own->literal_count; i++) {
        fputs(i ? "," : "", stream);
        is_whole &= sf_literal_write(stream, &own->literals[i]);
    }
    fputs(own->operation >= IN ? "]]" : "]", stream);
    return close_text(stream, &text, is_whole);
}

static int read_condition(sf_filter *filter, const json_t *json, sf_failure *failure)
{
    if (json_array_size(json) != 3)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a condition is a list of a path, an operator and a value");
    if (filter->count == SF_MAX_FILTER_CONDITIONS)
        return sf_fail(failure, SF_CAUSE_SETTING, "the limit is %d conditions; use \"in\"",
                       SF_MAX_FILTER_CONDITIONS);
    if (!sf_vector_reserve(&filter->conditions, &filter->capacity, filter->count + 1,
                           sizeof *filter->conditions))
        return sf_fail_memory(failure);
    condition *own = &filter->conditions[filter->count++];
    *own = (condition){0};
    int rc = read_path(filter, json_array_get(json, 0), &own->path, failure);
    if (rc == 0)
        rc = read_operator(json_array_get(json, 1), &own->operation, failure);
    if (rc == 0)
        rc = read_literals(filter, json_array_get(json, 2), own, failure);
    if (rc < 0)
        return rc;
    char *text = write_condition(filter, own);
    own->text = text;
    return sf_strings_adopt(&filter->storage, text) ? 0 : sf_fail_memory(failure);
}

/* Sort texts, and join those that differ into a JSON list. Returns NULL if memory is short. */
static char *join(sf_strings *items)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return NULL;
    sf_strings_sort_unique(items, 0);
    for (size_t i = 0; i < items->count; i++)
        fprintf(stream, "%c%s", i ? ',' : '[', items->items[i]);
    fputc(']', stream);
    return close_text(stream, &text, true);
}

static void name_culprit(const json_t *json, sf_failure *failure)
{
    char *text = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (text)
        sf_failure_prefix(failure, "%.200s%s", text, strlen(text) > 200 ? "..." : "");
    json_free_t release;
    json_get_alloc_funcs(NULL, &release);
    release(text);
}

/* Read an "and", and add its canonical text to `clauses`. */
static int read_clause(sf_filter *filter, const json_t *json, sf_strings *clauses,
                       sf_failure *failure)
{
    if (!json_is_array(json_array_get(json, 0)))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "expected a list of conditions, such as " EXAMPLE
                       ", or a list of such lists that are not empty");
    sf_strings texts = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(json); i++) {
        rc = read_condition(filter, json_array_get(json, i), failure);
        if (rc < 0) {
            name_culprit(json_array_get(json, i), failure);
            break;
        }
        condition *own = &filter->conditions[filter->count - 1];
        own->ends_clause = i + 1 == json_array_size(json);
        if (!sf_strings_adopt(&texts, strdup(own->text)))
            rc = sf_fail_memory(failure);
    }
    if (rc == 0 && !sf_strings_adopt(clauses, join(&texts)))
        rc = sf_fail_memory(failure);
    sf_strings_free(&texts);
    return rc;
}

static int read_filter(sf_filter *filter, const json_t *json, sf_failure *failure)
{
    bool is_or = json_is_array(json_array_get(json_array_get(json, 0), 0));
    sf_strings clauses = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < (is_or ? json_array_size(json) : 1); i++)
        rc = read_clause(filter, is_or ? json_array_get(json, i) : json, &clauses, failure);
    sf_strings_sort_unique(&clauses, 0);
    if (rc == 0)
        filter->text = clauses.count == 1 ? strdup(*clauses.items) : join(&clauses);
    sf_strings_free(&clauses);
    return rc == 0 && !filter->text ? sf_fail_memory(failure) : rc;
}

/* Paths are numbered in sorted order, so that equal filters give equal masks. */
static void sort_paths(sf_filter *filter)
{
    const char *unsorted[SF_MAX_FILTER_PATHS];
    memcpy((void *)unsorted, (void *)filter->paths.items, filter->paths.count * sizeof *unsorted);
    sf_strings_sort_unique(&filter->paths, 0);
    for (condition *own = filter->conditions; own < filter->conditions + filter->count; own++) {
        const char *path = unsorted[own->path];
        for (own->path = 0; filter->paths.items[own->path] != path;)
            own->path++;
    }
}

static int check_size(const char *text, sf_failure *failure)
{
    if (strlen(text) <= SF_MAX_FILTER_BYTES)
        return 0;
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "their text has %zu bytes, and the limit is 1 MiB; choose so many samples by "
                   "their ids, with a subset",
                   strlen(text));
}

static int parse(const char *text, sf_filter **filter, sf_failure *failure)
{
    if (check_size(text, failure) < 0)
        return SF_CAUSE_SETTING;
    json_error_t error;
    json_t *json = json_loads(text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!json && strstr(error.text, "too big"))
        return sf_fail(failure, SF_CAUSE_SETTING, "%s; write it as {\"decimal\": \"DIGITS\"}",
                       error.text);
    if (!json)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "expected JSON, such as " EXAMPLE ", but at byte %d: %s", error.position,
                       error.text);
    int rc = 0;
    if (!json_is_array(json) || json_array_size(json) > 0) {
        *filter = calloc(1, sizeof **filter);
        rc = *filter ? read_filter(*filter, json, failure) : sf_fail_memory(failure);
    }
    json_decref(json);
    if (rc < 0 || !*filter)
        return rc;
    sort_paths(*filter);
    return check_size((*filter)->text, failure);
}

int sf_filter_parse(const char *text, sf_filter **filter, sf_failure *failure)
{
    *filter = NULL;
    int rc = text && *text ? parse(text, filter, failure) : 0;
    if (rc == 0)
        return 0;
    sf_filter_free(*filter);
    *filter = NULL;
    sf_failure_prefix(failure, "filters");
    return rc;
}

bool sf_filter_set_buckets(sf_filter **filter, const sf_bucket_rule *rule)
{
    sf_filter *own = *filter = *filter ? *filter : calloc(1, sizeof **filter);
    if (!own || !(own->buckets = malloc(sizeof *rule)))
        return false;
    *own->buckets = *rule;
    bool has_memory = sf_strings_adopt(&own->bucket_paths, strdup(rule->name));
    bool has_alternatives = rule->kind != SF_MEASURE_VALUE && strchr(rule->name, ';');
    for (const char *at = rule->name; has_memory && has_alternatives && *at; at += *at == ';') {
        has_memory = sf_strings_adopt(&own->bucket_paths, strndup(at, strcspn(at, ";")));
        at += strcspn(at, ";");
    }
    return has_memory;
}

const sf_bucket_rule *sf_filter_buckets(const sf_filter *filter)
{
    return filter ? filter->buckets : NULL;
}

const char *sf_filter_text(const sf_filter *filter)
{
    return filter && filter->text ? filter->text : "";
}

uint64_t sf_filter_hash(const sf_filter *filter)
{
    uint64_t of_buckets = sf_filter_buckets(filter) ? filter->buckets->hash : 0;
    return filter ? sf_max(sf_hash_text(sf_filter_text(filter)) ^ of_buckets, 1) : 0;
}

uint32_t sf_filter_path_count(const sf_filter *filter)
{
    return filter ? (uint32_t)filter->paths.count : 0;
}

const char *sf_filter_path(const sf_filter *filter, uint32_t nth)
{
    return filter->paths.items[nth];
}

static bool starts_with_name(const char *path, const char *name, size_t bytes)
{
    return strnlen(path, bytes) == bytes && memcmp(path, name, bytes) == 0 &&
           (path[bytes] == 0 || path[bytes] == '.');
}

uint64_t sf_filter_paths_from(const sf_filter *filter, const char *name, size_t bytes)
{
    uint64_t paths = 0;
    for (uint32_t i = 0; i < sf_filter_path_count(filter); i++)
        paths |= (uint64_t)starts_with_name(filter->paths.items[i], name, bytes) << i;
    return paths;
}

bool sf_filter_reads(const sf_filter *filter, const char *name, size_t bytes)
{
    for (size_t i = 0; filter && i < filter->bucket_paths.count; i++) {
        if (starts_with_name(filter->bucket_paths.items[i], name, bytes))
            return true;
    }
    return sf_filter_paths_from(filter, name, bytes) != 0;
}

/* The value at a path, or NULL. If the path can be read in several ways, the longest name counts,
 * and of equal names the last. The recursion is no deeper than the value. */
static const sf_packed_value *find(const sf_packed_value *parent, const char *path)
{
    if (parent->kind != SF_VALUE_STRUCT && parent->kind != SF_VALUE_MAP)
        return NULL;
    const sf_packed_value *found = NULL;
    uint32_t longest = 0;
    const sf_packed_value *end = sf_packed_next(parent);
    for (const sf_packed_value *name = parent + 1, *value; name < end;
         name = sf_packed_next(value)) {
        value = sf_packed_next(name);
        if (name->kind != SF_VALUE_TEXT || name->bytes < longest ||
            !starts_with_name(path, (const char *)sf_packed_payload(name), name->bytes))
            continue;
        const sf_packed_value *own =
            path[name->bytes] ? find(value, path + name->bytes + 1) : value;
        if (own) {
            found = own;
            longest = name->bytes;
        }
    }
    return found;
}

uint64_t sf_filter_paths_in(const sf_filter *filter, const sf_packed_value *row)
{
    uint64_t paths = 0;
    for (size_t i = 0; i < filter->paths.count; i++)
        paths |= (uint64_t)(find(row, filter->paths.items[i]) != NULL) << i;
    return paths;
}

int sf_filter_check_paths(const sf_filter *filter, uint64_t paths, const char *place,
                          sf_failure *failure)
{
    for (uint32_t i = 0; i < sf_filter_path_count(filter); i++) {
        if (!(paths >> i & 1))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "filters: the column or key '%.300s' is unknown: it is not in %s",
                           filter->paths.items[i], place);
    }
    return 0;
}

/* Round a number to the nearest float of 16 bits. Adding 1.5 times 2^52 steps, and taking them away
 * again, rounds a double to whole steps. */
static double round_to_half(double number)
{
    double step = 0x1p-24;
    while (step < 32 && (number < 0 ? -number : number) >= 2048 * step)
        step *= 2;
    volatile double shifted = number + 0x1.8p52 * step;
    double rounded = shifted - 0x1.8p52 * step;
    return rounded > 65504 || rounded < -65504 ? rounded * HUGE_VAL : rounded;
}

/* As in pyarrow, the items of a list are converted to the type of a column of floats or dates. */
static sf_scalar item_for(const sf_packed_value *value, const sf_scalar *item)
{
    if (value->kind == SF_VALUE_DATE) {
        int64_t clock = (item->seconds % SF_DAY_SECONDS + SF_DAY_SECONDS) % SF_DAY_SECONDS;
        return (sf_scalar){.type = SF_SCALAR_DATE, .seconds = item->seconds - clock};
    }
    if (value->kind != SF_VALUE_FLOAT || value->detail == 0)
        return *item;
    double number = (double)item->number;
    return (sf_scalar){.type = SF_SCALAR_FLOAT,
                       .number = value->detail == 16 ? round_to_half(number) : (float)number};
}

static bool is_listed(const condition *own, const sf_packed_value *value, const sf_scalar *scalar)
{
    size_t low = 0;
    for (size_t high = own->literal_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        sf_scalar item = item_for(value, &own->literals[middle]);
        if (compare_roughly(&item, scalar) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < own->literal_count; low++) {
        sf_scalar item = item_for(value, &own->literals[low]);
        if (compare_roughly(&item, scalar) != 0)
            break;
        if (sf_scalar_compare(&item, scalar) == 0)
            return true;
    }
    return false;
}

static bool passes(const condition *own, const sf_packed_value *value, const sf_scalar *scalar)
{
    if (own->operation >= IN)
        return is_listed(own, value, scalar) == (own->operation == IN);
    if (sf_scalar_is_nan(scalar) || sf_scalar_is_nan(own->literals))
        return own->operation == NOT_EQUAL;
    int order = sf_scalar_compare(scalar, own->literals);
    const bool outcomes[] = {order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0};
    return outcomes[own->operation];
}

int sf_filter_test(const sf_filter *filter, const sf_packed_value *row, sf_failure *failure)
{
    const sf_packed_value *values[SF_MAX_FILTER_PATHS];
    for (size_t i = 0; i < filter->paths.count; i++)
        values[i] = find(row, filter->paths.items[i]);
    /* Every condition is checked for its type, so that their order cannot hide an error. */
    bool is_kept = filter->count == 0;
    bool clause_holds = true;
    for (size_t i = 0; i < filter->count; i++) {
        const condition *own = &filter->conditions[i];
        const sf_packed_value *value = values[own->path];
        if (!value || value->kind == SF_VALUE_NULL) {
            clause_holds = false;
        } else {
            sf_digits digits;
            sf_scalar scalar = sf_scalar_of(value, &digits);
            if (own->literal_count && !sf_scalar_types_match(scalar.type, own->literals->type))
                return sf_fail(failure, SF_CAUSE_SETTING,
                               "filters: %.300s%s compares %s with a value that is %s", own->text,
                               strlen(own->text) > 300 ? "..." : "",
                               sf_scalar_type_name(own->literals->type),
                               sf_scalar_type_name(scalar.type));
            clause_holds = clause_holds && passes(own, value, &scalar);
        }
        is_kept |= own->ends_clause && clause_holds;
        clause_holds |= own->ends_clause;
    }
    return is_kept;
}

int sf_filter_measure(const sf_filter *filter, const sf_packed_value *row, sf_measurement *out,
                      sf_failure *failure)
{
    const sf_packed_value *value = NULL;
    for (size_t i = 0; i < filter->bucket_paths.count && (!value || value->kind == SF_VALUE_NULL);
         i++)
        value = find(row, filter->bucket_paths.items[i]);
    return sf_measure_value(filter->buckets, value, out, failure);
}

int sf_filter_sort(const sf_filter *filter, const sf_packed_value *row, uint8_t *bucket,
                   sf_failure *failure)
{
    int rc = sf_filter_test(filter, row, failure);
    if (rc <= 0 || !filter->buckets)
        return rc;
    sf_measurement measured;
    rc = sf_filter_measure(filter, row, &measured, failure);
    return rc < 0 ? rc : sf_bucket_choose(filter->buckets, measured, bucket, failure);
}
