/* A small dataset is scanned whole. In a large one, short ranges are scanned that are spread evenly
 * over all its bytes, so that neither uneven nor sorted shards bias the estimate. Shards that can
 * only be read from their start, such as compressed ones, are scanned from there. */
#include "bindings/cli/commands/dataset_summary.h"

#include "io/formats/fields.h"

#include <pthread.h>

#define SMALL_LOCAL_BYTES (256 * SF_MIB)
#define SMALL_REMOTE_BYTES (16 * SF_MIB)
#define MIN_RANGE_BYTES (256 * SF_KIB)
/* This is enough to estimate the compression ratio, even with bzip2's large blocks. */
#define START_BYTES (16 * SF_MIB)

enum {
    MAX_READS = 64,
    RANGES = 16,
    RANGE_SAMPLES = 16,
    STARTS = 4,
    PIPES = 3, /* a pipe is read to its end, since nothing else tells its size */
};

typedef struct {
    struct counter *counter;
    sf_shard *shard;
    sf_scan_plan plan;
    sf_load *load;
    sf_adjacency adjacency;
    uint64_t samples, bytes; /* covered by this scan */
    bool is_whole;
} range_scan;

typedef struct counter {
    dataset_summary *result;
    pthread_mutex_t lock; /* of the result, since scans of JSON Lines run on the CPU pool */
    bool has_rows;
    local_io *io;
    sf_dataset *dataset;
    range_scan scans[MAX_READS];
    uint32_t count, done;
    bool saw_nested;
    sf_failure failure;
} counter;

bool dataset_summary_field(dataset_summary *result, const char *name, field_summary **field)
{
    for (*field = result->fields; *field < result->fields + result->field_count; ++*field) {
        if (strcmp((*field)->name, name) == 0)
            return true;
    }
    if (result->field_count == SUMMARY_MAX_FIELDS) {
        *field = NULL;
        return true;
    }
    **field = (field_summary){.name = strdup(name), .min_bytes = UINT64_MAX};
    result->field_count += (*field)->name != NULL;
    return (*field)->name != NULL;
}

static bool add_member(dataset_summary *result, const sf_scan_event *event, bool keeps_case)
{
    result->samples_read += event->role != SF_ROLE_FIELD;
    if (!event->field)
        return true;
    char name[SF_MAX_FIELD_NAME_BYTES + 1];
    memcpy(name, event->field, event->field_bytes);
    name[event->field_bytes] = 0;
    for (size_t i = 0; !keeps_case && i < event->field_bytes; i++)
        name[i] = sf_field_char(name[i]);
    field_summary *field;
    if (!dataset_summary_field(result, name, &field))
        return false;
    result->field_bytes += event->data_bytes;
    result->other_members += !field;
    if (field) {
        field->samples++;
        field->bytes += event->data_bytes;
        field->min_bytes = sf_min(field->min_bytes, event->data_bytes);
        field->max_bytes = sf_max(field->max_bytes, event->data_bytes);
    }
    return true;
}

static bool observe(void *owner, const sf_scan_event *event)
{
    counter *self = owner;
    if (event->role == SF_ROLE_NONE || event->role == SF_ROLE_DAMAGE)
        return true;
    pthread_mutex_lock(&self->lock);
    bool has_memory = add_member(self->result, event, self->has_rows);
    pthread_mutex_unlock(&self->lock);
    return has_memory;
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    range_scan *scan = owner;
    counter *self = scan->counter;
    scan->load = NULL;
    self->done++;
    if (failure) {
        self->failure = self->failure.cause ? self->failure : *failure;
        return;
    }
    free(result->scan.spans);
    self->saw_nested |= result->scan.nested;
    scan->samples = result->scan.count;
    scan->is_whole = !scan->plan.end && !result->scan.piece_goes_on;
    /* On average, the samples of a range take as many bytes as the range is long. */
    scan->bytes = scan->plan.end ? scan->plan.end - scan->plan.start : result->scan.next_start;
}

