#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_format.h"
#include "tests/c/headers.h"
#include "tests/c/tars.h"

#include <archive.h>
#include <archive_entry.h>
#include <strings.h>

enum {
    MAX_MEMBERS = 128,
    NAME_BYTES = 400
};

typedef struct {
    char name[NAME_BYTES];
    uint64_t header, data_bytes;
    size_t key_bytes; /* 0 outside of samples; only in the expected listing */
    bool starts_sample;
} entry;

typedef struct {
    entry entries[MAX_MEMBERS];
    size_t count;
} listing;

/** A shard being scanned. Zeros stand in a hole that takes no memory. */
typedef struct {
    const uint8_t *data;
    uint64_t bytes; /* with the hole */
    uint64_t hole_at, hole_bytes;
    rng random;
    uint8_t *shown;
    listing found;
    sf_scan_result latest; /* without its spans */
    sf_failure failure;
} shard;

/* A view that holds `need` and a random little more, and is gone with the next one. */
static sf_view show(shard *s, sf_range need)
{
    static uint8_t zeros[SF_MIB];
    assert_true(need.bytes > 0 && need.offset + need.bytes <= s->bytes);
    uint64_t hole_end = s->hole_at + s->hole_bytes;
    if (need.offset >= s->hole_at && need.offset < hole_end)
        return (sf_view){zeros, need.offset, sf_min(sizeof zeros, hole_end - need.offset)};
    bool after_hole = need.offset >= hole_end;
    uint64_t slack = rng_one_in(&s->random, 2) ? 1 : 3000;
    uint64_t before = sf_min(rng_below(&s->random, slack), need.offset - after_hole * hole_end);
    uint64_t start = need.offset - before;
    uint64_t end = sf_min(need.offset + need.bytes + rng_below(&s->random, slack),
                          after_hole ? s->bytes : s->hole_at);
    free(s->shown);
    s->shown = exact_copy(s->data + (start - after_hole * s->hole_bytes), end - start);
    return (sf_view){s->shown, start, end - start};
}

static entry *add_entry(listing *list, const char *name, size_t name_bytes)
{
    assert_true(list->count < MAX_MEMBERS);
    entry *added = &list->entries[list->count++];
    *added = (entry){0};
    memcpy(added->name, name, sf_min(name_bytes, NAME_BYTES - 1));
    return added;
}

/* A span must hold whole members, and nothing after the last. */
static void list_sample(shard *s, sf_range range)
{
    sf_tar tar;
    sf_view view = {0};
    sf_tar_init(&tar, range.offset, range.offset + range.bytes, true);
    for (bool first = true; tar.offset < tar.end;) {
        sf_member member;
        int rc = sf_tar_next(&tar, &view, &member, &s->failure);
        if (rc == SF_TAR_NEED) {
            view = show(s, tar.need);
            continue;
        }
        assert_int_equal(rc, SF_TAR_MEMBER);
        assert_true(!first || member.start == range.offset);
        if (!sf_member_key_bytes(&member)) {
            assert_true(!first && tar.offset < tar.end);
            continue;
        }
        entry *added = add_entry(&s->found, member.name, member.name_bytes);
        added->header = member.header;
        added->data_bytes = member.data_bytes;
        added->starts_sample = first;
        first = false;
    }
}

/* Add a window's samples to s->found. */
static int scan_window(shard *s, sf_scan_plan plan)
{
    plan.shard_bytes = s->bytes;
    sf_scan *scan = sf_tar_format.scan_open(&plan);
    sf_view view = {0};
    sf_range need;
    int rc;
    while ((rc = sf_tar_format.scan_run(scan, &view, &need, &s->failure)) == SF_SCAN_NEED) {
        assert_false(sf_view_holds(&view, need.offset, need.bytes));
        view = show(s, need);
    }
    if (rc == SF_SCAN_DONE) {
        s->latest = sf_scan_take(scan);
        for (uint32_t i = 0; i < s->latest.count; i++)
            list_sample(s, sf_scan_range(&s->latest, i, plan.start));
        free(s->latest.spans);
    }
    sf_tar_format.scan_close(scan);
    free(s->shown);
    s->shown = NULL;
    return rc;
}

