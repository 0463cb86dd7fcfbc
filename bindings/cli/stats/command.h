/* shardfeed stats shows what this machine's server is doing. */
#ifndef SF_BINDINGS_CLI_STATS_COMMAND_H
#define SF_BINDINGS_CLI_STATS_COMMAND_H

/** argv[0] is "stats". Returns the exit status. */
int command_stats(int argc, char **argv);

#endif
