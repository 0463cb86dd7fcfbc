#include "runtime/server/dataset/index_reader.h"

#include "io/formats/fields.h"
#include "io/index/index_table.h"
#include "io/shard/layer.h"
#include "sampler/arithmetic.h"

#include <inttypes.h>

#define MAX_CACHED_BYTES (64 * SF_MIB)

enum {
    CHECKPOINT_SAMPLES = 64,
    MAX_FETCHING = 256, /* tables that are fetched at once while counting */
};

/* The outcome of filtering the samples that have one set of fields. */
enum {
    LEFT_OUT,
    KEPT,
    DAMAGED,
};

/* A shard's table in memory. */
typedef struct {
    sf_link link; /* in the reader's `droppable`, by last use, if it may be dropped */
    sf_index_reader *index_reader;
    uint32_t shard;
    sf_request request;
    uint8_t *data;
    uint64_t unit_bytes; /* of the shard's format */
    bool is_delimited;   /* likewise */
    sf_table_cursor
        *checkpoints; /* before every CHECKPOINT_SAMPLES-th sample; set once the table is checked */
    uint8_t *outcomes; /* by set of fields */
    size_t set_capacity;
    sf_frames frames;
    bool is_pinned, awaited;
} table;

typedef struct {
    uint64_t first_id;
    uint64_t kept; /* how many samples are kept; valid once `checked` */
    bool checked;
    table *table;
    uint32_t *first_samples; /* the first sample of each piece, and then the shard's count */
} shard_record;

struct sf_index_reader {
    sf_index index;
    sf_shard *file;
    const char *requirement;
    bool keeps_all;
    sf_waker waker;
    const sf_order *order; /* once pieces have been asked for */
    sf_failure failure;

    sf_link droppable;
    uint64_t cached_bytes;
    uint32_t fetching, counted_shards;
    /* The cursor after the last look-up, so that consecutive samples are each decoded only once. */
    struct {
        uint32_t shard;
        uint64_t nth;
        sf_table_cursor cursor;
    } latest;
    shard_record shards[]; /* with one more at the end, whose first_id is the total */
};

sf_index_reader *sf_index_reader_open(sf_index *index, sf_shard *file, const char *requirement,
                                      sf_waker waker)
{
    sf_index_reader *index_reader =
        calloc(1, sizeof *index_reader + (index->count + 1) * sizeof(shard_record));
    if (!index_reader) {
        sf_index_free(index);
        return NULL;
    }
    *index_reader = (sf_index_reader){
        .index = *index, .file = file, .requirement = requirement, .waker = waker};
    *index = (sf_index){0};
    sf_list_init(&index_reader->droppable);
    index_reader->keeps_all = !*requirement;
    for (uint32_t i = 0; i < index_reader->index.count; i++) {
        const sf_index_entry *entry = &index_reader->index.entries[i];
        index_reader->shards[i + 1].first_id = index_reader->shards[i].first_id + entry->samples;
        index_reader->keeps_all &= !entry->is_damaged && !entry->filter_hash;
    }
    return index_reader;
}

static uint32_t unit_bytes_of(const sf_index_reader *index_reader, uint32_t shard)
{
    return sf_shard_format(&index_reader->index.shards[shard])->unit_bytes;
}

static const sf_index_entry *entry_of(const table *t)
{
    return &t->index_reader->index.entries[t->shard];
}

static uint64_t memory_bytes_of(const table *t)
{
    return sizeof *t + entry_of(t)->table_bytes +
           entry_of(t)->samples / CHECKPOINT_SAMPLES * sizeof *t->checkpoints;
}

static void unlist(table *t)
{
    if (sf_link_listed(&t->link))
        t->index_reader->cached_bytes -= memory_bytes_of(t);
    sf_link_remove(&t->link);
}

static void drop(table *t)
{
    unlist(t);
    t->index_reader->shards[t->shard].table = NULL;
    sf_request_cancel(&t->request);
    free(t->data);
    free(t->checkpoints);
    free(t->outcomes);
    sf_frames_free(&t->frames);
    free(t);
}

