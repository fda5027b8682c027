// SPDX-License-Identifier: MIT
#include <fcntl.h>

#include "cli/cli.h"
#include "serve/server.h"

static int serve(struct cli *cli)
{
	const struct sbx_connect_opts agent = cli_connect_opts(cli, 0);
	/* The protocol moves aside, so that no path such as /dev/stdin leads to it. */
	auto_close int input_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
	auto_close int output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	auto_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_close int stop_fd = cli_catch_stop(cli);

	if (stop_fd < 0)
		return stop_fd;
	if (input_fd < 0 || output_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
	    dup2(null_fd, STDOUT_FILENO) < 0)
		return error_set(cli->err, SBX_ERR_IO, "stdin and stdout must be open");
	return serve_run(&agent, input_fd, output_fd, stop_fd, cli->err);
}

const struct command serve_commands[] = {
	{ "serve", "", "Serve all of libsbx to a program, by JSON-RPC on stdio", serve,
	  .notes = "The SDKs start it, here or through ssh. Its client may do all that you may." },
	{ NULL },
};