static int scan_piece(shard *s, uint64_t start, uint64_t end)
{
    return scan_window(s, (sf_scan_plan){.start = start, .end = end});
}

static uint64_t next_cut(shard *s, uint64_t start, uint64_t max_blocks)
{
    return sf_min(start + BLOCK * (1 + rng_below(&s->random, max_blocks)), s->bytes);
}

/* Returns how many pieces failed. */
static unsigned scan_random_pieces(shard *s)
{
    unsigned failures = 0;
    for (uint64_t start = 0, end; start < s->bytes; start = end) {
        end = next_cut(s, start, 30);
        s->found.count = 0;
        int rc = scan_piece(s, start, end);
        assert_true(rc == SF_SCAN_DONE || rc == SF_CAUSE_DATA);
        failures += rc < 0;
    }
    return failures;
}

static int scan_whole(shard *s)
{
    s->found.count = 0;
    return scan_window(s, (sf_scan_plan){.min_bytes = UINT64_MAX, .is_head = true});
}

/* Few keys and fields, so that both repeat. Names of members outside of samples hold "skip". */
static void add_random_member(tar_buffer *tar, tar_format format, rng *random, unsigned key)
{
    static const char *const fields[] = {"jpg", "TXT", "cls", "seg.png", "json"};
    static const char *const skipped[] = {"%s.skip.jpg", "%sskip", "__MACOSX/%sskip.jpg",
                                          "./__meta__/%sskip.json"};
    /* Depth 2 needs ustar's prefix, and depth 5 an extension header. */
    const unsigned depths[] = {0, 0, 1, 2, format == TAR_USTAR ? 2 : 5};
    char folder[NAME_BYTES - 50] = "";
    for (unsigned i = 0; i < depths[key % SF_COUNT(depths)]; i++)
        sprintf(folder + strlen(folder), "d.v%050u/", i);

    char name[NAME_BYTES];
    if (rng_one_in(random, 10)) {
        snprintf(name, sizeof name, "%sskip.d", folder);
        tar_add_directory(tar, name);
        return;
    }
    if (rng_one_in(random, 6))
        snprintf(name, sizeof name, skipped[rng_below(random, SF_COUNT(skipped))], folder);
    else
        snprintf(name, sizeof name, "%s%u.%s", folder, key,
                 fields[rng_below(random, SF_COUNT(fields))]);
    uint8_t data[5 * BLOCK] = {0};
    size_t bytes =
        rng_one_in(random, 3) ? BLOCK * rng_below(random, 3) : rng_below(random, sizeof data);
    if (!rng_one_in(random, 4))
        rng_fill(random, data, bytes);
    tar_add_file(tar, name, data, bytes);
}

static shard random_shard(tar_buffer *tar, uint64_t seed, unsigned archives)
{
    rng random = {seed};
    unsigned key = 0;
    for (unsigned i = 0; i < archives; i++) {
        tar_format format = (tar_format)((seed + i) % TAR_FORMATS);
        tar_begin(tar, format);
        for (uint64_t left = 1 + rng_below(&random, 30); left > 0; left--) {
            key = rng_one_in(&random, 2) ? key : (unsigned)rng_below(&random, 10);
            add_random_member(tar, format, &random, key);
        }
        tar_end(tar);
    }
    return (shard){.data = tar->data, .bytes = tar->bytes, .random = random};
}

static bool same_key(const entry *a, const entry *b)
{
    return a->key_bytes == b->key_bytes && memcmp(a->name, b->name, a->key_bytes) == 0;
}

static bool starts_sample(const listing *all, const entry *member)
{
    for (size_t i = (size_t)(member - all->entries); i-- > 0;) {
        const entry *earlier = &all->entries[i];
        if (!earlier->key_bytes)
            continue;
        if (!same_key(earlier, member) || strcasecmp(earlier->name, member->name) == 0)
            return true;
        if (earlier->starts_sample)
            return false;
    }
    return true;
}

