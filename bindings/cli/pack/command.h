/* shardfeed pack makes shards and their index from folders or tars. */
#ifndef SF_BINDINGS_CLI_PACK_COMMAND_H
#define SF_BINDINGS_CLI_PACK_COMMAND_H

/** argv[0] is "pack". Returns the exit status. */
int command_pack(int argc, char **argv);

#endif
