#include "io/locations/dataset_card.h"

#include "io/locations/splits.h"

#include <strings.h>
#include <yaml.h>

enum {
    /* libyaml takes quadratic time in the depth, and in the number of anchors and aliases. */
    MAX_DEPTH = 64,
    MAX_ANCHORS = 10000,
    MAX_EVENTS = 1000000,
    /* Aliases are never expanded, but they can make a search visit a node again and again. */
    MAX_VISITS = 10000000,
    MAX_NAMES = 100000,
    MAX_NAME_BYTES = 1024,
    /* Each "**" multiplies the ways in which a glob may match a path. */
    MAX_ANY_DEPTHS = 3,
};

static size_t line_end(const char *text, size_t at, size_t bytes)
{
    while (at < bytes && text[at] != '\n' && text[at] != '\r')
        at++;
    return at;
}

static bool is_fence(const char *text, size_t at, size_t bytes)
{
    size_t end = line_end(text, at, bytes);
    while (end > at && (text[end - 1] == ' ' || text[end - 1] == '\t'))
        end--;
    return end - at == strlen("---") && memcmp(text + at, "---", end - at) == 0;
}

int sf_dataset_card_find_yaml(const char **text, size_t *bytes, sf_failure *failure)
{
    const char *all = *text;
    size_t size = *bytes;
    if (size >= 4 && (memcmp(all, "\xff\xfe-\0", 4) == 0 || memcmp(all, "\xfe\xff\0-", 4) == 0))
        return sf_fail(failure, SF_CAUSE_DATA, "it is in UTF-16; save it as UTF-8");
    size_t at = size >= 3 && memcmp(all, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < size && all[at] && strchr(" \t\r\n", all[at]))
        at++;
    *bytes = 0;
    if (!is_fence(all, at, size))
        return 0;
    /* A second fence right after the first is YAML's own mark for the start of a document. */
    size_t next = line_end(all, at, size) + 1;
    next += next < size && all[next] == '\n';
    at = next < size && is_fence(all, next, size) ? next : at;
    size_t start = at; /* The fence stays, so that messages count lines as an editor does. */
    do
        at = line_end(all, at, size) + 1;
    while (at < size && !is_fence(all, at, size));
    if (at >= size && size <= SF_MAX_CARD_BYTES)
        return 0; /* The README merely starts with a horizontal rule. */
    *text = all + start;
    *bytes = sf_min(at, size) - start;
    return 0;
}

static int fail_to_parse(const yaml_parser_t *parser, sf_failure *failure)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return sf_fail_memory(failure);
    if (parser->error == YAML_READER_ERROR)
        return sf_fail(failure, SF_CAUSE_DATA, "its YAML is no UTF-8 text: %s at byte %zu",
                       parser->problem, parser->problem_offset);
    return sf_fail(failure, SF_CAUSE_DATA, "line %zu: not valid YAML: %s",
                   parser->problem_mark.line + 1, parser->problem);
}

static bool has_anchor(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return true;
    case YAML_SCALAR_EVENT:
        return event->data.scalar.anchor != NULL;
    case YAML_SEQUENCE_START_EVENT:
        return event->data.sequence_start.anchor != NULL;
    case YAML_MAPPING_START_EVENT:
        return event->data.mapping_start.anchor != NULL;
    default:
        return false;
    }
}

static int check_limits(yaml_parser_t *parser, sf_failure *failure)
{
    size_t depth = 0;
    size_t anchors = 0;
    for (size_t events = 1;; events++) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return fail_to_parse(parser, failure);
        yaml_event_type_t type = event.type;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        anchors += has_anchor(&event);
        yaml_event_delete(&event);
        if (depth > MAX_DEPTH)
            return sf_fail(failure, SF_CAUSE_DATA, "its YAML nests deeper than the limit of %d",
                           MAX_DEPTH);
        if (anchors > MAX_ANCHORS)
            return sf_fail(failure, SF_CAUSE_DATA,
                           "its YAML has more anchors and aliases than the limit of %d",
                           MAX_ANCHORS);
        if (events > MAX_EVENTS)
            return sf_fail(failure, SF_CAUSE_DATA, "its YAML has more values than the limit of %d",
                           MAX_EVENTS);
        if (type == YAML_DOCUMENT_END_EVENT || type == YAML_STREAM_END_EVENT)
            return 0;
    }
}

/* With a NULL `document`, the text is only checked against the limits. */
static int run_parser(const char *yaml, size_t bytes, yaml_document_t *document,
                      sf_failure *failure)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return sf_fail_memory(failure);
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml, bytes);
    int rc = !document                             ? check_limits(&parser, failure)
             : yaml_parser_load(&parser, document) ? 0
                                                   : fail_to_parse(&parser, failure);
    yaml_parser_delete(&parser);
    return rc;
}

typedef struct {
    yaml_document_t document;
    size_t visits;
    sf_dataset_card *card;
    sf_failure *failure;
} reader;

