#include "bindings/cli/stats/command.h"

#include "bindings/cli/common/flags.h"
#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/stats/prometheus.h"
#include "bindings/cli/stats/text.h"
#include "runtime/client/connection.h"

#include <poll.h>

enum {
    REFRESH_MS = 1000
};

/* Returns 0 or a negative cause. The caller frees *status_json, which is NULL if no server runs. */
static int fetch(const sf_endpoint *endpoint, json_t **status_json, sf_failure *failure)
{
    char *text;
    size_t bytes;
    *status_json = NULL;
    int rc = sf_connection_watch(endpoint, &text, &bytes, failure);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    *status_json = json_loadb(text, bytes, 0, NULL);
    free(text);
    return *status_json ? 0 : sf_fail_memory(failure);
}

static int watch(const char *path)
{
    for (;; poll(NULL, 0, REFRESH_MS)) {
        json_t *status_json;
        sf_failure failure;
        sf_endpoint endpoint;
        if (sf_endpoint_locate_to_watch(&endpoint, path, &failure) < 0 ||
            fetch(&endpoint, &status_json, &failure) < 0)
            return report_failure(&failure);
        fputs("\033[H\033[J", stdout);
        if (status_json)
            stats_print_text(status_json);
        else
            printf("waiting for a server at %s\n", endpoint.path);
        json_decref(status_json);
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
        return report(EXIT_USAGE, "choose --json or --prometheus");
    sf_endpoint endpoint;
    sf_failure failure;
    json_t *status_json;
    if (!json && !prometheus && !once && isatty(STDOUT_FILENO))
        return watch(path);
    if (sf_endpoint_locate_to_watch(&endpoint, path, &failure) < 0 ||
        fetch(&endpoint, &status_json, &failure) < 0)
        return report_failure(&failure);
    if (!status_json && !prometheus)
        return report(EXIT_FAILURE,
                      "no server runs at %s; for a Slurm job's, run this inside the job",
                      endpoint.path);
    if (json)
        return json_print_line(status_json) ? 0 : report(EXIT_FAILURE, "out of memory");
    (prometheus ? stats_print_prometheus : stats_print_text)(status_json);
    json_decref(status_json);
    return 0;
}
