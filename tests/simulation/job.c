#include "tests/simulation/job.h"

#include "runtime/ipc/resume_point.h"
#include "runtime/server/pump.h"
#include "runtime/server/stream/consumer.h"
#include "sampler/permutation.h"
#include "tests/c/scarcity.h"
#include "tests/simulation/network.h"
#include "tests/simulation/origin.h"
#include "tests/simulation/world.h"

enum {
    CLIENTS = MAX_TRAINERS + 1,
    FREEZE_MS = 100000,
};

typedef struct {
    sf_pool *pool;
    sf_link streams;
    uint64_t frozen_until_ms;
    bool is_doomed;
} machine;

typedef struct {
    sf_timer step_timer,
        doorbell_timer; /* for the client's next step, and for the server to wake */
    uint32_t rank;
    machine *at;
    bool is_waiting;
    bool is_running, is_at_barrier;
    uint64_t batches, hash;
    sf_open_request open;
    sf_resume_point *resume_point;
    sf_stream *stream;
    sf_consumer *consumer;
    sf_ring served, ring; /* the server's end, and the client's */
    uint64_t claimed;
} trainer;

static struct {
    const job_settings *settings;
    job_result result;
    machine machines[MAX_TRAINERS];
    trainer ranks[CLIENTS];
    trainer *faulty, *end; /* the faulty client follows the trainers, and is the last */
    uint32_t running;
} job;

static bool happens(uint64_t odds)
{
    return odds && world_below(odds) == 0;
}

static void on_doorbell(int fd)
{
    for (trainer *each = job.ranks; each < job.end; each++) {
        if (each->ring.control && fd == each->ring.doorbell_fd &&
            !sf_timer_running(&each->doorbell_timer))
            world_after(&each->doorbell_timer, world_below(2));
        if (each->ring.control && fd == each->served.doorbell_fd && each->is_waiting) {
            each->is_waiting = false;
            world_after(&each->step_timer, world_below(2));
        }
    }
}

static void wake_server(sf_timer *timer)
{
    sf_stream_wake(SF_CONTAINER(timer, trainer, doorbell_timer)->stream, 0);
}

static void disconnect(trainer *self)
{
    sf_timer_stop(&self->doorbell_timer);
    sf_consumer_close(self->consumer);
    sf_ring_close(&self->served);
    sf_ring_close(&self->ring);
    sf_stream_release(self->stream);
    self->consumer = NULL;
    self->stream = NULL;
    self->claimed = 0;
    self->is_waiting = false;
}

static bool start(trainer *self)
{
    uint32_t lanes = self->open.stream.resume_order.lanes;
    sf_start *message = malloc(sizeof *message + lanes * sizeof(sf_lane_cursor));
    if (!message)
        return false;
    *message = (sf_start){1, self->resume_point->epoch, self->resume_point->position, 0};
    for (uint32_t turn = 0; turn < lanes; turn++) {
        if (self->resume_point->cursors[turn].before > 0)
            ((sf_lane_cursor *)(void *)(message + 1))[message->cursor_count++] =
                self->resume_point->cursors[turn];
    }
    sf_consumer_start(self->consumer, message);
    return true;
}

static void pump(sf_stream *stream)
{
    for (uint32_t i = 0; job.settings->max_span_bytes && i < stream->source_count; i++)
        stream->sources[i].counts.store.max_span_bytes = job.settings->max_span_bytes;
    sf_pump(stream);
}

static bool connect_to_server(trainer *self)
{
    uint32_t batch_size = self->open.feed.split.batch_size;
    uint32_t lanes = self->open.stream.resume_order.lanes;
    sf_failure failure;
    int fds[SF_RING_FDS];
    machine *at = self->at;
    if (!sf_list_empty(&at->streams)) {
        self->stream = SF_CONTAINER(at->streams.next, sf_stream, link);
        self->stream->holders++;
    } else if (sf_stream_open(&self->open, &world.reactor, at->pool, pump, &self->stream,
                              &failure) == 0) {
        sf_list_append(&at->streams, &self->stream->link);
        if (job.settings->machines > 1)
            self->stream->channel = network_open_channel(&at->frozen_until_ms);
        if (job.settings->request_cost_scale > 0)
            self->stream->ownership.request_cost_bytes *= job.settings->request_cost_scale;
    } else {
        return false;
    }
    require(sf_ring_create(&self->served, batch_size, lanes, fds, &failure) == 0, failure.text);
    require(sf_ring_attach(&self->ring, batch_size, lanes, fds, &failure) == 0, failure.text);
    self->consumer = sf_consumer_open(self->stream, &self->open.feed, &self->served);
    return self->consumer && start(self);
}

