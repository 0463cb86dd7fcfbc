#include "runtime/server/dataset/piece_counts.h"

#include "runtime/server/dataset/metadata_cache.h"
#include "sampler/permutation.h"

#include <inttypes.h>

#define MIN_SPAN_BYTES                                                         \
    (256 * SF_KIB) /* of each source, so that a large mix can still read ahead \
                    */

static bool is_cut(const sf_piece_counts *counts)
{
    return counts->order->settings.mode == SF_ORDER_PIECES;
}

/* All shards of a dataset have the same format. */
static uint32_t unit_bytes_of(const sf_piece_counts *counts)
{
    return sf_shard_format(counts->dataset->shard_files)->unit_bytes;
}

/* Shards are known by their file names, since machines may reach them in different ways. Cuts are
 * the same in every version of the order, but the windows of a whole shard are not. */
static uint64_t key_of(const sf_piece_counts *counts, uint64_t window_bytes)
{
    const sf_dataset *dataset = counts->dataset;
    const sf_order *order = counts->order;
    const uint64_t facts[] = {
        SF_TABLE_FORMAT_VERSION,
        sf_dataset_scan_key(dataset),
        dataset->tenant.damages != NULL,
        order->settings.mode,
        is_cut(counts) ? order->piece_bytes : window_bytes,
        !is_cut(counts) && sf_order_has_rounds(&order->settings),
    };
    uint64_t key = 0;
    for (size_t i = 0; i < SF_COUNT(facts); i++)
        key = sf_key_fold(key, facts[i]);
    for (uint32_t i = 0; i < dataset->spec->shards; i++) {
        const sf_shard *shard = &dataset->shard_files[i];
        key = sf_key_fold(key, sf_hash_text(sf_url_file_name(shard->location).text));
        key = sf_key_fold(sf_key_fold(key, shard->bytes), shard->version);
    }
    return key;
}

int sf_piece_counts_open(sf_piece_counts *counts, sf_dataset *dataset, const sf_order *order,
                         uint64_t window_bytes, uint32_t sources)
{
    if (counts->dataset)
        return counts->table_cache.state == SF_TABLE_CACHE_READING ? SF_PENDING : 0;
    counts->dataset = dataset;
    counts->order = order;
    counts->key = key_of(counts, window_bytes);
    counts->has_versions = true;
    for (uint32_t i = 0; i < dataset->spec->shards; i++)
        counts->has_versions &= dataset->shard_files[i].version != 0;
    counts->store =
        (sf_table_store){.order = order,
                         .window_units = window_bytes / unit_bytes_of(counts),
                         .max_span_bytes = sf_max(SF_MAX_SPAN_BYTES / sources, MIN_SPAN_BYTES)};
    if (sf_piece_counts_index(counts))
        return 0;
    const char *folder = dataset->discovery.cache.folder;
    counts->table_cache = (sf_table_cache){.store = &counts->store,
                                           .pool = dataset->tenant.pool,
                                           .folder = folder,
                                           .waker = dataset->waker};
    sf_table_cache_read(&counts->table_cache,
                        sf_metadata_cache_path(folder, "tables", dataset->shard_files,
                                               dataset->spec->shards, counts->key)
                            .text);
    return counts->table_cache.state == SF_TABLE_CACHE_READING ? SF_PENDING : 0;
}

void sf_piece_counts_close(sf_piece_counts *counts)
{
    sf_table_cache_close(&counts->table_cache);
    sf_table_store_clear(&counts->store);
}

sf_window_id sf_piece_counts_id(const sf_piece_counts *counts, const sf_piece *piece,
                                uint64_t start)
{
    return (sf_window_id){piece->shard,
                          is_cut(counts) ? piece->nth : start / unit_bytes_of(counts)};
}

bool sf_piece_counts_locate(const sf_piece_counts *counts, sf_window_id id, sf_piece *piece,
                            uint64_t *offset)
{
    const sf_order *order = counts->order;
    uint64_t nth = is_cut(counts) ? id.place : 0;
    if (id.shard >= order->shards || nth >= sf_order_pieces_of(order, id.shard))
        return false;
    *piece = (sf_piece){.shard = id.shard,
                        .nth = nth,
                        .start = sf_order_cut(order, id.shard, nth),
                        .end = sf_order_cut(order, id.shard, nth + 1)};
    *offset = is_cut(counts) ? 0 : id.place * unit_bytes_of(counts);
    return *offset <= SF_UNSIZED;
}

bool sf_piece_counts_export(sf_piece_counts *counts, const sf_window_query *query,
                            sf_table_record *record, sf_encoder *spans)
{
    const sf_scan_plan *plan = query->plan;
    if (sf_table_store_find(&counts->store, sf_piece_counts_id(counts, query->piece, plan->start),
                            record))
        return true;
    /* This machine may have made an index on demand, which its peers have not. */
    sf_scan_result table;
    uint64_t origin = plan->start;
    sf_failure ignored;
    if (!sf_piece_counts_index(counts) ||
        sf_piece_counts_look_up(counts, query, &table, &origin, &ignored) != 0)
        return false;
    bool is_damaged = counts->dataset->shard_files[query->piece->shard].is_damaged &&
                      sf_scan_lost_samples(&table) > 0;
    table.is_followed = false;
    *record = sf_table_record_from_scan(&table, plan, is_damaged, NULL);
    sf_table_record_set_spans(record, &table, origin - plan->start, spans);
    free(table.spans);
    return true;
}

