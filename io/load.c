#include "io/load.h"

#include <stdlib.h>

#define FIRST_HOP_BYTES (8 * SF_KIB)

struct sf_load {
    sf_load_plan plan;
    sf_scan *scan;
    int scan_state;
    sf_range need;
    sf_failure failure;

    uint64_t filled;      /* of the buffer, without a gap */
    uint64_t slack_bytes; /* to add to the next extension */
    sf_view hop;          /* the latest bytes from outside the buffer */
    uint8_t *hop_buffer;
    uint64_t hop_capacity;

    size_t part_count, first_open, under_way;
    sf_request parts[]; /* the first serves for extensions and hops too */
};

void sf_load_cancel(sf_load *load)
{
    if (!load)
        return;
    for (size_t i = 0; i < load->part_count; i++)
        sf_request_cancel(&load->parts[i]);
    sf_scan_close(load->scan);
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
    sf_load_result result = {.bytes = load->filled};
    if (load->scan)
        result.scan = sf_scan_take(load->scan);
    sf_load_cancel(load);
    plan.done(plan.owner, &result, NULL);
}

static void scan_what_is_here(sf_load *load)
{
    sf_view buffered = {load->plan.buffer, load->plan.start, load->filled};
    while (load->scan_state == SF_SCAN_NEED) {
        const sf_view *view =
            sf_view_holds(&buffered, load->need.offset, load->need.bytes) ? &buffered : &load->hop;
        if (!sf_view_holds(view, load->need.offset, load->need.bytes))
            return;
        load->scan_state = sf_scan_run(load->scan, view, &load->need, &load->failure);
    }
}

/* Scanning bytes as they arrive finds them still in the CPU's cache. */
static void on_progress(sf_request *request)
{
    sf_load *load = request->owner;
    for (;; load->first_open++) {
        const sf_request *part = &load->parts[load->first_open];
        load->filled = part->offset + part->received - load->plan.start;
        if (part->received < part->bytes || load->filled >= load->plan.bytes)
            break;
    }
    scan_what_is_here(load);
}

static void on_part_done(sf_request *request, const sf_failure *failure);

static void fetch(sf_load *load, sf_request *part, sf_range range, uint8_t *buffer)
{
    *part = (sf_request){
        .source = load->plan.source,
        .offset = range.offset,
        .bytes = range.bytes,
        .deadline_ms = load->plan.deadline_ms,
        .owner = load,
        .progress = buffer == load->hop_buffer ? NULL : on_progress,
        .done = on_part_done,
    };
    part->buffer = buffer;
    load->under_way++;
    sf_request_submit(part);
}

static void extend(sf_load *load, uint64_t needed)
{
    uint64_t end = sf_min(needed + load->slack_bytes, load->plan.capacity);
    load->slack_bytes *= 2;
    load->first_open = 0;
    fetch(load, load->parts, (sf_range){load->plan.start + load->filled, end - load->filled},
          load->plan.buffer + load->filled);
}

static bool hop(sf_load *load)
{
    /* Read more at a time while headers follow each other closely. */
    bool near = load->need.offset < load->hop.offset + load->hop.bytes +
                                        sf_max(load->plan.bridge_bytes, FIRST_HOP_BYTES);
    uint64_t bytes =
        sf_clamp(near ? 4 * load->hop.bytes : 0, FIRST_HOP_BYTES, load->plan.hop_bytes);
    bytes = sf_clamp(bytes, load->need.bytes, load->plan.source->bytes - load->need.offset);
    if (bytes > load->hop_capacity) {
        free(load->hop_buffer);
        load->hop_buffer = malloc(bytes);
        load->hop_capacity = bytes;
    }
    if (!load->hop_buffer)
        return false;
    load->hop = (sf_view){load->hop_buffer, load->need.offset, bytes};
    fetch(load, load->parts, (sf_range){load->need.offset, bytes}, load->hop_buffer);
    return true;
}

static bool fetch_needed(sf_load *load)
{
    uint64_t needed = load->need.offset + load->need.bytes - load->plan.start;
    if (needed > load->plan.capacity)
        return hop(load);
    extend(load, needed);
    return true;
}

static void on_part_done(sf_request *request, const sf_failure *failure)
{
    sf_load *load = request->owner;
    if (failure) {
        fail(load, failure);
        return;
    }
    if (--load->under_way > 0 && load->scan_state >= 0)
        return;
    scan_what_is_here(load);
    if (load->scan_state == SF_SCAN_NEED && !fetch_needed(load))
        load->scan_state = sf_fail_memory(&load->failure);
    if (load->scan_state == SF_SCAN_DONE) {
        succeed(load);
    } else if (load->scan_state < 0) {
        sf_failure_prefix(&load->failure, "%s", sf_url_redact(load->plan.source->location).text);
        fail(load, &load->failure);
    }
}

sf_load *sf_load_start(const sf_load_plan *plan)
{
    size_t part_count = sf_max((plan->bytes + SF_LOAD_PART_BYTES / 2) / SF_LOAD_PART_BYTES, 1);
    sf_load *load = calloc(1, sizeof *load + part_count * sizeof *load->parts);
    if (!load)
        return NULL;
    load->plan = *plan;
    load->part_count = part_count;
    load->slack_bytes = sf_clamp(plan->bytes / 128, SF_TAR_BLOCK, 16 * SF_KIB);
    if (plan->scan) {
        load->scan = sf_scan_open(plan->scan);
        load->scan_state = SF_SCAN_NEED;
        load->need =
            (sf_range){plan->start, sf_min(SF_TAR_BLOCK, plan->source->bytes - plan->start)};
    }
    if ((plan->scan && !load->scan) || (plan->bytes == 0 && !fetch_needed(load))) {
        sf_load_cancel(load);
        return NULL;
    }
    for (size_t i = 0; i < part_count && plan->bytes > 0; i++) {
        uint64_t from = i * SF_LOAD_PART_BYTES;
        uint64_t to = i + 1 == part_count ? plan->bytes : from + SF_LOAD_PART_BYTES;
        fetch(load, &load->parts[i], (sf_range){plan->start + from, to - from},
              plan->buffer + from);
    }
    return load;
}
