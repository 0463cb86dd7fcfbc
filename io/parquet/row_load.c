#include "io/parquet/row_load.h"

#include "io/cache/spool_writer.h"
#include "io/parquet/input_budget.h"

/* Slices are fetched together until they have this many bytes, or this many ranges. */
#define BATCH_BYTES (32 * SF_MIB)
#define MAX_BATCH_RANGES 256
/* A larger slice is streamed: its leaves share STREAMED_BYTES, and each fetches as it goes. */
#define MAX_SLICE_BYTES (160 * SF_MIB)
#define STREAMED_BYTES (64 * SF_MIB)
#define STEP_BYTES (4 * SF_MIB) /* of records on their way to a spool */

struct sf_row_load {
    sf_row_load_plan plan;
    sf_shard *shard;
    sf_timer timer; /* for a step that has to come from the reactor */
    sf_footer_waiter footer_waiter;
    sf_row_window window;
    const sf_parquet_file *file; /* held, or NULL */
    sf_parquet_slices slices;

    sf_input_claim claim;
    sf_range_reads batch;
    sf_range_reads *asked; /* what the decoder has asked for: by leaf, pages and then dictionary */

    sf_job job;
    sf_row_work work;
    uint64_t filled;     /* of the plan's buffer, once the records have outgrown it */
    sf_heap_buffer step; /* for the records after those */
    sf_spool *spool;

    sf_request reload;
};

static sf_thread_pool *thread_pool_of(const sf_row_load *load)
{
    return sf_pool_cpu_thread_pool(load->shard->tenant->pool);
}

static void release_input(sf_row_load *load)
{
    sf_range_reads_clear(&load->batch);
    for (size_t i = 0; load->asked && i < 2 * (size_t)load->file->schema.leaf_count; i++)
        sf_range_reads_clear(&load->asked[i]);
    sf_input_claim_return(&load->claim);
}

void sf_row_load_cancel(sf_row_load *load)
{
    if (!load)
        return;
    atomic_store(&load->work.is_cancelled, true);
    sf_thread_pool_cancel(thread_pool_of(load), &load->job);
    sf_row_work_close(&load->work);
    release_input(load);
    sf_request_cancel(&load->reload);
    sf_timer_stop(&load->timer);
    sf_link_remove(&load->footer_waiter.link);
    if (load->file)
        sf_footers_release(load->plan.footers, load->plan.window.shard);
    sf_spool_disown(&load->spool);
    sf_heap_buffer_release(&load->step);
    sf_shard_release(load->shard);
    free(load->work.table.spans);
    free(load->work.inputs);
    free(load->asked);
    free(load->slices.items);
    free(load);
}

static void fail(sf_row_load *load, const sf_failure *cause)
{
    sf_row_load_plan plan = load->plan;
    sf_failure failure = *cause;
    sf_row_load_cancel(load);
    plan.done(plan.owner, NULL, &failure);
}

static void fail_for_memory(sf_row_load *load)
{
    sf_failure failure;
    (void)sf_fail_memory(&failure);
    fail(load, &failure);
}

static void name_file(const sf_row_load *load, sf_failure *failure)
{
    sf_failure_prefix(failure, "%s", sf_url_redact(load->shard->location).text);
    if (failure->error_class == SF_CLASS_DAMAGE)
        sf_footers_distrust(load->plan.footers, load->plan.window.shard);
}

/* Move the records in the output to the spool. Returns false if that has failed the load. */
static bool spool_output(sf_row_load *load)
{
    sf_row_work *work = &load->work;
    if (!load->spool) {
        load->filled = work->output.bytes;
        load->spool = sf_spool_open_written(load->shard, load->plan.window.start);
    }
    sf_failure failure;
    int rc = load->spool
                 ? sf_spool_write(load->spool, work->output.data, work->output.bytes, &failure)
                 : sf_fail_memory(&failure);
    work->output_offset += work->output.bytes;
    work->output.bytes = 0;
    if (rc < 0)
        fail(load, &failure);
    return rc == 0;
}

