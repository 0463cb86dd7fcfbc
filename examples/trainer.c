/* The smallest trainer: it reads its rank's share of one epoch, and counts it.
 *
 *     cc trainer.c $(pkg-config --cflags --libs shardfeed) -o trainer
 *     ./trainer 'train-{0000..0015}.tar'
 */
#include <inttypes.h>
#include <shardfeed.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    uint64_t samples, bytes;
} totals;

static void train(const sf_batch *batch, totals *seen)
{
    for (size_t sample = 0; sample < sf_batch_size(batch); sample++) {
        if (sf_batch_is_pad(batch, sample))
            continue;
        seen->samples++;
        for (size_t i = 0; i < sf_batch_field_count(batch, sample); i++)
            seen->bytes += sf_batch_field(batch, sample, i).bytes;
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s URL...\n", argv[0]);
        return EXIT_FAILURE;
    }
    sf_settings settings = {
        .struct_size = sizeof settings,
        .urls = (const char *const *)argv + 1,
        .url_count = (size_t)argc - 1,
        .batch_size = 64,
        .end_epoch = 1, /* or it would read ahead into the next epoch */
    };
    sf_feed *feed = NULL;
    sf_error err;
    totals seen = {0};

    int rc = sf_detect_rank(&settings.rank, &settings.world_size, &err);
    if (rc == 0)
        rc = sf_feed_open(&settings, &feed, &err);
    while (rc == 0 || rc == SF_ETIMEOUT) {
        sf_batch *batch;
        if ((rc = sf_feed_next(feed, 1000, &batch, &err)) == 0) {
            train(batch, &seen);
            sf_batch_release(batch);
        }
    }
    sf_feed_close(feed);

    if (rc != SF_END) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    printf("rank %" PRIu32 " of %" PRIu32 ": %" PRIu64 " samples, %" PRIu64 " bytes\n",
           settings.rank, settings.world_size, seen.samples, seen.bytes);
    return EXIT_SUCCESS;
}
