#include "runtime/tokens/packer.h"

#include "io/base/vector.h"
#include "sampler/tokens/fit.h"

#define MAX_TASK_BYTES (8 * SF_MIB)

enum {
    MIN_STEPS_AHEAD = 3 /* so that the server can load their windows in time */
};

static const sf_stream_spec *stream_of(const sf_packer *packer)
{
    return &packer->client->open.stream;
}

void sf_packer_close(sf_packer *packer)
{
    for (uint32_t i = 0; packer->lanes && i < packer->lane_count; i++)
        sf_lane_tokens_clear(&packer->lanes[i].tokens);
    sf_token_weave_close(&packer->weave);
    sf_schedule_close(&packer->schedule);
    free(packer->packing.scratch);
    free(packer->sources);
    free(packer->lanes);
    free(packer->lane_by_name);
    free(packer->point);
    free(packer->steps);
    free(packer->picks);
    free(packer->reads);
    *packer = (sf_packer){
        .client = packer->client,
        .packing = {.keeps_whole = packer->packing.keeps_whole, .eos = packer->packing.eos},
        .ahead_tokens = packer->ahead_tokens,
        .task_tokens = packer->task_tokens};
}

/* The server lists each source's lanes by turn, and the weave takes them by number. */
static void number_lanes(sf_packer *packer, const sf_lane_cursor *described, uint32_t *counts,
                         uint64_t *weights)
{
    const sf_stream_spec *stream = stream_of(packer);
    for (uint32_t source = 0, first = 0; source < stream->weights.sources;
         first += counts[source++]) {
        const sf_mix_source_spec *spec = &stream->sources[source];
        uint32_t first_name = spec->first_cursor / 2;
        while (first + counts[source] < packer->lane_count &&
               described[first + counts[source]].turn - first_name < spec->lanes)
            counts[source]++;
        packer->sources[source] =
            (sf_token_source){described[first].nth, described[first].offset, 256, 1024, 1};
        for (uint32_t turn = 0; turn < counts[source]; turn++) {
            uint32_t lane = first + sf_lane_reverse(turn, counts[source]);
            packer->lanes[lane] =
                (sf_token_lane){.source = &packer->sources[source], .name = first_name + turn};
            packer->lane_by_name[first_name + turn] = lane;
            weights[lane] = described[first + turn].before;
        }
    }
}

static bool open_lanes(sf_packer *packer, const sf_borrowed *answer)
{
    const sf_stream_spec *stream = stream_of(packer);
    sf_slot *slot = sf_borrowed_slot(answer);
    packer->lane_count = slot->cursor_count;
    packer->packing.length = stream->order.token_length;
    packer->packing.scratch = calloc(
        packer->packing.keeps_whole ? sf_fit_words(packer->packing.length) : 1, sizeof(uint64_t));
    packer->sources = calloc(stream->weights.sources, sizeof *packer->sources);
    packer->lanes = calloc(packer->lane_count, sizeof *packer->lanes);
    packer->lane_by_name = calloc(stream->resume_order.lanes / 2, sizeof *packer->lane_by_name);
    packer->reads = calloc(packer->lane_count, sizeof *packer->reads);
    packer->point = malloc(sf_resume_point_bytes(&stream->resume_order));
    uint64_t *weights = calloc(packer->lane_count, sizeof *weights);
    uint32_t counts[SF_MAX_SOURCES] = {0};
    bool is_open = packer->packing.scratch && packer->sources && packer->lanes &&
                   packer->lane_by_name && packer->reads && packer->point && weights &&
                   sf_schedule_open(&packer->schedule, &stream->weights);
    if (is_open) {
        number_lanes(packer, sf_slot_cursors(&answer->connection->ring, slot), counts, weights);
        is_open = sf_token_weave_open(&packer->weave, &packer->client->open.feed.split,
                                      &packer->schedule, counts, weights);
    }
    free(weights);
    if (!is_open)
        sf_packer_close(packer);
    return is_open;
}

/* Ask for `count` reads, unless a question is open already, and wait for the answer. */
static int ask(sf_packer *packer, uint32_t count, uint32_t timeout_ms, sf_borrowed *answer,
               sf_failure *failure)
{
    int rc = packer->is_asking ? 0 : sf_client_ask(packer->client, packer->reads, count, failure);
    if (rc == 0)
        rc = sf_client_claim(packer->client, timeout_ms, answer, failure);
    packer->is_asking = rc == SF_CLIENT_TIMEOUT;
    return rc;
}

static int describe_lanes(sf_packer *packer, uint32_t timeout_ms, sf_failure *failure)
{
    sf_borrowed answer;
    int rc = ask(packer, 0, timeout_ms, &answer, failure);
    if (rc != 0)
        return rc;
    bool is_open = open_lanes(packer, &answer);
    sf_borrowed_release(&answer);
    return is_open ? 0 : sf_fail_memory(failure);
}