static void kill_server(machine *at)
{
    for (trainer *each = job.ranks; each < job.end; each++) {
        if (each->at != at)
            continue;
        if (each->is_waiting)
            world_after(&each->step_timer, world_below(50));
        disconnect(each);
    }
    for (sf_link *link; (link = sf_list_pop(&at->streams));)
        sf_stream_close(SF_CONTAINER(link, sf_stream, link));
    sf_pool_close(at->pool);
    at->pool = NULL;
    origin_forget_pauses();
}

static void check_bytes(const trainer *self, uint64_t sequence)
{
    sf_slot *slot = sf_ring_slot(&self->ring, sequence);
    const corpus *data = job.settings->data;
    const sf_arena *arena = self->stream->window_cache.arena;
    require(sf_arena_resident_bytes(arena) <= job.settings->memory_bytes, "above memory");
    for (uint32_t i = 0; i < slot->count; i++) {
        const sf_descriptor *sample = &sf_slot_descriptors(slot)[i];
        const uint8_t *tar =
            data->shards[data->listed[sample->shard % data->listed_count]].tar.data;
        require(memcmp(sf_arena_at(arena, sample->arena_offset), tar + sample->shard_offset,
                       sample->bytes) == 0,
                "wrong bytes");
    }
}

static void take(trainer *self, sf_slot *slot)
{
    uint64_t *hash = &self->hash;
    job.result.timeouts = sf_max(job.result.timeouts, self->stream->peers.counters.timeouts);
    self->batches++;
    world.batch_ms = world.now_ms;
    check_bytes(self, self->claimed++);
    for (uint32_t i = 0; i < slot->count; i++) {
        const sf_descriptor *sample = &sf_slot_descriptors(slot)[i];
        const uint64_t facts[] = {
            self->resume_point->epoch, sample->position, sample->pad, sample->shard, sample->bytes,
            sample->shard_offset};
        for (size_t n = 0; n < SF_COUNT(facts); n++)
            *hash = sf_key_fold(*hash, facts[n]);
        job.result.samples += !sample->pad;
    }
    sf_resume_point_advance(self->resume_point, &self->open.stream.resume_order, slot,
                            sf_slot_cursors(&self->ring, slot));
}

static void inject_events(trainer *self)
{
    const job_settings *settings = job.settings;
    if (happens(settings->index_odds) && !sf_ring_has_announced(&self->served, SF_ANNOUNCE_COUNT)) {
        self->consumer->count_asked = true;
        sf_stream_wake(self->stream, 0);
    }
    if (happens(settings->freeze_odds))
        self->at->frozen_until_ms = world.now_ms + FREEZE_MS;
    if (happens(settings->server_death_odds))
        kill_server(self->at);
    else if (happens(settings->rank_death_odds))
        disconnect(self);
}

static void start_again(trainer *self, const char *why)
{
    require(scarcity_has_struck() && strstr(why, "memory"), why);
    disconnect(self);
    world_after(&self->step_timer, 1);
}

/* Let the trainers that wait for the others try again. */
static void open_barrier(void)
{
    for (trainer *each = job.ranks; each < job.faulty; each++) {
        if (each->is_at_barrier)
            world_after(&each->step_timer, 0);
        each->is_at_barrier = false;
    }
}

static uint64_t fewest_batches(void)
{
    uint64_t fewest = UINT64_MAX;
    for (const trainer *each = job.ranks; each < job.faulty; each++)
        fewest = each->is_running ? sf_min(fewest, each->batches) : fewest;
    return fewest;
}

