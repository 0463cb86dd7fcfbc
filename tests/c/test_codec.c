#include "io/codecs/codec.h"
#include "io/formats/containers.h"
#include "tests/c/support.h"

#include <archive.h>
#include <archive_entry.h>

enum {
    PLAIN_BYTES = 150000,
    ROOM = 8 * PLAIN_BYTES /* damage can make the output longer */
};

static const struct {
    sf_compression format;
    int (*add_filter)(struct archive *);
} formats[] = {
    {SF_COMPRESSION_GZIP, archive_write_add_filter_gzip},
    {SF_COMPRESSION_ZSTD, archive_write_add_filter_zstd},
    {SF_COMPRESSION_BZIP2, archive_write_add_filter_bzip2},
    {SF_COMPRESSION_XZ, archive_write_add_filter_xz},
    {SF_COMPRESSION_LZ4, archive_write_add_filter_lz4},
};

static uint8_t plain[PLAIN_BYTES], packed[ROOM], unpacked[ROOM];

static size_t add_frame(size_t nth, size_t at, const uint8_t *data, size_t bytes)
{
    struct archive *writer = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    size_t used;
    archive_entry_set_filetype(entry, AE_IFREG);
    assert_int_equal(formats[nth].add_filter(writer), ARCHIVE_OK);
    archive_write_set_format_raw(writer);
    archive_write_set_bytes_in_last_block(writer, 1);
    archive_write_open_memory(writer, packed + at, ROOM - at, &used);
    archive_write_header(writer, entry);
    assert_int_equal(archive_write_data(writer, data, bytes), bytes);
    archive_write_free(writer);
    archive_entry_free(entry);
    return at + used;
}

static size_t pack(size_t nth, rng *random)
{
    for (size_t i = 0; i < PLAIN_BYTES; i++)
        plain[i] =
            i > 900 && !rng_one_in(random, 9) ? plain[i - 900] : (uint8_t)rng_below(random, 256);
    size_t first = add_frame(nth, 0, plain, 777);
    return add_frame(nth, first, plain + 777, PLAIN_BYTES - 777);
}

/* Each input is a copy that is freed at once, as the codecs must allow. */
static int drain(sf_codec *codec, size_t bytes, size_t max_step, rng *random, size_t *made)
{
    sf_failure failure;
    int rc = 0;
    *made = 0;
    for (size_t taken = 0; rc == 0 && *made < ROOM;) {
        size_t given = sf_min(1 + rng_below(random, max_step), bytes - taken);
        uint8_t *copy = exact_copy(packed + taken, given);
        sf_codec_io io = {copy, given, given == 0, unpacked + *made,
                          sf_min(1 + rng_below(random, 4 * max_step), ROOM - *made)};
        rc = codec->run(codec, &io, &failure);
        taken += given - io.in_bytes;
        *made = (size_t)(io.out - unpacked);
        free(copy);
    }
    codec->close(codec);
    return rc;
}

static int unpack(sf_compression format, size_t bytes, size_t max_step, rng *random, size_t *made)
{
    return drain(sf_codec_open(format), bytes, max_step, random, made);
}

static void a_fixed_step_codec_ends_at_damage_alike_under_any_split(void **state)
{
    (void)state;
    static uint8_t first[ROOM];
    rng random = {5};
    for (size_t round = 0; round < 8 * SF_COUNT(formats); round++) {
        size_t nth = round / 8, bytes = pack(nth, &random), first_made = 0, made;
        size_t at = bytes / 2 + rng_below(&random, bytes / 2);
        bytes = round % 2 ? at : bytes;
        packed[at] ^= round % 8 ? 0x55 : 0;
        for (size_t step = ROOM; step > 100; step /= 12) {
            sf_codec *codec = sf_codec_open_fixed_step(sf_codec_open(formats[nth].format));
            int rc = drain(codec, bytes, step, &random, &made);
            expect(rc == SF_CODEC_END, "round %zu, %zu bytes", round, made);
            if (!first_made)
                memcpy(first, unpacked, first_made = made);
            expect(made == first_made && memcmp(first, unpacked, made) == 0, "round %zu", round);
        }
        if (round % 8 == 0)
            assert_true(made == PLAIN_BYTES && memcmp(first, plain, made) == 0);
        if (round % 2)
            assert_int_equal(made % 512, 1);
    }
}

static void any_split_of_input_and_output_gives_the_same_bytes(void **state)
{
    (void)state;
    rng random = {1};
    for (size_t nth = 0; nth < SF_COUNT(formats); nth++) {
        size_t bytes = pack(nth, &random), made;
        assert_int_equal(sf_file_type_of(packed, SF_SNIFF_BYTES).compression, formats[nth].format);
        for (size_t step = 1; step < ROOM; step *= 9) {
            int rc = unpack(formats[nth].format, bytes, step, &random, &made);
            expect(rc == SF_CODEC_END && made == PLAIN_BYTES, "format %zu, step %zu", nth, step);
            assert_memory_equal(unpacked, plain, PLAIN_BYTES);
        }
    }
}

