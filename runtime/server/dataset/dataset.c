#include "runtime/server/dataset/dataset.h"

#include "io/cache/block_cache.h"
#include "io/cloud/provider.h"
#include "runtime/server/dataset/metadata_cache.h"
#include "sampler/permutation.h"

#include <stdlib.h>
#include <string.h>

#define MIN_IDLE_SPOOL_BYTES SF_GIB      /* so that a small dataset is not downloaded again */
#define MAX_ON_DEMAND_BYTES SF_GIB       /* of remote shards that are read to make an index */
#define MAX_FOOTERS_BYTES (256 * SF_MIB) /* of all of a stream's datasets */

bool sf_dataset_open(sf_dataset *dataset, const sf_stream_spec *stream, uint32_t nth,
                     sf_tenant tenant, sf_waker waker)
{
    const sf_dataset_spec *spec = &stream->datasets[nth];
    *dataset = (sf_dataset){
        .spec = spec,
        .waker = waker,
        .cache_bytes = stream->cache_bytes,
        .order_version = stream->order.version,
        .tenant = tenant,
        .shard_files = calloc((size_t)spec->shards + spec->index_count, sizeof(sf_shard)),
    };
    dataset->tenant.access = &spec->access;
    dataset->tenant.provider = &sf_cloud_provider;
    dataset->tenant.spooling.folder = stream->cache_folder;
    dataset->tenant.spooling.max_idle_bytes = UINT64_MAX;
    sf_tenant_make_anonymous(&dataset->anonymous, &dataset->anonymous_access, &dataset->tenant);
    sf_shard *shard_files = dataset->shard_files;
    if (!shard_files)
        return false;
    for (uint32_t i = 0; i < spec->shards; i++) {
        const sf_hint *hint = &stream->hints[spec->first_shard + i];
        const char *location = stream->locations[spec->first_shard + i];
        bool is_listed = hint->bytes > 0 && !sf_url_is_pipe(location);
        shard_files[i] =
            (sf_shard){.tenant = hint->is_foreign ? &dataset->anonymous : &dataset->tenant,
                       .location = location,
                       .bytes = is_listed ? hint->bytes : 0,
                       .version = hint->version,
                       .pin = {.validator.tag = hint->version,
                               .listed_s = hint->modified_s,
                               .is_listed = is_listed},
                       .pinned = is_listed,
                       .is_fixed = hint->is_fixed,
                       .type.container = (sf_container)spec->container};
    }
    sf_shard *files = shard_files + spec->shards;
    for (uint32_t i = 0; i < spec->index_count; i++) {
        bool is_beside = sf_url_same_host(spec->index[i], shard_files->location);
        files[i] = (sf_shard){.tenant = spec->index_is_own ? &dataset->tenant
                                        : is_beside        ? shard_files->tenant
                                                           : &dataset->anonymous,
                              .location = spec->index[i]};
    }
    uint64_t fingerprints =
        sf_clamp(SF_MAX_STATE_FINGERPRINTS / stream->dataset_count, 1, SF_MAX_DATASET_FINGERPRINTS);
    dataset->discovery =
        (sf_discovery){.shard_files = shard_files,
                       .shards = spec->shards,
                       .cache = {.folder = stream->cache_folder,
                                 .threads = sf_pool_disk_thread_pool(tenant.pool),
                                 .waker = waker},
                       .adjacency = &dataset->adjacency,
                       .fingerprint_count = (uint32_t)sf_min(fingerprints, spec->shards),
                       .waker = waker};
    dataset->given = (sf_index_loader){.files = files,
                                       .file_count = spec->index_count,
                                       .shards = shard_files,
                                       .shard_count = spec->shards,
                                       .waker = waker};
    return true;
}

