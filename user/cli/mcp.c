// SPDX-License-Identifier: MIT
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "cli/cli.h"
#include "mcp/ask.h"
#include "mcp/server.h"

int cli_catch_stop(struct cli *cli)
{
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (fd < 0)
		return error_system(cli->err, errno, "cannot catch signals");
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return fd;
}

static int serve(struct cli *cli)
{
	struct session session = { .kind = cli->options[OPTION_PROVIDER],
				   .labels = cli->values[OPTION_LABEL],
				   .released = cli_tell_workspace };
	auto_close int stop_fd = -1;
	auto_free char *folder = getcwd(NULL, 0);
	int ret;

	/* Desktop clients start their servers in /. */
	if (!cli->options[OPTION_WORKSPACE] && folder && !strcmp(folder, "/")) {
		ret = error_set(cli->err, SBX_ERR_INVALID,
				"the workspace would be /, and all of it writable");
		error_hint(cli->err, "name the project with -C");
		return ret;
	}
	/* A model has to be told why a read failed, or it tries again. */
	cli->options[OPTION_EXPLAIN] = "";
	cli->ask = mcp_ask;
	cli->ask_context = &session;
	ret = cli_load_tools(cli) ?: cli_open_policy(cli, false);
	if (ret)
		return ret;
	stop_fd = cli_catch_stop(cli);
	if (stop_fd < 0)
		return stop_fd;
	session.client = cli->client;
	session.policy = cli->policy;
	session.tools = cli->tools;
	session.reports_denials = sbx_client_reports(cli->client, cli_policy_flags(cli));
	session_init(&session);
	ret = mcp_serve(&session, stop_fd, cli->err);
	session_done(&session);
	return ret;
}

const struct command mcp_commands[] = {
	{ "mcp", "", "Serve sandboxes to a model, by MCP on stdio", serve,
	  TAKES_RULES | TAKES(WORKSPACE) | TAKES(PROVIDER) | TAKES(TOOLS) | TAKES_POLICY_FLAGS |
		  TAKES_START,
	  .notes =
		  "The model can choose no other policy or folder. Its sandboxes end with the server." },
	{ NULL },
};
