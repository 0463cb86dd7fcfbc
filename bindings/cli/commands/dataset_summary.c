/* A small dataset is scanned whole. Plain tars of a large one are scanned at places that are spread
 * evenly over all their bytes, so that neither uneven nor sorted shards bias the estimate. Shards
 * that cannot be entered in the middle are scanned from their starts. */
#include "bindings/cli/commands/dataset_summary.h"

#include "io/formats/tar/naming.h"

#define SMALL_LOCAL_BYTES (256 * SF_MIB)
#define SMALL_REMOTE_BYTES (16 * SF_MIB)
#define MIN_PLACE_BYTES (256 * SF_KIB)
/* Enough for a decoder's input and output to show the ratio, even with bzip2's blocks. */
#define START_BYTES (16 * SF_MIB)

enum {
    MAX_READS = 64,
    PLACES = 16,
    PLACE_SAMPLES = 16,
    STARTS = 4,
    PIPES = 3, /* which are read to their ends, since nothing else tells their sizes */
};

typedef struct {
    struct counter *counter;
    sf_shard *shard;
    sf_scan_plan plan;
    sf_load *load;
    sf_adjacency adjacency;
    uint64_t samples, bytes; /* that it has covered */
    bool is_whole;
} reading;

typedef struct counter {
    census *result;
    direct *io;
    sf_dataset *dataset;
    reading readings[MAX_READS];
    uint32_t count, done;
    bool saw_nested;
    sf_failure failure;
} counter;

/* Sets *field to NULL if there is no place for it. Returns false if memory is short. */
static bool find_field(census *result, const char *name, census_field **field)
{
    for (*field = result->fields; *field < result->fields + result->field_count; ++*field) {
        if (strcmp((*field)->name, name) == 0)
            return true;
    }
    if (result->field_count == CENSUS_MAX_FIELDS) {
        *field = NULL;
        return true;
    }
    **field = (census_field){.name = strdup(name), .min_bytes = UINT64_MAX};
    result->field_count += (*field)->name != NULL;
    return (*field)->name != NULL;
}

static bool observe(void *owner, const sf_member *member, sf_role role)
{
    census *result = owner;
    if (role == SF_ROLE_NONE || role == SF_ROLE_DAMAGE)
        return true;
    char name[SF_TAR_MAX_NAME];
    size_t bytes = 0;
    for (size_t i = sf_member_key_bytes(member) + 1; i < member->name_bytes; i++)
        name[bytes++] = sf_field_char(member->name[i]);
    name[bytes] = 0;
    census_field *field;
    if (!find_field(result, name, &field))
        return false;
    result->samples_read += role != SF_ROLE_FIELD;
    result->field_bytes += member->data_bytes;
    result->other_members += !field;
    if (field) {
        field->samples++;
        field->bytes += member->data_bytes;
        field->min_bytes = sf_min(field->min_bytes, member->data_bytes);
        field->max_bytes = sf_max(field->max_bytes, member->data_bytes);
    }
    return true;
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    reading *own = owner;
    counter *self = own->counter;
    own->load = NULL;
    self->done++;
    if (failure) {
        self->failure = self->failure.cause ? self->failure : *failure;
        return;
    }
    free(result->scan.spans);
    self->saw_nested |= result->scan.nested;
    own->samples = result->scan.count;
    own->is_whole = !own->plan.end && !result->scan.piece_goes_on;
    /* A piece's samples are those that start in as many bytes as lie between its cuts. */
    own->bytes = own->plan.end ? own->plan.end - own->plan.start : result->scan.next_start;
}