static void a_cut_in_the_last_frame_is_an_error(void **state)
{
    (void)state;
    rng random = {2};
    for (size_t nth = 0; nth < SF_COUNT(formats); nth++) {
        size_t bytes = pack(nth, &random), made;
        for (size_t less = 1; less < 9000; less += less < 14 ? 1 : 2000)
            expect(unpack(formats[nth].format, bytes - less, 9000, &random, &made) == SF_CAUSE_DATA,
                   "format %zu, %zu bytes less", nth, less);
    }
}

static void a_gzip_header_may_be_split_anywhere(void **state)
{
    (void)state;
    /* With an extra field, a name and a comment; it holds "a". */
    static const uint8_t member[] = {0x1f, 0x8b, 8,    0x1c, 0,    0, 0,   0, 0,    3,
                                     2,    0,    'x',  'y',  'n',  0, 'c', 0, 0x4b, 4,
                                     0,    0x43, 0xbe, 0xb7, 0xe8, 1, 0,   0, 0};
    rng random = {3};
    size_t made;
    memcpy(mempcpy(packed, member, sizeof member), member, sizeof member);
    for (size_t step = 1; step < 30; step++) {
        assert_int_equal(unpack(SF_COMPRESSION_GZIP, 2 * sizeof member, step, &random, &made),
                         SF_CODEC_END);
        assert_true(made == 2 && memcmp(unpacked, "aa", 2) == 0);
    }
}

/* An lz4 block of literals only, and the frames that libarchive does not write. */
#define LZ4_BLOCK(c) 2, 0, 0, 0, 0x10, c
#define LZ4_LEGACY 0x02, 0x21, 0x4c, 0x18
#define LZ4_SKIPPABLE 0x53, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 'n', 'o'
#define LZ4_FRAME 0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82
#define LZ4_END_MARK 0, 0, 0, 0

static void lz4_frames_of_all_kinds_may_follow_each_other(void **state)
{
    (void)state;
    static const uint8_t frames[] = {LZ4_LEGACY,     LZ4_BLOCK('a'), LZ4_BLOCK('b'), LZ4_LEGACY,
                                     LZ4_BLOCK('c'), LZ4_SKIPPABLE,  LZ4_FRAME,      LZ4_END_MARK,
                                     LZ4_LEGACY,     LZ4_FRAME,      LZ4_BLOCK('d'), LZ4_END_MARK,
                                     LZ4_SKIPPABLE,  LZ4_LEGACY,     LZ4_BLOCK('e')};
    rng random = {6};
    size_t made;
    memset(mempcpy(packed, frames, sizeof frames), 0, 9);
    for (size_t zeros = 0; zeros <= 9; zeros++) {
        for (size_t step = 1; step < 200; step *= 3) {
            int rc = unpack(SF_COMPRESSION_LZ4, sizeof frames + zeros, step, &random, &made);
            expect(rc == SF_CODEC_END && made == 5 && memcmp(unpacked, "abcde", 5) == 0,
                   "%zu zeros, step %zu", zeros, step);
        }
    }
    for (size_t less = 1; less < 6; less++)
        assert_int_equal(unpack(SF_COMPRESSION_LZ4, sizeof frames - less, 9, &random, &made),
                         SF_CAUSE_DATA);
    packed[sizeof frames - 2] = 0x50; /* The block now claims more literals than it has. */
    assert_int_equal(unpack(SF_COMPRESSION_LZ4, sizeof frames, 9, &random, &made), SF_CAUSE_DATA);
    packed[sizeof frames - 3] = 0x7f; /* Its size is now neither a size nor a magic. */
    assert_int_equal(unpack(SF_COMPRESSION_LZ4, sizeof frames, 9, &random, &made), SF_CAUSE_DATA);
}

enum {
    FRAME_BYTES = 400000,
    FRAME_COUNT = 7, /* They end in the stretches 0, 0, 1, 1, 1, 2 and 2. */
};

/* Each frame repeats a byte of its own, and is followed by some padding. */
static size_t pack_many_frames(size_t nth, size_t ends[FRAME_COUNT])
{
    size_t at = 0;
    for (size_t i = 0; i < FRAME_COUNT; i++) {
        memset(unpacked, 'a' + (int)i, FRAME_BYTES);
        ends[i] = add_frame(nth, at, unpacked, FRAME_BYTES);
        memset(packed + ends[i], 0, 300);
        at = ends[i] + 300;
    }
    return at;
}