void sf_dataset_close(sf_dataset *dataset)
{
    if (!dataset->shard_files)
        return;
    sf_run_cache_close(dataset->parquet.runs);
    sf_row_ids_close(dataset->parquet.ids);
    sf_footers_close(dataset->parquet.footers);
    sf_index_reader_close(dataset->index_reader);
    sf_indexer_close(dataset->indexer);
    sf_index_free(&dataset->made);
    sf_index_loader_close(&dataset->given);
    sf_discovery_stop(&dataset->discovery);
    sf_cache_files_close(&dataset->discovery.cache);
    sf_path_search_close(dataset->path_search);
    sf_inspection_close(dataset->inspection);
    for (size_t i = 0; i < (size_t)dataset->spec->shards + dataset->spec->index_count; i++)
        sf_shard_clear(&dataset->shard_files[i]);
    sf_block_cache_close(dataset->tenant.cache);
    sf_tenant_leave(&dataset->tenant);
    sf_tenant_leave(&dataset->anonymous);
    sf_adjacency_free(&dataset->adjacency);
    sf_filter_free(dataset->filter);
    free(dataset->shard_files);
}

static int use_index(sf_dataset *dataset, sf_index *index, sf_shard *file, sf_failure *failure)
{
    for (uint32_t i = 0; i < index->count; i++) {
        if (!dataset->filter) /* An index with a filter serves a dataset without one too. */
            index->entries[i].filter_hash = 0;
        uint64_t decoded_bytes = index->entries[i].decoded_bytes;
        if (decoded_bytes &&
            sf_shard_found_end(&dataset->shard_files[i], decoded_bytes, failure) < 0)
            return SF_CAUSE_SOURCE;
    }
    const sf_index_entry *entries = index->entries; /* the reader takes them over, in place */
    dataset->index_reader =
        sf_index_reader_open(index, file, sf_dataset_required(dataset), dataset->waker);
    if (!dataset->index_reader)
        return sf_fail_memory(failure);
    for (uint32_t i = 0; i < dataset->spec->shards; i++) {
        if (sf_shard_content_is_known(&entries[i].content))
            dataset->shard_files[i].content.unchecked = &entries[i].content;
    }
    return 0;
}

static int use_given_index(sf_dataset *dataset, sf_failure *failure)
{
    sf_index *index = &dataset->given.index;
    if (!index->entries || sf_dataset_ignores_index(dataset))
        return 0;
    /* No such index is written unless each of the filter's paths is in some sample. */
    dataset->filter_is_checked = true;
    return use_index(dataset, index, dataset->given.files, failure);
}

static int parse_filter(sf_dataset *dataset, sf_failure *failure)
{
    sf_bucket_rule rule;
    if (!*dataset->spec->buckets)
        return sf_filter_parse(dataset->spec->filters, &dataset->filter, failure);
    if (sf_bucket_rule_parse(dataset->spec->buckets, &rule, failure) < 0 ||
        sf_filter_parse(dataset->spec->filters, &dataset->filter, failure) < 0)
        return failure->cause;
    rule.skips_unreadable = dataset->tenant.damages != NULL;
    return sf_filter_set_buckets(&dataset->filter, &rule) ? 0 : sf_fail_memory(failure);
}

int sf_dataset_discover(sf_dataset *dataset, sf_failure *failure)
{
    sf_index_loader *given = &dataset->given;
    int rc = dataset->filter ? 0 : parse_filter(dataset, failure);
    if (rc == 0 && dataset->order_version == 1 && dataset->filter)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "order=1, which a state of that order also selects, has no filters");
    if (rc == 0)
        rc = sf_discovery_sizes(&dataset->discovery, failure);
    if (rc == 0 && given->file_count > 0 && sf_dataset_container(dataset) == SF_CONTAINER_PARQUET)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "%s is Parquet, whose footers serve as its index; leave index out",
                       sf_url_redact(dataset->shard_files->location).text);
    if (rc == 0 && dataset->order_version == 1 &&
        sf_container_has_rows(sf_dataset_container(dataset)))
        return sf_fail(failure, SF_CAUSE_SETTING, "order=1 is only for tar, and %s is %s",
                       sf_url_redact(dataset->shard_files->location).text,
                       sf_container_name(sf_dataset_container(dataset)));
    if (rc == 0 && dataset->cache_bytes && !dataset->tenant.cache)
        dataset->tenant.cache = dataset->anonymous.cache =
            sf_block_cache_open(dataset->discovery.cache.folder, dataset->cache_bytes,
                                dataset->shard_files, dataset->spec->shards);
    if (rc == 0 && given->file_count > 0)
        rc = sf_index_loader_read(given, failure);
    return rc == 0 ? use_given_index(dataset, failure) : rc;
}