void sf_index_reader_close(sf_index_reader *index_reader)
{
    if (!index_reader)
        return;
    for (uint32_t i = 0; i < index_reader->index.count; i++) {
        if (index_reader->shards[i].table)
            drop(index_reader->shards[i].table);
        free(index_reader->shards[i].first_samples);
    }
    sf_index_free(&index_reader->index);
    free(index_reader);
}

static void mark_used(table *t)
{
    sf_index_reader *index_reader = t->index_reader;
    unlist(t);
    if (t->is_pinned || t->awaited)
        return;
    for (sf_link *link; index_reader->cached_bytes > MAX_CACHED_BYTES &&
                        (link = sf_list_pop(&index_reader->droppable));) {
        table *oldest = SF_CONTAINER(link, table, link);
        index_reader->cached_bytes -= memory_bytes_of(oldest);
        drop(oldest);
    }
    sf_list_append(&index_reader->droppable, &t->link);
    index_reader->cached_bytes += memory_bytes_of(t);
}

static uint8_t outcome_of(const table *t, const char *fields, size_t bytes)
{
    const char *requirement = t->index_reader->requirement;
    if (entry_of(t)->is_damaged && bytes == 1 && *fields == *SF_TABLE_DAMAGED)
        return DAMAGED;
    size_t mark_bytes = strlen(SF_TABLE_DROPPED);
    if (bytes >= mark_bytes && memcmp(fields, SF_TABLE_DROPPED, mark_bytes) == 0) {
        if (entry_of(t)->filter_hash)
            return LEFT_OUT;
        fields += mark_bytes;
        bytes -= mark_bytes;
    }
    uint64_t met = 0;
    for (const char *end = fields + bytes, *slash; fields <= end; fields = slash + 1) {
        slash = memchr(fields, '/', (size_t)(end - fields));
        slash = slash ? slash : end;
        char name[SF_MAX_FIELD_NAME_BYTES];
        size_t name_bytes = (size_t)(slash - fields);
        met |= t->is_delimited ? sf_requirement_met(requirement, name,
                                                    sf_table_read_name(fields, name_bytes, name))
                               : sf_requirement_met(requirement, fields, name_bytes);
    }
    return met == sf_requirement_parts(requirement) ? KEPT : LEFT_OUT;
}

static int fail_damaged(const table *t)
{
    sf_index_reader *index_reader = t->index_reader;
    return sf_fail(
        &index_reader->failure, SF_CAUSE_DATA,
        "%s: the index is damaged in its table of %s; make it again with shardfeed index",
        index_reader->file ? sf_url_redact(index_reader->file->location).text
                           : index_reader->index.shards->location,
        sf_url_file_name(index_reader->index.shards[t->shard].location).text);
}

/* Follows the rule for pieces of docs/order.md through a table instead of the headers. */
typedef struct {
    const sf_order *order;
    uint32_t shard;
    uint32_t *first_samples; /* NULL if there is nothing to do */
    uint64_t pieces, piece, cut, previous_cut_limit;
} cutter;

static int start_cutting(const table *t, cutter *c)
{
    sf_index_reader *index_reader = t->index_reader;
    shard_record *record = &index_reader->shards[t->shard];
    *c = (cutter){.order = index_reader->order, .shard = t->shard, .piece = 1};
    if (!c->order || record->first_samples)
        return 0;
    c->pieces = sf_order_pieces_of(c->order, t->shard);
    c->cut = sf_order_cut(c->order, t->shard, 1);
    c->first_samples = record->first_samples = calloc(c->pieces + 1, sizeof *c->first_samples);
    if (!c->first_samples)
        return sf_fail_memory(&index_reader->failure);
    for (uint64_t piece = 1; piece <= c->pieces; piece++)
        c->first_samples[piece] = (uint32_t)entry_of(t)->samples;
    if (entry_of(t)->decoded_bytes) /* it is compressed, so its first piece has all */
        c->piece = c->pieces;
    return 0;
}

