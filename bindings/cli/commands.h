/* Only commands/plan.c still includes this. */
#include "bindings/cli/commands/plan.h"
#include "bindings/cli/messages.h"