static bool is_kind(const yaml_node_t *node, yaml_node_type_t type)
{
    return node && node->type == type;
}

/* Returns NULL unless the node is a scalar without a NUL. */
static const char *text_of(const yaml_node_t *node)
{
    if (!is_kind(node, YAML_SCALAR_NODE) || node->data.scalar.length > MAX_NAME_BYTES)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_one_of(const yaml_node_t *node, const char *const *words)
{
    const char *text = text_of(node);
    for (; text && *words; words++) {
        if (strcasecmp(text, *words) == 0)
            return true;
    }
    return false;
}

#define IS_ONE_OF(node, ...) is_one_of(node, (const char *const[]){__VA_ARGS__, NULL})

/* A node that is no list counts as a list of itself. Returns NULL past the end. */
static yaml_node_t *item(reader *r, yaml_node_t *list, size_t nth)
{
    if (!list || list->type != YAML_SEQUENCE_NODE)
        return nth == 0 ? list : NULL;
    const yaml_node_item_t *at = list->data.sequence.items.start + nth;
    if (at >= list->data.sequence.items.top || ++r->visits > MAX_VISITS)
        return NULL;
    return yaml_document_get_node(&r->document, *at);
}

/* The last of equal keys counts, and "<<" merges other mappings in, as in Python's reader. */
static yaml_node_t *find_member(reader *r, const yaml_node_t *mapping, const char *name, int depth)
{
    if (!is_kind(mapping, YAML_MAPPING_NODE) || depth > MAX_DEPTH)
        return NULL;
    yaml_node_t *merged = NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.top;
         pair > mapping->data.mapping.pairs.start && ++r->visits <= MAX_VISITS;) {
        pair--;
        const char *key = text_of(yaml_document_get_node(&r->document, pair->key));
        if (key && strcmp(key, name) == 0)
            return yaml_document_get_node(&r->document, pair->value);
        if (key && strcmp(key, "<<") == 0)
            merged = yaml_document_get_node(&r->document, pair->value);
    }
    yaml_node_t *found = NULL;
    const yaml_node_t *each;
    for (size_t i = 0; !found && (each = item(r, merged, i)); i++)
        found = find_member(r, each, name, depth + 1);
    return found;
}

/* Returns NULL for a member that is missing or null. */
static yaml_node_t *member(reader *r, const yaml_node_t *mapping, const char *name)
{
    yaml_node_t *node = find_member(r, mapping, name, 0);
    bool is_null =
        IS_ONE_OF(node, "", "~", "null") && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return is_null ? NULL : node;
}

static int fail_at(const reader *r, const yaml_node_t *node, const char *problem)
{
    return sf_fail(r->failure, SF_CAUSE_DATA, "line %zu: %s", node->start_mark.line + 1, problem);
}

/* Takes over `text`. */
static int add_name(const reader *r, const yaml_node_t *node, sf_strings *names, char *text)
{
    if (!sf_strings_adopt(names, text))
        return sf_fail_memory(r->failure);
    return names->count > MAX_NAMES ? fail_at(r, node, "a list has more than 100,000 entries") : 0;
}

/* Copy a path without its empty and "." components. The copy has room for one more character. */
static int copy_path(const reader *r, const yaml_node_t *node, char **path)
{
    const char *text = text_of(node);
    if (!text)
        return fail_at(r, node, "a path must be text of at most 1,024 bytes");
    if (*text == '/' || strstr(text, "://"))
        return fail_at(r, node, "a path must be relative to the repository");
    char *copy = calloc(strlen(text) + 2, 1);
    if (!copy)
        return sf_fail_memory(r->failure);
    const char *problem = NULL;
    int any_depths = 0;
    for (char *end = copy; *text && !problem; text += *text == '/') {
        size_t bytes = strcspn(text, "/");
        bool has_two_stars = memmem(text, bytes, "**", 2) != NULL;
        if (bytes == 2 && sf_starts_with(text, ".."))
            problem = "a path must not lead out of the repository with ..";
        else if (has_two_stars && bytes > 2)
            problem = "** must stand alone between slashes, as in data/**/*.parquet";
        else if (has_two_stars && ++any_depths > MAX_ANY_DEPTHS)
            problem = "a path may have ** at most three times";
        if (bytes > 1 || (bytes == 1 && *text != '.'))
            end = mempcpy(stpcpy(end, end > copy ? "/" : ""), text, bytes);
        text += bytes;
    }
    if (problem) {
        free(copy);
        return fail_at(r, node, problem);
    }
    *path = copy;
    return 0;
}

static int read_patterns(reader *r, yaml_node_t *paths)
{
    int rc = 0;
    const yaml_node_t *each;
    for (size_t i = 0; rc == 0 && (each = item(r, paths, i)); i++) {
        char *pattern;
        rc = copy_path(r, each, &pattern);
        if (rc == 0)
            rc = add_name(r, each, &r->card->patterns, pattern);
    }
    return rc;
}

