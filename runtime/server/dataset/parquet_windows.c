#include "runtime/server/dataset/parquet_windows.h"

#include "runtime/server/dataset/sample_ids.h"

/* A larger window goes through a spool, so that an automatic budget stays within 4 GiB. */
#define MAX_TYPICAL_BYTES (2 * SF_GIB)

enum {
    MAX_COUNTINGS = 64
};

typedef struct {
    sf_link link;
    sf_parquet_windows *windows;
    sf_piece piece;
    sf_scan_plan plan;
    sf_row_load *load; /* NULL once it has failed */
    sf_failure failure;
} counting;

static uint32_t shard_with_byte(const sf_dataset *dataset, uint64_t offset)
{
    uint32_t shard = 0;
    for (; shard + 1 < dataset->spec->shards && dataset->shard_files[shard].bytes <= offset;
         shard++)
        offset -= dataset->shard_files[shard].bytes;
    return shard;
}

/* Of those that have rows. */
typedef struct {
    const sf_parquet_file *files[SF_MAX_PROBES];
    uint32_t count;
} probed_footers;

static int add_probe(sf_dataset *dataset, uint32_t shard, probed_footers *probed,
                     sf_failure *failure)
{
    const sf_parquet_file *file;
    int rc = sf_footers_get(dataset->parquet.footers, shard, &file, failure);
    if (rc == 0 && file && file->rows > 0)
        probed->files[probed->count++] = file;
    return rc;
}

static int probe_footers(sf_dataset *dataset, uint32_t count, probed_footers *probed,
                         sf_failure *failure)
{
    bool is_pending = false;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t offset = sf_probe_offset(dataset->discovery.total_bytes, count, i);
        int rc = add_probe(dataset, shard_with_byte(dataset, offset), probed, failure);
        /* The earliest shard's failure counts, so that every run names the same one. */
        if (rc < 0 && !is_pending)
            return rc;
        is_pending |= rc != 0;
    }
    if (is_pending || probed->count > 0)
        return is_pending ? SF_PENDING : 0;
    int rc = sf_sample_ids_make(dataset, "", failure);
    if (rc != 0)
        return rc;
    return sf_sample_ids_count(dataset) ? 0 : sf_discovery_fail_empty(&dataset->discovery, failure);
}

int sf_parquet_windows_probe(sf_parquet_windows *windows, sf_data_traits *traits,
                             sf_failure *failure)
{
    probed_footers probed = {0};
    int rc = probe_footers(windows->dataset, sf_probe_count(traits->sources), &probed, failure);
    if (rc != 0)
        return rc;
    sf_footer_probe probes[SF_MAX_PROBES];
    for (uint32_t i = 0; i < probed.count; i++) {
        const sf_parquet_file *file = probed.files[i];
        probes[i] = (sf_footer_probe){.file_bytes = file->file_bytes,
                                      .rows = file->rows,
                                      .unit_bytes = file->profile.unit_bytes,
                                      .decoded_bytes = file->profile.decoded_bytes};
        windows->unit_bytes += file->profile.unit_bytes / probed.count;
        double weight = 1.0 / (double)file->file_bytes / probed.count;
        sf_parquet_extent extent = sf_parquet_file_measure(file, NULL);
        windows->expansion += weight * (double)file->kept_decoded_bytes;
        windows->per_byte.rows += weight * (double)file->rows;
        windows->per_byte.kept_bytes += weight * (double)file->kept_bytes;
        windows->per_byte.filter_bytes += weight * (double)extent.filter_bytes;
        windows->per_byte.other_bytes += weight * (double)extent.other_bytes;
        windows->per_byte.ranges += weight * (double)extent.ranges;
        windows->per_byte.joins += weight * (double)extent.joins;
    }
    sf_traits_take_footers(traits, probes, probed.count);
    windows->recent_excess = 1;
    sf_list_init(&windows->countings);
    return 0;
}

void sf_parquet_windows_close(sf_parquet_windows *windows)
{
    if (!windows->countings.next)
        return;
    SF_LIST_EACH(counting, own, &windows->countings) {
        sf_row_load_cancel(own->load);
        free(own);
    }
}

