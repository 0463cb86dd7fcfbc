/* Stands in for the clock, the reactor's backend, threads and the rings' doorbells, so that a run
 * depends only on its seed and takes no real time. The linker's --wrap puts these in place of the
 * real functions. */
#ifndef SF_TESTS_SIMULATION_WORLD_H
#define SF_TESTS_SIMULATION_WORLD_H

#include "io/reactor/backend.h"
#include "io/reactor/reactor.h"
#include "tests/c/support.h"

typedef struct {
    uint64_t seed, now_ms;
    uint64_t batch_ms; /* when a rank last got a batch */
    rng random;
    sf_reactor reactor;
    void (*on_doorbell)(int fd); /* called with the descriptor that was written to */
} world_state;

extern world_state world;

void world_begin(uint64_t seed);
/** Run the reactor once. Fails the test on a deadlock or a livelock. */
void world_turn(void);

static inline uint64_t world_below(uint64_t limit)
{
    return rng_below(&world.random, limit);
}

static inline void world_after(sf_timer *timer, uint64_t delay_ms)
{
    sf_timer_start(&world.reactor, timer, world.now_ms + delay_ms);
}

#define require(condition, what) \
    expect(condition, "seed %" PRIu64 ", at %" PRIu64 " ms: %s", world.seed, world.now_ms, what)

#define ONE_OF(random, ...) \
    ((const uint64_t[]){    \
        __VA_ARGS__})[rng_below(random, SF_COUNT(((const uint64_t[]){__VA_ARGS__})))]

#endif
