#include "io/parquet/row_ids.h"

#include "io/parquet/row_load.h"

#include <inttypes.h>

enum {
    FILES_AT_ONCE = 32,
    /* One slow footer does not hold up the others until they are this far ahead. */
    MAX_FOOTERS_AHEAD = 1024,
};

typedef struct {
    sf_row_ids *ids;
    uint64_t first_id;
    uint64_t rows, kept;
    bool has_rows, lacks_field;
    uint8_t *kept_rows; /* a bit for each row, or NULL if all or none are kept */
    sf_row_load *load;
} file_record;

struct sf_row_ids {
    sf_footers *footers;
    uint32_t count;
    uint32_t numbered, answered; /* the files that have their first_id, and their rows */
    bool is_numbering;

    sf_kept_knowledge known, sought;
    uint32_t started, loading;
    sf_failure failure;
    file_record files[]; /* with one more at the end, whose first_id is the total */
};

sf_row_ids *sf_row_ids_open(sf_footers *footers)
{
    uint32_t count = sf_footers_plan_of(footers)->count;
    sf_row_ids *ids = calloc(1, sizeof *ids + ((size_t)count + 1) * sizeof(file_record));
    if (ids)
        *ids = (sf_row_ids){.footers = footers, .count = count};
    return ids;
}

void sf_row_ids_close(sf_row_ids *ids)
{
    for (uint32_t i = 0; ids && i < ids->count; i++) {
        sf_row_load_cancel(ids->files[i].load);
        free(ids->files[i].kept_rows);
    }
    free(ids);
}

static int find_rows(sf_row_ids *ids, uint32_t shard, sf_failure *failure)
{
    const sf_parquet_file *footer;
    int rc = sf_footers_get(ids->footers, shard, &footer, failure);
    if (rc != 0)
        return rc;
    ids->files[shard] = (file_record){.ids = ids,
                                      .first_id = ids->files[shard].first_id,
                                      .rows = footer ? footer->rows : 0,
                                      .has_rows = true,
                                      .lacks_field = sf_footers_lack_field(ids->footers, shard)};
    ids->answered++;
    return 0;
}

int sf_row_ids_number(sf_row_ids *ids, sf_failure *failure)
{
    uint32_t pending = 0;
    for (uint32_t i = ids->numbered;
         i < ids->count && i < ids->numbered + MAX_FOOTERS_AHEAD && pending < FILES_AT_ONCE; i++) {
        int rc = ids->files[i].has_rows ? 0 : find_rows(ids, i, failure);
        /* The earliest file's failure counts, so that every run names the same one. */
        if (rc < 0 && i == ids->numbered)
            return rc;
        pending += rc != 0;
        if (rc == 0 && i == ids->numbered)
            ids->files[++ids->numbered].first_id = ids->files[i].first_id + ids->files[i].rows;
    }
    ids->is_numbering = ids->numbered < ids->count;
    return ids->is_numbering ? SF_PENDING : 0;
}

uint64_t sf_row_ids_first(const sf_row_ids *ids, uint32_t shard)
{
    return ids->files[shard].first_id;
}

uint32_t sf_row_ids_shard_of(const sf_row_ids *ids, uint64_t id)
{
    uint32_t low = 0;
    for (uint32_t high = ids->count; high > low + 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(ids->files[middle].first_id <= id ? &low : &high) = middle;
    }
    return low;
}

static void on_counted(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    file_record *file = owner;
    sf_row_ids *ids = file->ids;
    file->load = NULL;
    ids->loading--;
    if (!failure)
        file->kept = result->scan.count;
    else if (!ids->failure.cause)
        ids->failure = *failure;
    sf_wake(sf_footers_plan_of(ids->footers)->waker);
}

/* Returns false if memory is short. */
static bool start_count(sf_row_ids *ids, uint32_t shard)
{
    const sf_footers_plan *plan = sf_footers_plan_of(ids->footers);
    file_record *file = &ids->files[shard];
    bool skips_damage = plan->shards[shard].tenant->damages != NULL;
    bool checks = skips_damage && ids->sought == SF_KEPT_EXACT;
    file->kept = file->lacks_field ? 0 : file->rows;
    if (file->kept == 0 || (!checks && !plan->selection.filter))
        return true;
    if (ids->sought == SF_KEPT_EXACT && !(file->kept_rows = calloc(file->rows / 8 + 1, 1)))
        return false;
    file->load = sf_row_load_start(&(sf_row_load_plan){
        .footers = ids->footers,
        .window = {.end = plan->shards[shard].bytes, .shard = shard},
        .request = {.purpose = checks ? SF_ROWS_CHECK : SF_ROWS_FILTER,
                    .filter = plan->selection.filter,
                    .skips_damage = skips_damage,
                    .kept_rows = file->kept_rows},
        .deadline_ms = sf_now_ms(),
        .done = on_counted,
        .owner = file,
    });
    ids->loading += file->load != NULL;
    return file->load != NULL;
}

int sf_row_ids_count_kept(sf_row_ids *ids, sf_kept_knowledge wanted, uint64_t *rows,
                          sf_failure *failure)
{
    while (ids->known < wanted) {
        if (ids->sought == ids->known) {
            ids->sought = wanted;
            ids->started = 0;
        }
        while (!ids->failure.cause && ids->started < ids->count && ids->loading < FILES_AT_ONCE) {
            if (!start_count(ids, ids->started++))
                (void)sf_fail_memory(&ids->failure);
        }
        if (ids->failure.cause) {
            *failure = ids->failure;
            return failure->cause;
        }
        if (ids->loading > 0)
            return SF_PENDING;
        ids->known = ids->sought;
    }
    if (ids->loading > 0) /* A later count has reset the files' numbers. */
        return SF_PENDING;
    *rows = 0;
    for (uint32_t i = 0; i < ids->count; i++)
        *rows += ids->files[i].kept;
    return 0;
}

bool sf_row_ids_is_kept(const sf_row_ids *ids, uint64_t id)
{
    const file_record *file = &ids->files[sf_row_ids_shard_of(ids, id)];
    uint64_t row = id - file->first_id;
    return file->kept_rows ? file->kept_rows[row / 8] >> row % 8 & 1 : file->kept > 0;
}

bool sf_row_ids_describe_wait(const sf_row_ids *ids, char *text, size_t capacity)
{
    if (ids && ids->is_numbering)
        snprintf(text, capacity, "the files' footers (%" PRIu32 " of %" PRIu32 " are read)",
                 ids->answered, ids->count);
    else if (ids && ids->loading > 0)
        snprintf(text, capacity,
                 "the rows that are kept to be counted (%" PRIu32 " of %" PRIu32 " files are done)",
                 ids->started - ids->loading, ids->count);
    return ids && (ids->is_numbering || ids->loading > 0);
}
