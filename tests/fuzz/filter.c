/* The input is a filter's text, whose canonical text must stand for itself. */
#include "io/formats/values/filter.h"
#include "tests/fuzz/target.h"

static void test_a_row(const sf_filter *filter)
{
    static const struct {
        sf_packed_value row, name;
        char text[8];
        sf_packed_value value;
        double number;
    } sample = {{.kind = SF_VALUE_STRUCT, .bytes = 32},
                {.kind = SF_VALUE_TEXT, .bytes = 1},
                "a",
                {.kind = SF_VALUE_FLOAT, .detail = 16, .bytes = 8},
                0.5};
    sf_failure failure;
    int rc = sf_filter_test(filter, &sample.row, &failure);
    insist(rc == 0 || sf_filter_paths_in(filter, &sample.row) != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = strndup((const char *)data, bytes);
    sf_filter *filter;
    sf_filter *again = NULL;
    sf_failure failure;
    if (went_well(sf_filter_parse(text, &filter, &failure), &failure) && filter) {
        test_a_row(filter);
        int rc = sf_filter_parse(sf_filter_text(filter), &again, &failure);
        insist(rc == SF_CAUSE_SYSTEM || strcmp(sf_filter_text(again), sf_filter_text(filter)) == 0);
    }
    sf_filter_free(again);
    sf_filter_free(filter);
    free(text);
    return 0;
}

void make_seeds(seed_taker *take)
{
    static const char *const seeds[] = {
        "[[\"a\", \">=\", 0.3], [\"b.c\", \"not in\", [\"x\\u0000\", \"\\u00e9\"]]]",
        "[[[\"a\", \"in\", [1e300, -3, {\"float\": \"nan\"}, {\"decimal\": \"-01.250e+3\"}]]], "
        "[[\"b\", \"=\", true], [\"c\", \"<\", {\"decimal\": \"18446744073709551615\"}]]]",
        "[[\"t\", \"<\", {\"timestamp\": \"0001-02-28T00:00:59.25-01:30\"}], "
        "[\"d\", \"!=\", {\"date\": \"2024-02-29\"}]]",
        "[[\"t\", \">\", {\"time\": \"23:59\"}], [\"d\", \"<=\", {\"duration\": \"-90.5\"}], "
        "[\"b\", \"==\", {\"bytes\": \"00fF\"}]]",
    };
    take_texts(take, seeds, SF_COUNT(seeds));
}
