// SPDX-License-Identifier: MIT
/* The commands that write a policy. Each explains on stderr how the policy was derived. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "cli/cli.h"

/* Uses stderr, because the policy is printed on stdout. */
static void show_output(void *context, const char *data, size_t size)
{
	file_write_fd(STDERR_FILENO, data, size);
}

static struct sbx_author_opts author_opts(const struct cli *cli)
{
	return (struct sbx_author_opts){
		.size = sizeof(struct sbx_author_opts),
		.flags = cli->options[OPTION_WIDEN] ? SBX_AUTHOR_WIDEN : 0,
		.workspace = cli->options[OPTION_WORKSPACE],
		.policy = cli->options[OPTION_POLICY],
		.note = cli_note,
		.output = show_output,
	};
}

/* Frees TEXT. */
static int print(char *text)
{
	fputs(text ?: "", stdout);
	free(text);
	return 0;
}

static int refuse_existing(const char *path, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_INVALID, "%s exists already", path);

	error_hint(err, "name another file, or - to print the policy");
	return ret;
}

static int save(const char *path, const char *text, struct sbx_error *err)
{
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	int ret = fd < 0 ? -errno : file_write_fd(fd, text, strlen(text));

	if (ret == -EEXIST)
		return refuse_existing(path, err);
	if (ret && fd >= 0)
		unlink(path);
	return ret ? error_system(err, ret, "cannot write %s", path) : 0;
}

static int policy_init(struct cli *cli)
{
	struct sbx_author_opts opts = author_opts(cli);
	auto_free char *usual =
		opts.workspace ? path_join(opts.workspace, PROJECT_POLICY) : strdup(PROJECT_POLICY);
	const char *file = cli->operands[0] ?: usual;
	auto_free char *text = NULL;
	struct stat st;
	bool prints;
	int ret;

	if (!file)
		return error_memory(cli->err);
	prints = !strcmp(file, "-");
	if (!prints && !lstat(file, &st))
		return refuse_existing(file, cli->err);
	ret = cli_duration(cli, OPTION_TIMEOUT, &opts.timeout_ms);
	ret = ret ?: sbx_policy_init(&opts, &text, cli->err);
	if (ret)
		return ret;
	if (prints)
		return print(take_ptr(&text));
	ret = save(file, text, cli->err);
	if (!ret)
		cli_say("wrote %s: read it, then give it to `sbxctl run -p`", file);
	return ret;
}

static int author_import(struct cli *cli)
{
	const struct sbx_author_opts opts = author_opts(cli);
	char *text = NULL;

	return sbx_policy_import(cli->options[OPTION_FROM], cli->operands[0], &opts, &text,
				 cli->err)
		       ?: print(text);
}

static int author_learn(struct cli *cli)
{
	const int stdio[] = { isatty(STDIN_FILENO) ? SBX_STDIO_DEFAULT : STDIN_FILENO,
			      SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT };
	struct sbx_exec_opts command = { sizeof(command),
					 .argv = (const char *const *)cli->operands,
					 .env = cli->env, .stdio = stdio };
	const struct sbx_author_opts opts = author_opts(cli);
	int ret = cli_duration(cli, OPTION_TIMEOUT, &command.timeout_ms), status = 0;
	char *text = NULL;

	ret = ret ?: cli_connect(cli, false);
	ret = ret ?: sbx_policy_learn(cli->client, &command, &opts, &status, &text, cli->err);
	return ret ?: print(text) ?: status;
}

static int author_suggest(struct cli *cli)
{
	const struct sbx_author_opts opts = author_opts(cli);
	char *text = NULL;

	/* A report and a policy in files need no agent. */
	cli_connect(cli, false);
	return sbx_policy_suggest(cli->client, cli->operands[0], &opts, &text, cli->err)
		       ?: print(text);
}

const struct command author_commands[] = {
	{ "policy init", "[FILE]", "Write a starter policy for a project's toolchains", policy_init,
	  TAKES(WORKSPACE) | TAKES(TIMEOUT), 0, 1 },
	{ "policy import", "FILE", "Print a policy for another sandbox's settings", author_import,
	  TAKES(FROM) | TAKES(WIDEN) | TAKES(WORKSPACE), 1, 1,
	  .notes = "--from is srt or koda. Says on stderr what became of each key." },
	{ "policy learn", "-- COMMAND [ARG...]", "Run a trusted command, and print a policy for it",
	  author_learn, TAKES(WORKSPACE) | TAKES(ENV) | TAKES(TIMEOUT), 1, 1, true,
	  EXIT_OWN_FAILURE,
	  "The command is not confined. Its output goes to stderr, and its status is passed on." },
	{ "policy suggest", "ID|REPORT", "Print a sandbox's policy with what it was denied added",
	  author_suggest, TAKES(POLICY) | TAKES(WORKSPACE), 1, 1,
	  .notes = "REPORT is a file of --report. -p names the policy, which a file needs." },
	{ NULL },
};
