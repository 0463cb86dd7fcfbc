#include "bindings/cli/pack/samples.h"

#include "bindings/cli/common/messages.h"
#include "io/formats/sniff.h"

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_key(const void *left, const void *right)
{
    const pack_file *a = left;
    const pack_file *b = right;
    int order = memcmp(a->name, b->name, sf_min(a->key_bytes, b->key_bytes));
    return order ? order : compare_numbers(a->key_bytes, b->key_bytes);
}

static const char *field_of(const pack_file *file)
{
    return file->name + file->key_bytes + 1;
}

static int by_field(const void *a, const void *b)
{
    return strcasecmp(field_of(a), field_of(b));
}

static int by_key_and_field(const void *a, const void *b)
{
    int order = by_key(a, b);
    return order ? order : by_field(a, b);
}

static int by_input_and_key(const void *a, const void *b)
{
    int order = compare_numbers(((const pack_file *)a)->input, ((const pack_file *)b)->input);
    return order ? order : by_key(a, b);
}

static int by_input_key_and_field(const void *a, const void *b)
{
    int order = by_input_and_key(a, b);
    return order ? order : by_field(a, b);
}

bool pack_samples_share_key(const pack_sample *a, const pack_sample *b)
{
    return by_key(a->files, b->files) == 0;
}

uint32_t pack_sample_find_shared(const pack_sample *own, const pack_sample *other)
{
    uint32_t i = 0;
    while (i < own->count &&
           !bsearch(&own->files[i], other->files, other->count, sizeof *own->files, by_field))
        i++;
    return i;
}

typedef int comparison(const void *a, const void *b);

static void group(pack_samples *samples, pack_inputs *inputs, comparison *order, comparison *differ)
{
    qsort(inputs->files, inputs->count, sizeof *inputs->files, order);
    samples->count = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        if (i == 0 || differ(&inputs->files[i - 1], &inputs->files[i]) != 0)
            samples->items[samples->count++] = (pack_sample){.files = &inputs->files[i]};
        samples->items[samples->count - 1].count++;
    }
}

static const pack_file *find_repeat(const pack_sample *sample)
{
    for (uint32_t i = 1; i < sample->count; i++) {
        if (by_field(&sample->files[i - 1], &sample->files[i]) == 0)
            return &sample->files[i];
    }
    return NULL;
}

/* Whether the sample's files come from several inputs, one of which adds only fields that no other
 * input has. `sharing` is scratch space with an entry for each input: it is set to `sample` for the
 * inputs that repeat a field. */
static bool joins_inputs(const pack_sample *sample, const pack_sample **sharing)
{
    const pack_file *end = sample->files + sample->count;
    bool has_several = false;
    for (const pack_file *each = sample->files + 1; each < end; each++) {
        has_several |= each->input != sample->files->input;
        if (by_field(each - 1, each) == 0)
            sharing[each->input] = sharing[each[-1].input] = sample;
    }
    for (const pack_file *each = sample->files; has_several && each < end; each++) {
        if (sharing[each->input] != sample)
            return true;
    }
    return false;
}

/* Inputs may complete each other's samples, as images and labels do, or may each have samples of
 * their own under the same keys. A mixture of the two is ambiguous, and is refused. */
static int keep_inputs_apart_if_they_repeat(pack_samples *samples, pack_inputs *inputs,
                                            sf_failure *failure)
{
    const pack_sample **sharing = calloc(inputs->path_count, sizeof(pack_sample *));
    if (!sharing)
        return sf_fail_memory(failure);
    const pack_file *repeated = NULL;
    const pack_file *joined = NULL;
    for (const pack_sample *each = samples->items; each < samples->items + samples->count; each++) {
        repeated = repeated ? repeated : find_repeat(each);
        joined = !joined && joins_inputs(each, sharing) ? each->files : joined;
    }
    free((void *)sharing);
    if (repeated && joined)
        return sf_fail(
            failure, SF_CAUSE_DATA,
            "'%.200s' comes twice, but the files of '%.*s' seem to be one sample across "
            "inputs, so it is unclear what belongs together; pack such inputs one by one",
            repeated->name, (int)sf_min(joined->key_bytes, 200), joined->name);
    if (repeated)
        group(samples, inputs, by_input_key_and_field, by_input_and_key);
    return 0;
}

static int check_sample(const pack_sample *sample, const pack_inputs *inputs, sf_failure *failure)
{
    const pack_file *first = sample->files;
    const pack_file *repeat = find_repeat(sample);
    if (repeat)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s has a field of '%.*s' twice, as '%.200s' and '%.200s', so it is unclear "
                       "what belongs together",
                       inputs->paths[first->input], (int)first->key_bytes, first->name,
                       repeat[-1].name, repeat->name);
    if (sample->count == 1 && sf_name_is_shard(pack_file_origin(first)))
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s holds the tar '%s'; to pack its files name it as an input, and "
                       "otherwise move it away",
                       inputs->paths[first->input], pack_file_origin(first));
    if (sample->count == 1 && sf_container_of_name(pack_file_origin(first)) == SF_CONTAINER_PARQUET)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s holds the Parquet file '%s', whose rows are samples already; a loader "
                       "reads it as it is, and to pack the other files move it away",
                       inputs->paths[first->input], pack_file_origin(first));
    return 0;
}

/* By the naming rules "cat.1.jpg" and "cat.2.jpg" are one sample, which is seldom intended. An
 * intended field with a dot, such as "seg.png", occurs in most samples, so only rare ones draw the
 * warning. Returns false if memory is short. */
static bool warn_of_dots(const pack_samples *samples, const pack_inputs *inputs)
{
    pack_file *dotted = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (const pack_file *file = inputs->files; file < inputs->files + inputs->count; file++) {
        if (!strchr(field_of(file), '.'))
            continue;
        if (!sf_vector_reserve(&dotted, &capacity, count + 1, sizeof *file)) {
            free(dotted);
            return false;
        }
        dotted[count++] = *file;
    }
    if (dotted)
        qsort(dotted, count, sizeof *dotted, by_field);
    for (size_t first = 0, end = 0, fields = 1; first < count; first = end, fields++) {
        while (end < count && by_field(&dotted[first], &dotted[end]) == 0)
            end++;
        if (2 * (end - first) < samples->count || fields > samples->count) {
            const pack_file *rare = &dotted[first];
            report(0,
                   "warning: a key ends at the first dot, so '%s' is the field '%s' of the sample "
                   "'%.*s'; if such dots are part of the names, pass --last-dot",
                   rare->name, field_of(rare), (int)rare->key_bytes, rare->name);
            break;
        }
    }
    free(dotted);
    return true;
}

int pack_samples_gather(pack_samples *samples, pack_inputs *inputs, sf_failure *failure)
{
    if (inputs->count == 0)
        return 0;
    if (!(samples->items = calloc(inputs->count, sizeof *samples->items)))
        return sf_fail_memory(failure);
    group(samples, inputs, by_key_and_field, by_key);
    int rc = keep_inputs_apart_if_they_repeat(samples, inputs, failure);
    for (size_t i = 0; rc == 0 && i < samples->count; i++)
        rc = check_sample(&samples->items[i], inputs, failure);
    return rc < 0 || warn_of_dots(samples, inputs) ? rc : sf_fail_memory(failure);
}
