/* For the tests of the shared library: a real server, on tars in a temporary folder. */
#ifndef SF_TESTS_SERVED_H
#define SF_TESTS_SERVED_H

#include "shardfeed.h"
#include "tests/c/tars.h"

enum {
    SHARDS = 3,
    SAMPLES = 500,
    LARGEST_BYTES = 16000,
    BATCH_SIZE = 8,
    EPOCHS = 3,
};

#define DATASET "{0..2}.tar"

extern const char *command; /* main() sets it to the server's program */
extern char folder[];
extern pid_t server_pid;
extern sf_feed *keeper; /* keeps the server from leaving between a test's feeds */

/** Valid until the next call. */
const char *path_of(const char *name);
size_t sample_data(unsigned id, uint8_t data[LARGEST_BYTES]);
void save_tar(tar_buffer *tar, const char *name, size_t missing_bytes);
void write_shard(const char *name, unsigned shard, size_t missing_bytes);
/** Its URL is valid until the next call. */
sf_settings settings_for(const char *name);
sf_feed *open_feed(const sf_settings *settings);
sf_stats stats_of(sf_feed *feed);
int try_next(sf_feed *feed, sf_batch **batch, sf_error *err);
/** NULL at the end of an epoch. */
sf_batch *next_batch(sf_feed *feed);
int start_server(void **state);
int stop_server(void **state);
int make_dataset(void **state);
int remove_dataset(void **state);

#define SERVER_TEST(name) cmocka_unit_test_setup_teardown(name, start_server, stop_server)

#endif
