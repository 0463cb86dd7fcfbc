#include "io/parquet/column_search.h"

#include "io/formats/values/filter.h"
#include "io/shard/path_search.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    AT_ONCE = 16
};

/* Whether a path leads to one of `count` sibling nodes, or into it. */
static bool has_path(const sf_parquet_schema *schema, const sf_parquet_node *node, uint32_t count,
                     const char *path)
{
    for (; count > 0; count--, node = sf_parquet_sibling(node)) {
        size_t bytes = node->name.bytes;
        if (strnlen(path, bytes) < bytes ||
            memcmp(path, sf_parquet_text(schema, node->name), bytes) != 0)
            continue;
        if (path[bytes] == 0)
            return true;
        bool has_members = node->shape == SF_PARQUET_STRUCT || node->shape == SF_PARQUET_MEDIA;
        /* A map may have any key. */
        if (path[bytes] == '.' &&
            (node->shape == SF_PARQUET_MAP ||
             (has_members && has_path(schema, node + 1, node->children, path + bytes + 1))))
            return true;
    }
    return false;
}

static void add_file(sf_column_search *search, const sf_parquet_file *file, const sf_filter *filter)
{
    const sf_parquet_schema *schema = &file->schema;
    for (uint32_t i = 0; i < sf_filter_path_count(filter); i++) {
        if (has_path(schema, schema->nodes, schema->column_count, sf_filter_path(filter, i)))
            search->paths |= UINT64_C(1) << i;
    }
    if (!*search->columns)
        sf_parquet_file_list_columns(file, search->columns, sizeof search->columns);
}

static int fail_unknown(const sf_column_search *search, const sf_footers_plan *plan,
                        sf_failure *failure)
{
    char files[80] = "any file";
    if (search->searched < plan->count)
        snprintf(files, sizeof files, "%" PRIu32 " of the %" PRIu32 " files, evenly spaced",
                 search->searched, plan->count);
    char place[sizeof files + sizeof search->columns + 40];
    snprintf(place, sizeof place, "%s; the first has the columns %s", files, search->columns);
    return sf_filter_check_paths(plan->selection.filter, search->paths, place, failure);
}

int sf_column_search_run(sf_column_search *search, sf_footers *footers, sf_failure *failure)
{
    const sf_footers_plan *plan = sf_footers_plan_of(footers);
    const sf_filter *filter = plan->selection.filter;
    if (search->paths == sf_filter_all_paths(filter))
        return 0;
    const sf_search_scope scope = sf_search_scope_of(plan->shards, plan->count);
    while (search->searched < scope.chosen && search->paths != sf_filter_all_paths(filter)) {
        const sf_parquet_file *file;
        sf_failure ignored;
        /* The first file usually has all paths, so it is read by itself. */
        for (uint32_t i = search->searched;
             i && i < sf_min(search->searched + AT_ONCE, scope.chosen); i++)
            sf_footers_get(footers, sf_search_scope_shard(&scope, i), &file, &ignored);
        int rc = sf_footers_get(footers, sf_search_scope_shard(&scope, search->searched), &file,
                                failure);
        if (rc != 0)
            return rc;
        if (file)
            add_file(search, file, filter);
        search->searched++;
    }
    /* If no footer could be read, the stream reports that. */
    return *search->columns ? fail_unknown(search, plan, failure) : 0;
}
