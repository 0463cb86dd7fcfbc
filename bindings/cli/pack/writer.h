/* Writes samples into numbered shards, whose bytes depend only on the members' names and data. Each
 * function that returns an int returns 0 or a negative cause. */
#ifndef SF_BINDINGS_CLI_PACK_WRITER_H
#define SF_BINDINGS_CLI_PACK_WRITER_H

#include "bindings/cli/pack/output.h"

/** Set `output`, `max_bytes` and `max_samples`, and leave the rest zero. */
typedef struct {
    const pack_output *output;
    uint64_t max_bytes, max_samples; /* a shard ends once it reaches either */

    uint32_t shards;
    uint64_t samples, files;
    struct archive *archive;
    struct ZSTD_CCtx_s *compressor; /* NULL for a plain tar */
    int fd;
    uint64_t shard_samples;
} pack_writer;

/** Reads exactly the next `bytes` bytes of a member into `data`. */
typedef int pack_reader(void *context, void *data, size_t bytes, sf_failure *failure);

/** A pack_reader for which `context` is an sf_tar_stream. */
pack_reader pack_read_stream;

/** Call this before each sample. It starts a new shard if the current one is full. */
int pack_writer_begin_sample(pack_writer *writer, sf_failure *failure);
/** Write one member of `bytes` bytes, which come from `read`. */
int pack_writer_add(pack_writer *writer, const char *name, uint64_t bytes, pack_reader *read,
                    void *context, sf_failure *failure);
/** Close and sync the current shard. Call this after a failure too, since it frees the writer's
 * resources. */
int pack_writer_finish(pack_writer *writer, sf_failure *failure);

/** Make pack_check_interrupt(), and so the writer's next write, fail from now on. This is safe in a
 * signal handler. */
void pack_interrupt(int signal_number);
int pack_check_interrupt(sf_failure *failure);

#endif