static uint64_t content_key_of(const sf_discovery *discovery)
{
    return sf_hash_bytes(SF_HASH_START, (const char *)discovery->fingerprints,
                         sizeof discovery->fingerprints);
}

static uint64_t filtered_key_of(const sf_dataset *dataset)
{
    uint64_t key = content_key_of(&dataset->discovery);
    return dataset->filter ? sf_key_fold(key, sf_filter_hash(dataset->filter)) : key;
}

/* A search that finds its paths only late leaves a file in the cache, so that it is made once. */
static sf_cache_path searched_path(const sf_dataset *dataset)
{
    return sf_metadata_cache_path(dataset->discovery.cache.folder, "searched", dataset->shard_files,
                                  dataset->spec->shards, filtered_key_of(dataset));
}

static int search_paths(sf_dataset *dataset, sf_failure *failure)
{
    sf_cache_files *cache = &dataset->discovery.cache;
    uint64_t was_found = 0;
    if (!dataset->path_search &&
        sf_metadata_cache_load_count(cache, searched_path(dataset).text, &was_found))
        return SF_PENDING;
    if (was_found)
        return 0;
    if (!dataset->path_search)
        dataset->path_search = sf_path_search_start(dataset->shard_files, dataset->spec->shards,
                                                    dataset->filter, dataset->waker);
    if (!dataset->path_search)
        return sf_fail_memory(failure);
    int rc = sf_path_search_status(dataset->path_search, failure);
    if (rc == 0 && sf_path_search_found_late(dataset->path_search))
        sf_metadata_cache_store_count(cache, searched_path(dataset).text, 1, SF_CACHE_WARN);
    return rc;
}

int sf_dataset_check_filter(sf_dataset *dataset, sf_failure *failure)
{
    if (sf_filter_path_count(dataset->filter) == 0 || dataset->filter_is_checked)
        return 0;
    int rc = dataset->parquet.footers ? sf_column_search_run(&dataset->parquet.column_search,
                                                             dataset->parquet.footers, failure)
                                      : search_paths(dataset, failure);
    dataset->filter_is_checked = rc == 0;
    return rc;
}

int sf_dataset_open_parquet(sf_dataset *dataset, uint32_t datasets, sf_failure *failure)
{
    const sf_dataset_spec *spec = dataset->spec;
    if (dataset->parquet.footers)
        return 0;
    sf_footers *footers = dataset->parquet.footers = sf_footers_open(&(sf_footers_plan){
        .shards = dataset->shard_files,
        .count = spec->shards,
        .selection = {spec->fields, spec->field_count, dataset->filter},
        .requirement = sf_dataset_required(dataset),
        .max_bytes = MAX_FOOTERS_BYTES / datasets,
        .cache_folder = dataset->discovery.cache.folder,
        .content_key = content_key_of(&dataset->discovery),
        .waker = dataset->waker,
    });
    dataset->parquet.ids = footers ? sf_row_ids_open(footers) : NULL;
    dataset->parquet.runs = footers ? sf_run_cache_open(footers) : NULL;
    return dataset->parquet.ids && dataset->parquet.runs ? 0 : sf_fail_memory(failure);
}

int sf_dataset_inspect(sf_dataset *dataset, sf_failure *failure)
{
    if (dataset->index_reader)
        return 0;
    if (!dataset->inspection)
        dataset->inspection =
            sf_inspection_start(dataset->shard_files, dataset->spec->shards, dataset->waker);
    return dataset->inspection ? sf_inspection_status(dataset->inspection, failure)
                               : sf_fail_memory(failure);
}

void sf_dataset_expect_whole_shards(sf_dataset *dataset)
{
    dataset->tenant.spooling.max_idle_bytes = dataset->anonymous.spooling.max_idle_bytes =
        sf_max(MIN_IDLE_SPOOL_BYTES, dataset->discovery.has_pipes ? dataset->cache_bytes : 0);
}

