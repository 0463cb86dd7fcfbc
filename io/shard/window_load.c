#include "io/shard/window_load.h"

#include "io/cache/block_cache.h"
#include "io/shard/decompressor.h"

#include <stdlib.h>

#define FIRST_HOP_BYTES (8 * SF_KIB)
/* The next window has to find its first header in the decompressor's history. */
#define MAX_OVERSHOOT_BYTES (SF_DECOMPRESSOR_HISTORY_BYTES / 2)
/* A scan on the CPU pool takes this much at a time, because cancelling waits for a running job. */
#define COSTLY_JOB_BYTES SF_MIB
#define JOB_BYTES (16 * SF_MIB)
/* A scan of less takes no longer than handing it to another thread. */
#define MIN_JOB_BYTES (64 * SF_KIB)

struct sf_load {
    sf_load_plan plan;
    sf_scan_plan scan_plan;
    uint64_t shard_bytes;     /* as far as the scan knows */
    bool frames_were_checked; /* when the scan began */
    sf_spool *spool;
    const sf_format *format; /* set when the scan begins */
    int scan_state;
    bool scans_on_pool;
    uint64_t job_bytes;

    /* While is_scanning, a job on the CPU pool owns the members from here down to `failure`. It
     * reads only bytes that have arrived, and no further read starts until it has ended. */
    bool is_scanning;
    sf_job job;
    sf_view job_view;
    int job_result;
    sf_scan *scan;
    sf_range need;
    sf_failure failure;

    uint64_t filled;      /* of the buffer, without a gap */
    uint64_t slack_bytes; /* to add to the next extension */
    sf_view hop;          /* the latest bytes from outside the buffer */
    uint8_t *hop_buffer;
    uint64_t hop_capacity;
    uint8_t spare_byte; /* for a read past the end */

    size_t chunk_count, chunks_in_use, first_open, under_way;
    sf_request chunks[]; /* the first serves for extensions and hops too */
};

static sf_thread_pool *cpu_pool_of(const sf_load *load)
{
    return sf_pool_cpu_thread_pool(load->plan.shard->tenant->pool);
}

void sf_load_cancel(sf_load *load)
{
    if (!load)
        return;
    if (load->is_scanning)
        sf_thread_pool_cancel(cpu_pool_of(load), &load->job);
    for (size_t i = 0; i < load->chunk_count; i++)
        sf_request_cancel(&load->chunks[i]);
    sf_spool_disown(&load->spool);
    sf_shard_release(load->plan.shard);
    if (load->scan)
        load->format->scan_close(load->scan);
    free(load->hop_buffer);
    free(load);
}

static void fail(sf_load *load, const sf_failure *cause)
{
    sf_load_plan plan = load->plan;
    sf_failure failure = *cause;
    sf_load_cancel(load);
    plan.done(plan.owner, NULL, &failure);
}

static void succeed(sf_load *load)
{
    sf_load_plan plan = load->plan;
    sf_load_result result = {.bytes = load->filled, .spool = load->spool};
    load->spool = NULL;
    if (load->scan)
        result.scan = sf_scan_take(load->scan);
    if (result.scan.piece_goes_on)
        result.scan.next_frame =
            sf_frames_find(&plan.shard->decoding.frames, result.scan.next_start);
    if (load->scan && load->scan->first_damage.cause) {
        load->failure = load->scan->first_damage;
        sf_failure_prefix(&load->failure, "%s", sf_url_redact(plan.shard->location).text);
        sf_shard_note_damage(plan.shard, &load->failure);
        result.is_damaged = true;
    }
    sf_load_cancel(load);
    plan.done(plan.owner, &result, NULL);
}

static void run_job(sf_job *job)
{
    sf_load *load = SF_CONTAINER(job, sf_load, job);
    load->job_result =
        load->format->scan_run(load->scan, &load->job_view, &load->need, &load->failure);
}

static void proceed(sf_load *load);

