/* The shardfeed command. It looks up the subcommand in a table, and runs it. */
#include "bindings/c/shardfeed.h"
#include "bindings/cli/commands/bench.h"
#include "bindings/cli/commands/cat.h"
#include "bindings/cli/commands/index.h"
#include "bindings/cli/commands/info.h"
#include "bindings/cli/commands/ls.h"
#include "bindings/cli/commands/plan.h"
#include "bindings/cli/commands/serve.h"
#include "bindings/cli/commands/verify.h"
#include "bindings/cli/common/flags.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/pack/command.h"
#include "bindings/cli/stats/command.h"
#include "io/base/base.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"info", command_info, "show the size, samples and fields of a dataset, from a few reads"},
    {"ls", command_ls, "print the samples' keys in delivery order"},
    {"cat", command_cat, "write the samples in delivery order, as one tar or as JSON Lines"},
    {"bench", command_bench, "measure how fast the samples arrive"},
    {"index", command_index, "note where the samples lie, for len(), subsets and many machines"},
    {"verify", command_verify, "read the shards, and list those that are damaged or missing"},
    {"plan", command_plan, "show what a job would fetch, without reading the data"},
    {"pack", command_pack, "make shards and their index from a folder, or from unsorted tars"},
    {"stats", command_stats, "show what this machine's loaders are doing, and what holds them up"},
    {"serve", command_serve, "run this machine's server, which loaders otherwise start"},
};

static int print_usage(FILE *out, int status)
{
    fputs("usage: shardfeed COMMAND [FLAGS] ...\n\n", out);
    for (size_t i = 0; i < SF_COUNT(commands); i++)
        fprintf(out, "  %-7s%s\n", commands[i].name, commands[i].summary);
    fputs("\nSee 'shardfeed COMMAND --help'.\n\nexample: shardfeed ls 'train-{0000..0099}.tar' | "
          "head\n",
          out);
    return status;
}

int main(int argc, char **argv)
{
    /* End quietly on a closed pipe, even if the parent ignores the signal, as Python does. */
    signal(SIGPIPE, SIG_DFL);
    if (argc < 2)
        return print_usage(stderr, EXIT_USAGE);
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_usage(stdout, EXIT_SUCCESS);
    if (strcmp(argv[1], "--version") == 0)
        return printf("shardfeed %s\n", sf_version()) < 0;
    for (size_t i = 0; i < SF_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        int status = commands[i].run(argc - 1, argv + 1);
        fflush(stdout);
        return status ? status : check_stdout();
    }
    suggestion guess = {.typed = argv[1], .bytes = strlen(argv[1])};
    for (size_t i = 0; i < SF_COUNT(commands); i++)
        suggestion_consider(&guess, commands[i].name);
    if (guess.name)
        return report(EXIT_USAGE, "there is no command '%s'; did you mean %s?", argv[1],
                      guess.name);
    report(EXIT_USAGE, "there is no command '%s'", argv[1]);
    return print_usage(stderr, EXIT_USAGE);
}