/* Every member of a random shard, as libarchive reads it. */
static void list_with_libarchive(const tar_buffer *tar, listing *all)
{
    struct archive *reader = archive_read_new();
    archive_read_support_format_tar(reader);
    assert_int_equal(archive_read_set_options(reader, "read_concatenated_archives"), ARCHIVE_OK);
    assert_int_equal(archive_read_open_memory(reader, tar->data, tar->bytes), ARCHIVE_OK);
    all->count = 0;
    int rc;
    for (struct archive_entry *read; (rc = archive_read_next_header(reader, &read)) == 0;) {
        const char *name = archive_entry_pathname(read);
        entry *added = add_entry(all, name, strlen(name));
        added->header = (uint64_t)archive_filter_bytes(reader, 0) - BLOCK;
        added->data_bytes = (uint64_t)archive_entry_size(read);
        uint8_t data[5 * BLOCK];
        assert_int_equal(archive_read_data(reader, data, sizeof data), added->data_bytes);
        assert_memory_equal(data, tar->data + added->header + BLOCK, added->data_bytes);
        if (strstr(name, "skip"))
            continue;
        const char *slash = strrchr(name, '/');
        added->key_bytes = (size_t)(strchr(slash ? slash : name, '.') - name);
        added->starts_sample = starts_sample(all, added);
    }
    assert_int_equal(rc, ARCHIVE_EOF);
    archive_read_free(reader);
}

/* The first member of the piece at `cut`, by way of its first header and first sample member, as in
 * docs/order.md. */
static size_t piece_start(const listing *all, uint64_t cut)
{
    const entry *entries = all->entries;
    size_t i = 0;
    while (i < all->count && entries[i].header < cut)
        i++;
    for (i++; i < all->count && !entries[i].key_bytes;)
        i++;
    size_t first_member = i;
    while (i < all->count &&
           (!entries[i].key_bytes || same_key(&entries[i], &entries[first_member])))
        i++;
    return sf_min(i, all->count);
}

/* `found` must be the samples among the first `count` members. */
static void assert_found(const listing *found, const listing *all, size_t count, uint64_t seed)
{
    const entry *got = found->entries;
    for (const entry *want = all->entries; want < all->entries + count; want++) {
        if (!want->key_bytes)
            continue;
        expect(got < found->entries + found->count && strcmp(got->name, want->name) == 0 &&
                   got->header == want->header && got->data_bytes == want->data_bytes &&
                   got->starts_sample == want->starts_sample,
               "seed %" PRIu64 ": %s at byte %" PRIu64, seed, want->name, want->header);
        got++;
    }
    expect(got == found->entries + found->count, "seed %" PRIu64 ": %s is extra", seed, got->name);
}

static void pieces_together_equal_a_full_read(void **state)
{
    (void)state;
    static const uint64_t max_blocks[] = {1, 8, 60, 1000};
    listing all;
    for (uint64_t seed = 0; seed < 200; seed++) {
        tar_buffer tar = {0};
        shard s = random_shard(&tar, seed, 1 + seed / TAR_FORMATS % 3);
        list_with_libarchive(&tar, &all);
        for (size_t i = 0; i < SF_COUNT(max_blocks); i++) {
            s.found.count = 0;
            for (uint64_t start = 0, end; start < s.bytes; start = end) {
                end = next_cut(&s, start, max_blocks[i]);
                expect(scan_piece(&s, start, end) == 0, "seed %" PRIu64 ": %s", seed,
                       s.failure.text);
                assert_found(&s.found, &all, piece_start(&all, end), seed);
            }
        }
        tar_free(&tar);
    }
}

