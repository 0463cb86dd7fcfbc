#include "bindings/cli/commands/ls.h"

#include "bindings/cli/commands/batch_loop.h"
#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/messages.h"
#include "io/base/text.h"

#include <stdio.h>

typedef struct {
    bool json;
    bool terminal;
} ls_options;

/* A line break in a key would look like two keys, and other control characters could send commands
 * to a terminal. */
static void print_key(const char *key, bool terminal)
{
    for (size_t at = 0; key[at]; at++) {
        if (key[at] == '\n' || (terminal && sf_text_is_control(key, at)))
            printf("\\x%02x", (uint8_t)key[at]);
        else
            putchar_unlocked(key[at]);
    }
    putchar_unlocked('\n');
}

static int print_json(const sf_batch *batch, size_t sample)
{
    json_t *fields = json_object();
    bool is_complete = true;
    for (size_t i = 0; i < sf_batch_field_count(batch, sample); i++) {
        sf_field field = sf_batch_field(batch, sample, i);
        json_t *name = sf_json_text(field.name);
        is_complete &= json_object_set_new(fields, json_string_value(name),
                                           json_integer((json_int_t)field.bytes)) == 0;
        json_decref(name);
    }
    json_t *line =
        json_pack("{s:o, s:I, s:b, s:o}", "key", sf_json_text(sf_batch_key(batch, sample)),
                  "position", (json_int_t)sf_batch_position(batch, sample), "pad",
                  sf_batch_is_pad(batch, sample), "fields", fields);
    if (!line || !is_complete) {
        json_decref(line);
        return report(EXIT_FAILURE, "out of memory");
    }
    return json_print_line(line) ? 0 : report(EXIT_FAILURE, "out of memory");
}

static int print_sample(void *state, const sf_batch *batch, size_t sample)
{
    const ls_options *options = state;
    if (options->json)
        return print_json(batch, sample);
    print_key(sf_batch_key(batch, sample), options->terminal);
    return 0;
}

static const char *needed_field(void *state)
{
    return ((const ls_options *)state)->json ? NULL : BATCH_LOOP_NO_FIELD;
}

int command_ls(int argc, char **argv)
{
    ls_options options = {.terminal = isatty(STDOUT_FILENO)};
    const flag flags[] = {
        {"--json", FLAG_SWITCH, &options.json, NULL, "add position, pad and the fields' sizes",
         false},
        {0},
    };
    const batch_loop job = {
        .line = {"ls [FLAGS] URLS...",
                 "Print one key a line, as a loader would deliver them. The batch size is 1 unless "
                 "set.",
                 "ls 'http://host/train-{0000..1023}.tar' --seed 1337 --batch-size 64",
                 {flags}},
        .batch_size = 1,
        .needed_field = needed_field,
        .each = print_sample,
        .state = &options,
    };
    return batch_loop_run(&job, argc, argv);
}
