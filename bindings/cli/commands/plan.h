/* shardfeed plan forecasts a job's steps, traffic and memory. */
#ifndef SF_BINDINGS_CLI_COMMANDS_PLAN_H
#define SF_BINDINGS_CLI_COMMANDS_PLAN_H

/** argv[0] is "plan". Returns the exit status. */
int command_plan(int argc, char **argv);

#endif