static void on_job_done(sf_job *job)
{
    sf_load *load = SF_CONTAINER(job, sf_load, job);
    load->is_scanning = false;
    load->scan_state = load->job_result;
    proceed(load);
}

static void start_job(sf_load *load, sf_view view)
{
    uint64_t end = load->need.offset + load->need.bytes + load->job_bytes;
    view.bytes = sf_min(view.bytes, end - sf_min(view.offset, end));
    load->job_view = view;
    load->job =
        (sf_job){.run = run_job, .done = on_job_done, .deadline_ms = load->plan.deadline_ms};
    load->is_scanning = true;
    sf_thread_pool_submit(cpu_pool_of(load), &load->job);
}

static void scan_what_is_here(sf_load *load)
{
    sf_view buffered = {load->plan.buffer, load->plan.start, load->filled};
    while (load->scan_state == SF_SCAN_NEED && !load->is_scanning) {
        const sf_view *view =
            sf_view_holds(&buffered, load->need.offset, load->need.bytes) ? &buffered : &load->hop;
        if (load->need.bytes > 0 && !sf_view_holds(view, load->need.offset, load->need.bytes))
            return;
        if (load->scans_on_pool)
            start_job(load, *view);
        else
            load->scan_state =
                load->format->scan_run(load->scan, view, &load->need, &load->failure);
    }
}

/* Scanning bytes as they arrive finds them still in the CPU's cache. */
static void on_progress(sf_request *request)
{
    sf_load *load = request->owner;
    for (;; load->first_open++) {
        const sf_request *chunk = &load->chunks[load->first_open];
        load->filled = chunk->offset + chunk->received - load->plan.start;
        if (chunk->received < chunk->bytes || load->first_open + 1 >= load->chunks_in_use)
            break;
    }
    scan_what_is_here(load);
}

static void on_chunk_done(sf_request *request, const sf_failure *failure);

static sf_read_purpose purpose_of(const sf_load *load)
{
    if (!load->plan.scan)
        return SF_READ_SAMPLES;
    return load->scan_plan.is_head ? SF_READ_DISCOVERY : SF_READ_SCAN;
}

static void fetch(sf_load *load, sf_request *chunk, sf_range range, uint8_t *buffer)
{
    uint64_t likely_end = load->plan.start + load->plan.bytes;
    sf_spool *spool = load->spool ? load->spool : load->plan.spool;
    *chunk = (sf_request){
        .shard = load->plan.shard,
        .offset = range.offset,
        .bytes = range.bytes,
        .deadline_ms = load->plan.deadline_ms,
        .owner = load,
        .progress = buffer == load->hop_buffer ? NULL : on_progress,
        .done = on_chunk_done,
        .decode.spool = range.offset < load->plan.start ? NULL : spool,
        .decode.purpose = purpose_of(load),
        .decode.likely_bytes = likely_end - sf_min(likely_end, range.offset),
    };
    chunk->buffer = buffer;
    load->under_way++;
    sf_shard_read(chunk);
}

/* Where a read that has to reach `end` may stop at the latest. */
static uint64_t farthest_end(const sf_load *load, uint64_t end)
{
    if (!sf_shard_is_compressed(load->plan.shard) || !load->plan.keeps_bytes)
        return load->shard_bytes;
    uint64_t surely = load->plan.start + sf_min(load->scan_plan.min_bytes, SF_UNSIZED);
    return sf_min(sf_max(end, surely) + MAX_OVERSHOOT_BYTES, load->shard_bytes);
}

static void extend(sf_load *load, uint64_t needed)
{
    uint64_t start = load->plan.start;
    uint64_t end = sf_min(sf_min(needed + load->slack_bytes, load->plan.capacity),
                          farthest_end(load, start + needed) - start);
    load->slack_bytes = sf_min(2 * load->slack_bytes, SF_GIB);
    load->first_open = 0;
    load->chunks_in_use = 1;
    fetch(load, load->chunks, (sf_range){load->plan.start + load->filled, end - load->filled},
          load->plan.buffer + load->filled);
}

