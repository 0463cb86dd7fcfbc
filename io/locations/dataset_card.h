/* Reads the configs that a dataset's card declares: the YAML at the top of a repository's README.
 *
 *   configs:
 *   - config_name: en
 *     default: true
 *     data_dir: text
 *     data_files:
 *     - split: train
 *       path: [part-1.parquet, part-2.parquet]
 *
 * A card is outside input. Its size, its nesting and the work that its aliases cause are bounded,
 * and its paths cannot lead out of the repository. */
#ifndef SF_IO_LOCATIONS_DATASET_CARD_H
#define SF_IO_LOCATIONS_DATASET_CARD_H

#include "io/base/failure.h"
#include "io/base/vector.h"

#define SF_MAX_CARD_BYTES (8 * SF_MIB)

/** What a card says about the config and the split that were asked for. It owns its strings. All
 * zero is a card without configs. */
typedef struct {
    sf_strings configs;
    /* The rest is set if the config is among them, or if none was asked for and one is the default.
     */
    char *config;
    char *folder;      /* its data_dir, which is empty or ends in a slash */
    sf_strings splits; /* none if it has no data_files, so that names decide */
    /* These are the paths and globs, within `folder`, of the split that was asked for, or of the
     * only split if none was. */
    sf_strings patterns;
} sf_dataset_card;

/** Narrow *text and *bytes from a README to its YAML, which is empty if it has none. Returns 0 or a
 * negative cause. */
int sf_dataset_card_find_yaml(const char **text, size_t *bytes, sf_failure *failure);

/** `config` and `split` may be NULL. Returns 0, or a negative cause with the line in the message.
 * Free `card` in either case. */
int sf_dataset_card_parse(const char *yaml, size_t bytes, const char *config, const char *split,
                          sf_dataset_card *card, sf_failure *failure);
void sf_dataset_card_free(sf_dataset_card *card);

#endif