static bool plan_step(sf_packer *packer)
{
    sf_token_weave *weave = &packer->weave;
    uint64_t epoch_size = stream_of(packer)->order.epoch_size;
    uint64_t left = (packer->planned_epoch + 1) * epoch_size - weave->position;
    uint64_t sequences = sf_min(left, (uint64_t)weave->split.batch_size * weave->split.world_size);
    if (!sf_vector_reserve(&packer->steps, &packer->step_capacity, packer->step_count + 1,
                           sizeof *packer->steps) ||
        !sf_vector_reserve(&packer->picks, &packer->pick_capacity,
                           packer->pick_count + weave->split.batch_size, sizeof *packer->picks))
        return false;
    uint32_t rows = sf_token_weave_step(weave, sequences);
    left -= sequences;
    bool is_last = left < sf_split_min_samples(&weave->split);
    packer->steps[packer->step_count++] =
        (sf_token_step){rows, weave->pick_count, epoch_size - left, is_last};
    memcpy(packer->picks + packer->pick_count, weave->picks,
           weave->pick_count * sizeof *weave->picks);
    packer->pick_count += weave->pick_count;
    if (is_last)
        sf_token_weave_step(weave, left); /* This passes over a dropped tail. */
    packer->planned_epoch += is_last;
    return true;
}

static int plan_ahead(sf_packer *packer, sf_failure *failure)
{
    uint64_t step_tokens = (uint64_t)packer->weave.split.batch_size * packer->packing.length;
    while (packer->step_count < MIN_STEPS_AHEAD ||
           packer->step_count * step_tokens < packer->ahead_tokens) {
        if (!plan_step(packer))
            return sf_fail_memory(failure);
    }
    return 0;
}

int sf_packer_go(sf_packer *packer, uint32_t timeout_ms, sf_failure *failure)
{
    const sf_stream_spec *stream = stream_of(packer);
    const sf_resume_point *point = packer->client->point;
    int rc = packer->lanes ? 0 : describe_lanes(packer, timeout_ms, failure);
    if (rc != 0)
        return rc;
    memcpy(packer->point, point, sf_resume_point_bytes(&stream->resume_order));
    for (sf_token_lane *lane = packer->lanes; lane < packer->lanes + packer->lane_count; lane++) {
        sf_lane_tokens_clear(&lane->tokens);
        *lane = (sf_token_lane){.source = lane->source, .name = lane->name};
    }
    packer->is_asking = false;
    packer->step_count = packer->pick_count = packer->filled_picks = 0;
    packer->planned_epoch = point->epoch;
    sf_token_weave_seek(&packer->weave, point->epoch * stream->order.epoch_size + point->position);
    return plan_ahead(packer, failure);
}

/* The lane of a pick, moved on towards that sequence as far as its tokens allow. The pick must be
 * the lane's first that is not filled. */
static sf_token_lane *approach(sf_packer *packer, const sf_sequence_pick *pick)
{
    sf_token_lane *lane = &packer->lanes[pick->lane];
    const sf_lane_cursor *cursors = packer->point->cursors + 2 * (size_t)lane->name;
    if (!lane->is_placed && cursors->before <= pick->index)
        lane->to_read = lane->to_supply = sf_lane_tokens_load(&lane->tokens, cursors);
    lane->is_placed = true;
    while (lane->tokens.sequences < pick->index &&
           sf_lane_tokens_cut(&lane->tokens, &packer->packing, (sf_sequence_row){0})) {
    }
    return lane;
}

/* Approach all lanes of the planned steps, and note what is wanted of them. Returns the sequences
 * that they have yet to pass over. */
static uint64_t survey(sf_packer *packer)
{
    uint64_t backlog = 0;
    packer->visit++;
    for (const sf_sequence_pick *pick = packer->picks + packer->filled_picks;
         pick < packer->picks + packer->pick_count; pick++) {
        sf_token_lane *lane = &packer->lanes[pick->lane];
        if (lane->visit != packer->visit)
            backlog += pick->index - approach(packer, pick)->tokens.sequences;
        lane->visit = packer->visit;
        lane->wanted = pick->index + 1;
    }
    return backlog;
}

uint64_t sf_packer_backlog(sf_packer *packer)
{
    return survey(packer) * packer->packing.length;
}

static double tokens_a_byte(const sf_token_source *source)
{
    return (double)source->seen_tokens / (double)source->seen_bytes;
}

/* About how many tokens a lane lacks, beyond those of the documents that are borrowed. */
static double shortage_of(const sf_packer *packer, const sf_token_lane *lane)
{
    const sf_token_source *source = lane->source;
    double length = packer->packing.length;
    double looked_at =
        packer->packing.keeps_whole
            ? SF_FIT_DOCUMENTS * (double)source->seen_tokens / (double)source->seen_documents
            : 0;
    double shortage = (double)(lane->wanted - lane->tokens.sequences) * length + looked_at -
                      lane->tokens.filled - (double)lane->tokens.tokens -
                      (double)lane->borrowed_bytes * tokens_a_byte(source);
    double least = 1 + looked_at / 4;
    return lane->is_blocked && lane->borrowed_bytes == 0 && shortage < least ? least : shortage;
}