static void cut_before(const table *t, cutter *c, uint64_t nth, const sf_table_sample *sample)
{
    uint64_t limit = t->is_delimited ? sample->start : c->previous_cut_limit;
    while (c->piece < c->pieces && sf_table_piece_has_started(c->cut, limit, sample)) {
        c->first_samples[c->piece++] = (uint32_t)nth;
        c->cut = sf_order_cut(c->order, c->shard, c->piece);
    }
    c->previous_cut_limit = sample->cut_limit;
}

/* Validate the table, set its checkpoints, count its samples and cut it into pieces. Every machine
 * of a job does this for every table, so it is a single pass. Afterwards, reading the table cannot
 * fail. */
static int check_table(table *t)
{
    sf_index_reader *index_reader = t->index_reader;
    const sf_index_entry *entry = entry_of(t);
    uint64_t max_end = entry->is_damaged ? SF_UNSIZED : sf_index_entry_end(entry);
    sf_table_cursor cursor = {0};
    uint64_t kept = 0;
    cutter c;
    if (entry->samples > UINT32_MAX)
        return sf_fail(&index_reader->failure, SF_CAUSE_DATA,
                       "%s: more than the limit of 2^32 samples for a shard with an index",
                       sf_url_redact(index_reader->index.shards[t->shard].location).text);
    if (start_cutting(t, &c) < 0)
        return index_reader->failure.cause;
    for (uint64_t nth = 0; nth < entry->samples; nth++) {
        sf_table_sample sample;
        if (nth % CHECKPOINT_SAMPLES == 0)
            t->checkpoints[nth / CHECKPOINT_SAMPLES] = cursor;
        if (!sf_table_next(&cursor, t->unit_bytes, t->data, entry->table_bytes, &sample) ||
            sample.end > max_end)
            return fail_damaged(t);
        if (!sf_vector_reserve(&t->outcomes, &t->set_capacity, cursor.field_sets, 1))
            return sf_fail_memory(&index_reader->failure);
        if (sample.fields)
            t->outcomes[sample.field_set] = outcome_of(t, sample.fields, sample.fields_bytes);
        kept += t->outcomes[sample.field_set] == KEPT;
        cut_before(t, &c, nth, &sample);
    }
    if (!sf_table_read_frames(&cursor, t->data, entry->table_bytes, &t->frames))
        return sf_fail_memory(&index_reader->failure);
    index_reader->shards[t->shard].kept = kept;
    index_reader->shards[t->shard].checked = true;
    return 0;
}

static void accept_table(table *t)
{
    const sf_index_entry *entry = entry_of(t);
    t->checkpoints = calloc(entry->samples / CHECKPOINT_SAMPLES + 1, sizeof *t->checkpoints);
    if (!t->checkpoints)
        sf_failure_set(&t->index_reader->failure, SF_CAUSE_SYSTEM, "out of memory");
    else if (sf_index_checksum(t->data, entry->table_bytes) != entry->table_checksum)
        fail_damaged(t);
    else if (check_table(t) == 0)
        mark_used(t);
}

static sf_table_sample next_sample(const table *t, sf_table_cursor *cursor)
{
    sf_table_sample sample;
    sf_table_next(cursor, t->unit_bytes, t->data, entry_of(t)->table_bytes, &sample);
    return sample;
}

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    table *t = request->owner;
    sf_index_reader *index_reader = t->index_reader;
    index_reader->fetching--;
    if (failure)
        index_reader->failure = *failure;
    else
        accept_table(t);
    sf_wake(index_reader->waker);
}

