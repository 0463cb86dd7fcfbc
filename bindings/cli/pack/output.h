/* Where packed shards go. They lie in a hidden folder beside their place until all of them and
 * their index are complete, so a failure leaves what was there before. */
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
} pack_place;

typedef struct {
    char folder[PATH_MAX];                  /* empty, or with its slash */
    char before[NAME_MAX], after[NAME_MAX]; /* the number in a shard's name */
    char stem[NAME_MAX];
    int digits;
    bool is_zstd;
    int stage_fd; /* locked */
    struct stat folder_info;
} pack_output;

/** `pattern` is like "data/train-%06d.tar". Unless `overwrites`, none of its files may exist. */
int pack_output_open(pack_output *output, const char *pattern, bool overwrites,
                     sf_failure *failure);
/** This reads back the staged shards, which must have so many samples. */
int pack_output_make_index(const pack_output *output, uint32_t shards, uint64_t samples,
                           sf_failure *failure);
/** Move them and their index into place. */
int pack_output_publish(const pack_output *output, uint32_t shards, sf_failure *failure);
/** After a successful open. Removes what is still staged. */
void pack_output_close(pack_output *output);

pack_path pack_output_shard(const pack_output *output, pack_place place, uint32_t number);
pack_path pack_output_index(const pack_output *output, pack_place place);
pack_path pack_output_stage(const pack_output *output);
/** A loader's pattern for the first shards. Returns NULL if memory is short. */
char *pack_output_urls(const pack_output *output, pack_place place, uint32_t shards);
/** Whether a name in the output's folder is that of a shard or of the index. */
bool pack_output_owns(const pack_output *output, const char *name);

#endif
