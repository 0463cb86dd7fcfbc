#include "io/shard/inspection.h"

#include "io/formats/fields.h"
#include "io/locations/url.h"

#include <stdlib.h>

enum {
    MAX_SHARDS = 4, /* of local files; elsewhere, only the first shard with samples */
    MAX_FIELDS = 16,
    MIN_TAIL_MEMBERS = 4,
    TAIL_GROWTH = 8,
};

/* A shard this small is one window, whose scan finds any fault before a sample is delivered. */
#define ONE_WINDOW_BYTES (16 * SF_KIB)
#define FIRST_TAIL_BYTES (32 * SF_KIB)
#define MAX_TAIL_BYTES (2 * SF_MIB)

/* A scan from the shard's start goes on until it has passed both limits. */
typedef struct {
    uint32_t samples;
    uint64_t bytes;
} depth;

static const depth short_head = {16, 0};
/* The first shard is scanned further if it is a local file, where reading a header is cheap. */
static const depth long_head = {256, 4 * SF_MIB};
/* If files were added in a folder's arbitrary order, two members of one sample turn up within about
 * the square root of the number of files. */
static const depth scattered_fields = {512, 8 * SF_MIB};
/* If all files of one extension come first, the first split sample shows only after the last of
 * them. */
static const depth grouped_fields = {1, 2 * SF_GIB};
/* These look for grouped fields where the shard's end cannot be read, so the suspicion is weaker.
 */
static const depth fast_stream = {1, 128 * SF_MIB};
static const depth slow_stream = {1, 16 * SF_MIB};

/* The hashes of a sample's first few fields. */
typedef struct {
    uint64_t hashes[MAX_FIELDS];
    uint32_t count;
} field_set;

typedef struct {
    sf_inspection *inspection;
    uint32_t shard;
    sf_load *load;
    sf_adjacency adjacency;
    enum {
        HEAD,
        TAIL,
        PROOF
    } step;

    field_set latest, before; /* of the head's last two samples */
    bool shares_a_field;      /* The latest sample has a field of the one before. */
    uint32_t field_changes;   /* neighbours in the head with no field in common */

    uint64_t tail_bytes;
    uint32_t tail_members;
    bool tail_is_alike; /* The tail has a field of the head's last sample. */
} job;

struct sf_inspection {
    sf_shard *shards;
    uint32_t count;
    sf_waker ended;
    bool saw_nested;
    sf_failure failure;
    job jobs[MAX_SHARDS];
};

static bool has_field(const field_set *set, uint64_t hash)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (set->hashes[i] == hash)
            return true;
    }
    return false;
}

static bool observe_head(void *owner, const sf_scan_event *event)
{
    job *self = owner;
    if (event->role == SF_ROLE_NONE || event->role == SF_ROLE_DAMAGE)
        return true;
    if (event->role != SF_ROLE_FIELD) {
        self->field_changes += self->before.count > 0 && !self->shares_a_field;
        self->before = self->latest;
        self->latest.count = 0;
        self->shares_a_field = false;
    }
    uint64_t hash = sf_field_hash(event->field, event->field_bytes);
    self->shares_a_field |= has_field(&self->before, hash);
    if (self->latest.count < MAX_FIELDS)
        self->latest.hashes[self->latest.count++] = hash;
    return true;
}

static bool observe_tail(void *owner, const sf_scan_event *event)
{
    job *self = owner;
    if (event->field) {
        self->tail_members++;
        self->tail_is_alike |=
            has_field(&self->latest, sf_field_hash(event->field, event->field_bytes));
    }
    return true;
}

static sf_shard *shard_of(const job *self)
{
    return &self->inspection->shards[self->shard];
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure);

static void scan(job *self, sf_scan_plan plan)
{
    sf_shard *shard = shard_of(self);
    bool is_local = sf_url_is_file(shard->location);
    uint64_t short_hop_bytes = is_local ? 4 * SF_KIB : 16 * SF_KIB;
    uint64_t long_hop_bytes = is_local ? 256 * SF_KIB : 4 * SF_MIB;
    plan.is_head = true;
    plan.observer = self;
    self->load = sf_load_start(&(sf_load_plan){
        .shard = shard,
        .scan = &plan,
        .start = plan.start,
        .hop_bytes = self->step == HEAD ? short_hop_bytes : long_hop_bytes,
        .bridge_bytes = self->step == HEAD || is_local ? 0 : SF_MIB,
        .deadline_ms = sf_now_ms(),
        .done = on_scanned,
        .owner = self,
    });
    if (!self->load)
        sf_failure_set(&self->inspection->failure, SF_CAUSE_SYSTEM, "out of memory");
}

static void scan_from_start(job *self, depth how_far)
{
    scan(self, (sf_scan_plan){.min_bytes = how_far.bytes,
                              .min_samples = how_far.samples,
                              .adjacency = &self->adjacency,
                              .observe = self->step == HEAD ? observe_head : NULL});
}