static void start_scan(counter *self, sf_shard *shard, sf_scan_plan plan)
{
    bool is_local = sf_url_is_file(shard->location);
    range_scan *scan = &self->scans[self->count++];
    *scan = (range_scan){.counter = self, .shard = shard, .plan = plan};
    scan->plan.is_head = true;
    scan->plan.adjacency = &scan->adjacency;
    scan->plan.observe = observe;
    scan->plan.observer = self;
    scan->load = sf_load_start(&(sf_load_plan){
        .shard = shard,
        .scan = &scan->plan,
        .start = plan.start,
        .hop_bytes = is_local || plan.end ? 256 * SF_KIB : SF_MIB,
        .bridge_bytes = is_local ? 0 : 128 * SF_KIB,
        .deadline_ms = sf_now_ms(),
        .done = on_scanned,
        .owner = scan,
    });
    if (!scan->load)
        sf_failure_set(&self->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static int finish_scans(counter *self, sf_failure *failure)
{
    while (self->done < self->count && !self->failure.cause)
        local_io_wait(self->io, "reading", self->done, self->count, "places");
    for (range_scan *each = self->scans; each < self->scans + self->count; each++) {
        sf_load_cancel(each->load);
        sf_adjacency_free(&each->adjacency);
    }
    if (self->failure.cause)
        *failure = self->failure;
    return self->failure.cause;
}

static void read_starts(counter *self, uint32_t wanted, uint64_t bytes)
{
    uint64_t shards = self->dataset->spec->shards;
    uint64_t count = sf_min(wanted, shards);
    for (uint64_t i = 0; i < count; i++)
        start_scan(self, &self->dataset->shard_files[i * shards / count],
                   (sf_scan_plan){.min_bytes = bytes, .min_samples = RANGE_SAMPLES});
}

/* A range that reaches the end of its shard continues in the next shards. Otherwise the ranges
 * would favour the starts of shards. */
static void read_ranges(counter *self, uint64_t range_bytes)
{
    const sf_discovery *discovery = &self->dataset->discovery;
    uint64_t stride = discovery->total_bytes / RANGES;
    uint64_t shard_start = 0;
    uint64_t range = 0;
    for (sf_shard *shard = discovery->shard_files;
         shard < discovery->shard_files + discovery->shards; shard++) {
        uint64_t shard_end = shard_start + shard->bytes;
        uint64_t unit_bytes = sf_shard_format(shard)->unit_bytes;
        for (; range < RANGES; range++) {
            uint64_t from = range * stride + (stride - range_bytes) / 2;
            uint64_t start = sf_clamp(from, shard_start, shard_end) - shard_start;
            uint64_t end = sf_clamp(from + range_bytes, shard_start, shard_end) - shard_start;
            start -= start % unit_bytes;
            end -= end < shard->bytes ? end % unit_bytes : 0;
            bool has_room = self->count + (RANGES - range) <= MAX_READS;
            if (from < shard_end && start < end && has_room && !sf_shard_is_compressed(shard))
                start_scan(self, shard, (sf_scan_plan){.start = start, .end = end});
            if (from + range_bytes > shard_end)
                break;
        }
        shard_start = shard_end;
    }
}

static bool is_small(const sf_discovery *discovery)
{
    uint64_t max_bytes =
        sf_url_is_file(discovery->shard_files->location) ? SMALL_LOCAL_BYTES : SMALL_REMOTE_BYTES;
    return discovery->shards <= MAX_READS && discovery->total_bytes <= max_bytes;
}

static uint64_t samples_found(const counter *self)
{
    uint64_t samples = 0;
    for (uint32_t i = 0; i < self->count; i++)
        samples += self->scans[i].samples;
    return samples;
}

static int read_large(counter *self, sf_failure *failure)
{
    sf_discovery *discovery = &self->dataset->discovery;
    int rc;
    while ((rc = sf_discovery_head(discovery, failure)) == SF_PENDING)
        local_io_wait_for_discovery(self->io, self->dataset);
    if (rc < 0)
        return rc;
    if (!sf_discovery_needs_whole_shards(discovery) && !discovery->nested) {
        read_ranges(self, sf_min(sf_max(RANGE_SAMPLES * discovery->sample_bytes, MIN_RANGE_BYTES),
                                 discovery->total_bytes / RANGES));
        rc = finish_scans(self, failure);
        /* A range may lie inside a member that is itself a tar, and then its samples are false. If
         * there is any sign of that, start again from the shards' starts. */
        bool is_unreliable = rc == 0
                                 ? self->saw_nested || samples_found(self) == 0
                                 : rc == SF_CAUSE_DATA && failure->error_class != SF_CLASS_DAMAGE;
        if (!is_unreliable)
            return rc;
        dataset_summary_free(self->result);
        self->count = self->done = 0;
        self->failure.cause = 0;
    }
    read_starts(self, STARTS, START_BYTES);
    rc = finish_scans(self, failure);
    if (rc < 0 || samples_found(self) > 0)
        return rc;
    self->count = self->done = 0;
    start_scan(self, &discovery->shard_files[discovery->head_shard],
               (sf_scan_plan){.min_bytes = START_BYTES, .min_samples = RANGE_SAMPLES});
    return finish_scans(self, failure);
}

/* Pipes that were not read are assumed to have the mean size of the other shards. */
static void add_up_decoded_bytes(const sf_dataset *dataset, dataset_summary *result)
{
    uint32_t shards = dataset->spec->shards;
    uint32_t sized = 0;
    result->decoded_bytes_are_exact = true;
    for (const sf_shard *shard = dataset->shard_files; shard < dataset->shard_files + shards;
         shard++) {
        bool is_plain = !shard->is_sniffed && shard->pinned &&
                        !sf_discovery_needs_whole_shards(&dataset->discovery);
        uint64_t bytes = is_plain ? shard->bytes : sf_shard_likely_bytes(shard);
        result->decoded_bytes_are_exact &= is_plain || sf_shard_decoded_bytes(shard) < SF_UNSIZED;
        result->decoded_bytes += bytes < SF_UNSIZED ? bytes : 0;
        sized += bytes < SF_UNSIZED;
    }
    if (sized > 0)
        result->decoded_bytes += result->decoded_bytes / sized * (shards - sized);
}

static void count_samples(const counter *self, dataset_summary *result)
{
    const sf_dataset *dataset = self->dataset;
    uint64_t bytes = 0;
    uint32_t whole = 0;
    for (const range_scan *each = self->scans; each < self->scans + self->count; each++) {
        bytes += each->bytes;
        whole += each->is_whole;
    }
    uint64_t known = dataset->index_reader ? sf_index_reader_samples(dataset->index_reader)
                                           : dataset->given.stated_samples;
    uint64_t found = samples_found(self);
    result->samples_are_exact = known || whole == dataset->spec->shards;
    if (whole == dataset->spec->shards)
        result->samples = found;
    else if (known)
        result->samples = known;
    else
        result->samples = sf_max(found, (uint64_t)((double)found * (double)result->decoded_bytes /
                                                   (double)sf_max(bytes, 1)));
}

int dataset_summary_make(dataset_summary *result, local_io *io, sf_dataset *dataset,
                         sf_failure *failure)
{
    counter *self = malloc(sizeof *self);
    if (!self)
        return sf_fail_memory(failure);
    *self = (counter){.result = result,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .has_rows = sf_container_has_rows(sf_dataset_container(dataset)),
                      .io = io,
                      .dataset = dataset};
    const sf_discovery *discovery = &dataset->discovery;
    bool reads_ends = discovery->has_pipes || is_small(discovery);
    if (discovery->has_pipes)
        read_starts(self, PIPES, dataset->index_reader ? START_BYTES : UINT64_MAX);
    else if (reads_ends)
        read_starts(self, MAX_READS, UINT64_MAX);
    int rc = reads_ends ? finish_scans(self, failure) : read_large(self, failure);
    if (rc == 0) {
        add_up_decoded_bytes(dataset, result);
        count_samples(self, result);
    }
    free(self);
    return rc;
}

void dataset_summary_free(dataset_summary *result)
{
    for (size_t i = 0; i < result->field_count; i++) {
        free(result->fields[i].name);
        free(result->fields[i].type);
    }
    *result = (dataset_summary){0};
}