static void succeed(sf_row_load *load)
{
    sf_row_work *work = &load->work;
    if (load->spool && !spool_output(load))
        return;
    sf_load_result result = {.scan = load->window.table,
                             .bytes = load->spool ? load->filled : work->output.bytes,
                             .spool = load->spool,
                             .is_damaged =
                                 work->first_damage.cause || load->window.table.starts_damaged};
    result.scan.spans = work->table.spans;
    result.scan.count = work->table.count;
    result.scan.skipped = (uint32_t)(load->window.rows - work->table.count);
    work->table.spans = NULL;
    load->spool = NULL;
    if (work->first_damage.cause) {
        name_file(load, &work->first_damage);
        sf_shard_note_damage(load->shard, &work->first_damage);
    }
    sf_row_load_plan plan = load->plan;
    sf_row_load_cancel(load);
    plan.done(plan.owner, &result, NULL);
}

/* Add the ranges of a slice that will surely be needed to `ranges`, unless that is NULL. Returns
 * their size. */
static uint64_t list_ranges(const sf_row_load *load, const sf_parquet_slice *slice,
                            sf_range *ranges, size_t *count)
{
    const sf_parquet_schema *schema = &load->file->schema;
    uint64_t bytes = 0;
    for (uint32_t leaf = 0; leaf < schema->leaf_count; leaf++) {
        const sf_parquet_part *part = &slice->parts[leaf];
        const sf_range both[] = {part->pages,
                                 part->needs_dictionary ? part->dictionary : (sf_range){0}};
        for (size_t i = 0; i < SF_COUNT(both); i++) {
            if (both[i].bytes == 0 ||
                !sf_row_request_reads(&load->plan.request, &schema->leaves[leaf]))
                continue;
            if (ranges)
                ranges[*count] = both[i];
            ++*count;
            bytes += both[i].bytes;
        }
    }
    return bytes;
}

static uint64_t stored_bytes_of(const sf_row_load *load, const sf_parquet_slice *slice)
{
    return list_ranges(load, slice, NULL, &(size_t){0});
}

/* Choose the slices that are fetched next, and ask for the memory that they take. */
static void claim_batch(sf_row_load *load)
{
    sf_row_work *work = &load->work;
    const sf_parquet_slice *last = load->slices.items + load->slices.count;
    uint64_t bytes = 0;
    for (size_t ranges = 0; work->end < last && ranges < MAX_BATCH_RANGES; work->end++) {
        if (!sf_row_request_wants(&load->plan.request, work->end))
            continue;
        uint64_t own = list_ranges(load, work->end, NULL, &ranges);
        if (bytes > 0 && bytes + own > BATCH_BYTES)
            break;
        bytes += own > MAX_SLICE_BYTES ? STREAMED_BYTES : own;
    }
    sf_input_claim_make(&load->claim, bytes);
}

static void decode(sf_row_load *load)
{
    sf_thread_pool_submit(thread_pool_of(load), &load->job);
}

static void on_fetched(void *owner, const sf_failure *failure)
{
    if (failure)
        fail(owner, failure);
    else
        decode(owner);
}

static size_t list_batch(const sf_row_load *load, sf_range *ranges)
{
    size_t count = 0;
    for (const sf_parquet_slice *slice = load->work.slice; slice < load->work.end; slice++) {
        if (sf_row_request_wants(&load->plan.request, slice) &&
            stored_bytes_of(load, slice) <= MAX_SLICE_BYTES)
            list_ranges(load, slice, ranges, &count);
    }
    return count;
}

static void fetch_batch(sf_timer *timer)
{
    sf_row_load *load = SF_CONTAINER(timer, sf_row_load, timer);
    size_t count = list_batch(load, NULL);
    if (count == 0) {
        decode(load);
        return;
    }
    sf_range *ranges = calloc(count, sizeof *ranges);
    bool has_started =
        ranges && sf_range_reads_start(&load->batch, ranges, list_batch(load, ranges));
    free(ranges);
    if (!has_started)
        fail_for_memory(load);
}

