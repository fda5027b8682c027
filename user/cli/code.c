// SPDX-License-Identifier: MIT
#include "cli/cli.h"

const struct command code_commands[] = {
	{ "call", "SERVER [TOOL [JSON|-]]", "In a sandbox: call a tool that the host offers",
	  cli_call, 0, 1, 3, false, EXIT_OWN_FAILURE,
	  "Prints the result as JSON, or without TOOL the tools that the policy allows. Exits with 1 if\n"
	  "the result says \"isError\", and 125 if the call was refused or failed." },
	{ "resource", "SERVER URI", "In a sandbox: read a resource that the host offers",
	  cli_resource, 0, 2, 2, false, EXIT_OWN_FAILURE },
	{ NULL },
};
