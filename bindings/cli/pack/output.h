/* Names and places the packed shards. They are staged in a hidden folder inside the output folder
 * until all of them and their index are complete, so a failure leaves the earlier files as they
 * were. Each function that returns an int returns 0 or a negative cause. */
#ifndef SF_BINDINGS_CLI_PACK_OUTPUT_H
#define SF_BINDINGS_CLI_PACK_OUTPUT_H

#include "io/base/base.h"
#include "io/base/failure.h"

#include <limits.h>
#include <sys/stat.h>

typedef struct {
    char text[PATH_MAX + 3 * NAME_MAX];
} pack_path;

typedef enum {
    PACK_STAGED,
    PACK_FINAL,
} pack_stage;

typedef struct {
    char folder[PATH_MAX];                  /* empty, or ends with a slash */
    char before[NAME_MAX], after[NAME_MAX]; /* a shard's name around its number */
    char stem[NAME_MAX];                    /* the index's name without ".index" */
    int digits;
    bool is_zstd;
    int stage_fd; /* the hidden folder, locked against other runs */
    struct stat folder_info;
} pack_output;

/** Parse a pattern such as "data/train-%06d.tar", and make and lock the hidden folder. Unless
 * `overwrites` is set, it is an error if a shard or the index exists. After a failure there is
 * nothing to close. */
int pack_output_open(pack_output *output, const char *pattern, bool overwrites,
                     sf_failure *failure);
/** Index the staged shards by reading them back. It is an error unless they have `samples` samples.
 */
int pack_output_make_index(const pack_output *output, uint32_t shards, uint64_t samples,
                           sf_failure *failure);
/** Remove the earlier shards of the pattern, and move the staged shards and their index into place.
 */
int pack_output_publish(const pack_output *output, uint32_t shards, sf_failure *failure);
/** Remove the hidden folder with whatever is still staged in it. */
void pack_output_close(pack_output *output);

pack_path pack_output_shard(const pack_output *output, pack_stage stage, uint32_t number);
pack_path pack_output_index(const pack_output *output, pack_stage stage);
pack_path pack_output_hidden_folder(const pack_output *output);
/** Returns the pattern by which a loader reads `shards` shards, or NULL if memory is short. The
 * caller frees it. */
char *pack_output_urls(const pack_output *output, pack_stage stage, uint32_t shards);
/** Whether a name in the output's folder is that of a shard or of the index. */
bool pack_output_owns(const pack_output *output, const char *name);

#endif
