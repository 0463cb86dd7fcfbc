/* shardfeed bench measures how fast the samples arrive. */
#ifndef SF_BINDINGS_CLI_COMMANDS_BENCH_H
#define SF_BINDINGS_CLI_COMMANDS_BENCH_H

/** argv[0] is "bench". Returns the exit status. */
int command_bench(int argc, char **argv);

#endif
