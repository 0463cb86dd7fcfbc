/* shardfeed ls prints the samples' keys in delivery order. */
#ifndef SF_BINDINGS_CLI_COMMANDS_LS_H
#define SF_BINDINGS_CLI_COMMANDS_LS_H

/** argv[0] is "ls". Returns the exit status. */
int command_ls(int argc, char **argv);

#endif
