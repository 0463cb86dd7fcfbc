/* shardfeed index scans shards and writes their index. */
#ifndef SF_BINDINGS_CLI_COMMANDS_INDEX_H
#define SF_BINDINGS_CLI_COMMANDS_INDEX_H

/** argv[0] is "index". Returns the exit status. */
int command_index(int argc, char **argv);

#endif