bool sf_dataset_can_be_read_through(const sf_dataset *dataset)
{
    uint64_t remote_bytes = 0;
    for (uint32_t i = 0; i < dataset->spec->shards; i++)
        remote_bytes +=
            sf_url_is_file(dataset->shard_files[i].location) ? 0 : dataset->shard_files[i].bytes;
    return remote_bytes < MAX_ON_DEMAND_BYTES && !dataset->discovery.has_pipes;
}

bool sf_dataset_can_be_indexed(const sf_dataset *dataset)
{
    return dataset->index_reader ||
           (!dataset->parquet.footers && sf_dataset_can_be_read_through(dataset));
}

static int keep_table(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                      sf_failure *failure)
{
    (void)failure;
    sf_dataset *dataset = owner;
    dataset->made.entries[shard] = *entry;
    dataset->made.tables[shard] = table;
    return 0;
}

static int start_indexing(sf_dataset *dataset, const char *purpose, sf_failure *failure)
{
    if (!sf_dataset_can_be_indexed(dataset))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "%s needs an index%s, and %s is %s to be indexed on demand; "
                       "run 'shardfeed index URLS %s-o FILE' once, and pass index=FILE",
                       purpose, dataset->filter ? " that was made with these filters" : "",
                       sf_url_redact(dataset->shard_files->location).text,
                       dataset->discovery.has_pipes ? "of unknown size, so it is not"
                                                    : "remote and too large",
                       dataset->filter ? "--filters FILTERS " : "");
    sf_index_free(&dataset->made);
    if (!sf_index_init(&dataset->made, dataset->shard_files, dataset->spec->shards))
        return sf_fail_memory(failure);
    bool is_cached = false;
    if (sf_metadata_cache_load_index(&dataset->discovery.cache, &dataset->made,
                                     filtered_key_of(dataset), &is_cached))
        return SF_PENDING;
    if (is_cached)
        return use_index(dataset, &dataset->made, NULL, failure);
    dataset->indexer = sf_indexer_start(&(sf_indexer_plan){
        .shards = dataset->shard_files,
        .count = dataset->spec->shards,
        .made = keep_table,
        .owner = dataset,
        .ended = dataset->waker,
        .filter = dataset->filter,
    });
    return dataset->indexer ? sf_indexer_status(dataset->indexer, failure)
                            : sf_fail_memory(failure);
}

int sf_dataset_index(sf_dataset *dataset, const char *purpose, sf_failure *failure)
{
    if (dataset->index_reader)
        return 0;
    if (!dataset->indexer)
        return start_indexing(dataset, purpose, failure);
    int rc = sf_indexer_status(dataset->indexer, failure);
    if (rc != 0)
        return rc;
    sf_indexer_close(dataset->indexer);
    dataset->indexer = NULL;
    bool is_undamaged = true;
    for (uint32_t i = 0; i < dataset->made.count; i++)
        is_undamaged &= !dataset->made.entries[i].is_damaged;
    if (is_undamaged)
        sf_metadata_cache_store_index(&dataset->discovery.cache, &dataset->made,
                                      filtered_key_of(dataset));
    return use_index(dataset, &dataset->made, NULL, failure);
}

uint64_t sf_dataset_stated_samples(const sf_dataset *dataset)
{
    return *dataset->spec->requirement || dataset->filter ? 0 : dataset->given.stated_samples;
}

static uint64_t scan_key_with(const sf_dataset *dataset, const char *requirement)
{
    const sf_dataset_spec *spec = dataset->spec;
    uint64_t key = sf_key_fold(filtered_key_of(dataset), sf_hash_text(requirement));
    /* Damage in Parquet is seen only in the columns that are read. */
    for (uint32_t i = 0;
         dataset->parquet.footers && dataset->tenant.damages && i <= spec->field_count; i++)
        key = sf_key_fold(key, i < spec->field_count ? sf_hash_text(spec->fields[i]) : 0);
    return key;
}

uint64_t sf_dataset_scan_key(const sf_dataset *dataset)
{
    return scan_key_with(dataset, sf_dataset_required(dataset));
}