static void defer(sf_row_load *load, void (*step)(sf_timer *timer))
{
    load->timer.fire = step;
    sf_timer_start(sf_pool_reactor(load->shard->tenant->pool), &load->timer, 0);
}

static void on_granted(void *owner)
{
    defer(owner, fetch_batch);
}

static sf_range_reads *asked_reads(const sf_row_load *load)
{
    return &load->asked[2 * (size_t)load->work.need.leaf + load->work.need.is_dictionary];
}

/* The range that the decoder needs, and of pages also the leaf's share of what follows. */
static sf_range range_to_ask_for(const sf_row_load *load)
{
    const sf_decode_need *need = &load->work.need;
    const sf_parquet_part *part = &load->work.slice->parts[need->leaf];
    if (need->is_dictionary)
        return part->dictionary;
    uint64_t all = sf_max(stored_bytes_of(load, load->work.slice), STREAMED_BYTES);
    uint64_t share = (uint64_t)((double)part->pages.bytes / (double)all * STREAMED_BYTES);
    uint64_t left = part->pages.offset + part->pages.bytes - need->range.offset;
    return (sf_range){need->range.offset,
                      sf_min(need->range.bytes + sf_max(share, SF_KIB * 64), left)};
}

static void on_asked_fetched(void *owner, const sf_failure *failure)
{
    sf_row_load *load = owner;
    sf_leaf_input *input = &load->work.inputs[load->work.need.leaf];
    if (!failure)
        *(load->work.need.is_dictionary ? &input->dictionary : &input->pages) =
            sf_range_reads_view(asked_reads(load), range_to_ask_for(load));
    on_fetched(load, failure);
}

static bool fetch_asked(sf_row_load *load)
{
    if (!load->asked)
        load->asked = calloc(2 * (size_t)load->file->schema.leaf_count, sizeof *load->asked);
    if (!load->asked)
        return false;
    sf_range_reads *reads = asked_reads(load);
    reads->shard = load->shard;
    reads->deadline_ms = load->plan.deadline_ms;
    reads->done = on_asked_fetched;
    reads->owner = load;
    sf_range range = range_to_ask_for(load);
    return sf_range_reads_start(reads, &range, 1);
}

static void extend_output(sf_timer *timer)
{
    sf_row_load *load = SF_CONTAINER(timer, sf_row_load, timer);
    sf_row_work *work = &load->work;
    if (load->plan.request.purpose == SF_ROWS_DECODE && sf_spool_writers_lag()) {
        timer->fire = extend_output;
        sf_timer_start(sf_pool_reactor(load->shard->tenant->pool), timer,
                       sf_now_ms() + SF_SPOOL_LAG_MS);
        return;
    }
    if (load->plan.request.purpose == SF_ROWS_DECODE && !spool_output(load))
        return;
    uint64_t bytes = sf_max(work->need.record_bytes, STEP_BYTES);
    if (!sf_heap_buffer_fit(&load->step, bytes)) {
        fail_for_memory(load);
        return;
    }
    work->output = (sf_record_buffer){load->step.data, 0, bytes};
    decode(load);
}

static void run_job(sf_job *job)
{
    sf_row_work_run(&SF_CONTAINER(job, sf_row_load, job)->work);
}

static void on_job_done(sf_job *job)
{
    sf_row_load *load = SF_CONTAINER(job, sf_row_load, job);
    sf_row_work *work = &load->work;
    if (work->outcome < 0) {
        name_file(load, &work->failure);
        fail(load, &work->failure);
    } else if (work->outcome == SF_DECODE_NEED_OUTPUT) {
        extend_output(&load->timer);
    } else if (work->outcome == SF_DECODE_NEED_INPUT) {
        if (!fetch_asked(load))
            fail_for_memory(load);
    } else if (work->slice == load->slices.items + load->slices.count) {
        succeed(load);
    } else {
        release_input(load);
        claim_batch(load);
    }
}