static const uint16_t *bands_of(const sf_parquet_windows *windows, uint32_t shard)
{
    return windows->selection->bands + sf_row_ids_first(windows->dataset->parquet.ids, shard);
}

static bool is_selected(const void *bands, uint64_t row)
{
    uint16_t band = ((const uint16_t *)bands)[row];
    return band != 0 && band != SF_BAND_SKIPPED;
}

sf_row_request sf_parquet_windows_request(const sf_parquet_windows *windows, uint32_t shard)
{
    if (windows->selection->bands) /* It has been filtered, and checked for damage. */
        return (sf_row_request){.wants_row = is_selected, .context = bands_of(windows, shard)};
    return (sf_row_request){.filter = windows->dataset->filter,
                            .skips_damage = windows->dataset->tenant.damages != NULL};
}

static void count_selected(const sf_parquet_windows *windows, uint32_t shard,
                           const sf_row_window *window, sf_scan_result *table)
{
    const uint16_t *bands = bands_of(windows, shard) + window->first_row;
    for (uint64_t i = 0; i < window->rows; i++) {
        table->unselected += bands[i] == 0;
        table->skipped += bands[i] == SF_BAND_SKIPPED;
    }
    table->count = (uint32_t)window->rows - table->unselected - table->skipped;
    table->first_id = (uint64_t)(bands - windows->selection->bands);
    table->starts_damaged = false;
}

static void on_counted(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    counting *own = owner;
    sf_parquet_windows *windows = own->windows;
    own->load = NULL;
    windows->counting--;
    const sf_window_query query = {&own->piece, &own->plan};
    sf_scan_result table;
    if (failure) {
        own->failure = *failure;
    } else if (sf_piece_counts_add_scan(windows->counts, &query, &result->scan, false,
                                        &own->failure) == 0 &&
               sf_piece_counts_look_up(windows->counts, &query, &table, NULL, &own->failure) != 0) {
        (void)sf_fail_memory(&own->failure);
    }
    if (!own->failure.cause) {
        sf_link_remove(&own->link);
        free(own);
    }
    sf_wake(windows->dataset->waker);
}

static int count_filtered(sf_parquet_windows *windows, const sf_window_query *query,
                          sf_failure *failure)
{
    SF_LIST_EACH(counting, own, &windows->countings) {
        if (own->plan.shard != query->plan->shard || own->plan.start != query->plan->start)
            continue;
        if (own->load)
            return SF_PENDING;
        *failure = own->failure;
        return failure->cause;
    }
    if (windows->counting >= MAX_COUNTINGS)
        return SF_PENDING;
    counting *own = malloc(sizeof *own);
    if (!own)
        return sf_fail_memory(failure);
    *own = (counting){.windows = windows, .piece = *query->piece, .plan = *query->plan};
    own->load = sf_row_load_start(&(sf_row_load_plan){
        .footers = windows->dataset->parquet.footers,
        .window = own->plan,
        .request = {.purpose = SF_ROWS_FILTER, .filter = windows->dataset->filter},
        .deadline_ms = sf_now_ms(),
        .done = on_counted,
        .owner = own,
    });
    if (!own->load) {
        free(own);
        return sf_fail_memory(failure);
    }
    sf_list_append(&windows->countings, &own->link);
    windows->counting++;
    return SF_PENDING;
}

int sf_parquet_windows_look_up(sf_parquet_windows *windows, const sf_window_query *query,
                               sf_scan_result *table, sf_failure *failure)
{
    const sf_dataset *dataset = windows->dataset;
    bool needs_pages = !windows->selection->bands && (dataset->filter || dataset->tenant.damages);
    int rc = needs_pages ? sf_piece_counts_look_up(windows->counts, query, table, NULL, failure)
                         : SF_NEEDS_SCAN;
    if (rc != SF_NEEDS_SCAN)
        return rc;
    sf_row_window window;
    rc = sf_footers_window(dataset->parquet.footers, query->plan, &window, failure);
    if (rc != 0)
        return rc;
    if (needs_pages)
        return sf_parquet_windows_count_themselves(windows)
                   ? count_filtered(windows, query, failure)
                   : SF_NEEDS_SCAN;
    *table = window.table;
    if (windows->selection->bands)
        count_selected(windows, query->plan->shard, &window, table);
    else
        *(window.lacks_field ? &table->skipped : &table->count) = (uint32_t)window.rows;
    return 0;
}

