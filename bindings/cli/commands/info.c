#include "bindings/cli/commands/info.h"

#include "bindings/cli/commands/footer_summary.h"
#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/progress.h"
#include "bindings/cli/common/settings_flags.h"
#include "io/base/text.h"

#include <inttypes.h>

enum {
    MAX_PRINTED_FIELDS = 32,
    MAX_NAME_COLUMNS = 40,
};

typedef struct {
    char text[32];
} size_label;

static size_label label_size(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.95 && unit + 1 < SF_COUNT(units); unit++)
        bytes /= 1000;
    size_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return label;
}

static double ratio(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* Sorts fields by how many samples have them, then by their bytes, both descending. */
static int by_share(const void *left, const void *right)
{
    const field_summary *a = left;
    const field_summary *b = right;
    if (a->samples != b->samples)
        return a->samples > b->samples ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static sf_container format_of(const sf_discovery *discovery)
{
    return discovery->shard_files->type.container;
}

static void print_field(field_summary *field, const dataset_summary *found, int width)
{
    size_label mean = label_size(ratio(field->bytes, field->samples));
    sf_text_sanitize(field->name);
    printf("%-*s  %9.1f%%  %7.1f%%  ", width, field->name,
           100 * ratio(field->samples, found->samples_read),
           100 * ratio(field->bytes, found->field_bytes));
    if (field->type) {
        sf_text_sanitize(field->type);
        printf("%9s  %s\n", mean.text, field->type);
    } else {
        printf("%9s  %9s  %9s\n", label_size((double)field->min_bytes).text, mean.text,
               label_size((double)field->max_bytes).text);
    }
}

static void print_fields(dataset_summary *found, sf_container format)
{
    /* A great many fields of a tar are mostly a mistake, but those of a row are not. */
    bool is_tar = format == SF_CONTAINER_TAR;
    size_t count = is_tar ? sf_min(found->field_count, MAX_PRINTED_FIELDS) : found->field_count;
    int width = (int)strlen("field");
    for (size_t i = 0; i < count; i++)
        width = (int)sf_clamp(strlen(found->fields[i].name), (uint64_t)width, MAX_NAME_COLUMNS);
    printf("\n%-*s  of samples  of bytes  %s\n", width, "field",
           format == SF_CONTAINER_PARQUET ? "   stored  type" : " smallest       mean    largest");
    for (size_t i = 0; i < count; i++)
        print_field(&found->fields[i], found, width);
    if (count < found->field_count)
        printf("and %s%zu more; a key ends at the first dot of a file's name\n",
               found->other_members ? "over " : "", found->field_count - count);
    else if (found->other_members)
        puts("and more");
}

static void print_text(const sf_discovery *discovery, dataset_summary *found)
{
    bool is_parquet = format_of(discovery) == SF_CONTAINER_PARQUET;
    const char *about = found->decoded_bytes_are_exact ? "" : "about ";
    size_label unpacked = label_size((double)found->decoded_bytes);
    size_label stored = label_size((double)discovery->total_bytes);
    printf("shards   %" PRIu32 "\n", discovery->shards);
    if (format_of(discovery) != SF_CONTAINER_TAR)
        printf("format   %s\n", sf_container_name(format_of(discovery)));
    if (discovery->has_pipes)
        printf("size     %s%s unpacked\n", about, unpacked.text);
    else if (found->decoded_bytes == discovery->total_bytes)
        printf("size     %s\n", stored.text);
    else
        printf("size     %s, %s%s unpacked\n", stored.text, about, unpacked.text);
    if (found->samples_are_exact)
        printf("samples  %" PRIu64 "\n", found->samples);
    else
        printf("samples  about %" PRIu64 " (an estimate; %s counts them)\n", found->samples,
               is_parquet ? "len() in Python" : "shardfeed index");
    if (found->groups_read > 0)
        printf("groups   of %.0f rows and %s on average; %.0f%% are read in parts\n",
               ratio(found->samples_read, found->groups_read),
               label_size(ratio(found->field_bytes, found->groups_read)).text,
               100 * ratio(found->split_groups_read, found->groups_read));
    if (found->samples_read < found->samples)
        printf("fields   as in the %" PRIu64 " samples that were read\n", found->samples_read);
    if (found->field_count > 0)
        print_fields(found, format_of(discovery));
}

static json_t *size_or_null(const field_summary *field, uint64_t bytes)
{
    return field->type ? json_null() : json_integer((json_int_t)bytes);
}

static bool print_json(const sf_discovery *discovery, const dataset_summary *found)
{
    static const char *const formats[] = {[SF_CONTAINER_TAR] = "tar",
                                          [SF_CONTAINER_JSONL] = "jsonl",
                                          [SF_CONTAINER_PARQUET] = "parquet"};
    json_t *fields = json_object();
    bool is_complete = true;
    for (const field_summary *field = found->fields; field < found->fields + found->field_count;
         field++) {
        json_t *name = sf_json_text(field->name);
        json_t *figures = json_pack("{s:f, s:f, s:o, s:f, s:o, s:s*}", "share_of_samples",
                                    ratio(field->samples, found->samples_read), "share_of_bytes",
                                    ratio(field->bytes, found->field_bytes), "min_bytes",
                                    size_or_null(field, field->min_bytes), "mean_bytes",
                                    ratio(field->bytes, field->samples), "max_bytes",
                                    size_or_null(field, field->max_bytes), "type", field->type);
        is_complete &= json_object_set_new(fields, json_string_value(name), figures) == 0;
        json_decref(name);
    }
    if (!is_complete) {
        json_decref(fields);
        return false;
    }
    return json_print_line(json_pack(
        "{s:s, s:I, s:o, s:I, s:b, s:I, s:b, s:I, s:o}", "format", formats[format_of(discovery)],
        "shards", (json_int_t)discovery->shards, "bytes",
        discovery->has_pipes ? json_null() : json_integer((json_int_t)discovery->total_bytes),
        "unpacked_bytes", (json_int_t)found->decoded_bytes, "unpacked_estimated",
        !found->decoded_bytes_are_exact, "samples", (json_int_t)found->samples, "estimated",
        !found->samples_are_exact, "samples_read", (json_int_t)found->samples_read, "fields",
        fields));
}

static int show(local_io *io, sf_dataset *dataset, bool json, sf_failure *failure)
{
    const sf_tenant tenant = {.pool = io->pool, .max_requests = io->open.feed.max_requests};
    if (!sf_dataset_open(dataset, &io->open.stream, 0, tenant,
                         (sf_waker){local_io_ignore_wake, NULL}))
        return sf_fail_memory(failure);
    int rc;
    while ((rc = sf_dataset_discover(dataset, failure)) == SF_PENDING)
        local_io_wait_for_discovery(io, dataset);
    dataset_summary found = {0};
    if (rc == 0 && sf_dataset_container(dataset) == SF_CONTAINER_PARQUET)
        rc = footer_summary_make(&found, io, dataset, failure);
    else if (rc == 0)
        rc = dataset_summary_make(&found, io, dataset, failure);
    progress_clear();
    qsort(found.fields, found.field_count, sizeof *found.fields, by_share);
    if (rc == 0 && !json)
        print_text(&dataset->discovery, &found);
    else if (rc == 0 && !print_json(&dataset->discovery, &found))
        rc = sf_fail_memory(failure);
    dataset_summary_free(&found);
    return rc;
}

int command_info(int argc, char **argv)
{
    bool json = false;
    cli_settings parsed = {.settings.batch_size = 1};
    const flag flags[] = {
        {"--index", FLAG_TEXT, &parsed.settings.index, "FILE|URL",
         "from shardfeed index, or with counts, for the exact number of samples", false},
        {"--json", FLAG_SWITCH, &json, NULL, "print one JSON object", false},
        {0},
    };
    const command_line line = {
        "info [FLAGS] URLS...",
        "Show the shards' number and size, their samples, and each field's share and sizes. Of a "
        "large dataset only a few places are read, and the figures are estimates.",
        "info 'http://host/train-{0000..1023}.tar'",
        {flags}};
    int status = cli_settings_parse(&parsed, line, SETTINGS_ACCESS | SETTINGS_FIELDS, argc, argv);
    if (status == FLAGS_PARSED) {
        local_io io;
        sf_dataset dataset = {0};
        sf_failure failure;
        int rc = local_io_open(&io, &parsed.settings, &failure);
        if (rc == 0)
            rc = show(&io, &dataset, json, &failure);
        sf_dataset_close(&dataset);
        local_io_close(&io);
        status = rc < 0 ? report_failure(&failure) : 0;
    }
    cli_settings_free(&parsed);
    return status;
}
