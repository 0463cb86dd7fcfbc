#include "bindings/cli/commands/row_check.h"

#include "io/parquet/row_load.h"

enum {
    FILES_AT_ONCE = 8,
    GROUPS_AT_ONCE = 4, /* of each Parquet file */
};

/* One scan of JSON Lines, or the decoding of one row group. */
typedef struct {
    sf_load *scan;
    sf_row_load *load;
    uint64_t rows;
    sf_failure failure;
} part_check;

typedef struct {
    const row_check_listener *listener;
    sf_shard *shard; /* NULL if this place is free */
    uint32_t number;
    uint64_t rows;

    sf_probe *probe;
    bool is_probed;
    sf_footers *footers;
    const sf_parquet_file *file;
    uint64_t next_start; /* the position at which the next group's window starts */

    /* Parts are finished in the sequence in which they were started. */
    part_check parts[GROUPS_AT_ONCE];
    uint32_t started, finished;
    sf_failure failure; /* after which no further part is started */
} file_check;

static void on_part(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    part_check *part = owner;
    part->scan = NULL;
    part->load = NULL;
    if (failure) {
        part->failure = *failure;
        return;
    }
    free(result->scan.spans);
    part->rows = result->scan.count;
}

static bool on_line(void *owner, const sf_scan_event *event)
{
    const file_check *self = owner;
    if (event->role != SF_ROLE_DAMAGE)
        return true;
    sf_failure failure = *event->fault;
    sf_failure_prefix(&failure, "%s", sf_url_redact(self->shard->location).text);
    return self->listener->failed(self->listener->owner, self->number, &failure);
}

static int start_lines(file_check *self)
{
    if (self->started > 0)
        return 0;
    self->started++;
    self->parts->scan = sf_load_start(&(sf_load_plan){
        .shard = self->shard,
        .scan = &(sf_scan_plan){.min_bytes = UINT64_MAX,
                                .passes_bad_lines = true,
                                .observe = on_line,
                                .observer = self},
        .hop_bytes = 4 * SF_MIB,
        .ends_shard = true,
        .deadline_ms = sf_now_ms(),
        .done = on_part,
        .owner = self->parts,
    });
    return self->parts->scan ? 0 : sf_fail_memory(&self->failure);
}

static void on_probed(void *owner, const sf_failure *failure)
{
    file_check *self = owner;
    self->is_probed = true;
    if (failure)
        self->failure = *failure;
}

static int read_footer(file_check *self, const sf_dataset_spec *spec)
{
    if (!self->probe &&
        !(self->probe = sf_probe_open(self->shard, 1, SF_PROBE_UNPINNED, 0, on_probed, self)))
        return sf_fail_memory(&self->failure);
    if (!self->is_probed)
        return SF_PENDING;
    if (!self->footers)
        self->footers = sf_footers_open(&(sf_footers_plan){
            .shards = self->shard,
            .count = 1,
            .selection = {spec->fields, spec->field_count, NULL},
            .requirement = "",
            .max_bytes = UINT64_MAX,
            .cache_folder = "",
            .waker = {local_io_ignore_wake, NULL},
        });
    if (!self->footers)
        return sf_fail_memory(&self->failure);
    int rc = sf_footers_get(self->footers, 0, &self->file, &self->failure);
    if (rc == 0)
        sf_footers_hold(self->footers, 0);
    return rc;
}

/* A group's window reaches from its first run to that of the next group. Finding those also checks
 * the offset indexes. */
static int start_groups(file_check *self, const sf_dataset_spec *spec)
{
    int rc = self->file ? 0 : read_footer(self, spec);
    while (rc == 0 && self->started < self->file->profile.groups) {
        if (self->started - self->finished == GROUPS_AT_ONCE)
            return SF_PENDING;
        uint64_t next_row = self->file->groups[self->started + 1].first_row;
        uint64_t end = self->file->file_bytes;
        if (next_row < self->file->rows &&
            (rc = sf_footers_run_of(self->footers, 0, next_row, &end, &self->failure)) != 0)
            return rc;
        part_check *part = &self->parts[self->started++ % GROUPS_AT_ONCE];
        *part = (part_check){0};
        part->load = sf_row_load_start(&(sf_row_load_plan){
            .footers = self->footers,
            .window = {.start = self->next_start, .end = end},
            .request = {.purpose = SF_ROWS_CHECK},
            .deadline_ms = sf_now_ms(),
            .done = on_part,
            .owner = part,
        });
        self->next_start = end;
        rc = part->load ? 0 : sf_fail_memory(&self->failure);
    }
    return rc;
}

static bool report_fault(const file_check *self, const sf_failure *failure)
{
    return !failure->cause || self->listener->failed(self->listener->owner, self->number, failure);
}

static void close_file(file_check *self)
{
    for (part_check *part = self->parts; part < self->parts + GROUPS_AT_ONCE; part++) {
        sf_load_cancel(part->scan);
        sf_row_load_cancel(part->load);
    }
    if (self->file)
        sf_footers_release(self->footers, 0);
    sf_footers_close(self->footers);
    sf_probe_close(self->probe);
    if (self->shard)
        sf_shard_release(self->shard);
    *self = (file_check){0};
}

/* Returns 0 when the file is done, SF_PENDING, or SF_CAUSE_SYSTEM. */
static int advance(file_check *self, const sf_dataset_spec *spec, sf_failure *failure)
{
    for (; self->finished < self->started; self->finished++) {
        const part_check *part = &self->parts[self->finished % GROUPS_AT_ONCE];
        if (part->scan || part->load)
            break;
        self->rows += part->rows;
        /* A fault that is no damage, such as a failing host, would recur in every group. */
        if (part->failure.cause && part->failure.error_class != SF_CLASS_DAMAGE)
            self->failure = self->failure.cause ? self->failure : part->failure;
        else if (!report_fault(self, &part->failure))
            return sf_fail_memory(failure);
    }
    int rc = self->failure.cause;
    if (rc == 0)
        rc = self->shard->type.container == SF_CONTAINER_PARQUET ? start_groups(self, spec)
                                                                 : start_lines(self);
    if (rc == SF_PENDING || self->finished < self->started)
        return SF_PENDING;
    return report_fault(self, &self->failure) ? 0 : sf_fail_memory(failure);
}

int row_check_run(local_io *io, sf_dataset *dataset, row_check_listener listener,
                  sf_failure *failure)
{
    file_check *files = calloc(FILES_AT_ONCE, sizeof *files);
    if (!files)
        return sf_fail_memory(failure);
    uint32_t shards = dataset->spec->shards;
    int rc = 0;
    for (uint32_t next = 0, done = 0; rc >= 0 && done < shards;) {
        uint32_t done_before = done;
        for (file_check *own = files; rc >= 0 && own < files + FILES_AT_ONCE; own++) {
            if (!own->shard && next < shards) {
                own->listener = &listener;
                own->number = next++;
                sf_shard_hold(own->shard = &dataset->shard_files[own->number]);
            }
            if (own->shard && (rc = advance(own, dataset->spec, failure)) == 0) {
                listener.done(listener.owner, own->number, own->rows);
                close_file(own);
                done++;
            }
        }
        if (rc >= 0 && done == done_before)
            local_io_wait(io, "verifying", done, shards, "shards");
    }
    for (file_check *own = files; own < files + FILES_AT_ONCE; own++)
        close_file(own);
    free(files);
    return rc < 0 ? rc : 0;
}
