#include "bindings/cli/commands/footer_summary.h"

#include "io/parquet/footers.h"

enum {
    MAX_FOOTERS = 64,
    SOME_FOOTERS = 16, /* of a dataset that has more files */
};

static const char *leaf_type(const sf_parquet_leaf *leaf)
{
    static const char *const numbers[] = {"int8",    "int16",   "int32",  "int64",
                                          "uint8",   "uint16",  "uint32", "uint64",
                                          "float16", "float32", "float64"};
    static const char *const others[] = {
        [SF_VALUE_NULL] = "null",         [SF_VALUE_BOOL] = "bool",
        [SF_VALUE_BYTES] = "binary",      [SF_VALUE_TEXT] = "string",
        [SF_VALUE_DATE] = "date",         [SF_VALUE_TIME] = "time",
        [SF_VALUE_DURATION] = "duration", [SF_VALUE_TIMESTAMP] = "timestamp",
        [SF_VALUE_DECIMAL] = "decimal",   [SF_VALUE_UUID] = "uuid",
    };
    return leaf->element == SF_PARQUET_NO_ELEMENT ? others[leaf->kind] : numbers[leaf->element];
}

static void print_type(FILE *out, const sf_parquet_schema *schema, const sf_parquet_node *node)
{
    if (node->shape == SF_PARQUET_LEAF || node->shape == SF_PARQUET_MEDIA) {
        fputs(node->children ? "media" : leaf_type(&schema->leaves[node->first_leaf]), out);
        return;
    }
    bool is_struct = node->shape == SF_PARQUET_STRUCT;
    fputs(is_struct ? "struct<" : node->shape == SF_PARQUET_LIST ? "list<" : "map<", out);
    for (const sf_parquet_node *child = node + 1; child < sf_parquet_sibling(node);
         child = sf_parquet_sibling(child)) {
        fputs(child > node + 1 ? ", " : "", out);
        if (is_struct)
            fprintf(out, "%s: ", sf_parquet_text(schema, child->name));
        print_type(out, schema, child);
    }
    fputc('>', out);
}

/* Returns NULL if memory is short. */
static char *type_of(const sf_parquet_schema *schema, const sf_parquet_node *node)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    print_type(out, schema, node);
    fclose(out);
    return text;
}

static bool add_columns(dataset_summary *result, const sf_parquet_file *file,
                        const uint64_t *leaf_bytes)
{
    const sf_parquet_schema *schema = &file->schema;
    for (const sf_parquet_node *node = schema->nodes; node < schema->nodes + schema->node_count;
         node = sf_parquet_sibling(node)) {
        field_summary *field;
        if (!dataset_summary_field(result, sf_parquet_text(schema, node->name), &field) ||
            (field && !field->type && !(field->type = type_of(schema, node))))
            return false;
        result->other_members += !field;
        if (!field)
            continue;
        field->samples += file->rows;
        for (uint32_t i = 0; i < node->leaf_count; i++)
            field->bytes += leaf_bytes[node->first_leaf + i];
    }
    return true;
}

static int add_file(dataset_summary *result, const sf_parquet_file *file, sf_failure *failure)
{
    uint64_t *leaf_bytes = calloc(file->schema.leaf_count + 1, sizeof *leaf_bytes);
    if (!leaf_bytes)
        return sf_fail_memory(failure);
    sf_parquet_file_measure(file, leaf_bytes);
    bool has_memory = add_columns(result, file, leaf_bytes);
    free(leaf_bytes);
    result->samples_read += file->rows;
    result->field_bytes += file->kept_bytes;
    result->decoded_bytes += file->kept_decoded_bytes;
    result->groups_read += file->profile.groups;
    result->split_groups_read += file->profile.split_groups;
    return has_memory ? 0 : sf_fail_memory(failure);
}

static uint64_t scaled(uint64_t part, double factor)
{
    double whole = (double)part * factor;
    return whole < 0x1p62 ? (uint64_t)(whole + 0.5) : UINT64_C(1) << 62;
}

int footer_summary_make(dataset_summary *result, local_io *io, sf_dataset *dataset,
                        sf_failure *failure)
{
    int rc;
    while ((rc = sf_discovery_fingerprints(&dataset->discovery, failure)) == SF_PENDING)
        local_io_wait_for_discovery(io, dataset);
    if (rc < 0 || (rc = sf_dataset_open_parquet(dataset, 1, failure)) < 0)
        return rc;
    uint64_t shards = dataset->spec->shards;
    uint64_t count = shards <= MAX_FOOTERS ? shards : SOME_FOOTERS;
    uint64_t bytes_read = 0;
    for (uint64_t done = 0; done < count;) {
        /* All are asked for at once, but taken in sequence, so that the result is always the same.
         */
        for (uint64_t i = done; i < count; i++) {
            const sf_parquet_file *file;
            uint32_t shard = (uint32_t)((2 * i + 1) * shards / (2 * count));
            rc = sf_footers_get(dataset->parquet.footers, shard, &file, failure);
            if (i > done || rc == SF_PENDING)
                continue;
            if (rc < 0 || (rc = add_file(result, file, failure)) < 0)
                return rc;
            bytes_read += file->file_bytes;
            done++;
        }
        if (done < count)
            local_io_wait(io, "reading", done, count, "footers");
    }
    double factor = (double)dataset->discovery.total_bytes / (double)bytes_read;
    result->samples_are_exact = count == shards;
    result->samples = scaled(result->samples_read, factor);
    result->decoded_bytes = scaled(result->decoded_bytes, factor);
    return 0;
}