/* Leave an eighth to spare. */
static uint64_t room_for(double bytes)
{
    return sf_round_up((uint64_t)(bytes + bytes / 8) + 1, SF_VALUE_ALIGNMENT);
}

uint64_t sf_parquet_windows_typical_bytes(const sf_parquet_windows *windows, uint64_t stored_bytes)
{
    /* The excess counts in quarters, so that rooms keep one size and fit where others were. */
    uint64_t quarters = sf_max(4 * windows->decoded_bytes / (windows->estimated_bytes + 1), 4);
    stored_bytes = sf_max(stored_bytes, windows->unit_bytes);
    return sf_min(room_for((double)stored_bytes * windows->expansion * (double)quarters / 4),
                  MAX_TYPICAL_BYTES);
}

/* Returns false if the window's footer or offset index is not here. */
static bool estimate(const sf_parquet_windows *windows, const sf_scan_plan *plan, uint64_t *bytes)
{
    sf_footers *footers = windows->dataset->parquet.footers;
    sf_row_window window;
    sf_parquet_slices slices = {0};
    sf_failure ignored;
    if (sf_footers_window(footers, plan, &window, &ignored) != 0 ||
        (window.rows && sf_footers_slices(footers, plan->shard, &window, &slices, &ignored) != 0))
        return false;
    *bytes = 0;
    for (uint32_t i = 0; i < slices.count; i++)
        *bytes += sf_min(slices.items[i].decoded_bytes, SF_UNSIZED);
    free(slices.items);
    return true;
}

uint64_t sf_parquet_windows_capacity(const sf_parquet_windows *windows, const sf_scan_plan *plan,
                                     uint64_t typical_bytes)
{
    uint64_t estimated;
    if (!estimate(windows, plan, &estimated))
        return typical_bytes;
    /* One window whose dictionaries repeat very much must not make all later rooms too large. */
    double bytes = (double)estimated * windows->recent_excess;
    bytes = (double)sf_min((uint64_t)bytes, sf_max(estimated, 4 * typical_bytes));
    bool is_typical =
        bytes * 1.03 <= (double)typical_bytes && room_for(bytes) >= typical_bytes / 4 * 3;
    return is_typical ? typical_bytes : room_for(bytes);
}

static void refine_estimates(sf_parquet_windows *windows, const sf_scan_plan *plan,
                             uint64_t decoded_bytes)
{
    uint64_t estimated;
    if (!estimate(windows, plan, &estimated) || estimated == 0)
        return;
    windows->estimated_bytes += estimated;
    windows->decoded_bytes += decoded_bytes;
    double excess = (double)sf_max(decoded_bytes, estimated) / (double)estimated;
    windows->recent_excess =
        excess > windows->recent_excess ? excess : (7 * windows->recent_excess + excess) / 8;
}

int sf_parquet_windows_add_load(sf_parquet_windows *windows, const sf_window_query *query,
                                const sf_scan_result *known, const sf_load_result *result,
                                sf_failure *failure)
{
    const sf_scan_result *table = &result->scan;
    if (table->count > 0)
        refine_estimates(windows, query->plan,
                         (uint64_t)table->spans[table->count - 1].end * table->unit_bytes);
    if (!known)
        return sf_piece_counts_add_scan(windows->counts, query, table, result->is_damaged, failure);
    if (known->count == table->count)
        return 0;
    sf_footers_distrust(windows->dataset->parquet.footers, query->plan->shard);
    return sf_piece_counts_fail_stale(windows->counts, query->plan->shard, query->plan->start,
                                      failure);
}
