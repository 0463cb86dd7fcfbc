#include "runtime/server/dataset/sample_ids.h"

int sf_sample_ids_make(sf_dataset *dataset, const char *purpose, sf_failure *failure)
{
    return dataset->parquet.ids ? sf_row_ids_number(dataset->parquet.ids, failure)
                                : sf_dataset_index(dataset, purpose, failure);
}

uint64_t sf_sample_ids_count(const sf_dataset *dataset)
{
    if (dataset->parquet.ids)
        return sf_row_ids_first(dataset->parquet.ids, dataset->spec->shards);
    return dataset->index_reader ? sf_index_reader_samples(dataset->index_reader) : 0;
}

int sf_sample_ids_count_kept(sf_dataset *dataset, uint64_t *samples, sf_failure *failure)
{
    if (!dataset->parquet.ids)
        return sf_index_reader_count_kept(dataset->index_reader, samples, failure);
    if (dataset->tenant.damages && !sf_dataset_can_be_read_through(dataset))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "with on_error=\"skip\", a subset, a curriculum or shuffle=\"samples\" has "
                       "to check all pages first, and %s is remote and too large for that; use "
                       "on_error=\"raise\", filters or a local copy",
                       sf_url_redact(dataset->shard_files->location).text);
    return sf_row_ids_count_kept(dataset->parquet.ids, SF_KEPT_EXACT, samples, failure);
}

int sf_sample_ids_is_kept(sf_dataset *dataset, uint64_t id, bool *is_kept, sf_failure *failure)
{
    if (dataset->parquet.ids) {
        *is_kept = sf_row_ids_is_kept(dataset->parquet.ids, id);
        return 0;
    }
    sf_sample_location location = {0};
    int rc = sf_index_reader_sample(dataset->index_reader, id, &location, failure);
    *is_kept = location.kept;
    return rc;
}

int sf_sample_ids_locate(sf_dataset *dataset, uint64_t id, sf_sample_location *location,
                         sf_failure *failure)
{
    const sf_row_ids *ids = dataset->parquet.ids;
    if (!ids)
        return sf_index_reader_sample(dataset->index_reader, id, location, failure);
    uint32_t shard = sf_row_ids_shard_of(ids, id);
    *location = (sf_sample_location){.shard = shard};
    return sf_run_cache_locate(dataset->parquet.runs, shard, id - sf_row_ids_first(ids, shard),
                               &location->spool, &location->range, failure);
}

int sf_sample_ids_for_descriptor(sf_dataset *dataset, uint32_t shard, uint64_t offset, uint64_t *id,
                                 sf_failure *failure)
{
    if (!dataset->parquet.ids)
        return sf_index_reader_find_id(dataset->index_reader, shard, offset, id, failure);
    *id = sf_row_ids_first(dataset->parquet.ids, shard);
    return 0;
}
