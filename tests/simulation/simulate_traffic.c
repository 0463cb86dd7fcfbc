/* usage: simulate_traffic [MACHINES...]
 *
 * Prints what jobs on so many machines fetch in all, as a multiple of the dataset, with one JSON
 * object a line. The data has an eighth of the usual sizes, and 33 pieces for each of 256 lanes. */
#include "tests/simulation/scaled_job.h"

static const job_shape shape = {.piece_bytes = 512 * SF_KIB, .pieces_a_shard = 32, .lanes = 256};

static double run(const job_settings *job)
{
    job_result result = run_on_network(0, job, scaled_origin(job), sound_network(job));
    require(result.samples == job->epochs * job->data->samples, "samples are missing");
    require(result.timeouts == 0, "a peer was taken for absent");
    return traffic_of(job);
}

static void print_traffic(const corpus *data, const char *name, uint32_t machines)
{
    job_settings job = scaled_job(data, shape, machines);
    double first = run(&job);
    double requests =
        (double)origin_so_far().requests / (double)(data->listed_count * shape.pieces_a_shard);
    job.epochs = 2;
    double second = run(&job) - first;
    job.epochs = 1;
    job.has_index = true;
    printf("{\"nodes\": %" PRIu32
           ", \"data\": \"%s\", \"first_epoch\": %.3f, \"second_epoch\": %.3f, "
           "\"with_index\": %.3f, \"first_epoch_requests_per_piece\": %.2f}\n",
           machines, name, first, second, run(&job), requests);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {"8", "16", "64"};
    size_t count = argc > 1 ? (size_t)argc - 1 : SF_COUNT(usual);
    for (int is_uneven = 0; is_uneven < 2; is_uneven++) {
        corpus data;
        scaled_corpus_make(&data, shape, is_uneven);
        for (size_t i = 0; i < count; i++) {
            unsigned long machines = strtoul(argc > 1 ? argv[i + 1] : usual[i], NULL, 10);
            if (machines < 1 || machines > MAX_TRAINERS) {
                fprintf(stderr, "a job has from 1 to %d machines\n", MAX_TRAINERS);
                return 2;
            }
            print_traffic(&data, is_uneven ? "10:1" : "uniform", (uint32_t)machines);
        }
        corpus_free(&data);
    }
    return 0;
}