static void start_table(sf_index_reader *index_reader, uint32_t shard)
{
    const sf_index_entry *entry = &index_reader->index.entries[shard];
    table *t = index_reader->shards[shard].table = calloc(1, sizeof *t);
    if (t) {
        *t = (table){.index_reader = index_reader,
                     .shard = shard,
                     .unit_bytes = unit_bytes_of(index_reader, shard),
                     .is_delimited = sf_shard_format(index_reader->index.shards)->is_delimited,
                     .is_pinned = !index_reader->file};
        t->data =
            index_reader->file ? malloc(entry->table_bytes + 1) : index_reader->index.tables[shard];
        index_reader->index.tables[shard] = NULL;
    }
    if (!t || (index_reader->file && !t->data)) {
        sf_failure_set(&index_reader->failure, SF_CAUSE_SYSTEM, "out of memory");
    } else if (!index_reader->file || entry->table_bytes == 0) {
        accept_table(t);
    } else {
        t->request = (sf_request){
            .shard = index_reader->file,
            .offset = entry->table_offset,
            .bytes = entry->table_bytes,
            .buffer = t->data,
            .deadline_ms = sf_now_ms(),
            .owner = t,
            .done = on_fetched,
        };
        index_reader->fetching++;
        sf_request_submit(&t->request);
    }
}

typedef enum {
    USE_SUMMARY, /* only the counts in the shard's record, which outlive the table */
    USE_ONCE,    /* the table is not dropped between its arrival and that use */
    USE_PINNED,  /* the table is never dropped */
} table_use;

static int repeat_failure(const sf_index_reader *index_reader, sf_failure *failure)
{
    *failure = index_reader->failure;
    return failure->cause < 0 ? failure->cause : SF_CAUSE_SYSTEM;
}

static int need_table(sf_index_reader *index_reader, uint32_t shard, table_use how, table **out,
                      sf_failure *failure)
{
    if (!index_reader->failure.cause && !index_reader->shards[shard].table)
        start_table(index_reader, shard);
    table *t = *out = index_reader->shards[shard].table;
    if (index_reader->failure.cause || !t)
        return repeat_failure(index_reader, failure);
    t->is_pinned |= how == USE_PINNED;
    if (!t->checkpoints) {
        t->awaited |= how == USE_ONCE;
        return SF_PENDING;
    }
    t->awaited &= how != USE_ONCE;
    mark_used(t);
    return 0;
}

uint32_t sf_index_reader_damaged_starts(const sf_index_reader *index_reader)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < index_reader->index.count; i++)
        count += index_reader->index.entries[i].starts_damaged;
    return count;
}

uint64_t sf_index_reader_samples(const sf_index_reader *index_reader)
{
    return index_reader->shards[index_reader->index.count].first_id;
}

int sf_index_reader_count_kept(sf_index_reader *index_reader, uint64_t *samples,
                               sf_failure *failure)
{
    *samples = sf_index_reader_samples(index_reader);
    if (index_reader->keeps_all)
        return 0;
    uint32_t count = index_reader->index.count;
    for (uint32_t i = index_reader->counted_shards;
         i < count && index_reader->fetching < MAX_FETCHING; i++) {
        table *t;
        int rc = index_reader->shards[i].checked
                     ? 0
                     : need_table(index_reader, i, USE_SUMMARY, &t, failure);
        if (rc < 0)
            return rc;
        index_reader->counted_shards += rc == 0 && i == index_reader->counted_shards;
    }
    *samples = 0;
    for (uint32_t i = 0; index_reader->counted_shards == count && i < count; i++)
        *samples += index_reader->shards[i].kept;
    return index_reader->counted_shards == count ? 0 : SF_PENDING;
}

/* A cursor before the table's `nth` sample. */
static sf_table_cursor cursor_at(const table *t, uint64_t nth)
{
    const sf_index_reader *index_reader = t->index_reader;
    bool near = index_reader->latest.shard == t->shard && index_reader->latest.nth <= nth &&
                nth - index_reader->latest.nth <= nth % CHECKPOINT_SAMPLES;
    sf_table_cursor cursor =
        near ? index_reader->latest.cursor : t->checkpoints[nth / CHECKPOINT_SAMPLES];
    for (uint64_t left = near ? nth - index_reader->latest.nth : nth % CHECKPOINT_SAMPLES; left > 0;
         left--)
        next_sample(t, &cursor);
    return cursor;
}

