#include "bindings/cli/pack/gathered.h"

#include "bindings/cli/common/progress.h"
#include "bindings/cli/pack/classes.h"
#include "io/formats/tar/tar_stream.h"
#include "sampler/permutation.h"

#include <inttypes.h>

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

static int write_label(pack_writer *writer, const pack_sample *sample, sf_failure *failure)
{
    char text[16];
    int bytes = snprintf(text, sizeof text, "%" PRIu32, sample->label);
    char *name = sf_printed("%.*s.cls", (int)sample->files->key_bytes, sample->files->name);
    int rc = name ? pack_writer_add(writer, name, (uint64_t)bytes, read_text, text, failure)
                  : sf_fail_memory(failure);
    free(name);
    return rc;
}

static int write_sample(pack_writer *writer, const pack_inputs *inputs, const pack_sample *sample,
                        uint32_t first, sf_failure *failure)
{
    int rc = pack_writer_begin_sample(writer, failure);
    for (uint32_t i = 0; rc == 0 && i < sample->count; i++)
        rc = write_file(writer, inputs, &sample->files[(first + i) % sample->count], failure);
    return rc;
}

static int write_all(pack_writer *writer, const pack_inputs *inputs, const pack_samples *samples,
                     pack_options options, pack_summary *summary, sf_failure *failure)
{
    uint64_t key = sf_key_fold(0, options.seed);
    const pack_sample *previous = NULL;
    int rc = 0;
    for (size_t nth = 0; rc == 0 && nth < samples->count; nth++) {
        const pack_sample *sample =
            &samples
                 ->items[options.seed == PACK_NO_SEED ? nth : sf_permute(key, samples->count, nth)];
        bool repeats_key = previous && pack_samples_share_key(sample, previous);
        if (repeats_key)
            pack_tally_add(&summary->repeats, sample->files->name, sample->files->key_bytes);
        /* If the previous sample has the same key, a reader sees a new sample only where a field
         * repeats. So this sample has to start with a field that both have. */
        rc = write_sample(writer, inputs, sample,
                          repeats_key ? pack_sample_find_shared(sample, previous) : 0, failure);
        if (rc == 0 && options.adds_classes)
            rc = write_label(writer, sample, failure);
        previous = sample;
        progress_show("packing", nth, samples->count, "samples");
    }
    return rc;
}

int pack_gathered(pack_writer *writer, const sf_strings *paths, pack_options options,
                  pack_summary *summary, sf_failure *failure)
{
    pack_inputs inputs = {.paths = paths->items,
                          .path_count = paths->count,
                          .output = writer->output,
                          .splits_at_last_dot = options.splits_at_last_dot,
                          .left_out = &summary->left_out};
    pack_samples samples = {0};
    int rc = 0;
    for (uint32_t input = 0; rc == 0 && input < paths->count; input++)
        rc = pack_inputs_add(&inputs, input, failure);
    if (rc == 0)
        rc = pack_samples_gather(&samples, &inputs, failure);
    if (rc == 0 && options.adds_classes)
        rc = pack_classes_assign(&samples, &inputs.folders, &summary->classes, failure);
    if (rc == 0)
        rc = write_all(writer, &inputs, &samples, options, summary, failure);
    free(samples.items);
    pack_inputs_clear(&inputs);
    return rc;
}
