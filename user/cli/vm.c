// SPDX-License-Identifier: MIT
#include "cli/cli.h"

static int kernel(struct cli *cli)
{
	auto_free char *path = NULL;
	int ret = sbx_vm_fetch_kernel(&path, cli->err);

	if (!ret)
		cli_print("%s", path);
	return ret;
}

const struct command vm_commands[] = {
	{ "vm kernel", "", "Download the kernel for --isolation vm, and print its folder", kernel,
	  .notes = "It comes from the Debian mirror that apt uses. Nothing is installed." },
	{ NULL },
};