/* Whether the table's `nth` sample starts where the one before it ends. `cursor` is between them.
 */
static bool is_followed(const table *t, uint64_t nth, sf_table_cursor cursor)
{
    uint64_t end = cursor.end;
    return !entry_of(t)->decoded_bytes && nth < entry_of(t)->samples &&
           next_sample(t, &cursor).start == end;
}

static uint32_t shard_with(const sf_index_reader *index_reader, uint64_t id)
{
    return sf_last_up_to(&index_reader->shards->first_id, sizeof *index_reader->shards,
                         index_reader->index.count, id);
}

int sf_index_reader_sample(sf_index_reader *index_reader, uint64_t id, sf_sample_location *location,
                           sf_failure *failure)
{
    uint32_t shard = shard_with(index_reader, id);
    table *t;
    int rc = need_table(index_reader, shard, USE_PINNED, &t, failure);
    if (rc != 0)
        return rc;
    uint64_t nth = id - index_reader->shards[shard].first_id;
    index_reader->latest.cursor = cursor_at(t, nth);
    index_reader->latest.shard = shard;
    index_reader->latest.nth = nth + 1;
    sf_table_sample sample = next_sample(t, &index_reader->latest.cursor);
    *location = (sf_sample_location){shard,
                                     {sample.start, sample.end - sample.start},
                                     t->outcomes[sample.field_set] == KEPT,
                                     is_followed(t, nth + 1, index_reader->latest.cursor),
                                     NULL};
    return 0;
}

int sf_index_reader_head(sf_index_reader *index_reader, uint64_t *sample_bytes, sf_failure *failure)
{
    uint64_t count = sf_clamp(index_reader->index.entries[shard_with(index_reader, 0)].samples, 1,
                              SF_HEAD_SAMPLES);
    uint64_t bytes = 0;
    for (uint64_t id = 0; id < count; id++) {
        sf_sample_location location;
        int rc = sf_index_reader_sample(index_reader, id, &location, failure);
        if (rc != 0)
            return rc;
        bytes += location.range.bytes;
    }
    *sample_bytes = bytes / count;
    return 0;
}

/* The last checkpoint whose earlier samples all start before `offset`, as a number of samples. */
static uint64_t checkpoint_before(const table *t, uint64_t offset)
{
    uint64_t low = 0;
    for (uint64_t high = (entry_of(t)->samples + CHECKPOINT_SAMPLES - 1) / CHECKPOINT_SAMPLES;
         high > low + 1;) {
        uint64_t middle = low + (high - low) / 2;
        *(t->checkpoints[middle].start < offset ? &low : &high) = middle;
    }
    return low * CHECKPOINT_SAMPLES;
}

int sf_index_reader_find_id(sf_index_reader *index_reader, uint32_t shard, uint64_t offset,
                            uint64_t *id, sf_failure *failure)
{
    table *t;
    int rc = need_table(index_reader, shard, USE_ONCE, &t, failure);
    if (rc != 0)
        return rc;
    uint64_t nth = checkpoint_before(t, offset);
    for (sf_table_cursor cursor = t->checkpoints[nth / CHECKPOINT_SAMPLES];
         nth < entry_of(t)->samples; nth++) {
        if (next_sample(t, &cursor).start == offset) {
            *id = index_reader->shards[shard].first_id + nth;
            return 0;
        }
    }
    fail_damaged(t);
    return repeat_failure(index_reader, failure);
}