static void windows_together_equal_a_full_read(void **state)
{
    (void)state;
    listing all;
    for (uint64_t seed = 0; seed < 200; seed++) {
        tar_buffer tar = {0};
        shard s = random_shard(&tar, seed, 1 + seed / TAR_FORMATS % 3);
        list_with_libarchive(&tar, &all);
        sf_scan_plan plan = {.min_bytes = seed % 2 * 9000, .min_samples = 1 + seed % 5};
        for (; plan.start < s.bytes; plan.start = s.latest.next_start) {
            assert_int_equal(scan_window(&s, plan), SF_SCAN_DONE);
            if (s.latest.next_start == s.bytes)
                continue;
            assert_in_range(s.latest.count, plan.min_samples,
                            plan.min_bytes ? MAX_MEMBERS : plan.min_samples);
            assert_true(s.latest.next_start - plan.start >= plan.min_bytes);
        }
        assert_found(&s.found, &all, all.count, seed);
        tar_free(&tar);
    }
}

static void every_truncation_is_an_error(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        tar_buffer tar = {0};
        shard s = random_shard(&tar, seed, 1);
        /* One whole zero block is enough of an end. */
        for (s.bytes = BLOCK; s.bytes < tar.bytes - BLOCK; s.bytes += BLOCK / 2) {
            expect(scan_random_pieces(&s) > 0, "seed %" PRIu64 ", %" PRIu64 " bytes", seed,
                   s.bytes);
            assert_int_equal(scan_whole(&s), SF_CAUSE_DATA);
            assert_contains(s.failure.text, "truncated");
        }
        assert_int_equal(scan_random_pieces(&s), 0);
        tar_free(&tar);
    }
}

static void every_bad_checksum_is_an_error(void **state)
{
    (void)state;
    listing all;
    for (uint64_t seed = 0; seed < 30; seed++) {
        tar_buffer tar = {0};
        shard s = random_shard(&tar, seed, 1);
        list_with_libarchive(&tar, &all);
        for (size_t i = 1; i < all.count; i++) {
            uint64_t header = all.entries[i].header;
            char message[80];
            snprintf(message, sizeof message, "byte %" PRIu64 " fails its checksum", header);
            tar.data[header] ^= 1;
            expect(scan_random_pieces(&s) > 0, "seed %" PRIu64 ", member %zu", seed, i);
            assert_int_equal(scan_whole(&s), SF_CAUSE_DATA);
            assert_contains(s.failure.text, message);
            tar.data[header] ^= 1;
        }
        tar_free(&tar);
    }
}

static void a_nested_tar_at_a_cut_is_an_error(void **state)
{
    (void)state;
    tar_buffer inner = {0}, outer = {0};
    random_shard(&inner, 0, 1);
    tar_begin(&outer, TAR_USTAR);
    tar_add_file(&outer, "a.tar", inner.data, inner.bytes);
    tar_add_file(&outer, "b.txt", "b", 1);
    tar_end(&outer);
    shard s = {.data = outer.data, .bytes = outer.bytes};
    assert_int_equal(scan_piece(&s, 0, BLOCK), SF_CAUSE_DATA);
    assert_contains(s.failure.text, "a member holds a tar header at byte 512");

    assert_int_equal(scan_whole(&s), SF_SCAN_DONE);
    assert_int_equal(s.latest.count, 2);
    assert_true(s.latest.nested);
    outer.data[BLOCK] ^= 1;
    assert_int_equal(scan_whole(&s), SF_SCAN_DONE);
    assert_false(s.latest.nested);
    tar_free(&outer);
    tar_free(&inner);
}

static void a_link_is_an_error_only_within_a_sample(void **state)
{
    (void)state;
    char long_target[200] = {0};
    memset(long_target, 't', sizeof long_target - 1);
    for (tar_format format = 0; format < TAR_FORMATS; format++) {
        for (int hard = 0; hard <= 1; hard++) {
            tar_buffer tar = {0};
            tar_begin(&tar, format);
            tar_add_link(&tar, "latest", format == TAR_USTAR ? "a.jpg" : long_target, hard);
            tar_add_file(&tar, "a.jpg", "a", 1);
            tar_end(&tar);
            shard s = {.data = tar.data, .bytes = tar.bytes};
            assert_int_equal(scan_whole(&s), SF_SCAN_DONE);
            assert_int_equal(s.found.count, 1);

            tar_begin(&tar, format);
            tar_add_link(&tar, "b.jpg", "a.jpg", hard);
            tar_end(&tar);
            s = (shard){.data = tar.data, .bytes = tar.bytes};
            assert_int_equal(scan_random_pieces(&s), 1);
            assert_contains(s.failure.text, "member 'b.jpg'");
            assert_contains(s.failure.text, "is a link");
            tar_free(&tar);
        }
    }
}

