#include "io/shard/path_search.h"

#include "io/locations/url.h"
#include "io/shard/window_load.h"

#include <inttypes.h>
#include <stdio.h>

#define SEARCHED_BYTES SF_GIB
#define MIN_STEP_BYTES (64 * SF_KIB)
#define MAX_STEP_BYTES (16 * SF_MIB)

enum {
    SEARCHED_SHARDS = 256,
    AT_ONCE = 16,
};

/* The search of one shard, in windows that grow. */
typedef struct {
    sf_path_search *search;
    sf_shard *shard; /* held; NULL if the job is idle */
    sf_load *load;
} job;

struct sf_path_search {
    sf_shard *shards;
    sf_search_scope scope;
    const sf_filter *filter;
    sf_waker ended;

    uint32_t started, running;
    uint64_t paths, samples, windows;
    bool has_left_out, has_failed;
    sf_failure failure;
    job jobs[AT_ONCE];
};

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure);

static void end_job(job *own)
{
    if (!own->shard)
        return;
    sf_load_cancel(own->load);
    sf_shard_release(own->shard);
    own->search->running--;
    *own = (job){0};
}

static void end_all(sf_path_search *search)
{
    for (size_t i = 0; i < AT_ONCE; i++)
        end_job(&search->jobs[i]);
}

static void scan_from(job *own, uint64_t start)
{
    sf_path_search *search = own->search;
    /* The first sample usually has all paths, so it is read by itself. */
    uint64_t step = search->windows ? sf_clamp(3 * start, MIN_STEP_BYTES, MAX_STEP_BYTES) : 1;
    bool is_local = sf_url_is_file(own->shard->location);
    own->load = sf_load_start(&(sf_load_plan){
        .shard = own->shard,
        .scan = &(sf_scan_plan){.start = start,
                                .min_bytes = sf_min(step, search->scope.shard_bytes - start),
                                .min_samples = 1,
                                .is_head = true,
                                .filter = search->filter},
        .start = start,
        .hop_bytes = is_local ? 256 * SF_KIB : sf_clamp(step, MIN_STEP_BYTES, 4 * SF_MIB),
        .bridge_bytes = is_local ? 0 : SF_MIB,
        .deadline_ms = sf_now_ms(),
        .done = on_scanned,
        .owner = own,
    });
    if (!own->load)
        sf_failure_set(&search->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static void start_next(sf_path_search *search, job *idle)
{
    uint32_t shard = sf_search_scope_shard(&search->scope, search->started++);
    *idle = (job){.search = search, .shard = &search->shards[shard]};
    sf_shard_hold(idle->shard);
    search->running++;
    scan_from(idle, 0);
}

static bool has_found_all(const sf_path_search *search)
{
    return search->paths == sf_filter_all_paths(search->filter);
}

static void report_unknown(sf_path_search *search)
{
    char place[160] = "any sample";
    if (search->has_left_out)
        snprintf(place, sizeof place,
                 "any of the %" PRIu64 " samples at the start of %" PRIu32 " of the %" PRIu32
                 " shards",
                 search->samples, search->scope.chosen, search->scope.count);
    sf_filter_check_paths(search->filter, search->paths, place, &search->failure);
    if (search->has_left_out)
        sf_failure_advise(&search->failure,
                          "if it is only rare, run 'shardfeed index URLS --filters FILTERS -o "
                          "FILE' once, and pass index=FILE");
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    job *own = owner;
    sf_path_search *search = own->search;
    own->load = NULL;
    search->windows++;
    if (failure && failure->cause == SF_CAUSE_SETTING)
        search->failure = *failure;
    search->has_failed |= failure != NULL;
    sf_scan_result table = failure ? (sf_scan_result){0} : result->scan;
    free(table.spans);
    search->paths |= table.filter_paths;
    search->samples += (uint64_t)table.count + table.skipped;

    bool goes_on = !search->has_failed && !has_found_all(search);
    if (goes_on && table.piece_goes_on && table.next_start < search->scope.shard_bytes) {
        scan_from(own, table.next_start);
    } else {
        search->has_left_out |= table.piece_goes_on;
        end_job(own);
    }
    for (size_t i = 0; goes_on && i < AT_ONCE && search->started < search->scope.chosen; i++) {
        if (!search->jobs[i].shard)
            start_next(search, &search->jobs[i]);
    }
    if (!goes_on || search->failure.cause)
        end_all(search);
    else if (search->running == 0 && search->samples > 0)
        report_unknown(search);
    if (search->running == 0)
        sf_wake(search->ended);
}

sf_search_scope sf_search_scope_of(const sf_shard *shards, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count && bytes <= SEARCHED_BYTES; i++)
        bytes += sf_url_is_pipe(shards[i].location) ? SEARCHED_BYTES + 1 : shards[i].bytes;
    if (bytes <= SEARCHED_BYTES)
        return (sf_search_scope){count, count, UINT64_MAX};
    uint32_t chosen = (uint32_t)sf_min(count, SEARCHED_SHARDS);
    return (sf_search_scope){count, chosen, SEARCHED_BYTES / chosen};
}

sf_path_search *sf_path_search_start(sf_shard *shards, uint32_t count, const sf_filter *filter,
                                     sf_waker ended)
{
    sf_path_search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    const sf_search_scope scope = sf_search_scope_of(shards, count);
    *search = (sf_path_search){.shards = shards,
                               .scope = scope,
                               .filter = filter,
                               .ended = ended,
                               .has_left_out = scope.chosen < count};
    start_next(search, search->jobs);
    if (search->failure.cause)
        end_all(search);
    return search;
}

int sf_path_search_status(const sf_path_search *search, sf_failure *failure)
{
    if (search->failure.cause)
        *failure = search->failure;
    return search->running ? SF_PENDING : search->failure.cause;
}

bool sf_path_search_found_late(const sf_path_search *search)
{
    return has_found_all(search) && search->windows > 1;
}

void sf_path_search_close(sf_path_search *search)
{
    if (search)
        end_all(search);
    free(search);
}
