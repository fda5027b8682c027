// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <string.h>

#include "base/units.h"
#include "cli/cli.h"

#define LONG_ONLY 256
#define HELP 'h'
#define OPERAND 1

static const struct {
	const char *name;
	char letter;
	const char *value;
	const char *help;
} known[OPTION_IDS] = {
	[OPTION_POLICY] = { "policy", 'p', "NAME|FILE", "a preset, a loaded policy or a file" },
	[OPTION_ALLOW_READ] = { "allow-read", 0, "PATH",
				"also read that; these and -p may be repeated" },
	[OPTION_ALLOW_WRITE] = { "allow-write", 0, "PATH", "also write that" },
	[OPTION_ALLOW_HOST] = { "allow-host", 0, "HOST", "also reach that name or address" },
	[OPTION_DENY_READ] = { "deny-read", 0, "PATTERN", "take away every right to what matches" },
	[OPTION_IMAGE] = { "image", 0, "REF", "show this OCI image instead of the host's root" },
	[OPTION_ISOLATION] = { "isolation", 0, "KIND", "process (the default), vm or wasm" },
	[OPTION_EMULATE] = { "emulate", 0, NULL, "run a VM without KVM, which is slow" },
	[OPTION_WORKSPACE] = { "directory", 'C', "DIR", "the workspace (default: this folder)" },
	[OPTION_PROVIDER] = { "workspace", 0, "KIND", "direct (the default), overlay or worktree" },
	[OPTION_FROM] = { "from", 0, "SOURCE", "what to start from; see below" },
	[OPTION_ENV] = { "env", 'e', "KEY[=VALUE]",
			 "set a variable, or pass yours; may be repeated" },
	[OPTION_CWD] = { "cwd", 0, "DIR", "start there instead of in the workspace" },
	[OPTION_TIMEOUT] = { "timeout", 0, "TIME", "give up after this long, such as 30s" },
	[OPTION_LIFETIME] = { "lifetime", 0, "TIME", "destroy the sandbox after this long" },
	[OPTION_NAME] = { "name", 0, "NAME", "which then serves wherever its ID does" },
	[OPTION_BEST_EFFORT] = { "best-effort", 0, NULL, "run even if a rule cannot be kept" },
	[OPTION_EXPLAIN] = { "explain", 0, NULL, "report denied reads too, where that costs time" },
	[OPTION_NO_SUPERVISOR] = { "no-supervisor", 0, NULL,
				   "use Landlock alone, which holds less" },
	[OPTION_ASK] = { "ask", 0, NULL, "ask about unlisted hosts and protected files" },
	[OPTION_ASK_TIMEOUT] = { "ask-timeout", 0, "TIME", "then the answer is no (default: 2m)" },
	[OPTION_LABEL] = { "label", 0, "KEY=VALUE", "note that in the log; may be repeated" },
	[OPTION_ONCE] = { "once", 0, NULL, "only what waits now" },
	[OPTION_ALWAYS] = { "always", 0, NULL, "also in later sandboxes of that workspace" },
	[OPTION_REPORT] = { "report", 0, "FILE", "write the result there as JSON" },
	[OPTION_JSON] = { "json", 0, NULL, "print JSON" },
	[OPTION_FOLLOW] = { "follow", 'f', NULL, "keep printing what comes" },
	[OPTION_COUNT] = { "count", 'n', "N", "how many" },
	[OPTION_SANDBOX] = { "sandbox", 0, "ID", "the sandbox with this ID or name" },
	[OPTION_SIGNAL] = { "signal", 's', "SIGNAL", "send this instead of KILL" },
	[OPTION_STDERR] = { "stderr", 0, NULL, "stderr instead of stdout" },
	[OPTION_OFFSET] = { "offset", 0, "N", "skip this many bytes" },
	[OPTION_MAX_BYTES] = { "max-bytes", 0, "N", "stop after this many bytes" },
	[OPTION_INCLUDE] = { "include", 0, "GLOB", "search only files that match" },
	[OPTION_RECURSIVE] = { "recursive", 'r', NULL, "with missing parents, or all below" },
	[OPTION_HEADER] = { "header", 'H', "NAME:VALUE", "add a header; may be repeated" },
	[OPTION_DATA] = { "data", 'd', "TEXT|@FILE", "send this body; @- is stdin" },
	[OPTION_LIVE] = { "live", 0, NULL, "change your running sandboxes too" },
	[OPTION_SINCE] = { "since", 0, "WHEN", "from a time on, or for the last 10m, say" },
	[OPTION_ALL] = { "all", 0, NULL, "all kinds, not only the usual one" },
	[OPTION_PATCH] = { "patch", 0, NULL, "show the changes themselves" },
	[OPTION_AFTER_CRASH] = { "after-crash", 0, NULL, "also files that a crash may have torn" },
	[OPTION_TOOLS] = { "tools", 0, "FILE", "stdio MCP servers that the sandbox may call" },
	[OPTION_WIDEN] = { "widen", 0, NULL,
			   "also honour grants that the source ignores on Linux" },
	[OPTION_SOCKET] = { "socket", 0, "PATH", "default: $SBX_SOCKET, the system's or your own" },
	[OPTION_ENFORCER] = { "enforcer", 0, "NAME", "auto (the default), bpf or landlock" },
};

