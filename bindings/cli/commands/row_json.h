/* Writes rows and their values to stdout as JSON. docs/command.md gives each type's form. */
#ifndef SF_BINDINGS_CLI_COMMANDS_ROW_JSON_H
#define SF_BINDINGS_CLI_COMMANDS_ROW_JSON_H

#include "bindings/c/shardfeed.h"

/* Neither function writes a line break, or a control character that a terminal would obey. */

/** Write a row's fields as an object. */
void row_json_print(const sf_batch *batch, size_t sample);
void row_json_print_value(sf_value value);

#endif