static void finish(trainer *self, bool is_dead)
{
    uint64_t *hash = &job.result.hashes[self->rank];
    require(is_dead || !*hash || *hash == self->hash, "twins got different streams");
    *hash = is_dead ? *hash : self->hash;
    job.result.dead_ranks |= (uint64_t)is_dead << self->rank;
    if (is_dead)
        kill_server(self->at);
    disconnect(self);
    self->is_running = false;
    job.running--;
    open_barrier();
}

static void step(sf_timer *timer)
{
    trainer *self = SF_CONTAINER(timer, trainer, step_timer);
    const job_settings *settings = job.settings;
    sf_failure failure;
    machine *at = self->at;
    bool is_dead = at->is_doomed && self->batches == settings->batches_to_live;
    if (is_dead || self->resume_point->epoch == settings->epochs) {
        finish(self, is_dead);
        return;
    }
    if (world.now_ms < at->frozen_until_ms) {
        world_after(timer, at->frozen_until_ms - world.now_ms);
        return;
    }
    self->is_at_barrier = settings->is_synchronous && self->batches > fewest_batches();
    if (self->is_at_barrier)
        return;
    if ((!at->pool &&
         sf_pool_open(&world.reactor, 1, (sf_io_thread_count){0}, &at->pool, &failure) < 0) ||
        (!self->consumer && !connect_to_server(self))) {
        start_again(self, "no memory to connect");
        return;
    }
    while (self->claimed - self->ring.released >= settings->held_batches) {
        check_bytes(self, self->ring.released);
        sf_ring_release(&self->ring, self->ring.released + 1);
    }
    self->is_waiting = !sf_ring_await(&self->ring, self->claimed);
    sf_slot *slot = sf_ring_slot(&self->ring, self->claimed);
    if (self->is_waiting)
        return;
    if (slot->failed) {
        start_again(self, sf_slot_failure(slot)->text);
        return;
    }
    take(self, slot);
    if (settings->is_synchronous && self->batches == fewest_batches())
        open_barrier();
    inject_events(self);
    world_after(timer, world_below(happens(settings->pause_odds)
                                       ? 90000
                                       : settings->max_step_ms[self->rank % MAX_RANKS]));
}

static uint64_t any_number(void)
{
    return world_below(ONE_OF(&world.random, 2, 70, 1000, UINT64_MAX));
}

static void start_anywhere(trainer *self)
{
    sf_failure failure;
    struct {
        sf_start start;
        sf_lane_cursor cursors[2];
    } message = {{any_number(), any_number(), any_number(), 2}, {{0}}};
    for (size_t i = 0; i < 2; i++)
        message.cursors[i] = (sf_lane_cursor){any_number(),
                                              any_number(),
                                              512 * any_number(),
                                              any_number(),
                                              {any_number(), any_number(), any_number()}};
    /* A session makes the same check. Late epochs of endless lanes would take too long to reach. */
    if (sf_resume_point_check(&self->open.stream.resume_order, message.start.epoch,
                              message.start.position, &failure) == 0 &&
        (!self->open.stream.order.epoch_size || message.start.epoch < 3))
        sf_consumer_start(self->consumer, exact_copy(&message, sizeof message));
}

static void misbehave(sf_timer *timer)
{
    trainer *self = SF_CONTAINER(timer, trainer, step_timer);
    world_after(timer, world_below(5000));
    if (!self->at->pool || (!self->consumer && !connect_to_server(self)))
        return;
    uint64_t *words = (void *)self->ring.mapping.data;
    for (int i = 0; i < 200; i++)
        words[world_below(i % 8 ? self->ring.mapping.bytes / 8 : 16)] = any_number();
    if (happens(3))
        start_anywhere(self);
    sf_ring_doorbell(&self->ring);
}

