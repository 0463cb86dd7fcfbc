#include "bindings/c/internal.h"

#include <stdlib.h>
#include <string.h>

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

static int read_count(const char *name, uint32_t *out, sf_failure *failure)
{
    const char *text = getenv(name);
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (digits == 0 || digits > 9 || text[digits])
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the variable %s must be a whole number, not '%s'; or pass rank and world_size", name,
            text ? text : "");
    *out = (uint32_t)strtoul(text, NULL, 10);
    return 0;
}

/* Only a hint. Slurm writes "8(x3),4" for 8, 8, 8 and 4 tasks. */
static uint32_t leading_count(const char *name)
{
    const char *text = getenv(name);
    return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

int sf_ranks_from_environment(sf_ranks *ranks, sf_failure *failure)
{
    const char *rank = "RANK";
    const char *world_size = "WORLD_SIZE";
    const char *local_ranks = "LOCAL_WORLD_SIZE";
    *ranks = (sf_ranks){.world_size = 1};
    if (!is_set(rank) || !is_set(world_size)) {
        /* A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process.
         * Only srun sets the variables of a step. */
        bool counted = is_set("SLURM_STEP_NUM_TASKS");
        if (!is_set("SLURM_PROCID") || !(counted || is_set("SLURM_STEP_ID")))
            return 0;
        rank = "SLURM_PROCID";
        world_size = counted ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
        local_ranks = "SLURM_STEP_TASKS_PER_NODE";
    }
    ranks->local_ranks = leading_count(local_ranks);
    if (read_count(rank, &ranks->rank, failure) < 0 ||
        read_count(world_size, &ranks->world_size, failure) < 0)
        return SF_CAUSE_SETTING;
    if (ranks->rank >= ranks->world_size)
        return sf_fail(failure, SF_CAUSE_SETTING, "the variable %s must be less than %s", rank,
                       world_size);
    if (ranks->local_ranks)
        ranks->machines =
            (uint32_t)(((uint64_t)ranks->world_size + ranks->local_ranks - 1) / ranks->local_ranks);
    return 0;
}

int sf_detect_rank(uint32_t *rank, uint32_t *world_size, sf_error *err)
{
    sf_failure failure;
    sf_ranks ranks;
    int rc = sf_ranks_from_environment(&ranks, &failure);
    if (rc == 0) {
        *rank = ranks.rank;
        *world_size = ranks.world_size;
    }
    return sf_report(rc, &failure, err);
}
