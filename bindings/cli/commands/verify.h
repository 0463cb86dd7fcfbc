/* shardfeed verify lists the shards that are damaged or missing. */
#ifndef SF_BINDINGS_CLI_COMMANDS_VERIFY_H
#define SF_BINDINGS_CLI_COMMANDS_VERIFY_H

/** argv[0] is "verify". Returns the exit status. */
int command_verify(int argc, char **argv);

#endif
