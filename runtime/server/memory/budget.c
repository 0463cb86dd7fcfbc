#include "runtime/server/memory/budget.h"

#include "runtime/ipc/process_limits.h"

#include <sys/resource.h>

enum {
    READY_BATCHES = 2,
    LONG_WAIT_MS = 200,
    BUSY_PERCENT = 35, /* of all cores, which the server shares with the trainers */
    MACHINE_SHARE = 3,
    ADDRESS_SHARE = 3, /* the rest is for the model, and for further loaders */
    /* Spare address space ensures that a window finds a gap between borrowed pages. */
    MIN_SPACE_PER_BUDGET = 2,
    MAX_SPACE_PER_BUDGET = 4,
};
#define MIN_AUTOMATIC_BYTES (256 * SF_MIB)

/* The sum of the limits of this server's streams. Only the reactor's thread touches it. */
static uint64_t granted_bytes;

/* The largest memfd that the server can make, and that both it and the client can map. */
static uint64_t mappable_bytes(uint64_t client_address_bytes)
{
    uint64_t bytes = client_address_bytes ? client_address_bytes : UINT64_MAX;
    uint64_t limit = sf_process_limit(RLIMIT_AS);
    /* A client maps an arena at its first batch, so its free space does not yet reflect its other
     * loaders. The share that is free in the server does. */
    if (limit != UINT64_MAX)
        bytes = (uint64_t)((double)sf_min(bytes, limit) / (double)limit *
                           (double)sf_process_free_address_bytes());
    return sf_min(bytes / ADDRESS_SHARE, sf_process_limit(RLIMIT_FSIZE));
}

void sf_budget_init(sf_budget *budget, uint64_t memory_bytes, uint64_t client_address_bytes)
{
    uint64_t machine = sf_process_memory_bytes();
    uint64_t mappable = mappable_bytes(client_address_bytes);
    uint64_t max_bytes = memory_bytes
                             ? memory_bytes
                             : sf_min(machine / MACHINE_SHARE, mappable / MIN_SPACE_PER_BUDGET);
    /* Sample tables are on the heap, and take up to 2% of the arena's size. Those of the first GiB
     * fit in the server's own 64 MiB, and the rest come out of the budget. */
    max_bytes -= max_bytes > SF_GIB ? (max_bytes - SF_GIB) / 48 : 0;
    *budget = (sf_budget){
        .automatic = !memory_bytes,
        .reach = memory_bytes ? SF_REACH_FAR : SF_REACH_NEAR,
        .max_bytes = max_bytes,
        .space_bytes =
            sf_clamp(mappable, MIN_SPACE_PER_BUDGET * max_bytes, MAX_SPACE_PER_BUDGET * max_bytes),
        .machine_bytes = machine,
        .cpus = sf_process_cpus(),
    };
}

void sf_budget_close(sf_budget *budget)
{
    granted_bytes -= budget->limit_bytes;
    budget->limit_bytes = 0;
}

/* Automatic budgets grow until all streams together have half of the memory. A stream that comes
 * later than that still gets a sixteenth. A budget never shrinks, since its pages are warm. */
static void grow_limit(sf_budget *budget, uint64_t wanted_bytes)
{
    uint64_t others = granted_bytes - budget->limit_bytes;
    uint64_t half = budget->machine_bytes / 2;
    uint64_t available = sf_max(half - sf_min(others, half), budget->machine_bytes / 16);
    budget->limit_bytes = budget->automatic ? sf_clamp(sf_min(wanted_bytes, available),
                                                       budget->limit_bytes, budget->max_bytes)
                                            : budget->max_bytes;
    granted_bytes = others + budget->limit_bytes;
}

uint64_t sf_budget_queue_bytes(uint64_t held_batches, uint64_t batch_bytes)
{
    return (held_batches + READY_BATCHES) * batch_bytes;
}

/* The reserve is at least one of so many parts of the limit. */
static uint64_t reserve_parts(sf_reach reach)
{
    return reach == SF_REACH_NEAR ? 16 : 8;
}

static uint64_t with_reserve(uint64_t windows_bytes, uint64_t batches_bytes, sf_reach reach)
{
    return windows_bytes + sf_max(windows_bytes / (reserve_parts(reach) - 1), batches_bytes);
}

uint64_t sf_budget_recommended_bytes(uint64_t windows_bytes, uint64_t batches_bytes)
{
    return with_reserve(windows_bytes, batches_bytes, SF_REACH_FAR);
}

static uint64_t process_cpu_ms(void)
{
    return sf_clock_us(CLOCK_PROCESS_CPUTIME_ID) / 1000;
}

void sf_budget_note_starved(sf_budget *budget, bool is_starved, uint64_t now_ms)
{
    if (!is_starved || !budget->automatic || budget->reach == SF_REACH_ALL_REQUESTS) {
        budget->starved_since_ms = 0;
    } else if (!budget->starved_since_ms) {
        budget->starved_since_ms = now_ms;
        budget->cpu_ms_then = process_cpu_ms();
    }
}

void sf_budget_note_postponed(sf_budget *budget, uint64_t now_ms)
{
    if (!budget->starved_since_ms || now_ms < budget->starved_since_ms + LONG_WAIT_MS)
        return;
    if (100 * (process_cpu_ms() - budget->cpu_ms_then) <
        (now_ms - budget->starved_since_ms) * budget->cpus * BUSY_PERCENT)
        budget->reach = SF_REACH_ALL_REQUESTS;
    budget->starved_since_ms = 0;
}

void sf_budget_resize(sf_budget *budget, sf_stream_demand demand)
{
    uint64_t positions = demand.has_active_straggler ? 2 : 1;
    budget->batches_bytes = demand.batches_bytes;
    budget->recommended_bytes =
        with_reserve(demand.windows_bytes, demand.batches_bytes, budget->reach);
    grow_limit(budget, sf_max(positions * budget->recommended_bytes, MIN_AUTOMATIC_BYTES));

    uint64_t reserve =
        sf_clamp(demand.batches_bytes, budget->limit_bytes / reserve_parts(budget->reach),
                 budget->limit_bytes / 2);
    budget->window_bytes = budget->limit_bytes - reserve;
    budget->queue_bytes = reserve / sf_max(demand.consumers, 1);
}
