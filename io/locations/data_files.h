/* Tells, by their names, which of the files of a glob or a folder are shards. In each function,
 * `format` is the container that the user has asked for, or SF_CONTAINER_UNKNOWN. */
#ifndef SF_IO_LOCATIONS_DATA_FILES_H
#define SF_IO_LOCATIONS_DATA_FILES_H

#include "io/formats/sniff.h"
#include "io/locations/shard_list.h"

/* The two files in which a repository may declare its configs. The second overrides the first. */
#define SF_README_NAME "README.md"
#define SF_CARD_YAML_NAME ".huggingface.yaml"

/** Whether a file in a folder matters: it is named like a shard, or may declare configs. */
bool sf_data_files_is_relevant(const char *name);

/** Drop what describes data and is none, such as README.md, _SUCCESS and dataset_infos.json. If
 * nothing else is left, those that are named like shards stay, as the match of metadata.jsonl does.
 */
void sf_data_files_drop_metadata(sf_shard_list *files);

/** Drop metadata, and the files that lie beside shards of another format, as img2dataset's Parquet
 * and JSON files lie beside its tars. Files of unknown endings stay. */
void sf_data_files_keep_glob(sf_shard_list *files, sf_container format);

/** `format` if a file is named like it, and otherwise the format that most files are named like, or
 * SF_CONTAINER_UNKNOWN if there is none. In a tie, tar comes before Parquet, and that before JSON
 * Lines. Since most files that end in .json hold no samples, they count only if all files do. */
sf_container sf_data_files_main_format(const sf_shard_list *files, sf_container format);

/** The format that a location is named like, or SF_CONTAINER_UNKNOWN. */
sf_container sf_data_files_format(const char *location);

/** Keep only the files that are named like `format`. SF_CONTAINER_UNKNOWN stands for any format. */
void sf_data_files_keep_format(sf_shard_list *files, sf_container format);

#endif