static bool start_spooling(sf_load *load)
{
    const sf_load_plan *plan = &load->plan;
    load->spool = sf_shard_spool_decoded(
        plan->shard, plan->start, plan->start + sf_min(load->scan_plan.min_bytes, SF_UNSIZED));
    if (load->spool)
        sf_spool_seed(load->spool, plan->buffer, load->filled);
    return load->spool != NULL;
}

static uint64_t wanted_hop_bytes(const sf_load *load)
{
    const sf_scan_plan *plan = &load->scan_plan;
    uint64_t at = load->need.offset;
    if (load->format->is_delimited) {
        /* All up to the nominal end is needed. Past that, hops grow with the last line. */
        uint64_t end = plan->end ? plan->end : plan->start + sf_min(plan->min_bytes, SF_UNSIZED);
        return at < end ? end - at + FIRST_HOP_BYTES : (at - end) / 2;
    }
    /* Read more at a time while headers follow each other closely. */
    uint64_t near = sf_max(load->plan.bridge_bytes, FIRST_HOP_BYTES);
    return at < load->hop.offset + load->hop.bytes + near ? 4 * load->hop.bytes : 0;
}

/* A stream waits for the scans of its first samples, and each hop is a round trip. Where those are
 * long, it is quicker to fetch the samples' data too, going by the size of those seen so far. */
static uint64_t far_hop_bytes(const sf_load *load)
{
    enum {
        NEAR_MS = 80,
        BYTES_PER_MS = 16384, /* a modest rate for one connection */
        GROWTH = 24,
    };
    uint64_t round_trip_ms = load->plan.shard->tenant->hosts.round_trip_ms;
    if (!load->scan_plan.is_head || round_trip_ms <= NEAR_MS)
        return 0;
    uint64_t reach = sf_min((round_trip_ms - NEAR_MS) * BYTES_PER_MS, 8 * SF_MIB);
    uint64_t at = load->need.offset;
    uint64_t gap = at - sf_min(at, load->hop.offset + load->hop.bytes);
    uint64_t passed = at - sf_min(at, load->plan.start);
    if (load->hop.bytes > 0 && gap > reach / 2)
        return 0;
    uint64_t bytes = sf_min(sf_max(GROWTH * passed, reach / 4), reach);
    return bytes - bytes % SF_CACHE_BLOCK_BYTES;
}

static bool hop(sf_load *load)
{
    if (sf_shard_is_compressed(load->plan.shard) && load->plan.keeps_bytes && !load->spool &&
        load->need.offset >= load->plan.start && !start_spooling(load))
        return false;
    uint64_t bytes = sf_clamp(wanted_hop_bytes(load), FIRST_HOP_BYTES, load->plan.hop_bytes);
    bytes = sf_clamp(sf_max(bytes, far_hop_bytes(load)), load->need.bytes,
                     farthest_end(load, load->need.offset + load->need.bytes) - load->need.offset);
    if (bytes > load->hop_capacity) {
        free(load->hop_buffer);
        load->hop_buffer = malloc(bytes);
        load->hop_capacity = bytes;
    }
    if (!load->hop_buffer)
        return false;
    load->hop = (sf_view){load->hop_buffer, load->need.offset, bytes};
    fetch(load, load->chunks, (sf_range){load->need.offset, bytes}, load->hop_buffer);
    return true;
}

static bool fetch_needed(sf_load *load)
{
    uint64_t needed = load->need.offset + load->need.bytes - load->plan.start;
    if (load->need.offset < load->plan.start || needed > load->plan.capacity)
        return hop(load);
    extend(load, needed);
    return true;
}

static void on_frames_checked(sf_request *request, const sf_failure *failure)
{
    if (failure)
        fail(request->owner, failure);
    else
        succeed(request->owner);
}