struct grammar {
	struct option longs[OPTION_IDS + 2];
	char shorts[2 * OPTION_IDS + 4];
};

static bool takes(const struct command *command, int id)
{
	return (command->options | TAKES(SOCKET) | TAKES(ENFORCER)) & UINT64_C(1) << id;
}

static int code_of(int id)
{
	return known[id].letter ?: LONG_ONLY + id;
}

static void build_grammar(const struct command *command, struct grammar *grammar)
{
	/* "-" hands over operands in their place, and ":" tells a missing value apart. */
	char *shorts = stpcpy(grammar->shorts, "-:h");
	struct option *longs = grammar->longs;

	*longs++ = (struct option){ "help", no_argument, NULL, HELP };
	for (int id = 0; id < OPTION_IDS; id++) {
		if (!takes(command, id))
			continue;
		*longs++ = (struct option){ known[id].name, !!known[id].value, NULL, code_of(id) };
		if (known[id].letter)
			*shorts++ = known[id].letter;
		if (known[id].letter && known[id].value)
			*shorts++ = ':';
	}
}

static int misuse(const struct command *command, struct cli *cli, const char *what,
		  const char *word)
{
	int ret = error_set(cli->err, SBX_ERR_INVALID, "%s%s", what, word);

	error_hint(cli->err, "usage: sbxctl %s [OPTION...] %s", command->name, command->operands);
	return ret;
}

/* ARGC bounds how often an option can be given. */
static int take_option(const struct command *command, struct cli *cli, int id, int argc)
{
	const char **end;

	if (id == OPTION_POLICY && cli->options[id] && !takes(command, OPTION_ALLOW_READ))
		return misuse(command, cli, "this command takes one ", "-p");
	cli->options[id] = optarg ?: "";
	if (!cli->values[id])
		cli->values[id] = calloc(argc, sizeof(*cli->values[id]));
	if (!cli->values[id])
		return error_memory(cli->err);
	for (end = cli->values[id]; *end;)
		end++;
	*end = cli->options[id];
	return 0;
}

/* Makes one policy of the options of TAKES_RULES, unless a single -p is all that there is. */
static int compose_policy(struct cli *cli)
{
	const struct sbx_rule_opts opts = { sizeof(opts),
					    cli->values[OPTION_POLICY],
					    cli->values[OPTION_ALLOW_READ],
					    cli->values[OPTION_ALLOW_WRITE],
					    cli->values[OPTION_ALLOW_HOST],
					    cli->values[OPTION_DENY_READ],
					    cli->options[OPTION_IMAGE],
					    cli->options[OPTION_ISOLATION] };
	bool has_rules = opts.allow_read || opts.allow_write || opts.allow_host || opts.deny_read ||
			 opts.image || opts.isolation;
	int ret;

	if (!has_rules && (!opts.policies || (*opts.policies[0] && !opts.policies[1])))
		return 0;
	if (!opts.policies && cli->options[OPTION_FROM])
		return error_set(cli->err, SBX_ERR_INVALID,
				 "with --from, rules need a -p to add to");
	ret = sbx_policy_compose(&opts, &cli->composed, cli->err);
	cli->options[OPTION_POLICY] = cli->composed;
	return ret;
}