static bool make_trainer(trainer *self, uint32_t number, bool is_search)
{
    static const sf_hint hints[2 * MAX_LISTED_SHARDS];
    static const char *locations[2 * MAX_LISTED_SHARDS];
    const job_settings *settings = job.settings;
    const sf_order_settings *order = &settings->order;
    uint32_t world_size = settings->split.world_size;
    uint32_t machines = (uint32_t)sf_max(settings->machines, 1);
    uint32_t shards = settings->data->listed_count;
    uint32_t sources = 1 + settings->is_mix;
    for (uint32_t i = 0; i < sources * shards; i++)
        locations[i] = origin_locations()[i % shards];
    const sf_dataset_spec dataset = {
        .access = {.stall_timeout_ms = settings->stall_timeout_ms, .retry_timeout_ms = 3600000},
        .index = (const char *[]){ORIGIN_INDEX_URL},
        .index_count = settings->has_index,
        .shards = shards};
    const sf_stream_spec stream = {
        .order = *order,
        .memory_bytes = settings->memory_bytes,
        .skips_damage = settings->data->is_damaged,
        .locations = locations,
        .hints = hints,
        .shards = sources * shards,
        .datasets = (sf_dataset_spec[]){dataset, dataset},
        .dataset_count = sources,
        .sources =
            (sf_mix_source_spec[]){{.lanes = order->lanes, .seed = order->seed},
                                   {.dataset = 1, .lanes = order->lanes, .seed = ~order->seed}},
        .weights = {sources, 1, &(uint64_t){0}, (uint64_t[]){1, 2}},
    };
    sf_feed_spec feed = {.split = settings->split,
                         .end_epoch = settings->epochs,
                         .local_ranks = world_size / machines,
                         .machines = machines,
                         .max_requests = settings->max_requests,
                         .held_batches = settings->held_batches,
                         .is_search = is_search,
                         .was_served = true};
    sf_failure failure;
    feed.split.rank = number % world_size;
    sf_open_request_free(&self->open);
    *self = (trainer){.step_timer.fire = step,
                      .doorbell_timer.fire = wake_server,
                      .rank = feed.split.rank,
                      .at = &job.machines[number * machines / world_size]};
    if (sf_open_request_encode(&self->open, &feed, &stream, &failure) < 0) {
        require(scarcity_has_struck(), failure.text);
        return false;
    }
    self->resume_point = calloc(1, sf_resume_point_bytes(&self->open.stream.resume_order));
    if (self->resume_point)
        sf_resume_point_move(self->resume_point, &self->open.stream.resume_order, 0,
                             settings->first_position);
    return self->resume_point != NULL;
}

static void start_trainers(void)
{
    const job_settings *settings = job.settings;
    for (size_t i = 0; i < MAX_TRAINERS; i++) {
        sf_list_init(&job.machines[i].streams);
        job.machines[i].is_doomed = settings->doomed_machines >> i & 1;
        if (settings->max_start_ms)
            job.machines[i].frozen_until_ms = world.now_ms + world_below(settings->max_start_ms);
    }
    job.faulty = &job.ranks[settings->split.world_size << settings->has_twins];
    job.end = job.faulty + 1;
    for (trainer *each = job.ranks; each < job.faulty; each++, job.running++) {
        while (!make_trainer(each, job.running, false))
            require(scarcity_has_struck(), "the settings are refused");
        each->is_running = true;
        world_after(&each->step_timer, world_below(settings->max_step_ms[each->rank % MAX_RANKS]));
    }
    if (settings->has_faulty_client && make_trainer(job.faulty, 0, world_below(2))) {
        job.faulty->step_timer.fire = misbehave;
        world_after(&job.faulty->step_timer, world_below(10));
    }
}

job_result job_run(const job_settings *settings)
{
    memset(&job, 0, sizeof job);
    job.settings = settings;
    world.on_doorbell = on_doorbell;
    uint64_t began_ms = world.now_ms;
    start_trainers();
    while (job.running > 0)
        world_turn();
    sf_timer_stop(&job.faulty->step_timer);
    job.result.took_ms = world.now_ms - began_ms;
    for (size_t i = 0; i < MAX_TRAINERS; i++)
        kill_server(&job.machines[i]);
    require(sf_list_empty(&world.reactor.timers), "a timer was left running");
    for (trainer *each = job.ranks; each < job.end; each++) {
        sf_open_request_free(&each->open);
        free(each->resume_point);
    }
    return job.result;
}

void job_require_same(const job_result *got, const job_result *expected)
{
    for (size_t rank = 0; rank < MAX_TRAINERS; rank++)
        require(got->dead_ranks >> rank & 1 || got->hashes[rank] == expected->hashes[rank],
                "another stream");
}