static uint32_t choose_reads(sf_packer *packer)
{
    survey(packer);
    packer->visit++;
    uint32_t count = 0;
    double tokens_left = (double)packer->task_tokens;
    uint64_t bytes_left = MAX_TASK_BYTES;
    for (const sf_sequence_pick *pick = packer->picks + packer->filled_picks;
         pick < packer->picks + packer->pick_count; pick++) {
        sf_token_lane *lane = &packer->lanes[pick->lane];
        if (lane->visit == packer->visit)
            continue;
        lane->visit = packer->visit;
        double tokens = shortage_of(packer, lane);
        tokens = tokens < tokens_left ? tokens : tokens_left;
        double estimate = tokens >= 1 ? tokens / tokens_a_byte(lane->source) + 1 : 0;
        uint64_t bytes = estimate < (double)bytes_left ? (uint64_t)estimate : bytes_left;
        if (bytes == 0 && lane->is_known_to_server)
            continue;
        lane->is_known_to_server = true;
        packer->reads[count++] = (sf_lane_read){lane->name, (uint32_t)bytes, lane->to_read};
        tokens_left -= bytes > 0 ? tokens : 0;
        bytes_left -= bytes;
    }
    return count;
}

int sf_packer_borrow(sf_packer *packer, uint32_t timeout_ms, sf_borrowed *batch,
                     sf_failure *failure)
{
    uint32_t count = packer->is_asking ? 0 : choose_reads(packer);
    if (count == 0 && !packer->is_asking)
        return SF_CLIENT_END;
    int rc = ask(packer, count, timeout_ms, batch, failure);
    if (rc != 0)
        return rc;
    sf_slot *slot = sf_borrowed_slot(batch);
    const sf_lane_read *answers = (void *)sf_slot_cursors(&batch->connection->ring, slot);
    const sf_descriptor *document = batch->descriptors;
    for (const sf_lane_read *answer = answers; answer < answers + slot->cursor_count; answer++) {
        sf_token_lane *lane = &packer->lanes[packer->lane_by_name[answer->lane]];
        lane->to_read = answer->place;
        for (uint32_t i = 0; i < answer->amount; i++)
            lane->borrowed_bytes += document++->bytes;
    }
    packer->skipped += slot->skipped;
    return 0;
}

static sf_sequence_row row_of(const sf_packer *packer, sf_sequence_row first, size_t row)
{
    size_t at = row * packer->packing.length;
    return (sf_sequence_row){first.ids + at, first.labels + at, first.positions + at};
}

static void finish_step(sf_packer *packer)
{
    const sf_token_step step = *packer->steps;
    const sf_order_settings *order = &stream_of(packer)->resume_order;
    sf_resume_point *point = packer->point;
    point->position = step.end_position;
    if (step.is_last) {
        sf_resume_point_move(point, order, point->epoch + 1, 0);
        sf_resume_point_mark_epoch_start(point, order);
    }
    /* The client tells by its own point whether shards may still change. */
    packer->client->point->epoch = point->epoch;
    packer->client->point->position = point->position;
    memmove(packer->steps, packer->steps + 1, --packer->step_count * sizeof step);
    packer->pick_count -= step.picks;
    memmove(packer->picks, packer->picks + step.picks, packer->pick_count * sizeof *packer->picks);
    packer->filled_picks = 0;
}

int sf_packer_fill(sf_packer *packer, sf_sequence_row out, sf_failure *failure)
{
    const sf_token_step *step = packer->steps;
    for (; packer->filled_picks < step->picks; packer->filled_picks++) {
        const sf_sequence_pick *pick = &packer->picks[packer->filled_picks];
        sf_token_lane *lane = approach(packer, pick);
        lane->is_blocked =
            lane->tokens.sequences < pick->index ||
            !sf_lane_tokens_cut(&lane->tokens, &packer->packing, row_of(packer, out, pick->row));
        if (lane->is_blocked)
            return 0;
        sf_lane_cursor *cursors = packer->point->cursors + 2 * (size_t)lane->name;
        cursors[0].turn = 2 * (uint64_t)lane->name;
        cursors[1].turn = cursors[0].turn + 1;
        sf_lane_tokens_save(&lane->tokens, cursors);
    }
    for (size_t row = step->picks; row < step->rows; row++)
        sf_sequence_pad(&packer->packing, row_of(packer, out, row), 0);
    finish_step(packer);
    return plan_ahead(packer, failure) < 0 ? failure->cause : 1;
}
