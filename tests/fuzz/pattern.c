/* The input names shards: as a pattern, a URL, a text file, a wids file or a README. */
#include "io/locations/pattern.h"
#include "io/locations/dataset_card.h"
#include "io/locations/list_file.h"
#include "io/locations/url.h"
#include "tests/fuzz/target.h"

static void read_as_pattern(const char *text)
{
    sf_strings names = {0};
    sf_failure failure;
    if (went_well(sf_pattern_expand(text, &names, &failure), &failure))
        insist(names.count <= SF_MAX_SHARDS);
    for (size_t i = 0; i < names.count; i++)
        insist(strlen(names.items[i]) <= SF_MAX_URL_BYTES);
    sf_strings_free(&names);
}

static void read_as_url(const char *text)
{
    sf_url url;
    insist(!sf_url_split(text, &url) || !strpbrk(text, "\r\n "));
    insist(strlen(sf_url_redact(text).text) + strlen(sf_url_file_name(text).text) <
           2 * sizeof(sf_url_label));
}

static void read_as_list(const char *location, const char *text, size_t bytes)
{
    sf_shard_list list = {0};
    sf_failure failure;
    bool has_counts;
    went_well(sf_list_file_parse(location, text, bytes, &list, &has_counts, &failure), &failure);
    for (size_t i = 0; i < list.locations.count; i++)
        insist(!sf_url_is_pipe(list.locations.items[i]) &&
               !sf_url_is_file(list.locations.items[i]));
    sf_shard_list_free(&list);
}

static void read_as_readme(const char *text, size_t bytes, const char *split)
{
    sf_dataset_card card = {0};
    sf_failure failure;
    if (went_well(sf_dataset_card_find_yaml(&text, &bytes, &failure), &failure) && bytes > 0)
        went_well(sf_dataset_card_parse(text, bytes, NULL, split, &card, &failure), &failure);
    for (size_t i = 0; i < card.patterns.count; i++) {
        const char *pattern = card.patterns.items[i];
        insist(*pattern != '/' && !sf_starts_with(pattern, "../") && !strstr(pattern, "/../"));
    }
    sf_dataset_card_free(&card);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = strndup((const char *)data, bytes);
    if (text) {
        read_as_pattern(text);
        read_as_url(text);
    }
    free(text);
    read_as_list("https://data.test/d/shards.txt", (const char *)data, bytes);
    read_as_list("s3://bucket/d/shards.json", (const char *)data, bytes);
    read_as_readme((const char *)data, bytes, NULL);
    read_as_readme((const char *)data, bytes, "test");
    return 0;
}

void make_seeds(seed_taker *take)
{
    static const char *const seeds[] = {
        "http://u:p@[::1]:80/{a,b{1..0}}-{08..11..3}\\{{c..a}.tar?q#f::${X}/{1}",
        "pipe:cat {0..1}.tar::file:///b.tar",
        "\xef\xbb\xbf# note\r\n../a-{0..1}.tar # more\r\n\r\nhf://datasets/o/n@r/*.tar\ngs://b/k\n",
        ("{\"wids_version\": 1, \"base\": \"https://data.test/\", \"shardlist\": "
         "[{\"url\": \"a.tar\", \"nsamples\": 1, \"filesize\": 10240}]}"),
        ("---\nbase: &b {data_dir: ./x, default: true}\nconfigs:\n- config_name: a\n  <<: *b\n"
         "  data_files:\n  - split: test\n    path: [t/**/*.jsonl, u.jsonl]\n"
         "- {config_name: b, data_files: b/*}\ndataset_info: {config_name: b}\n---\n# Title\n"),
    };
    take_texts(take, seeds, SF_COUNT(seeds));
    take("\xff\xfe/\0.\0t\0a\0r\0", 12);
}
