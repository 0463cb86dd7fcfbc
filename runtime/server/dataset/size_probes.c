#include "runtime/server/dataset/size_probes.h"

#include <stdlib.h>

static void choose_shards(sf_size_probes *probes)
{
    const sf_dataset *dataset = probes->dataset;
    uint64_t before = 0;
    uint32_t shard = 0;
    for (uint32_t i = 0; i < probes->count; i++) {
        uint64_t offset = sf_probe_offset(dataset->discovery.total_bytes, probes->count, i);
        while (shard + 1 < dataset->spec->shards &&
               before + dataset->shard_files[shard].bytes <= offset)
            before += dataset->shard_files[shard++].bytes;
        probes->each[i] = (sf_size_probe){.probes = probes, .shard = shard};
    }
}

static void add_extra_probes(sf_size_probes *probes)
{
    const sf_dataset *dataset = probes->dataset;
    uint32_t smallest = 0;
    for (uint32_t shard = 1; shard < dataset->spec->shards; shard++) {
        if (dataset->shard_files[shard].bytes < dataset->shard_files[smallest].bytes)
            smallest = shard;
    }
    const uint32_t shards[SF_EXTRA_PROBES] = {0, dataset->spec->shards - 1, smallest};
    for (uint32_t i = 0; i < SF_EXTRA_PROBES; i++)
        probes->each[probes->count++] = (sf_size_probe){.probes = probes, .shard = shards[i]};
}

static bool is_repeat(const sf_size_probes *probes, const sf_size_probe *probe)
{
    const sf_size_probe *first = probes->each;
    while (first->shard != probe->shard)
        first++;
    return first != probe;
}

static void keep_result(sf_size_probes *probes, uint32_t shard, const sf_scan_result *table)
{
    for (uint32_t i = 0; i < probes->count; i++) {
        if (probes->each[i].shard != shard)
            continue;
        probes->each[i].is_done = true;
        probes->results[i] = (sf_probe_result){(uint64_t)table->count + table->skipped,
                                               table->sample_bytes, table->largest_bytes};
    }
}

/* The earliest shard's failure counts, so that every run names the same one. */
static void keep_failure(sf_size_probes *probes, uint32_t shard, const sf_failure *failure)
{
    if (!probes->failure.cause || shard < probes->failed_shard) {
        probes->failure = *failure;
        probes->failed_shard = shard;
    }
    keep_result(probes, shard, &(sf_scan_result){0});
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    sf_size_probe *probe = owner;
    sf_dataset *dataset = probe->probes->dataset;
    probe->load = NULL;
    if (failure) {
        keep_failure(probe->probes, probe->shard, failure);
    } else {
        free(result->scan.spans);
        keep_result(probe->probes, probe->shard, &result->scan);
        dataset->discovery.nested |= result->scan.nested;
    }
    sf_wake(dataset->waker);
}

static void start(sf_size_probes *probes, sf_size_probe *probe)
{
    sf_dataset *dataset = probes->dataset;
    /* A tar's scan hops over the members' data, so further samples cost it little. */
    bool reads_all = sf_shard_format(dataset->shard_files)->is_delimited;
    const sf_scan_plan plan = {.min_bytes = sf_probe_bytes(dataset->discovery.total_bytes),
                               .min_samples = reads_all ? 1 : SF_HEAD_SAMPLES,
                               .is_head = true,
                               .shard = probe->shard};
    sf_failure failure;
    int rc;
    if (dataset->index_reader) {
        sf_scan_result table;
        rc = sf_index_reader_window(dataset->index_reader, NULL, &(sf_piece){.shard = probe->shard},
                                    &plan, &table, NULL, &failure);
        if (rc == 0)
            keep_result(probes, probe->shard, &table);
    } else {
        probe->load = sf_load_start(&(sf_load_plan){
            .shard = &dataset->shard_files[probe->shard],
            .scan = &plan,
            .hop_bytes = reads_all ? 4 * SF_MIB : sf_max(16 * SF_KIB, plan.min_bytes / 4),
            .deadline_ms = sf_now_ms(),
            .done = on_scanned,
            .owner = probe,
        });
        rc = probe->load ? 0 : sf_fail_memory(&failure);
    }
    if (rc < 0)
        keep_failure(probes, probe->shard, &failure);
}

int sf_size_probes_run(sf_size_probes *probes, sf_dataset *dataset, uint32_t count,
                       sf_failure *failure)
{
    if (!probes->dataset) {
        probes->dataset = dataset;
        probes->count = count;
        choose_shards(probes);
        if (count == SF_MAX_PROBES && sf_dataset_container(dataset) == SF_CONTAINER_TAR)
            add_extra_probes(probes);
    }
    bool is_done = true;
    for (sf_size_probe *probe = probes->each; probe < probes->each + probes->count; probe++) {
        if (!probe->is_done && !probe->load && !is_repeat(probes, probe))
            start(probes, probe);
        is_done &= probe->is_done;
    }
    if (!is_done)
        return SF_PENDING;
    if (probes->failure.cause)
        *failure = probes->failure;
    return probes->failure.cause;
}

void sf_size_probes_close(sf_size_probes *probes)
{
    for (uint32_t i = 0; i < probes->count; i++) {
        sf_load_cancel(probes->each[i].load);
        probes->each[i].load = NULL;
    }
}

uint64_t sf_size_probes_mean_bytes(const sf_size_probes *probes, uint64_t fallback)
{
    /* Each probe but the extra ones stands for an equal share of the bytes. */
    double found = 0;
    double samples_per_byte = 0;
    for (const sf_probe_result *own = probes->results;
         own < probes->results + sf_min(probes->count, SF_MAX_PROBES); own++) {
        if (own->samples == 0)
            continue;
        found++;
        samples_per_byte += (double)own->samples / (double)own->bytes;
    }
    return found > 0 ? sf_max((uint64_t)(found / samples_per_byte), 1) : fallback;
}