static int read_splits(reader *r, yaml_node_t *files, const char *wanted)
{
    sf_strings *splits = &r->card->splits;
    if (!is_kind(item(r, files, 0), YAML_MAPPING_NODE)) {
        int rc = add_name(r, files, splits, strdup(SF_DEFAULT_SPLIT));
        return rc < 0 || (wanted && strcmp(wanted, SF_DEFAULT_SPLIT) != 0)
                   ? rc
                   : read_patterns(r, files);
    }
    yaml_node_t *chosen = NULL;
    const yaml_node_t *each;
    for (size_t i = 0; (each = item(r, files, i)); i++) {
        const char *name = text_of(member(r, each, "split"));
        yaml_node_t *paths = member(r, each, "path");
        if (!name || !paths)
            return fail_at(r, each, "each entry of data_files needs a split and a path");
        bool is_wanted = wanted && strcmp(name, wanted) == 0;
        if (is_wanted && chosen)
            return fail_at(r, each, "data_files has this split twice");
        chosen = is_wanted || !wanted ? paths : chosen;
        int rc = add_name(r, each, splits, strdup(name));
        if (rc < 0)
            return rc;
    }
    return wanted || splits->count == 1 ? read_patterns(r, chosen) : 0;
}

static int read_config(reader *r, const yaml_node_t *config, const char *name, const char *split)
{
    sf_dataset_card *card = r->card;
    const yaml_node_t *folder = member(r, config, "data_dir");
    int rc = folder ? copy_path(r, folder, &card->folder) : 0;
    if (rc < 0)
        return rc;
    if (!folder)
        card->folder = strdup("");
    if (!card->folder || !(card->config = strdup(name)))
        return sf_fail_memory(r->failure);
    if (*card->folder)
        card->folder[strlen(card->folder)] = '/';
    yaml_node_t *files = member(r, config, "data_files");
    return files ? read_splits(r, files, split) : 0;
}

static bool is_marked_default(reader *r, const yaml_node_t *config, const char *name)
{
    const yaml_node_t *mark = member(r, config, "default");
    return strcmp(name, "default") == 0 || (mark && !IS_ONE_OF(mark, "false", "no", "off", "0"));
}

/* If no config is marked as the default, `datasets` takes the only one that has a dataset_info. */
static const char *only_described_config(reader *r, const yaml_node_t *root)
{
    yaml_node_t *infos = member(r, root, "dataset_info");
    return item(r, infos, 1) ? NULL : text_of(member(r, item(r, infos, 0), "config_name"));
}

static int read_configs(reader *r, const char *wanted, const char *split)
{
    const yaml_node_t *root = yaml_document_get_root_node(&r->document);
    yaml_node_t *configs = member(r, root, "configs");
    if (configs && !is_kind(configs, YAML_SEQUENCE_NODE))
        return fail_at(r, configs, "configs must be a list");
    const char *fallback = only_described_config(r, root);
    const char *marked = NULL;
    bool has_two_defaults = false;
    const yaml_node_t *each;
    for (size_t i = 0; (each = item(r, configs, i)); i++) {
        const char *name = text_of(member(r, each, "config_name"));
        if (!name)
            return fail_at(r, each, "each config needs a config_name");
        int rc = add_name(r, each, &r->card->configs, strdup(name));
        if (rc < 0)
            return rc;
        if (is_marked_default(r, each, name) || (i == 0 && !item(r, configs, 1))) {
            has_two_defaults |= marked && strcmp(marked, name) != 0;
            marked = name;
        }
    }
    if (!wanted && !has_two_defaults)
        wanted = marked ? marked : fallback;
    for (size_t i = r->card->configs.count; wanted && i-- > 0;) {
        if (strcmp(r->card->configs.items[i], wanted) == 0)
            return read_config(r, item(r, configs, i), wanted, split);
    }
    return 0;
}

int sf_dataset_card_parse(const char *yaml, size_t bytes, const char *config, const char *split,
                          sf_dataset_card *card, sf_failure *failure)
{
    if (bytes > SF_MAX_CARD_BYTES)
        return sf_fail(failure, SF_CAUSE_DATA, "its YAML is larger than the limit of 8 MiB");
    reader r = {.card = card, .failure = failure};
    int rc = run_parser(yaml, bytes, NULL, failure);
    if (rc == 0)
        rc = run_parser(yaml, bytes, &r.document, failure);
    if (rc < 0)
        return rc;
    rc = read_configs(&r, config, split);
    yaml_document_delete(&r.document);
    if (r.visits > MAX_VISITS)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the aliases in its YAML stand for more values than the limit of %d",
                       MAX_VISITS);
    return rc;
}

void sf_dataset_card_free(sf_dataset_card *card)
{
    sf_strings_free(&card->configs);
    sf_strings_free(&card->splits);
    sf_strings_free(&card->patterns);
    free(card->config);
    free(card->folder);
    *card = (sf_dataset_card){0};
}
