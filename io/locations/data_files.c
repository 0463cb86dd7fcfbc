#include "io/locations/data_files.h"

#include <fnmatch.h>
#include <strings.h>

static const char *file_name(const char *location)
{
    const char *slash = strrchr(location, '/');
    return slash ? slash + 1 : location;
}

static bool is_plain_json(const char *location)
{
    const char *ending = strrchr(file_name(location), '.');
    return ending && strcasecmp(ending, ".json") == 0;
}

sf_container sf_data_files_format(const char *location)
{
    return sf_container_of_name(file_name(location));
}

static bool is_named_like_data(const char *location)
{
    return sf_data_files_format(location) != SF_CONTAINER_UNKNOWN;
}

bool sf_data_files_is_relevant(const char *name)
{
    return (*name != '.' && is_named_like_data(name)) || strcmp(name, SF_README_NAME) == 0 ||
           strcmp(name, SF_CARD_YAML_NAME) == 0;
}

static bool is_metadata(const char *location)
{
    /* clang-format off */
    static const char *const patterns[] = {
        /* These are written by people. */
        "README", "README.txt", "LICENSE", "LICENSE.txt", "*.md", "*.py", "*.yaml",
        /* These are written by `datasets`. */
        "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json",
        "metadata.csv", "metadata.json", "metadata.jsonl", "metadata.parquet",
        /* These are written by Spark and Dask. */
        "_SUCCESS", "_metadata", "_common_metadata", "_started_*", "_committed_*", "*.crc",
        /* Beside JSON Lines, each of these would pass for a row if it has only one line. */
        "index.json", "manifest.json", "schema.json", "stats.json", "*_stats.json", "_*.json",
    };
    /* clang-format on */
    const char *name = file_name(location);
    if (sf_data_files_format(name) == SF_CONTAINER_TAR)
        return false;
    for (size_t i = 0; i < SF_COUNT(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool is_no_metadata(const char *location, const void *unused)
{
    (void)unused;
    return !is_metadata(location);
}

void sf_data_files_drop_metadata(sf_shard_list *files)
{
    bool has_other = false;
    for (size_t i = 0; !has_other && i < files->locations.count; i++)
        has_other = !is_metadata(files->locations.items[i]);
    if (has_other)
        sf_shard_list_keep(files, is_no_metadata, NULL);
    else
        sf_data_files_keep_format(files, SF_CONTAINER_UNKNOWN);
}

static size_t count_format(const sf_shard_list *files, sf_container format, bool with_plain_json)
{
    size_t count = 0;
    for (size_t i = 0; i < files->locations.count; i++) {
        const char *location = files->locations.items[i];
        count += sf_data_files_format(location) == format &&
                 (with_plain_json || !is_plain_json(location));
    }
    return count;
}

static bool is_no_other_format(const char *location, const void *format)
{
    return !is_named_like_data(location) ||
           sf_data_files_format(location) == *(const sf_container *)format;
}

static bool is_no_plain_json(const char *location, const void *unused)
{
    (void)unused;
    return !is_plain_json(location);
}

void sf_data_files_keep_glob(sf_shard_list *files, sf_container format)
{
    sf_data_files_drop_metadata(files);
    sf_container kept = format == SF_CONTAINER_UNKNOWN ? SF_CONTAINER_TAR : format;
    if (count_format(files, kept, true) > 0)
        sf_shard_list_keep(files, is_no_other_format, &kept);
    else if (count_format(files, SF_CONTAINER_PARQUET, true) > 0)
        sf_shard_list_keep(files, is_no_plain_json, NULL);
}

sf_container sf_data_files_main_format(const sf_shard_list *files, sf_container format)
{
    static const sf_container formats[] = {SF_CONTAINER_TAR, SF_CONTAINER_PARQUET,
                                           SF_CONTAINER_JSONL};
    if (format != SF_CONTAINER_UNKNOWN && count_format(files, format, true) > 0)
        return format;
    sf_container best = SF_CONTAINER_UNKNOWN;
    size_t most = 0;
    for (size_t i = 0; i < SF_COUNT(formats); i++) {
        size_t count = count_format(files, formats[i], most == 0);
        best = count > most ? formats[i] : best;
        most = sf_max(most, count);
    }
    return best;
}

static bool has_format(const char *location, const void *format)
{
    return is_named_like_data(location) && (*(const sf_container *)format == SF_CONTAINER_UNKNOWN ||
                                            is_no_other_format(location, format));
}

void sf_data_files_keep_format(sf_shard_list *files, sf_container format)
{
    sf_shard_list_keep(files, has_format, &format);
}
