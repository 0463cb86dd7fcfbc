#include "bindings/cli/stats/command.h"

#include "bindings/cli/flags.h"
#include "bindings/cli/json_line.h"
#include "bindings/cli/messages.h"
#include "bindings/cli/stats/prometheus.h"
#include "bindings/cli/stats/text.h"
#include "runtime/client/connection.h"

#include <poll.h>

enum {
    REFRESH_MS = 1000
};

/* Returns 0 or a negative cause. The caller releases *overview, which is NULL if no server runs. */
static int fetch(const sf_endpoint *endpoint, json_t **overview, sf_failure *failure)
{
    char *text;
    size_t bytes;
    *overview = NULL;
    int rc = sf_connection_watch(endpoint, &text, &bytes, failure);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    *overview = json_loadb(text, bytes, 0, NULL);
    free(text);
    return *overview ? 0 : sf_fail_memory(failure);
}

static int watch(const sf_endpoint *endpoint)
{
    for (;; poll(NULL, 0, REFRESH_MS)) {
        json_t *overview;
        sf_failure failure;
        if (fetch(endpoint, &overview, &failure) < 0)
            return complain_of_failure(&failure);
        fputs("\033[H\033[J", stdout);
        if (overview)
            stats_print_text(overview);
        else
            printf("waiting for a server at %s\n", endpoint->path);
        json_decref(overview);
        puts("\nCtrl-C ends this.");
        if (fflush(stdout) != 0)
            return EXIT_FAILURE;
    }
}

int command_stats(int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    bool prometheus = false;
    bool once = false;
    const flag flags[] = {
        {"--json", FLAG_SWITCH, &json, NULL, "print one JSON object", false},
        {"--prometheus", FLAG_SWITCH, &prometheus, NULL, "print Prometheus's text format", false},
        {"--once", FLAG_SWITCH, &once, NULL, "print once, on a terminal too", false},
        {"--socket", FLAG_TEXT, &path, "PATH", "the server's (SHARDFEED_SERVER, or the default)",
         false},
        {0},
    };
    const command_line line = {
        "stats [FLAGS]",
        "Show the hosts, datasets and ranks of this machine's server, and what holds each rank up. "
        "On a terminal it stays live.",
        "stats --prometheus > shardfeed.prom",
        {flags}};
    int status = flags_parse(&line, argc, argv, NULL);
    if (status != FLAGS_PARSED)
        return status;
    if (json && prometheus)
        return complain(EXIT_USAGE, "choose --json or --prometheus");
    sf_endpoint endpoint;
    sf_failure failure;
    json_t *overview;
    if (sf_endpoint_locate(&endpoint, path, &failure) < 0)
        return complain_of_failure(&failure);
    if (!json && !prometheus && !once && isatty(STDOUT_FILENO))
        return watch(&endpoint);
    if (fetch(&endpoint, &overview, &failure) < 0)
        return complain_of_failure(&failure);
    if (!overview && !prometheus)
        return complain(EXIT_FAILURE,
                        "no server runs at %s; for a Slurm job's, run this inside the job",
                        endpoint.path);
    if (json)
        return json_print_line(overview) ? 0 : complain(EXIT_FAILURE, "out of memory");
    (prometheus ? stats_print_prometheus : stats_print_text)(overview);
    json_decref(overview);
    return 0;
}
