#include "runtime/client/ranks.h"

#include "runtime/ipc/process_limits.h"
#include "sampler/permutation.h"

#include <inttypes.h>
#include <stdio.h>

/* The names of a launcher's variables. */
typedef struct {
    const char *rank, *world_size, *local_ranks;
} launcher;

static const launcher torchrun = {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"};
static const launcher open_mpi = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                  "OMPI_COMM_WORLD_LOCAL_SIZE"};
static const launcher mvapich = {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
                                 "MV2_COMM_WORLD_LOCAL_SIZE"};
static const launcher hydra = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"};
static const launcher srun = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"};
static const launcher old_srun = {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE"};

static bool is_set(const char *name)
{
    return *SF_FIRST_SET(name);
}

static int read_count(const char *name, uint32_t *out, sf_failure *failure)
{
    const char *text = SF_FIRST_SET(name);
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 9 || text[digits])
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the variable %s must be a whole number, not '%s'; or pass rank and world_size", name,
            text);
    *out = (uint32_t)strtoul(text, NULL, 10);
    return 0;
}

/* The number that a variable starts with, for uses where a wrong value does no harm. Slurm writes
 * "8(x3),4" for 8, 8, 8 and 4 tasks. */
static uint32_t leading_count(const char *name)
{
    return (uint32_t)strtoul(SF_FIRST_SET(name), NULL, 10);
}

/* False unless the Slurm task that this process belongs to is known to have no terminal. */
static bool task_lacks_terminal(void)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%" PRIu32 "/stat", leading_count("SLURM_TASK_PID"));
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    const char *field = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    for (int i = 0; field && i < 5; i++) /* past the state, parent, group and session */
        field = strchr(field + 1, ' ');
    return field && sf_starts_with(field, " 0 ");
}

/* `srun --pty` runs task 0 alone, whatever number of tasks it reports. A step that is started from
 * its shell inherits SLURM_PTY_PORT, but has no terminal. */
static bool is_in_slurm_shell(void)
{
    return is_set("SLURM_PTY_PORT") && leading_count("SLURM_PROCID") == 0 && !task_lacks_terminal();
}

static bool was_used(const launcher *candidate)
{
    return is_set(candidate->rank) && is_set(candidate->world_size);
}

/* The innermost launcher counts: under mpirun, Slurm's variables describe MPI's daemons. */
static const launcher *find_launcher(void)
{
    const launcher *const outside_slurm[] = {&torchrun, &open_mpi, &mvapich};
    for (size_t i = 0; i < SF_COUNT(outside_slurm); i++) {
        if (was_used(outside_slurm[i]))
            return outside_slurm[i];
    }
    /* With --mpi=pmi2, srun repeats its own numbers in PMI's variables. */
    bool repeats_slurm = !is_set(hydra.local_ranks) && was_used(&srun) &&
                         leading_count(hydra.rank) == leading_count(srun.rank) &&
                         leading_count(hydra.world_size) == leading_count(srun.world_size);
    if (was_used(&hydra) && !repeats_slurm)
        return &hydra;
    if (is_in_slurm_shell())
        return NULL;
    if (was_used(&srun))
        return &srun;
    /* A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process.
     * Only srun sets the variables of a step. */
    return is_set(srun.rank) && is_set("SLURM_STEP_ID") ? &old_srun : NULL;
}

static int read_launcher(const launcher *found, sf_ranks *ranks, sf_failure *failure)
{
    ranks->local_ranks = leading_count(found->local_ranks);
    if (read_count(found->rank, &ranks->rank, failure) < 0 ||
        read_count(found->world_size, &ranks->world_size, failure) < 0)
        return SF_CAUSE_SETTING;
    if (ranks->rank >= ranks->world_size)
        return sf_fail(failure, SF_CAUSE_SETTING, "the variable %s must be less than %s",
                       found->rank, found->world_size);
    if (ranks->local_ranks)
        ranks->machines =
            (uint32_t)(((uint64_t)ranks->world_size + ranks->local_ranks - 1) / ranks->local_ranks);
    return 0;
}

int sf_ranks_from_environment(sf_ranks *ranks, sf_failure *failure)
{
    *ranks = (sf_ranks){.world_size = 1};
    const launcher *found = find_launcher();
    if (found && read_launcher(found, ranks, failure) < 0)
        return SF_CAUSE_SETTING;
    /* Batch scripts often export WORLD_SIZE alone, and leave the rank to srun or mpirun. */
    uint32_t world_size = leading_count(torchrun.world_size);
    if (world_size > 1 && world_size != ranks->world_size)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the variable WORLD_SIZE is %" PRIu32 ", but RANK is not set, so several "
                       "processes would read the same samples; set RANK, start the process group "
                       "first, or pass rank and world_size",
                       world_size);
    return 0;
}

void sf_identify_job(const sf_ranks *launched, sf_feed_spec *feed)
{
    static const char *const names[] = {
        "MASTER_ADDR",    "MASTER_PORT",   "TORCHELASTIC_RUN_ID",     "SLURM_JOB_ID",
        "PMIX_NAMESPACE", "SLURM_STEP_ID", "OMPI_MCA_ess_base_jobid",
    };
    if (launched->world_size <= 1 && feed->split.world_size <= 1)
        return;
    /* Two containers with their own networks can both use the same address and port. */
    uint64_t job = sf_key_fold(sf_process_namespace("net"), feed->split.world_size);
    for (size_t i = 0; i < SF_COUNT(names); i++)
        job = sf_key_fold(job, sf_hash_text(SF_FIRST_SET(names[i])));
    /* Where the launcher gives the job no name, its processes are the children of one parent. */
    const launcher *found = find_launcher();
    if (found != &srun && found != &old_srun &&
        !*SF_FIRST_SET("MASTER_PORT", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"))
        job = sf_key_fold(sf_key_fold(job, sf_process_namespace("pid")), (uint64_t)getppid());
    feed->job = job | 1;
    feed->process = (uint64_t)launched->rank << 32 | feed->split.rank;
}
