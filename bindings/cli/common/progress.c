#include "bindings/cli/common/progress.h"

#include "io/base/base.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOG_EVERY_MS = 600000,
    BAR_WIDTH = 30,
};

static uint64_t shown_ms;
static bool is_terminal, bar_is_open;

void progress_show(const char *activity, uint64_t done, uint64_t total, const char *unit)
{
    uint64_t now_ms = sf_now_ms();
    if (!shown_ms) {
        is_terminal = isatty(STDERR_FILENO);
        shown_ms = is_terminal ? 1 : now_ms;
    }
    if (now_ms - shown_ms < (is_terminal ? PROGRESS_MS : LOG_EVERY_MS))
        return;
    shown_ms = now_ms;
    fprintf(stderr, "%s%s", is_terminal ? "\r" : "shardfeed: ", activity);
    if (is_terminal && total) {
        char bar[BAR_WIDTH + 1] = {0};
        memset(bar, '#', sf_min(done, total) * BAR_WIDTH / total);
        fprintf(stderr, " [%-*s]", BAR_WIDTH, bar);
    }
    fprintf(stderr, " %" PRIu64, done);
    if (total)
        fprintf(stderr, " of %" PRIu64, total);
    fprintf(stderr, " %s%s", unit, is_terminal ? "\033[K" : "\n");
    bar_is_open = is_terminal;
}

void progress_clear(void)
{
    if (bar_is_open)
        fputs("\r\033[K", stderr);
    bar_is_open = false;
}
