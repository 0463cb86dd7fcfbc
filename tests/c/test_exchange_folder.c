#include "io/base/fs.h"
#include "io/base/vector.h"
#include "runtime/server/exchange/courier.h"
#include "runtime/server/exchange/exchange.h"
#include "runtime/server/exchange/folder.h"
#include "tests/c/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

static char root[64];

static glob_t files(void)
{
    glob_t found = {0};
    char *pattern = sf_printed("%s/*", root);
    glob(pattern, 0, NULL, &found);
    free(pattern);
    return found;
}

static size_t count_files(void)
{
    glob_t found = files();
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static char *first_file(void)
{
    glob_t found = files();
    char *path = strdup(found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static int make_root(void **state)
{
    (void)state;
    strcpy(root, "/tmp/shardfeed-test-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

/* This fails unless the test's writers have cleaned up. */
static int remove_root(void **state)
{
    (void)state;
    return rmdir(root);
}

static sf_carrier *open_writer(uint64_t key)
{
    sf_carrier *carrier = sf_folder_open(root, false, key, 64, 0);
    assert_non_null(carrier);
    return carrier;
}

static void each_message_reaches_the_others_of_its_key_once(void **state)
{
    (void)state;
    sf_carrier *a = open_writer(1);
    sf_carrier *b = open_writer(1);
    sf_carrier *other = open_writer(2);
    static tally at_a, at_b, at_late, at_other;
    send_range(a, 0, 10, 8, 0);
    send_range(other, 100, 110, 8, 0);
    assert_int_equal(receive(b, &at_b, 0), 10);
    send_range(a, 10, 15, SF_CHANNEL_MAX_MESSAGE_BYTES, 0);
    send_range(b, 15, 20, 40, 0);
    at_b.limit = 12;
    assert_int_equal(receive(b, &at_b, 0), 12);
    at_b.limit = 0;
    assert_int_equal(receive(b, &at_b, 0), 15);
    assert_each_once(&at_b, 0, 15);
    assert_int_equal(receive(a, &at_a, 0), 5);
    assert_int_equal(receive(other, &at_other, 0), 0);
    other->close(other);
    assert_int_equal(count_files(), 2);

    a->close(a);
    sf_carrier *late = open_writer(1);
    assert_int_equal(receive(late, &at_late, 0), 20);
    assert_int_equal(receive(late, &at_late, 0), 20);
    b->close(b);
    late->close(late);
}

static void a_writer_keeps_only_its_latest_segments(void **state)
{
    (void)state;
    sf_carrier *writer = open_writer(1);
    sf_carrier *reader = open_writer(1);
    static tally in_step, at_late;
    for (uint32_t second = 0; second < 100; second++) {
        send_range(writer, second, second + 1, 100000, UINT64_C(1000) * second);
        assert_int_equal(receive(reader, &in_step, UINT64_C(1000) * second), second + 1);
        assert_true(count_files() <= 4);
    }
    sf_carrier *late = open_writer(1);
    assert_int_equal(receive(late, &at_late, 0), 15);
    assert_each_once(&at_late, 85, 100);
    writer->close(writer);
    reader->close(reader);
    late->close(late);
}

/* NFS may show a file's new size before its new bytes, which then read as zeros. */
static void a_half_written_bundle_comes_once_it_is_whole(void **state)
{
    (void)state;
    sf_carrier *writer = open_writer(1);
    char *path = first_file();
    sf_carrier *reader = open_writer(1);
    static tally counts;
    send_range(writer, 7, 8, 64, 0);
    size_t bytes;
    uint8_t *whole = sf_fs_read(path, SF_MIB, &bytes);
    int fd = open(path, O_WRONLY | O_TRUNC);
    for (size_t known = 0; known < bytes - 4; known++) {
        assert_true(sf_fs_write_at(fd, whole, known, 0));
        assert_int_equal(ftruncate(fd, (off_t)(known % 2 ? bytes : known)), 0);
        assert_int_equal(receive(reader, &counts, 0), 0);
    }
    assert_true(sf_fs_write_at(fd, whole, bytes, 0));
    assert_int_equal(receive(reader, &counts, 0), 1);
    close(fd);
    free(whole);
    free(path);
    writer->close(writer);
    reader->close(reader);
}

static void damage_to_any_byte_loses_only_its_own_bundle(void **state)
{
    (void)state;
    sf_carrier *writer = open_writer(1);
    char *path = first_file();
    send_range(writer, 0, 3, 16, 0);
    size_t bytes;
    uint8_t *sound = sf_fs_read(path, SF_MIB, &bytes);
    int fd = open(path, O_WRONLY);
    for (size_t at = 0; at < bytes; at++) {
        assert_true(sf_fs_write_at(fd, &(uint8_t){sound[at] ^ 0x10}, 1, at));
        sf_carrier *reader = open_writer(1);
        tally counts = {0};
        expect(receive(reader, &counts, 0) == 2 && !counts.times[3 * at / bytes], "byte %zu", at);
        reader->close(reader);
        assert_true(sf_fs_write_at(fd, sound, bytes, 0));
    }
    assert_int_equal(ftruncate(fd, 5 * SF_MIB), 0);
    assert_true(sf_fs_write_at(fd, sound, bytes, 5 * SF_MIB));
    sf_carrier *reader = open_writer(1);
    static tally counts;
    assert_int_equal(receive(reader, &counts, 0), 6);
    close(fd);
    free(sound);
    free(path);
    writer->close(writer);
    reader->close(reader);
}

static void make_old(const char *path, time_t seconds)
{
    struct timespec then = {time(NULL) - seconds, 0};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static void only_stale_segments_are_swept(void **state)
{
    (void)state;
    char *notes = sf_printed("%s/notes.sfx", root);
    sf_carrier *dead = open_writer(1);
    char *of_dead = first_file();
    sf_carrier *idle = open_writer(0);
    char *of_idle = first_file();
    close(creat(notes, 0600));
    make_old(notes, 9000);
    make_old(of_dead, 700);
    make_old(of_idle, 700);
    static tally counts;
    receive(idle, &counts, 60000);
    assert_int_equal(count_files(), 2);
    assert_int_equal(access(of_idle, F_OK), 0);
    assert_false(try_send(dead, 0, 8, 0));

    make_old(of_idle, 700);
    sf_carrier *next_job = open_writer(3);
    assert_int_equal(access(of_idle, F_OK), -1);
    assert_int_equal(unlink(notes), 0);
    dead->close(dead);
    idle->close(idle);
    next_job->close(next_job);
    free(notes);
    free(of_dead);
    free(of_idle);
}

static void files_of_other_users_and_links_are_neither_read_nor_deleted(void **state)
{
    (void)state;
    sf_carrier *writer = open_writer(1);
    send_range(writer, 0, 1, 8, 0);
    char *path = first_file();
    char *moved = sf_printed("%s/moved", root);
    assert_int_equal(rename(path, moved), 0);
    writer->close(writer);
    /* Only root can give a file away. */
    for (int is_link = geteuid() != 0; is_link < 2; is_link++) {
        assert_int_equal(is_link ? symlink(moved, path) : link(moved, path), 0);
        assert_int_equal(chown(moved, is_link ? geteuid() : 12345, getegid()), 0);
        make_old(moved, 700);
        sf_carrier *reader = open_writer(1);
        static tally counts;
        assert_int_equal(receive(reader, &counts, 0), 0);
        reader->close(reader);
        assert_int_equal(unlink(path), 0);
    }
    unlink(moved);
    free(moved);
    free(path);
}

typedef struct {
    sf_channel *channel;
    tally counts;
    unsigned openings;
} node;

static void on_received(void *owner, const uint8_t *message, size_t bytes)
{
    count_message(&((node *)owner)->counts, message, bytes);
}

static void on_changed(void *owner, sf_channel_state state)
{
    ((node *)owner)->openings += state == SF_CHANNEL_OPEN;
}

static void join(node *self, sf_reactor *reactor, const char *folder)
{
    *self = (node){.channel = sf_exchange_open(reactor)};
    sf_channel_join(self->channel, 1, (sf_channel_listener){on_received, on_changed, self});
    assert_int_equal(self->channel->state, SF_CHANNEL_CLOSED);
    assert_false(sf_channel_publish(self->channel, "text", 4));
    sf_exchange_offer_folder(self->channel, folder, 2);
    while (self->channel->state == SF_CHANNEL_OPENING)
        sf_reactor_run_once(reactor);
}

static void publish_range(node *self, uint32_t first, uint32_t end, size_t bytes)
{
    for (uint32_t number = first; number < end; number++) {
        uint32_t *message = make_message(number, bytes);
        assert_true(sf_channel_publish(self->channel, message, bytes));
        free(message);
    }
}

static void channels_deliver_what_was_queued_at_a_close(void **state)
{
    (void)state;
    sf_reactor *reactor;
    sf_failure failure;
    assert_int_equal(sf_reactor_open(SF_REACTOR_ANY, &reactor, &failure), 0);
    static node a, b;
    join(&a, reactor, root);
    join(&b, reactor, root);
    sf_channel_await(b.channel, true);
    publish_range(&a, 0, 1000, 400);
    publish_range(&a, 1000, 1005, SF_CHANNEL_MAX_MESSAGE_BYTES);
    assert_false(sf_channel_publish(a.channel, "", SF_CHANNEL_MAX_MESSAGE_BYTES + 1));
    sf_channel_close(a.channel);
    while (b.counts.total < 1005)
        sf_reactor_run_once(reactor);
    assert_each_once(&b.counts, 0, 1005);
    assert_true(a.openings == 1 && b.openings == 1 && !b.channel->problem);

    sf_exchange_withdraw_offers(b.channel);
    while (b.channel->state != SF_CHANNEL_CLOSED)
        sf_reactor_run_once(reactor);
    sf_channel_close(b.channel);
    sf_couriers_await(UINT32_MAX);
    sf_reactor_close(reactor);
}

static void a_channel_names_a_bad_folder_and_opens_once_it_is_repaired(void **state)
{
    (void)state;
    sf_reactor *reactor;
    sf_failure failure;
    assert_int_equal(sf_reactor_open(SF_REACTOR_ANY, &reactor, &failure), 0);
    char *path = sf_printed("%s/file", root);
    close(creat(path, 0600));
    static node a;
    join(&a, reactor, path);
    assert_int_equal(a.channel->state, SF_CHANNEL_CLOSED);
    assert_contains(a.channel->problem, path);
    assert_contains(a.channel->problem, strerror(ENOTDIR));
    unlink(path);
    sf_exchange_retry(a.channel);
    while (a.openings == 0)
        sf_reactor_run_once(reactor);
    sf_channel_close(a.channel);
    sf_couriers_await(UINT32_MAX);
    assert_int_equal(rmdir(path), 0);
    free(path);
    sf_reactor_close(reactor);
}

#define in_a_folder(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_a_folder(each_message_reaches_the_others_of_its_key_once),
        in_a_folder(a_writer_keeps_only_its_latest_segments),
        in_a_folder(a_half_written_bundle_comes_once_it_is_whole),
        in_a_folder(damage_to_any_byte_loses_only_its_own_bundle),
        in_a_folder(only_stale_segments_are_swept),
        in_a_folder(files_of_other_users_and_links_are_neither_read_nor_deleted),
        in_a_folder(channels_deliver_what_was_queued_at_a_close),
        in_a_folder(a_channel_names_a_bad_folder_and_opens_once_it_is_repaired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
