// SPDX-License-Identifier: MIT
#include "cli/cli.h"

const struct command snapshot_commands[] = {
	{ NULL },
};
