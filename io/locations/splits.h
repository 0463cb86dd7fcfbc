/* Finds a folder's splits in the names of its files, as `datasets` does where no README declares
 * them. The first of these rules that any file meets gives all splits:
 *
 *   1. data/SPLIT-00000-of-00003.parquet
 *   2. a word for a split in the name of a folder: en/train/0.parquet
 *   3. a word for a split in the name of the file: c4-validation.0.json.gz
 *   4. every file is in the split "train".
 */
#ifndef SF_IO_LOCATIONS_SPLITS_H
#define SF_IO_LOCATIONS_SPLITS_H

#include "io/base/failure.h"
#include "io/base/vector.h"

#define SF_DEFAULT_SPLIT "train"

typedef struct {
    char *name;
    size_t *files; /* indexes of the paths, each once, in the sequence that `datasets` gives */
    size_t count, capacity;
} sf_named_split;

/** All zero is empty. */
typedef struct {
    sf_named_split *each;
    size_t count, capacity;
} sf_named_splits;

/** `paths` are sorted, and relative to the folder. A file may be in several splits, or in none.
 * Returns 0 or a negative cause. Free `splits` in either case. */
int sf_splits_find(const sf_strings *paths, sf_named_splits *splits, sf_failure *failure);
void sf_splits_free(sf_named_splits *splits);

#endif
