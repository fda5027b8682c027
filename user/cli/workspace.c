// SPDX-License-Identifier: MIT
#include "cli/cli.h"

const struct command workspace_commands[] = {
	{ NULL },
};