/* Samples a to e, of which b is huge. The cut lies right before b's own header. */
static void check_huge_member(bool pax)
{
    const uint64_t huge_bytes = 8 * SF_GIB + BLOCK;
    uint8_t data[16 * BLOCK] = {0};
    uint8_t *at = header_put_text(data, "a.txt", '0', "a");
    if (pax)
        at = header_put_text(at, "pax", 'x', "19 size=8589935104\n");
    uint64_t cut = (uint64_t)(at - data);
    /* Data that is neither zeros nor a header, for a reader that believes the size of 0. */
    at = header_put(at, "b.bin", '0', pax ? 0 : huge_bytes);
    memset(at, 'b', BLOCK);
    at += BLOCK;
    for (char name[] = "c.txt"; name[0] <= 'e'; name[0]++)
        at = header_put_text(at, name, '0', name);
    shard s = {.data = data, .hole_at = cut + 2 * BLOCK, .hole_bytes = huge_bytes - BLOCK};
    s.bytes = sizeof data + s.hole_bytes;

    assert_int_equal(scan_piece(&s, 0, cut), SF_SCAN_DONE);
    assert_int_equal(s.latest.count, 3);
    assert_int_equal(scan_piece(&s, cut, s.bytes), SF_SCAN_DONE);
    assert_int_equal(s.found.count, 5);
    for (int i = 0; i < 5; i++)
        assert_int_equal(s.found.entries[i].name[0], 'a' + i);
    assert_int_equal(s.found.entries[1].data_bytes, huge_bytes);
    assert_int_equal(s.found.entries[3].header, cut + huge_bytes + 3 * BLOCK);
}

static void a_huge_member_may_have_a_base_256_size(void **state)
{
    (void)state;
    check_huge_member(false);
}

static void a_cut_may_part_a_huge_member_from_its_pax_size(void **state)
{
    (void)state;
    check_huge_member(true);
}

static void corruption_gives_an_error_or_valid_spans(void **state)
{
    (void)state;
    static const uint8_t telling[] = "\0\x80\xff 0157xgLKS=/.\n";
    unsigned failed = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        tar_buffer tar = {0};
        shard s = random_shard(&tar, seed, 1);
        for (int i = 0; i < 4; i++) {
            uint8_t *block = tar.data + BLOCK * rng_below(&s.random, tar.bytes / BLOCK);
            bool was_header = sf_tar_is_header(block);
            const uint64_t places[] = {rng_below(&s.random, 30), TYPE_AT,
                                       SIZE_AT + rng_below(&s.random, 12)};
            block[places[rng_below(&s.random, SF_COUNT(places))]] =
                telling[rng_below(&s.random, sizeof telling)];
            if (was_header) /* or the checksum would hide all that lies behind it */
                header_seal(block);
        }
        failed += scan_random_pieces(&s) > 0;
        tar_free(&tar);
    }
    assert_in_range(failed, 200, 900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_together_equal_a_full_read),
        cmocka_unit_test(windows_together_equal_a_full_read),
        cmocka_unit_test(every_truncation_is_an_error),
        cmocka_unit_test(every_bad_checksum_is_an_error),
        cmocka_unit_test(a_nested_tar_at_a_cut_is_an_error),
        cmocka_unit_test(a_link_is_an_error_only_within_a_sample),
        cmocka_unit_test(a_huge_member_may_have_a_base_256_size),
        cmocka_unit_test(a_cut_may_part_a_huge_member_from_its_pax_size),
        cmocka_unit_test(corruption_gives_an_error_or_valid_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
