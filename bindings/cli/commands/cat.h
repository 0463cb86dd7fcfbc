/* shardfeed cat writes the samples in delivery order, as one tar. */
#ifndef SF_BINDINGS_CLI_COMMANDS_CAT_H
#define SF_BINDINGS_CLI_COMMANDS_CAT_H

/** argv[0] is "cat". Returns the exit status. */
int command_cat(int argc, char **argv);

#endif
