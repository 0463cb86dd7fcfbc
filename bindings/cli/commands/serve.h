/* shardfeed serve runs this machine's server. */
#ifndef SF_BINDINGS_CLI_COMMANDS_SERVE_H
#define SF_BINDINGS_CLI_COMMANDS_SERVE_H

/** argv[0] is "serve". Returns the exit status. */
int command_serve(int argc, char **argv);

#endif
