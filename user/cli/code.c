// SPDX-License-Identifier: MIT
/* `code`: a snippet in the foreground. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "cli/cli.h"

static int read_snippet(const char *operand, struct buffer *text, struct sbx_error *err)
{
	bool named = operand && *operand == '@' && !strchr(operand, '\n');
	int ret = 0;

	if (!operand || !strcmp(operand, "-"))
		ret = file_read_fd(STDIN_FILENO, SBX_SNIPPET_MAX, text);
	else if (named)
		ret = file_read(AT_FDCWD, operand + 1, SBX_SNIPPET_MAX, text);
	else
		buffer_add_text(text, operand);
	if (ret == -EFBIG)
		return error_set(err, SBX_ERR_LIMIT, "a snippet may have %u MiB",
				 SBX_SNIPPET_MAX >> 20);
	if (ret)
		return error_system(err, ret, "cannot read %s",
				    named ? operand + 1 : "the snippet");
	return text->failed ? error_memory(err) : 0;
}

static int code(struct cli *cli)
{
	struct sbx_exec_opts opts = { sizeof(opts), .language = cli->operands[0] };
	const char *sandbox = cli->options[OPTION_SANDBOX];
	auto_buffer struct buffer text = { 0 };
	int ret = sbx_language_check(opts.language, cli->err);

	if (!ret && sandbox &&
	    (cli->options[OPTION_POLICY] || cli->options[OPTION_WORKSPACE] ||
	     cli->options[OPTION_PROVIDER] || cli->options[OPTION_FROM] || cli_policy_flags(cli)))
		return error_set(cli->err, SBX_ERR_INVALID,
				 "a created sandbox keeps its policy and workspace, so --sandbox "
				 "takes no -p, -C or other option that makes one");
	ret = ret ?: read_snippet(cli->operands[1], &text, cli->err);
	if (ret)
		return ret;
	opts.code = text.size ? text.data : "";
	opts.code_size = text.size;
	if (cli->operand_count > 2)
		opts.argv = (const char *const *)cli->operands + 2;
	return cli_run(cli, &opts, sandbox);
}

const struct command code_commands[] = {
	{ "code", "LANGUAGE [CODE|@FILE|-] [ARG...]", "Run a snippet of sh, bash, python or node",
	  code,
	  TAKES(ENV) | TAKES(CWD) | TAKES(TIMEOUT) | TAKES(REPORT) | TAKES(JSON) | TAKES(TOOLS) |
		  TAKES_RULES | TAKES(WORKSPACE) | TAKES(PROVIDER) | TAKES(FROM) |
		  TAKES_POLICY_FLAGS | TAKES_START | TAKES(SANDBOX),
	  1, SIZE_MAX, false, EXIT_OWN_FAILURE,
	  "Without CODE, the snippet is read from stdin. It runs in a sandbox of its own, or with\n"
	  "--sandbox in a created one. The exit status is as for `run`." },
	{ "call", "SERVER [TOOL [JSON|-]]", "In a sandbox: call a tool that the host offers",
	  cli_call, 0, 1, 3, false, EXIT_OWN_FAILURE,
	  "Prints the result as JSON, or without TOOL the tools that the policy allows. Exits with 1 if\n"
	  "the result says \"isError\", and 125 if the call was refused or failed." },
	{ "resource", "SERVER URI", "In a sandbox: read a resource that the host offers",
	  cli_resource, 0, 2, 2, false, EXIT_OWN_FAILURE },
	{ NULL },
};