/* KEY=VALUE for what -e was given, or NULL for a name that the caller has not set. */
static const char *find_variable(const char *given)
{
	size_t size = strlen(given);

	if (!size || strchr(given, '='))
		return given;
	for (char **entry = environ; entry && *entry; entry++)
		if (!strncmp(*entry, given, size) && (*entry)[size] == '=')
			return *entry;
	return NULL;
}

int arguments_parse(const struct command *command, char **argv, struct cli *cli)
{
	struct grammar grammar = { 0 };
	size_t env_count = 0;
	int argc = 1, code;

	for (argv--; argv[argc]; argc++)
		;
	cli->env = calloc(argc, sizeof(*cli->env));
	cli->operands = calloc(argc, sizeof(*cli->operands));
	if (!cli->env || !cli->operands)
		return error_memory(cli->err);
	build_grammar(command, &grammar);
	while ((code = getopt_long(argc, argv, grammar.shorts, grammar.longs, NULL)) != -1) {
		if (code == HELP)
			return 1;
		if (code == '?' || code == ':')
			return misuse(command, cli,
				      code == '?' ? "unknown option " : "no value for ",
				      argv[optind - 1]);
		if (code == OPERAND)
			cli->operands[cli->operand_count++] = optarg;
		if (code == OPERAND && command->has_command && cli->operand_count == command->least)
			break;
		for (int id = 0; id < OPTION_IDS; id++)
			if (code == code_of(id) && take_option(command, cli, id, argc))
				return -EINVAL;
		if (code == code_of(OPTION_ENV) && find_variable(optarg))
			cli->env[env_count++] = find_variable(optarg);
	}
	while (optind < argc)
		cli->operands[cli->operand_count++] = argv[optind++];
	if (cli->operand_count < command->least)
		return misuse(command, cli, "too few arguments", "");
	if (!command->has_command && cli->operand_count > command->most)
		return misuse(command, cli, "unexpected argument ", cli->operands[command->most]);
	return takes(command, OPTION_ALLOW_READ) ? compose_policy(cli) : 0;
}

void arguments_print_help(const struct command *command, FILE *stream)
{
	fprintf(stream, "Usage: sbxctl %s [OPTION...] %s\n\n%s.\n\n", command->name,
		command->operands, command->summary);
	for (int id = 0; id < OPTION_IDS; id++) {
		char letter[] = { '-', known[id].letter, ',', '\0' };
		char spelling[48];

		snprintf(spelling, sizeof(spelling), "--%s %s", known[id].name,
			 known[id].value ?: "");
		if (takes(command, id))
			fprintf(stream, "  %3s %-20s %s\n", known[id].letter ? letter : "",
				spelling, known[id].help);
	}
	if (command->notes)
		fprintf(stream, "\n%s\n", command->notes);
}

int cli_duration(struct cli *cli, enum option_id id, uint64_t *ms)
{
	int ret = cli->options[id] ? units_parse_duration(cli->options[id], ms, cli->err) : 0;

	if (ret)
		error_prefix(cli->err, "--%s", known[id].name);
	return ret;
}

int cli_parse_number(struct cli *cli, const char *what, const char *text, uint64_t *value)
{
	size_t digits = strspn(text, "0123456789");

	if (!digits || digits > 18 || text[digits])
		return error_set(cli->err, SBX_ERR_INVALID, "%s must be a whole number, not \"%s\"",
				 what, text);
	*value = strtoull(text, NULL, 10);
	return 0;
}

int cli_number(struct cli *cli, enum option_id id, uint64_t *value)
{
	char what[32];

	snprintf(what, sizeof(what), "--%s", known[id].name);
	return cli->options[id] ? cli_parse_number(cli, what, cli->options[id], value) : 0;
}
