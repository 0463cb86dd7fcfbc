/* Finds the files to pack, in folders and tars. */
#ifndef SF_BINDINGS_CLI_PACK_INPUTS_H
#define SF_BINDINGS_CLI_PACK_INPUTS_H

#include "bindings/cli/pack/output.h"
#include "bindings/cli/pack/summary.h"

typedef struct {
    char *name;
    char *old_name; /* the input's name if --last-dot changed it; otherwise NULL */
    uint64_t bytes;
    uint64_t offset; /* in its tar, or in the spool */
    uint32_t input;
    uint32_t key_bytes;
    enum {
        PACK_IN_FOLDER,
        PACK_IN_TAR,
        PACK_IN_SPOOL,
    } location;
} pack_file;

/** Set the members up to `left_out`, which are all borrowed, and leave the rest zero. */
typedef struct {
    char *const *paths;
    size_t path_count;
    const pack_output *output;
    bool splits_at_last_dot;
    pack_tally *left_out;

    pack_file *files;
    size_t count, capacity;
    sf_strings folders; /* each with a slash at its end */
    int spool_fd;       /* holds the compressed inputs, unpacked; 0 until one is met */
} pack_inputs;

static inline const char *pack_file_origin(const pack_file *file)
{
    return file->old_name ? file->old_name : file->name;
}

/** Append the files of paths[input], a folder or a tar. Returns 0 or a negative cause. Call
 * pack_inputs_clear() at the end either way. */
int pack_inputs_add(pack_inputs *inputs, uint32_t input, sf_failure *failure);
void pack_inputs_clear(pack_inputs *inputs);

/** Returns a descriptor that is positioned at the file's data, or a negative cause. The caller
 * closes it. */
int pack_inputs_open(const pack_inputs *inputs, const pack_file *file, sf_failure *failure);

#endif
