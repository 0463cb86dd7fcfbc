#include "tests/c/served.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

const char *command;
char folder[] = "/tmp/shardfeed-test-XXXXXX";
pid_t server_pid;
sf_feed *keeper;

const char *path_of(const char *name)
{
    static char path[100];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

size_t sample_data(unsigned id, uint8_t data[LARGEST_BYTES])
{
    size_t bytes = id * 7919 % LARGEST_BYTES;
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)(id + i / 3);
    return bytes;
}

void save_tar(tar_buffer *tar, const char *name, size_t missing_bytes)
{
    tar_end(tar);
    int fd = open(path_of(name), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, tar->data, tar->bytes - missing_bytes), tar->bytes - missing_bytes);
    close(fd);
    tar_free(tar);
}

void write_shard(const char *name, unsigned shard, size_t missing_bytes)
{
    tar_buffer tar = {0};
    tar_begin(&tar, (tar_format)(shard % TAR_FORMATS));
    for (unsigned id = shard * SAMPLES / SHARDS; id < (shard + 1) * SAMPLES / SHARDS; id++) {
        uint8_t data[LARGEST_BYTES];
        char member[30];
        snprintf(member, sizeof member, "%u.BIN", id);
        tar_add_file(&tar, member, data, sample_data(id, data));
        snprintf(member, sizeof member, "%u.cls", id);
        tar_add_file(&tar, member, &id, sizeof id);
    }
    save_tar(&tar, name, missing_bytes);
}

sf_settings settings_for(const char *name)
{
    static char url[100];
    static const char *const urls[] = {url};
    strcpy(url, path_of(name));
    return (sf_settings){
        .struct_size = sizeof(sf_settings),
        .urls = urls,
        .url_count = 1,
        .batch_size = BATCH_SIZE,
        .world_size = 1,
        .lanes = 16,
        .piece_bytes = 128 * SF_KIB,
        .server_program = command,
    };
}

sf_feed *open_feed(const sf_settings *settings)
{
    sf_feed *feed;
    sf_error err;
    expect(sf_feed_open(settings, &feed, &err) == 0, "%s", err.message);
    return feed;
}

sf_stats stats_of(sf_feed *feed)
{
    sf_stats stats = {.struct_size = sizeof stats};
    assert_int_equal(sf_feed_stats(feed, &stats, NULL), 0);
    return stats;
}

int try_next(sf_feed *feed, sf_batch **batch, sf_error *err)
{
    int rc;
    while ((rc = sf_feed_next(feed, 1000, batch, err)) == SF_ETIMEOUT)
        assert_null(*batch);
    assert_int_equal(*batch != NULL, rc == 0);
    return rc;
}

sf_batch *next_batch(sf_feed *feed)
{
    sf_batch *batch;
    sf_error err;
    expect(try_next(feed, &batch, &err) >= 0, "%s", err.message);
    return batch;
}

int start_server(void **state)
{
    (void)state;
    setenv("SHARDFEED_SERVER", path_of("server.sock"), 1);
    sf_settings settings = settings_for("0.tar");
    keeper = open_feed(&settings);
    server_pid = (pid_t)stats_of(keeper).server_pid;
    return 0;
}

/* Feeds hide a server's death and nobody reads its stderr, so only its status tells of a crash
 * or a sanitizer's finding. */
int stop_server(void **state)
{
    (void)state;
    int status;
    assert_true(server_pid > 0);
    assert_int_equal(kill(server_pid, SIGTERM), 0);
    assert_int_equal(waitpid(server_pid, &status, 0), server_pid);
    sf_feed_close(keeper);
    assert_int_equal(status, 0);
    return 0;
}

int make_dataset(void **state)
{
    (void)state;
    /* A detached server then becomes this process's child. */
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    assert_non_null(mkdtemp(folder));
    setenv("SHARDFEED_CACHE", folder, 1);
    for (char name[] = "0.tar"; name[0] < '0' + SHARDS; name[0]++)
        write_shard(name, (unsigned)(name[0] - '0'), 0);
    return 0;
}

int remove_dataset(void **state)
{
    (void)state;
    DIR *listing = opendir(folder);
    if (!listing)
        return -1;
    int fd = dirfd(listing);
    for (struct dirent *entry; fd >= 0 && (entry = readdir(listing));)
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    return rmdir(folder);
}
