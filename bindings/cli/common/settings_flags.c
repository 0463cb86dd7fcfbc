#include "bindings/cli/common/settings_flags.h"

#include "bindings/cli/common/messages.h"

#define UNSET UINT32_MAX

/* Split each list at its commas, except where a backslash precedes one. Returns false if memory is
 * short. */
static bool split_fields(sf_strings *fields)
{
    sf_strings lists = *fields;
    *fields = (sf_strings){0};
    bool has_memory = true;
    for (size_t i = 0; i < lists.count; i++) {
        char *name = lists.items[i];
        size_t bytes = 0;
        for (const char *at = name; has_memory; at++) {
            if (*at && *at != ',') {
                at += at[0] == '\\' && at[1] == ',';
                name[bytes++] = *at;
                continue;
            }
            has_memory = sf_strings_adopt(fields, strndup(name, bytes));
            bytes = 0;
            if (!*at)
                break;
        }
    }
    sf_strings_free(&lists);
    return has_memory;
}

static int complete(cli_settings *parsed, const command_line *line)
{
    sf_settings *s = &parsed->settings;
    if (parsed->urls.count == 0)
        return report(EXIT_USAGE, "no shards are named; usage: shardfeed %s", line->usage);
    if (s->world_size > 1 ? s->rank == UNSET : !s->world_size && s->rank != UNSET)
        return report(EXIT_USAGE, "--rank and --world-size go together");
    if (!split_fields(&parsed->fields))
        return report(EXIT_FAILURE, "out of memory");
    s->fields = (const char *const *)parsed->fields.items;
    s->field_count = parsed->fields.count;
    s->struct_size = sizeof *s;
    s->rank = s->rank == UNSET ? 0 : s->rank;
    s->urls = (const char *const *)parsed->urls.items;
    s->url_count = parsed->urls.count;
    s->headers = (const char *const *)parsed->headers.items;
    s->header_count = parsed->headers.count;
    s->required_fields = (const char *const *)parsed->required.items;
    s->required_field_count = parsed->required.count;
    return FLAGS_PARSED;
}

int cli_settings_parse(cli_settings *parsed, command_line line, unsigned groups, int argc,
                       char **argv)
{
    sf_settings *s = &parsed->settings;
    const struct {
        unsigned group;
        flag flag;
    } all[] = {
        {SETTINGS_ORDER, {"--seed", FLAG_U64, &s->seed, "N", "of the shuffle (0)", false}},
        {SETTINGS_ORDER,
         {"--batch-size", FLAG_U32, &s->batch_size, "N", "samples for each rank and step", true}},
        {SETTINGS_RANK,
         {"--rank", FLAG_U32, &s->rank, "N", "this process's (from the launcher, or 0)", false}},
        {SETTINGS_RANK,
         {"--world-size", FLAG_U32, &s->world_size, "N", "ranks (from the launcher, or 1)", true}},
        {SETTINGS_ORDER,
         {"--shuffle", FLAG_CHOICE, &s->shuffle, "true|shards|false|samples",
          "what is shuffled (true)", false}},
        {SETTINGS_ORDER,
         {"--order", FLAG_U64, &s->order, "1|2", "the order's version (a state's, or 2)", true}},
        {SETTINGS_ORDER,
         {"--lanes", FLAG_AUTO_U32, &s->lanes, "N", "pieces mixed at once; a power of two (auto)",
          true}},
        {SETTINGS_ORDER,
         {"--piece-size", FLAG_SIZE, &s->piece_bytes, "SIZE", "of a piece (auto)", true}},
        {SETTINGS_ORDER,
         {"--epoch-size", FLAG_U64, &s->epoch_size, "N", "samples in an epoch (one pass)", true}},
        {SETTINGS_ORDER,
         {"--tail", FLAG_CHOICE, &s->tail, "pad|drop|exact", "for a short last batch (pad)",
          false}},
        {SETTINGS_ORDER,
         {"--require", FLAG_TEXTS, &parsed->required, "'FIELD;OTHER'",
          "skip samples without it; may repeat", false}},
        {SETTINGS_ORDER | SETTINGS_FILTERS,
         {"--filters", FLAG_TEXT, &s->filters, "JSON",
          "to keep samples by: '[[\"score\", \">\", 3]]'", false}},
        {SETTINGS_ORDER,
         {"--buckets", FLAG_TEXT, &s->buckets, "JSON",
          "one a batch: '{\"by\": \"n\", \"edges\": [9]}'", false}},
        {SETTINGS_ORDER,
         {"--on-error", FLAG_CHOICE, &s->on_error, "raise|skip", "for damage in a shard (raise)",
          false}},
        {SETTINGS_ORDER,
         {"--index", FLAG_TEXT, &s->index, "FILE|URL", "from shardfeed index, or with counts",
          false}},
        {SETTINGS_ORDER,
         {"--memory", FLAG_SIZE, &s->memory_bytes, "SIZE", "for shard bytes (auto)", true}},
        {SETTINGS_ORDER,
         {"--cache-size", FLAG_SIZE, &s->cache_bytes, "SIZE", "for shard bytes on disk (0)",
          false}},
        {SETTINGS_FIELDS,
         {"--fields", FLAG_TEXTS, &parsed->fields, "NAME,NAME", "of each row to read (all)",
          false}},
        {SETTINGS_ACCESS,
         {"--format", FLAG_TEXT, &s->format, "tar|parquet|jsonl",
          "of the shards (by their names and contents)", false}},
        {SETTINGS_ACCESS,
         {"--config", FLAG_TEXT, &s->config, "NAME", "of a repository or folder (its default)",
          false}},
        {SETTINGS_ACCESS,
         {"--split", FLAG_TEXT, &s->split, "NAME", "of a repository or folder (its only one)",
          false}},
        {SETTINGS_ACCESS,
         {"--header", FLAG_TEXTS, &parsed->headers, "'NAME: VALUE'", "for each request; may repeat",
          false}},
        {SETTINGS_ACCESS,
         {"--max-requests", FLAG_U32, &s->max_requests, "N", "in flight to one host (32)", true}},
        {SETTINGS_ACCESS,
         {"--stall-timeout", FLAG_SECONDS, &s->stall_timeout_ms, "SECONDS",
          "until a silent request is retried (30)", true}},
        {SETTINGS_ACCESS,
         {"--retry-timeout", FLAG_SECONDS, &s->retry_timeout_ms, "SECONDS",
          "until a failing request is an error (600)", false}},
    };
    flag chosen[SF_COUNT(all) + 1] = {{0}};
    for (size_t i = 0, count = 0; i < SF_COUNT(all); i++) {
        if (all[i].group & groups)
            chosen[count++] = all[i].flag;
    }
    line.tables[SF_COUNT(line.tables) - 1] = chosen;
    s->rank = UNSET;
    if (!(groups & SETTINGS_RANK)) /* such a command ignores the launcher's variables */
        s->world_size = 1;
    int status = flags_parse(&line, argc, argv, &parsed->urls);
    return status == FLAGS_PARSED ? complete(parsed, &line) : status;
}

void cli_settings_free(cli_settings *parsed)
{
    sf_strings_free(&parsed->fields);
    sf_strings_free(&parsed->required);
    sf_strings_free(&parsed->headers);
    sf_strings_free(&parsed->urls);
}
