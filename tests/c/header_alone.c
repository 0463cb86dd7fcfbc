/* Compiled as plain ISO C, to show that the public header needs nothing before it. */
#include "shardfeed.h"