void sf_piece_counts_distrust(sf_piece_counts *counts)
{
    sf_table_cache_discard(&counts->table_cache);
    sf_dataset_forget_count(counts->dataset);
}

int sf_piece_counts_fail_stale(sf_piece_counts *counts, uint32_t shard, uint64_t offset,
                               sf_failure *failure)
{
    sf_piece_counts_distrust(counts);
    return sf_fail(failure, SF_CAUSE_SOURCE,
                   "%s: changed since it was counted, though its size and version did not: its "
                   "samples from byte %" PRIu64 " on are not those that an earlier scan found. "
                   "The next run counts them again",
                   sf_url_redact(counts->dataset->shard_files[shard].location).text, offset);
}

int sf_piece_counts_check_sample(sf_piece_counts *counts, uint32_t shard, sf_view sample,
                                 sf_failure *failure)
{
    const sf_format *format = sf_shard_format(&counts->dataset->shard_files[shard]);
    return format->is_one_sample(&sample)
               ? 0
               : sf_piece_counts_fail_stale(counts, shard, sample.offset, failure);
}

static void report_damage(sf_shard *shard, uint64_t start)
{
    if (shard->is_damaged || !shard->tenant->damages)
        return;
    sf_failure damage;
    sf_failure_set(&damage, SF_CAUSE_DATA,
                   "%s: an earlier scan found it after byte %" PRIu64 "; see shardfeed verify",
                   sf_url_redact(shard->location).text, start);
    sf_shard_note_damage(shard, &damage);
}

int sf_piece_counts_look_up(sf_piece_counts *counts, const sf_window_query *query,
                            sf_scan_result *table, uint64_t *origin, sf_failure *failure)
{
    const sf_piece *piece = query->piece;
    const sf_scan_plan *plan = query->plan;
    if (sf_piece_counts_index(counts))
        return sf_index_reader_window(sf_piece_counts_index(counts), counts->order, piece, plan,
                                      table, origin, failure);
    sf_table_record record;
    if (!sf_table_store_find(&counts->store, sf_piece_counts_id(counts, piece, plan->start),
                             &record) ||
        (origin && !sf_table_record_has_spans(&record)))
        return SF_NEEDS_SCAN;
    if (!sf_table_record_to_scan(&record, plan, unit_bytes_of(counts), table, origin))
        return sf_fail_memory(failure);
    sf_shard *shard = &counts->dataset->shard_files[piece->shard];
    if (record.is_damaged)
        report_damage(shard, plan->start);
    sf_range last =
        origin && table->count ? sf_scan_range(table, table->count - 1, *origin) : (sf_range){0};
    if (last.offset + last.bytes <= sf_shard_decoded_bytes(shard))
        return 0;
    free(table->spans);
    return sf_piece_counts_fail_stale(counts, piece->shard, plan->start, failure);
}

sf_table_outcome sf_piece_counts_add(sf_piece_counts *counts, sf_window_id id,
                                     const sf_table_record *record)
{
    sf_table_outcome outcome = sf_table_store_add(&counts->store, id, record);
    if (counts->table_cache.state == SF_TABLE_CACHE_MISSING &&
        sf_table_store_is_complete(&counts->store)) {
        const sf_pass_totals *totals = &counts->store.totals;
        sf_dataset_keep_count(counts->dataset, totals->kept, totals->skipped, totals->is_damaged);
        sf_table_cache_write(&counts->table_cache);
    }
    return outcome;
}

int sf_piece_counts_add_scan(sf_piece_counts *counts, const sf_window_query *query,
                             const sf_scan_result *table, bool is_damaged, sf_failure *failure)
{
    sf_encoder spans = {0};
    /* Parquet's spans are of records, which only this machine has. */
    sf_scan_result own = *table;
    own.unit_bytes = unit_bytes_of(counts);
    sf_table_record record = sf_table_record_from_scan(
        &own, query->plan, is_damaged, counts->dataset->parquet.footers ? NULL : &spans);
    sf_window_id id = sf_piece_counts_id(counts, query->piece, query->plan->start);
    sf_encoder buckets = {0};
    for (uint32_t i = 0; sf_dataset_has_buckets(counts->dataset) && i < table->count; i++)
        sf_encode_bytes(&buckets, &table->spans[i].bucket, 1);
    record.buckets = buckets.failed ? NULL : buckets.data;
    sf_table_outcome outcome = sf_piece_counts_add(counts, id, &record);
    free(buckets.data);
    free(spans.data);
    return outcome == SF_TABLE_CONTRADICTS
               ? sf_piece_counts_fail_stale(counts, id.shard, query->plan->start, failure)
               : 0;
}