static void start_reading(counter *self, sf_shard *shard, sf_scan_plan plan)
{
    bool is_local = sf_url_is_file(shard->location);
    reading *own = &self->readings[self->count++];
    *own = (reading){.counter = self, .shard = shard, .plan = plan};
    own->plan.is_head = true;
    own->plan.adjacency = &own->adjacency;
    own->plan.observe = observe;
    own->plan.observer = self->result;
    own->load = sf_load_start(&(sf_load_plan){
        .shard = shard,
        .scan = &own->plan,
        .start = plan.start,
        .hop_bytes = is_local || plan.end ? 256 * SF_KIB : SF_MIB,
        .bridge_bytes = is_local ? 0 : 128 * SF_KIB,
        .deadline_ms = sf_now_ms(),
        .done = on_scanned,
        .owner = own,
    });
    if (!own->load)
        sf_failure_set(&self->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static int finish_readings(counter *self, sf_failure *failure)
{
    while (self->done < self->count && !self->failure.cause)
        direct_wait(self->io, "reading", self->done, self->count, "places");
    for (reading *each = self->readings; each < self->readings + self->count; each++) {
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
        start_reading(self, &self->dataset->shard_files[i * shards / count],
                      (sf_scan_plan){.min_bytes = bytes, .min_samples = PLACE_SAMPLES});
}

/* A place that reaches the end of its shard goes on in the next ones. Otherwise the places would
 * favour the starts of shards. */
static void read_places(counter *self, uint64_t place_bytes)
{
    const sf_discovery *discovery = &self->dataset->discovery;
    uint64_t stride = discovery->total_bytes / PLACES;
    uint64_t shard_start = 0;
    uint64_t place = 0;
    for (sf_shard *shard = discovery->shard_files;
         shard < discovery->shard_files + discovery->shards; shard++) {
        uint64_t shard_end = shard_start + shard->bytes;
        for (; place < PLACES; place++) {
            uint64_t from = place * stride + (stride - place_bytes) / 2;
            uint64_t start = sf_clamp(from, shard_start, shard_end) - shard_start;
            uint64_t end = sf_clamp(from + place_bytes, shard_start, shard_end) - shard_start;
            start -= start % SF_TAR_BLOCK;
            end -= end < shard->bytes ? end % SF_TAR_BLOCK : 0;
            bool has_room = self->count + (PLACES - place) <= MAX_READS;
            if (from < shard_end && start < end && has_room && !sf_shard_is_compressed(shard))
                start_reading(self, shard, (sf_scan_plan){.start = start, .end = end});
            if (from + place_bytes > shard_end)
                break;
        }
        shard_start = shard_end;
    }
}

static bool is_small(const sf_discovery *discovery)
{
    uint64_t most =
        sf_url_is_file(discovery->shard_files->location) ? SMALL_LOCAL_BYTES : SMALL_REMOTE_BYTES;
    return discovery->shards <= MAX_READS && discovery->total_bytes <= most;
}

static uint64_t samples_found(const counter *self)
{
    uint64_t samples = 0;
    for (uint32_t i = 0; i < self->count; i++)
        samples += self->readings[i].samples;
    return samples;
}

static int read_large(counter *self, sf_failure *failure)
{
    sf_discovery *discovery = &self->dataset->discovery;
    int rc;
    while ((rc = sf_discovery_head(discovery, failure)) == SF_PENDING)
        direct_wait_for_discovery(self->io, self->dataset);
    if (rc < 0)
        return rc;
    if (!sf_discovery_needs_whole_shards(discovery) && !discovery->nested) {
        read_places(self, sf_min(sf_max(PLACE_SAMPLES * discovery->sample_bytes, MIN_PLACE_BYTES),
                                 discovery->total_bytes / PLACES));
        rc = finish_readings(self, failure);
        /* A place may lie inside a member that is a tar, and then what it has found is false. */
        bool is_doubtful = rc == 0 ? self->saw_nested || samples_found(self) == 0
                                   : rc == SF_CAUSE_DATA && failure->error_class != SF_CLASS_DAMAGE;
        if (!is_doubtful)
            return rc;
        census_free(self->result);
        self->count = self->done = 0;
        self->failure.cause = 0;
    }
    read_starts(self, STARTS, START_BYTES);
    rc = finish_readings(self, failure);
    if (rc < 0 || samples_found(self) > 0)
        return rc;
    self->count = self->done = 0;
    start_reading(self, &discovery->shard_files[discovery->head_shard],
                  (sf_scan_plan){.min_bytes = START_BYTES, .min_samples = PLACE_SAMPLES});
    return finish_readings(self, failure);
}

/* A pipe that has not been read is taken to be like the shards whose sizes are known. */
static void add_up_tars(const sf_dataset *dataset, census *result)
{
    uint32_t shards = dataset->spec->shards;
    uint32_t sized = 0;
    result->tar_bytes_are_exact = true;
    for (const sf_shard *shard = dataset->shard_files; shard < dataset->shard_files + shards;
         shard++) {
        bool is_plain = shard->format == SF_FORMAT_UNSEEN && shard->pinned &&
                        !sf_discovery_needs_whole_shards(&dataset->discovery);
        uint64_t bytes = is_plain ? shard->bytes : sf_shard_likely_bytes(shard);
        result->tar_bytes_are_exact &= is_plain || sf_shard_tar_bytes(shard) < SF_UNSIZED;
        result->tar_bytes += bytes < SF_UNSIZED ? bytes : 0;
        sized += bytes < SF_UNSIZED;
    }
    if (sized > 0)
        result->tar_bytes += result->tar_bytes / sized * (shards - sized);
}

static void count_samples(const counter *self, census *result)
{
    const sf_dataset *dataset = self->dataset;
    uint64_t bytes = 0;
    uint32_t whole = 0;
    for (const reading *each = self->readings; each < self->readings + self->count; each++) {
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
        result->samples = sf_max(found, (uint64_t)((double)found * (double)result->tar_bytes /
                                                   (double)sf_max(bytes, 1)));
}

int census_take(census *result, direct *io, sf_dataset *dataset, sf_failure *failure)
{
    counter *self = malloc(sizeof *self);
    if (!self)
        return sf_fail_memory(failure);
    *self = (counter){.result = result, .io = io, .dataset = dataset};
    const sf_discovery *discovery = &dataset->discovery;
    bool reads_ends = discovery->has_pipes || is_small(discovery);
    if (discovery->has_pipes)
        read_starts(self, PIPES, dataset->index_reader ? START_BYTES : UINT64_MAX);
    else if (reads_ends)
        read_starts(self, MAX_READS, UINT64_MAX);
    int rc = reads_ends ? finish_readings(self, failure) : read_large(self, failure);
    if (rc == 0) {
        add_up_tars(dataset, result);
        count_samples(self, result);
    }
    free(self);
    return rc;
}

void census_free(census *result)
{
    for (size_t i = 0; i < result->field_count; i++)
        free(result->fields[i].name);
    *result = (census){0};
}