static void finish(sf_load *load)
{
    sf_shard *shard = load->plan.shard;
    if (!load->plan.ends_shard || !sf_shard_is_compressed(shard) ||
        shard->decoding.frames_are_checked || load->plan.spool) {
        succeed(load);
        return;
    }
    *load->chunks = (sf_request){.shard = shard,
                                 .offset = SF_PAST_ALL_FRAMES,
                                 .bytes = 1,
                                 .buffer = &load->spare_byte,
                                 .deadline_ms = load->plan.deadline_ms,
                                 .owner = load,
                                 .done = on_frames_checked};
    sf_shard_read(load->chunks);
}

static void on_type(sf_request *request, const sf_failure *failure);

static void ask_for_type(sf_load *load, sf_read_purpose purpose)
{
    *load->chunks = (sf_request){.shard = load->plan.shard,
                                 .deadline_ms = load->plan.deadline_ms,
                                 .owner = load,
                                 .done = on_type,
                                 .decode.purpose = purpose};
    sf_shard_read(load->chunks);
}

/* Discovery does not wait for the frames to be checked, so a fault that its scan reports may only
 * be a corrupt frame. */
static bool may_have_met_bad_frame(const sf_load *load)
{
    return load->scan_state == SF_CAUSE_DATA && load->scan_plan.skips_damage &&
           sf_shard_is_compressed(load->plan.shard) && !load->frames_were_checked;
}

static void scan_again_after_check(sf_load *load)
{
    sf_request_cancel(load->chunks);
    load->format->scan_close(load->scan);
    load->scan = NULL;
    load->hop.bytes = load->filled = load->chunks_in_use = load->under_way = 0;
    ask_for_type(load, SF_READ_SCAN);
}

/* Take the next step after a read or a job has ended. */
static void proceed(sf_load *load)
{
    scan_what_is_here(load);
    if (load->is_scanning || (load->under_way > 0 && load->scan_state >= 0))
        return;
    uint64_t decoded_bytes = sf_shard_decoded_bytes(load->plan.shard);
    if (load->scan_state == SF_SCAN_NEED && decoded_bytes < load->shard_bytes) {
        load->shard_bytes = decoded_bytes;
        load->scan_state =
            load->format->scan_end_at(load->scan, decoded_bytes, &load->need, &load->failure);
        scan_what_is_here(load);
    }
    if (load->is_scanning)
        return;
    if (load->scan_state == SF_SCAN_NEED && !fetch_needed(load))
        load->scan_state = sf_fail_memory(&load->failure);
    if (load->scan_state == SF_SCAN_DONE) {
        finish(load);
    } else if (may_have_met_bad_frame(load)) {
        scan_again_after_check(load);
    } else if (load->scan_state < 0) {
        sf_failure_prefix(&load->failure, "%s", sf_url_redact(load->plan.shard->location).text);
        fail(load, &load->failure);
    }
}

static void on_chunk_done(sf_request *request, const sf_failure *failure)
{
    sf_load *load = request->owner;
    if (failure) {
        fail(load, failure);
        return;
    }
    load->under_way--;
    if (request->buffer == load->hop_buffer)
        load->hop.bytes = request->received;
    proceed(load);
}

static void fetch_first(sf_load *load)
{
    const sf_load_plan *plan = &load->plan;
    uint64_t bytes = plan->bytes;
    size_t chunks = sf_shard_is_compressed(plan->shard) ? 1 : load->chunk_count;
    if (load->scan)
        bytes = sf_min(bytes, farthest_end(load, plan->start) - plan->start);
    for (uint64_t i = 0, from = 0; from < bytes; i++) {
        uint64_t to = i + 1 == chunks ? bytes : sf_min(from + plan->part_bytes, bytes);
        fetch(load, &load->chunks[i], (sf_range){plan->start + from, to - from},
              plan->buffer + from);
        load->chunks_in_use++;
        from = to;
    }
}