/* A count holds however the shards are cut. That of damaged shards holds only if damage is skipped.
 * A run that does not skip may count rows without seeing their damage, so its counts are kept
 * apart.
 */
static sf_cache_path count_path(const sf_dataset *dataset, const char *requirement, bool is_damaged)
{
    bool checks_rows =
        dataset->tenant.damages && sf_container_has_rows(sf_dataset_container(dataset));
    uint64_t kind = (checks_rows ? 2U : 0U) + is_damaged;
    return sf_metadata_cache_path(dataset->discovery.cache.folder, "count1", dataset->shard_files,
                                  dataset->spec->shards,
                                  sf_key_fold(scan_key_with(dataset, requirement), kind));
}

void sf_dataset_keep_count(sf_dataset *dataset, uint64_t kept, uint64_t skipped, bool is_damaged)
{
    sf_cache_files *cache = &dataset->discovery.cache;
    const char *requirement = sf_dataset_required(dataset);
    sf_metadata_cache_store_count(cache, count_path(dataset, requirement, is_damaged).text, kept,
                                  SF_CACHE_LOG);
    if (*requirement && !dataset->filter && !is_damaged)
        sf_metadata_cache_store_count(cache, count_path(dataset, "", false).text, kept + skipped,
                                      SF_CACHE_LOG);
}

void sf_dataset_forget_count(sf_dataset *dataset)
{
    sf_cache_files *cache = &dataset->discovery.cache;
    sf_cache_files_remove(cache, count_path(dataset, "", false).text);
    sf_cache_files_remove(cache, count_path(dataset, sf_dataset_required(dataset), false).text);
    sf_cache_files_remove(cache, count_path(dataset, sf_dataset_required(dataset), true).text);
}

/* It looks for the count of undamaged shards first. What it has missed is not read again. */
static int load_count(sf_dataset *dataset, uint64_t *samples)
{
    for (; dataset->counts_missed < (dataset->tenant.damages ? 2U : 1U); dataset->counts_missed++) {
        sf_cache_path path =
            count_path(dataset, sf_dataset_required(dataset), dataset->counts_missed > 0);
        int rc = sf_metadata_cache_load_count(&dataset->discovery.cache, path.text, samples);
        if (rc != 0 || *samples)
            return rc;
    }
    return 0;
}

/* To find damage, all pages would have to be read, which is worth it only for a small dataset. */
static int count_rows(sf_dataset *dataset, uint64_t *samples, sf_failure *failure)
{
    bool is_exact = dataset->tenant.damages && dataset->discovery.total_bytes < MAX_ON_DEMAND_BYTES;
    int rc = sf_row_ids_number(dataset->parquet.ids, failure);
    if (rc == 0)
        rc = sf_row_ids_count_kept(dataset->parquet.ids,
                                   is_exact ? SF_KEPT_EXACT : SF_KEPT_ESTIMATE, samples, failure);
    if (rc == 0 && dataset->filter && !dataset->tenant.damages && !dataset->has_kept_count)
        sf_dataset_keep_count(dataset, *samples, 0, false);
    dataset->has_kept_count |= rc == 0;
    return rc;
}

static int count(sf_dataset *dataset, uint64_t *samples, sf_failure *failure)
{
    *samples = sf_dataset_stated_samples(dataset);
    /* Where an index can be made it comes first, because a seek counts in order to get one. */
    if (!*samples && !sf_dataset_can_be_indexed(dataset) && load_count(dataset, samples))
        return SF_PENDING;
    if (*samples)
        return 0;
    if (dataset->parquet.footers)
        return count_rows(dataset, samples, failure);
    int rc = sf_dataset_index(dataset, "counting the samples", failure);
    return rc != 0 ? rc : sf_index_reader_count_kept(dataset->index_reader, samples, failure);
}

/* A program may end as soon as it has the count, so the cache is written first. */
int sf_dataset_count(sf_dataset *dataset, uint64_t *samples, sf_failure *failure)
{
    int rc = count(dataset, samples, failure);
    if (rc == 0)
        rc = sf_cache_files_flush(&dataset->discovery.cache);
    if (rc != SF_PENDING)
        dataset->counts_missed = 0;
    return rc;
}