/* Go through samples [nth, end) as a scan would. */
static int list_window(const table *t, uint64_t nth, uint64_t end, const sf_scan_plan *plan,
                       sf_scan_result *result, uint64_t *origin, sf_failure *failure)
{
    size_t capacity = 0;
    uint8_t outcome = KEPT; /* of the sample before */
    uint64_t after_last = 0;
    uint64_t first_id = t->index_reader->shards[t->shard].first_id;
    uint64_t seen = 0;
    for (sf_table_cursor cursor = nth < end ? cursor_at(t, nth) : (sf_table_cursor){0}; nth < end;
         nth++) {
        sf_table_sample sample = next_sample(t, &cursor);
        if (sample.start < plan->start)
            continue;
        bool may_end = outcome != DAMAGED || plan->is_head || t->is_delimited;
        if (!plan->end && may_end && seen >= plan->min_samples &&
            sample.start - plan->start >= plan->min_bytes) {
            result->next_start = sample.start;
            result->next_frame = sf_frames_find(&t->frames, sample.start);
            result->piece_goes_on = true;
            break;
        }
        result->sample_bytes += sample.end - sample.start;
        result->largest_bytes = sf_max(result->largest_bytes, sample.end - sample.start);
        if (seen++ == 0)
            result->first_id = first_id + nth;
        outcome = t->outcomes[sample.field_set];
        if (plan->selected && !plan->selected[first_id + nth]) {
            result->unselected++;
            continue;
        }
        if (outcome != KEPT) {
            result->skipped++;
            continue;
        }
        if (origin) {
            if (!sf_vector_reserve(&result->spans, &capacity, (size_t)result->count + 1,
                                   sizeof(sf_span)))
                return sf_fail_memory(failure);
            *origin = result->count ? *origin : sample.start;
            if ((sample.end - *origin) / t->unit_bytes > UINT32_MAX)
                return sf_fail(failure, SF_CAUSE_DATA, "%s: " SF_LONG_WINDOW_TEXT,
                               sf_url_redact(t->index_reader->index.shards[t->shard].location).text,
                               plan->start);
            result->spans[result->count] =
                (sf_span){(uint32_t)((sample.start - *origin) / t->unit_bytes),
                          (uint32_t)((sample.end - *origin) / t->unit_bytes), 0};
        }
        result->count++;
        after_last = nth + 1;
    }
    if (origin && after_last > 0 && after_last < entry_of(t)->samples)
        result->is_followed = is_followed(t, after_last, cursor_at(t, after_last));
    return 0;
}

int sf_index_reader_window(sf_index_reader *index_reader, const sf_order *order,
                           const sf_piece *piece, const sf_scan_plan *plan, sf_scan_result *result,
                           uint64_t *origin, sf_failure *failure)
{
    const shard_record *record = &index_reader->shards[piece->shard];
    bool needs_only_count = plan->end && !origin && index_reader->keeps_all;
    *result = (sf_scan_result){.unit_bytes = unit_bytes_of(index_reader, piece->shard),
                               .next_start = plan->shard_bytes,
                               .starts_damaged =
                                   plan->start == 0 && !plan->selected &&
                                   index_reader->index.entries[piece->shard].starts_damaged};
    if (plan->end)
        index_reader->order = order;
    table *t = NULL;
    if (!needs_only_count || !record->first_samples) {
        int rc = need_table(index_reader, piece->shard, needs_only_count ? USE_SUMMARY : USE_ONCE,
                            &t, failure);
        if (rc != 0)
            return rc;
        if (plan->end && !record->first_samples) /* the table came before the order was known */
            check_table(t);
    }
    if (index_reader->failure.cause || (plan->end && !record->first_samples))
        return repeat_failure(index_reader, failure);
    uint64_t first =
        plan->end ? record->first_samples[piece->nth] : checkpoint_before(t, plan->start);
    uint64_t end = plan->end ? record->first_samples[piece->nth + 1] : entry_of(t)->samples;
    if (needs_only_count) {
        result->first_id = record->first_id + first;
        for (uint64_t nth = first; plan->selected && nth < end; nth++)
            result->unselected += !plan->selected[record->first_id + nth];
        result->count = (uint32_t)(end - first) - result->unselected;
    } else if (list_window(t, first, end, plan, result, origin, failure) < 0) {
        free(result->spans);
        return failure->cause;
    }
    return 0;
}