/* Start reading, once the shard's type is known. Returns false if memory is short. */
static bool begin(sf_load *load)
{
    sf_load_plan *plan = &load->plan;
    load->shard_bytes = load->scan_plan.shard_bytes = sf_shard_decoded_bytes(plan->shard);
    uint64_t left = load->shard_bytes - sf_min(plan->start, load->shard_bytes);
    plan->capacity = sf_min(plan->capacity, left);
    plan->bytes = sf_min(plan->bytes, left);
    load->frames_were_checked = plan->shard->decoding.frames_are_checked;
    if (load->scan_plan.skips_damage && plan->shard->decoding.has_bad_frame)
        load->scan_plan.bad_frame_bytes = load->shard_bytes - plan->shard->decoding.bad_frame_start;
    if (plan->scan) {
        load->format = sf_shard_format(plan->shard);
        load->scan = load->format->scan_open(&load->scan_plan);
        bool is_costly = load->format->scan_is_costly(&load->scan_plan);
        load->job_bytes = is_costly ? COSTLY_JOB_BYTES : JOB_BYTES;
        load->scans_on_pool = is_costly || (sf_pool_io_threads(plan->shard->tenant->pool) &&
                                            plan->bytes >= MIN_JOB_BYTES);
        load->scan_state = SF_SCAN_NEED;
        load->need = (sf_range){plan->start, sf_min(load->format->unit_bytes, left)};
    }
    if (plan->scan && !load->scan)
        return false;
    if (left == 0) /* The lane cursor lies past the shard's end, which the scan will report. */
        fetch(load, load->chunks, (sf_range){0}, plan->buffer);
    else if (plan->bytes == 0)
        return fetch_needed(load);
    else
        fetch_first(load);
    return true;
}

static bool is_cut_but_compressed(const sf_load *load)
{
    return load->scan_plan.end && sf_shard_is_compressed(load->plan.shard);
}

static void on_type(sf_request *request, const sf_failure *failure)
{
    sf_load *load = request->owner;
    if (failure) {
        fail(load, failure);
        return;
    }
    /* A compressed shard cannot be entered at a cut, so its first piece gets all its samples. */
    if (is_cut_but_compressed(load)) {
        load->plan.shard->tenant->decoding.has_cut_shard = true;
        if (load->plan.start > 0) {
            succeed(load);
            return;
        }
        load->scan_plan.end = 0;
        load->scan_plan.min_bytes = UINT64_MAX;
    }
    if (!begin(load)) {
        sf_failure_set(&load->failure, SF_CAUSE_SYSTEM, "out of memory");
        fail(load, &load->failure);
    }
}

sf_load *sf_load_start(const sf_load_plan *plan)
{
    size_t chunk_count = sf_load_part_count(plan->bytes, plan->part_bytes);
    sf_load *load = calloc(1, sizeof *load + chunk_count * sizeof *load->chunks);
    if (!load)
        return NULL;
    load->plan = *plan;
    load->scan_plan = plan->scan ? *plan->scan : (sf_scan_plan){0};
    load->scan_plan.skips_damage = plan->shard->tenant->damages != NULL;
    load->chunk_count = chunk_count;
    /* Read whole blocks, since the block cache keeps only those. */
    load->slack_bytes =
        sf_round_up(sf_clamp(plan->bytes / 128, 1, 16 * SF_KIB), SF_CACHE_BLOCK_BYTES);
    load->plan.capacity =
        sf_max(plan->capacity - plan->capacity % SF_CACHE_BLOCK_BYTES, plan->bytes);
    load->plan.bytes = sf_min(sf_round_up(plan->bytes, SF_CACHE_BLOCK_BYTES), load->plan.capacity);
    load->plan.hop_bytes -= plan->hop_bytes % SF_CACHE_BLOCK_BYTES;
    sf_shard_hold(plan->shard);
    if (!sf_shard_is_plain(plan->shard)) {
        ask_for_type(load, purpose_of(load));
    } else if (!begin(load)) {
        sf_load_cancel(load);
        return NULL;
    }
    return load;
}
