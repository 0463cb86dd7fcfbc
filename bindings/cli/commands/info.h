/* shardfeed info shows a dataset's size, samples and fields. */
#ifndef SF_BINDINGS_CLI_COMMANDS_INFO_H
#define SF_BINDINGS_CLI_COMMANDS_INFO_H

/** argv[0] is "info". Returns the exit status. */
int command_info(int argc, char **argv);

#endif
