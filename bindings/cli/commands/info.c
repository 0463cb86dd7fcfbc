#include "bindings/cli/commands/info.h"

#include "bindings/cli/commands/dataset_summary.h"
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

static void print_fields(dataset_summary *found)
{
    size_t count = sf_min(found->field_count, MAX_PRINTED_FIELDS);
    int width = (int)strlen("field");
    for (size_t i = 0; i < count; i++)
        width = (int)sf_clamp(strlen(found->fields[i].name), (uint64_t)width, MAX_NAME_COLUMNS);
    printf("\n%-*s  of samples  of bytes  %9s  %9s  %9s\n", width, "field", "smallest", "mean",
           "largest");
    for (field_summary *field = found->fields; field < found->fields + count; field++) {
        sf_text_sanitize(field->name);
        printf("%-*s  %9.1f%%  %7.1f%%  %9s  %9s  %9s\n", width, field->name,
               100 * ratio(field->samples, found->samples_read),
               100 * ratio(field->bytes, found->field_bytes),
               label_size((double)field->min_bytes).text,
               label_size(ratio(field->bytes, field->samples)).text,
               label_size((double)field->max_bytes).text);
    }
    if (count < found->field_count)
        printf("and %s%zu more; a key ends at the first dot of a file's name\n",
               found->other_members ? "over " : "", found->field_count - count);
}

static void print_text(const sf_discovery *discovery, dataset_summary *found)
{
    const char *about = found->decoded_bytes_are_exact ? "" : "about ";
    size_label tars = label_size((double)found->decoded_bytes);
    size_label stored = label_size((double)discovery->total_bytes);
    printf("shards   %" PRIu32 "\n", discovery->shards);
    if (discovery->has_pipes)
        printf("size     %s%s unpacked\n", about, tars.text);
    else if (found->decoded_bytes == discovery->total_bytes)
        printf("size     %s\n", stored.text);
    else
        printf("size     %s, %s%s unpacked\n", stored.text, about, tars.text);
    printf("samples  %s%" PRIu64 "%s\n", found->samples_are_exact ? "" : "about ", found->samples,
           found->samples_are_exact ? "" : " (an estimate; shardfeed index counts them)");
    if (found->samples_read < found->samples)
        printf("fields   as in the %" PRIu64 " samples that were read\n", found->samples_read);
    if (found->field_count > 0)
        print_fields(found);
}

static bool print_json(const sf_discovery *discovery, const dataset_summary *found)
{
    json_t *fields = json_object();
    bool is_complete = true;
    for (const field_summary *field = found->fields; field < found->fields + found->field_count;
         field++) {
        json_t *name = sf_json_text(field->name);
        json_t *figures = json_pack("{s:f, s:f, s:I, s:f, s:I}", "share_of_samples",
                                    ratio(field->samples, found->samples_read), "share_of_bytes",
                                    ratio(field->bytes, found->field_bytes), "min_bytes",
                                    (json_int_t)field->min_bytes, "mean_bytes",
                                    ratio(field->bytes, field->samples), "max_bytes",
                                    (json_int_t)field->max_bytes);
        is_complete &= json_object_set_new(fields, json_string_value(name), figures) == 0;
        json_decref(name);
    }
    if (!is_complete) {
        json_decref(fields);
        return false;
    }
    return json_print_line(json_pack(
        "{s:I, s:o, s:I, s:b, s:I, s:b, s:I, s:o}", "shards", (json_int_t)discovery->shards,
        "bytes",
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
    if (rc == 0)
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
    int status = cli_settings_parse(&parsed, line, SETTINGS_ACCESS, argc, argv);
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
