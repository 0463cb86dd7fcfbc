#include "bindings/cli/pack/inputs.h"
#include "bindings/cli/pack/sources.h"
#include "bindings/cli/progress.h"
#include "io/tar_stream.h"
#include "sampler/permutation.h"

#include <inttypes.h>
#include <strings.h>

typedef struct {
    pack_file *files;
    uint32_t count;
    uint32_t label; /* the number of its folder */
} sample;

typedef struct {
    pack_inputs inputs;
    sample *samples;
    size_t count;
} gathering;

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_starts(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    int order = memcmp(a, b, sf_min(a_bytes, b_bytes));
    return order ? order : compare_numbers(a_bytes, b_bytes);
}

static int compare_keys(const pack_file *a, const pack_file *b)
{
    return compare_starts(a->name, a->key_bytes, b->name, b->key_bytes);
}

static int compare_fields(const pack_file *a, const pack_file *b)
{
    return strcasecmp(a->name + a->key_bytes, b->name + b->key_bytes);
}

static int by_key_and_field(const void *a, const void *b)
{
    int order = compare_keys(a, b);
    return order ? order : compare_fields(a, b);
}

static int by_input_and_field(const void *a, const void *b)
{
    int order = compare_numbers(((const pack_file *)a)->input, ((const pack_file *)b)->input);
    return order ? order : compare_fields(a, b);
}

static bool repeats_field(const pack_file *files, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (compare_fields(&files[i - 1], &files[i]) == 0)
            return true;
    }
    return false;
}

/* Files with one key are one sample, wherever they lie. If a field repeats, each input has its own.
 */
static int add_samples(gathering *all, pack_file *files, size_t count, sf_failure *failure)
{
    bool is_several = repeats_field(files, count);
    if (is_several)
        qsort(files, count, sizeof *files, by_input_and_field);
    for (pack_file *first = files, *end; first < files + count; first = end) {
        for (end = first; end < files + count && (!is_several || end->input == first->input);)
            end++;
        if (repeats_field(first, (size_t)(end - first)))
            return sf_fail(failure, SF_CAUSE_DATA,
                           "%s has a field of '%.*s' twice, so it is unclear what belongs together",
                           all->inputs.paths[first->input], (int)first->key_bytes, first->name);
        all->samples[all->count++] = (sample){first, (uint32_t)(end - first), 0};
    }
    return 0;
}

static int gather(gathering *all, sf_failure *failure)
{
    pack_file *files = all->inputs.files;
    size_t count = all->inputs.count;
    if (count == 0)
        return 0;
    if (!(all->samples = calloc(count, sizeof *all->samples)))
        return sf_fail_memory(failure);
    qsort(files, count, sizeof *files, by_key_and_field);
    int rc = 0;
    for (size_t first = 0, end; rc == 0 && first < count; first = end) {
        for (end = first; end < count && compare_keys(&files[first], &files[end]) == 0;)
            end++;
        rc = add_samples(all, files + first, end - first, failure);
    }
    return rc;
}

static int compare_folders(const void *a, const void *b)
{
    const char *first = (*(const sample *const *)a)->files->name;
    const char *second = (*(const sample *const *)b)->files->name;
    return compare_starts(first, strcspn(first, "/"), second, strcspn(second, "/"));
}

/* As torchvision's ImageFolder: "a" comes before "a-b", although "a/" comes after it. */
static int label(gathering *all, sf_failure *failure)
{
    sample **sorted = calloc(all->count + 1, sizeof(sample *));
    if (!sorted)
        return sf_fail_memory(failure);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < all->count; i++) {
        const pack_file *files = all->samples[i].files;
        sorted[i] = &all->samples[i];
        if (!strchr(files->name, '/'))
            rc = sf_fail(failure, SF_CAUSE_DATA, "--classes: %s lies in no folder", files->name);
        for (size_t n = 0; n < sorted[i]->count; n++) {
            if (strcasecmp(files[n].name + files[n].key_bytes, ".cls") == 0)
                rc = sf_fail(failure, SF_CAUSE_DATA, "--classes: there is %s already",
                             files[n].name);
        }
    }
    if (rc == 0)
        qsort(sorted, all->count, sizeof(sample *), compare_folders);
    for (size_t i = 1; rc == 0 && i < all->count; i++)
        sorted[i]->label =
            sorted[i - 1]->label + (compare_folders(&sorted[i - 1], &sorted[i]) != 0);
    free(sorted);
    return rc;
}

static int write_file(pack_writer *writer, const pack_inputs *inputs, const pack_file *file,
                      sf_failure *failure)
{
    sf_tar_stream stream = {.fd = pack_inputs_open(inputs, file, failure)};
    if (stream.fd < 0)
        return stream.fd;
    int rc = pack_writer_add(writer, file->name, file->bytes, pack_read_stream, &stream, failure);
    if (rc < 0)
        sf_failure_prefix(failure, "%s, from %s", file->name, inputs->paths[file->input]);
    close(stream.fd);
    return rc;
}

static int read_text(void *text, void *data, size_t bytes, sf_failure *failure)
{
    (void)failure;
    memcpy(data, text, bytes);
    return 0;
}

static int write_label(pack_writer *writer, const sample *own, sf_failure *failure)
{
    char text[16];
    int bytes = snprintf(text, sizeof text, "%" PRIu32, own->label);
    char *name = sf_printed("%.*s.cls", (int)own->files->key_bytes, own->files->name);
    int rc = name ? pack_writer_add(writer, name, (uint64_t)bytes, read_text, text, failure)
                  : sf_fail_memory(failure);
    free(name);
    return rc;
}

/* After a sample with the same key, only a field that it has too can begin another. */
static uint32_t first_to_write(const sample *own, const sample *before)
{
    for (uint32_t i = 0; before && i < own->count; i++) {
        if (bsearch(&own->files[i], before->files, before->count, sizeof *own->files,
                    by_key_and_field))
            return i;
    }
    return 0;
}

static int write_all(pack_writer *writer, const gathering *all, pack_order order,
                     sf_failure *failure)
{
    const sample *before = NULL;
    int rc = 0;
    for (size_t nth = 0; rc == 0 && nth < all->count; nth++) {
        const sample *own =
            &all->samples[order.seed ? sf_permute(sf_key_fold(0, *order.seed), all->count, nth)
                                     : nth];
        uint32_t first = first_to_write(own, before);
        rc = pack_writer_begin_sample(writer, failure);
        for (uint32_t i = 0; rc == 0 && i < own->count; i++)
            rc = write_file(writer, &all->inputs, &own->files[(first + i) % own->count], failure);
        if (rc == 0 && order.adds_classes)
            rc = write_label(writer, own, failure);
        before = own;
        progress_show("packing", nth, all->count, "samples");
    }
    return rc;
}

int pack_gathered(pack_writer *writer, const sf_strings *paths, pack_order order,
                  uint64_t *left_out, sf_failure *failure)
{
    gathering all = {.inputs = {.paths = paths->items, .output = writer->output}};
    int rc = 0;
    for (uint32_t input = 0; rc == 0 && input < paths->count; input++)
        rc = pack_inputs_add(&all.inputs, input, failure);
    if (rc == 0)
        rc = gather(&all, failure);
    if (rc == 0 && order.adds_classes)
        rc = label(&all, failure);
    if (rc == 0)
        rc = write_all(writer, &all, order, failure);
    *left_out = all.inputs.left_out;
    free(all.samples);
    pack_inputs_clear(&all.inputs);
    return rc;
}