/* A client sees only the selected columns, so it could not say which others there are. */
static int fail_absent_field(const sf_row_load *load, sf_failure *failure)
{
    char columns[400];
    sf_parquet_file_list_columns(load->file, columns, sizeof columns);
    return sf_fail(
        failure, SF_CAUSE_DATA,
        "%s: has no column '%.100s', only %s; on_missing_field=\"skip\" leaves such files "
        "out",
        sf_url_redact(load->shard->location).text, load->window.absent_field, columns);
}

/* Returns 0, SF_PENDING or a negative cause. If no row can be kept, there are no slices. */
static int plan_slices(sf_row_load *load, sf_failure *failure)
{
    sf_footers *footers = load->plan.footers;
    uint32_t shard = load->plan.window.shard;
    int rc = sf_footers_window(footers, &load->plan.window, &load->window, failure);
    if (rc != 0 || load->window.rows == 0 || load->window.lacks_field)
        return rc;
    rc = sf_footers_slices(footers, shard, &load->window, &load->slices, failure);
    if (rc != 0 || (rc = sf_footers_get(footers, shard, &load->file, failure)) != 0)
        return rc;
    sf_footers_hold(footers, shard);
    if (load->window.absent_field)
        return fail_absent_field(load, failure);
    sf_row_work *work = &load->work;
    work->schema = &load->file->schema;
    work->slice = work->end = load->slices.items;
    work->inputs = calloc(work->schema->leaf_count + 1, sizeof *work->inputs);
    return work->inputs ? 0 : sf_fail_memory(failure);
}

static void begin(sf_timer *timer)
{
    sf_row_load *load = SF_CONTAINER(timer, sf_row_load, timer);
    sf_failure failure;
    int rc = plan_slices(load, &failure);
    if (rc < 0)
        fail(load, &failure);
    else if (rc == SF_PENDING)
        sf_footers_await(load->plan.footers, &load->footer_waiter);
    else if (load->slices.count == 0)
        succeed(load);
    else
        claim_batch(load);
}

static void on_footer(void *owner)
{
    defer(owner, begin);
}

static void on_reloaded(sf_request *request, const sf_failure *failure)
{
    sf_row_load *load = request->owner;
    load->work.output.bytes = request->received;
    if (failure)
        fail(load, failure);
    else
        succeed(load);
}

static void reload(sf_row_load *load)
{
    const sf_row_load_plan *plan = &load->plan;
    load->reload = (sf_request){.shard = load->shard,
                                .offset = plan->window.start,
                                .bytes = sf_min(plan->reloaded_bytes, plan->capacity),
                                .buffer = plan->buffer,
                                .deadline_ms = plan->deadline_ms,
                                .owner = load,
                                .done = on_reloaded};
    sf_spool_read(plan->spool, &load->reload);
}

sf_row_load *sf_row_load_start(const sf_row_load_plan *plan)
{
    sf_row_load *load = calloc(1, sizeof *load);
    if (!load)
        return NULL;
    load->plan = *plan;
    load->shard = &sf_footers_plan_of(plan->footers)->shards[plan->window.shard];
    load->footer_waiter.waker = (sf_waker){on_footer, load};
    load->claim = (sf_input_claim){.deadline_ms = plan->deadline_ms, .granted = {on_granted, load}};
    load->batch = (sf_range_reads){
        .shard = load->shard, .deadline_ms = plan->deadline_ms, .done = on_fetched, .owner = load};
    load->job = (sf_job){.run = run_job, .done = on_job_done, .deadline_ms = plan->deadline_ms};
    load->work.request = &load->plan.request;
    load->work.reads = &load->batch;
    load->work.output =
        (sf_record_buffer){plan->buffer, 0, plan->capacity - plan->capacity % SF_VALUE_ALIGNMENT};
    sf_shard_hold(load->shard);
    if (plan->reloaded_bytes)
        reload(load);
    else
        defer(load, begin);
    return load;
}
