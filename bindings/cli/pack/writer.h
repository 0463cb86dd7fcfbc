/* Writes samples into numbered shards, whose bytes depend on nothing but names and data. */
#ifndef SF_BINDINGS_CLI_PACK_WRITER_H
#define SF_BINDINGS_CLI_PACK_WRITER_H

#include "bindings/cli/pack/output.h"

/** Zero it and set the first group. */
typedef struct {
    const pack_output *output;
    uint64_t max_bytes, max_samples; /* a shard ends once it has so many */

    uint32_t shards;
    uint64_t samples, files;
    struct archive *archive;
    int fd;
    uint64_t shard_samples;
} pack_writer;

typedef int pack_reader(void *source, void *data, size_t bytes, sf_failure *failure);

/** A reader whose source is an sf_tar_stream. */
pack_reader pack_read_stream;

int pack_writer_begin_sample(pack_writer *writer, sf_failure *failure);
int pack_writer_add(pack_writer *writer, const char *name, uint64_t bytes, pack_reader *read,
                    void *source, sf_failure *failure);
/** End the last shard. Call it after a failure too. */
int pack_writer_finish(pack_writer *writer, sf_failure *failure);

/** Make the writer's next call fail. A signal handler may call this. */
void pack_interrupt(int signal_number);
int pack_check_interrupt(sf_failure *failure);

#endif