/* Decode from `start` to the end, checking each byte. */
static int decode_from(size_t nth, sf_frame_start start, size_t bytes, size_t max_step, rng *random,
                       sf_frames *passed)
{
    sf_codec *codec = sf_codec_open_at(formats[nth].format, start, passed);
    sf_failure failure;
    uint64_t decoded = start.decoded;
    int rc = 0;
    for (size_t taken = sf_min(sf_codec_input_start(start), bytes); rc == 0;) {
        size_t given = sf_min(1 + rng_below(random, max_step), bytes - taken);
        sf_codec_io io = {packed + taken, given, given == 0, unpacked,
                          1 + rng_below(random, FRAME_BYTES)};
        rc = codec->run(codec, &io, &failure);
        taken += given - io.in_bytes;
        for (const uint8_t *byte = unpacked; byte < io.out; byte++, decoded++) {
            if (*byte != 'a' + decoded / FRAME_BYTES)
                fail_msg("format %zu has a wrong byte at %zu", nth, (size_t)decoded);
        }
    }
    codec->close(codec);
    assert_int_equal(decoded, rc == SF_CODEC_END ? FRAME_COUNT * FRAME_BYTES : start.decoded);
    return rc;
}

static void the_same_frames_are_found_under_any_split_and_from_any_of_them(void **state)
{
    (void)state;
    rng random = {7};
    for (size_t nth = 0; nth < SF_COUNT(formats); nth++) {
        size_t ends[FRAME_COUNT], bytes = pack_many_frames(nth, ends);
        sf_frames all = {0};
        assert_int_equal(decode_from(nth, (sf_frame_start){0}, bytes, ROOM, &random, &all),
                         SF_CODEC_END);
        assert_int_equal(all.count, 2);
        assert_true(all.items[0].stored == ends[2] && all.items[0].decoded == 3 * FRAME_BYTES);
        assert_true(all.items[1].stored == ends[5] && all.items[1].decoded == 6 * FRAME_BYTES);
        for (size_t step = 1; step < 1000; step *= 9) {
            sf_frames later = {0};
            assert_int_equal(decode_from(nth, all.items[0], bytes, step, &random, &later),
                             SF_CODEC_END);
            assert_int_equal(later.count, 1);
            assert_memory_equal(later.items, &all.items[1], sizeof(sf_frame_start));
            sf_frames_free(&later);
        }
        sf_frames_free(&all);
    }
}

static void a_wrong_frame_is_refused_before_any_output(void **state)
{
    (void)state;
    rng random = {8};
    for (size_t nth = 0; nth < SF_COUNT(formats); nth++) {
        size_t ends[FRAME_COUNT], bytes = pack_many_frames(nth, ends);
        sf_frames all = {0};
        decode_from(nth, (sf_frame_start){0}, bytes, ROOM, &random, &all);
        sf_frame_start right = all.items[0];
        const sf_frame_start wrong[] = {
            {right.stored, right.decoded + 512, right.check},
            {ends[3], right.decoded, right.check},
            {right.stored + 1, right.decoded, right.check},
            {bytes + 1, right.decoded, right.check},
            {right.stored, right.decoded, right.check ^ 1},
        };
        for (size_t i = 0; i < SF_COUNT(wrong); i++)
            assert_int_equal(decode_from(nth, wrong[i], bytes, 99, &random, NULL),
                             SF_CODEC_WRONG_START);
        packed[right.stored - 5] ^= 1;
        assert_int_equal(decode_from(nth, right, bytes, 99, &random, NULL), SF_CODEC_WRONG_START);
        sf_frames_free(&all);
    }
}

static void a_codec_can_be_closed_at_any_point(void **state)
{
    (void)state;
    rng random = {4};
    for (size_t nth = 0; nth < SF_COUNT(formats); nth++) {
        size_t bytes = pack(nth, &random);
        for (size_t given = 0; given < bytes; given = 30 * given + 3) {
            sf_codec *codec = sf_codec_open(formats[nth].format);
            sf_failure failure;
            if (given > 0)
                assert_int_equal(
                    codec->run(codec, &(sf_codec_io){packed, given, false, unpacked, 10}, &failure),
                    0);
            codec->close(codec);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_of_input_and_output_gives_the_same_bytes),
        cmocka_unit_test(a_fixed_step_codec_ends_at_damage_alike_under_any_split),
        cmocka_unit_test(a_cut_in_the_last_frame_is_an_error),
        cmocka_unit_test(a_gzip_header_may_be_split_anywhere),
        cmocka_unit_test(lz4_frames_of_all_kinds_may_follow_each_other),
        cmocka_unit_test(the_same_frames_are_found_under_any_split_and_from_any_of_them),
        cmocka_unit_test(a_wrong_frame_is_refused_before_any_output),
        cmocka_unit_test(a_codec_can_be_closed_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