static bool is_plain_file(const sf_shard *shard)
{
    return sf_url_is_file(shard->location) && sf_shard_is_plain(shard);
}

static void scan_head(job *self, sf_inspection *inspection, uint32_t shard)
{
    *self = (job){.inspection = inspection, .shard = shard};
    bool is_cheap = self == inspection->jobs && is_plain_file(shard_of(self));
    scan_from_start(self, is_cheap ? long_head : short_head);
}

static void scan_first_head(sf_inspection *inspection, uint32_t from)
{
    for (uint32_t shard = from; shard < inspection->count; shard++) {
        if (sf_shard_decoded_bytes(&inspection->shards[shard]) > ONE_WINDOW_BYTES) {
            scan_head(inspection->jobs, inspection, shard);
            return;
        }
    }
}

static void seek_proof(job *self, depth how_far)
{
    self->step = PROOF;
    scan_from_start(self, how_far);
}

/* A scan that starts in the middle may be inside an inner tar, so it only raises a suspicion. */
static void scan_tail(job *self, uint64_t bytes)
{
    uint64_t end = shard_of(self)->bytes;
    uint64_t unit_bytes = sf_shard_format(shard_of(self))->unit_bytes;
    self->step = TAIL;
    self->tail_bytes = bytes;
    self->tail_members = 0;
    scan(self, (sf_scan_plan){.start = (end - sf_min(bytes, end)) / unit_bytes * unit_bytes,
                              .end = end,
                              .observe = observe_tail});
}

static void after_head(job *self, const sf_scan_result *head)
{
    sf_inspection *inspection = self->inspection;
    const sf_shard *shard = shard_of(self);
    bool decodes_fast = shard->type.compression != SF_COMPRESSION_XZ &&
                        shard->type.compression != SF_COMPRESSION_BZIP2;
    if (head->sample_bytes == 0 && self == inspection->jobs)
        scan_first_head(inspection, self->shard + 1);
    else if (!head->piece_goes_on)
        return;
    else if (self->field_changes >= 2)
        seek_proof(self, scattered_fields);
    else if (sf_shard_is_plain(shard) && shard->pinned && !shard->server.ignores_range)
        scan_tail(self, FIRST_TAIL_BYTES);
    else if (self->latest.count == 1)
        seek_proof(self,
                   sf_url_is_file(shard->location) && decodes_fast ? fast_stream : slow_stream);
}

static void after_tail(job *self)
{
    if (self->tail_is_alike)
        return;
    if (self->tail_members < MIN_TAIL_MEMBERS && self->tail_bytes < MAX_TAIL_BYTES)
        scan_tail(self, TAIL_GROWTH * self->tail_bytes);
    else if (self->tail_members > 1)
        seek_proof(self, grouped_fields);
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    job *self = owner;
    sf_inspection *inspection = self->inspection;
    self->load = NULL;
    sf_adjacency_free(&self->adjacency);
    if (failure) {
        bool can_wait = failure->error_class == SF_CLASS_DAMAGE ||
                        (self->step == TAIL && failure->cause == SF_CAUSE_DATA);
        if (!can_wait && !inspection->failure.cause)
            inspection->failure = *failure;
    } else {
        free(result->scan.spans);
        inspection->saw_nested |= result->scan.nested;
        if (self->step == HEAD)
            after_head(self, &result->scan);
        else if (self->step == TAIL)
            after_tail(self);
    }
    if (!self->load)
        sf_wake(inspection->ended);
}

sf_inspection *sf_inspection_start(sf_shard *shards, uint32_t count, sf_waker ended)
{
    sf_inspection *inspection = calloc(1, sizeof *inspection);
    if (!inspection)
        return NULL;
    *inspection = (sf_inspection){.shards = shards, .count = count, .ended = ended};
    if (!sf_shard_format(shards)->needs_inspection)
        return inspection;
    scan_first_head(inspection, 0);
    uint64_t jobs = sf_min(count, MAX_SHARDS);
    for (uint64_t i = 1; i < jobs; i++) {
        uint32_t shard = (uint32_t)(i * (count - 1) / (jobs - 1));
        if (shard > inspection->jobs->shard && is_plain_file(&shards[shard]))
            scan_head(&inspection->jobs[i], inspection, shard);
    }
    return inspection;
}

int sf_inspection_status(const sf_inspection *inspection, sf_failure *failure)
{
    if (inspection->failure.cause) {
        *failure = inspection->failure;
        return failure->cause;
    }
    for (size_t i = 0; i < MAX_SHARDS; i++) {
        if (inspection->jobs[i].load)
            return SF_PENDING;
    }
    return 0;
}

bool sf_inspection_saw_nested(const sf_inspection *inspection)
{
    return inspection->saw_nested;
}

void sf_inspection_close(sf_inspection *inspection)
{
    for (size_t i = 0; inspection && i < MAX_SHARDS; i++) {
        sf_load_cancel(inspection->jobs[i].load);
        sf_adjacency_free(&inspection->jobs[i].adjacency);
    }
    free(inspection);
}
