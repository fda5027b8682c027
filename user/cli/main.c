// SPDX-License-Identifier: MIT
#include <string.h>

#include "base/spelling.h"
#include "cli/cli.h"

static const struct command *const tables[] = {
	run_commands,	 code_commands,	   mcp_commands,       sandbox_commands,  fs_commands,
	http_commands,	 job_commands,	   workspace_commands, snapshot_commands, author_commands,
	policy_commands, inspect_commands, audit_commands,     pool_commands,	  cache_commands,
	image_commands,	 doctor_commands,  ask_commands,       serve_commands,	  vm_commands,
};

/* With a GROUP, only its commands. Returns whether there were any. */
static bool list_commands(const char *group, FILE *stream)
{
	size_t size = group ? strlen(group) : 0;
	bool any = false;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct command *command = tables[i]; command->name; command++) {
			if (group && (strncmp(command->name, group, size) != 0 ||
				      command->name[size] != ' '))
				continue;
			if (stream)
				fprintf(stream, "  %-15s  %s\n", command->name, command->summary);
			any = true;
		}
	}
	return any;
}

static bool is_help(const char *word)
{
	return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

static int refuse_word(const char *word)
{
	struct spelling spelling = { word };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct command *command = tables[i]; command->name; command++)
			spelling_offer(&spelling, command->name);
	cli_say("there is no command \"%s\"", word);
	cli_say("hint: the nearest is \"%s\", and `sbxctl --help` lists all", spelling.nearest);
	return 1;
}

static void print_tasks(FILE *stream)
{
	fputs("Usage: sbxctl COMMAND [OPTION...]\n"
	      "\n"
	      "`run` runs a command that nobody has vetted, in a sandbox:\n"
	      "\n"
	      "  sbxctl run -- make test\n"
	      "  sbxctl run -p node --allow-host example.com -- npm install\n"
	      "\n"
	      "Run something:        run, code, mcp, serve\n"
	      "Choose what it may:   policy, ask\n"
	      "Find out why:         audit, doctor\n"
	      "Try changes safely:   diff, apply, discard, workspace, snapshot, restore, fork\n"
	      "Keep a sandbox:       create, exec, job, fs, http, ps, destroy\n"
	      "Look after the host:  pool, cache, image, vm, metrics\n"
	      "From inside one:      call, resource\n"
	      "\n"
	      "`sbxctl COMMAND --help` shows a command's options or subcommands, and\n"
	      "`sbxctl --help --all` every command. See also sbxctl(1) and sbx-policy(5).\n",
	      stream);
}

/* For WORDS that name no command. Help that was not asked for goes to stderr. */
static int print_overview(char **words)
{
	const char *group = words[0] && list_commands(words[0], NULL) ? words[0] : NULL;
	const char *unknown = words[!!group];
	FILE *stream = is_help(unknown) ? stdout : stderr;

	if (unknown && stream == stderr && !group)
		return refuse_word(unknown);
	if (unknown && stream == stderr)
		cli_say("there is no command \"%s %s\"", group, unknown);
	if (group) {
		fprintf(stream, "Usage: sbxctl %s SUBCOMMAND [OPTION...]\n\n", group);
		list_commands(group, stream);
		fprintf(stream, "\n`sbxctl %s SUBCOMMAND --help` shows its options.\n", group);
	} else if (unknown && words[1] && !strcmp(words[1], "--all")) {
		list_commands(NULL, stream);
	} else {
		print_tasks(stream);
	}
	return stream == stderr;
}

/* Returns how many of WORDS the command's name takes, or 0. */
static int match(const struct command *command, char **words)
{
	const char *second = strchr(command->name, ' ');
	size_t size = strcspn(command->name, " ");

	if (strlen(words[0]) != size || strncmp(words[0], command->name, size) != 0)
		return 0;
	if (!second)
		return 1;
	return words[1] && !strcmp(words[1], second + 1) ? 2 : 0;
}

static int perform(const struct command *command, char **arguments)
{
	struct sbx_error err = { 0 };
	struct cli cli = { .err = &err };
	int status = arguments_parse(command, arguments, &cli);

	if (status > 0) {
		arguments_print_help(command, stdout);
		if (list_commands(command->name, NULL))
			puts("\nSubcommands:");
		list_commands(command->name, stdout);
		status = 0;
	} else if (!status) {
		status = command->run(&cli);
	}
	if (status >= 0 && (fflush(stdout) || ferror(stdout)))
		status = error_system(&err, errno, "cannot write to stdout");
	sbx_release(cli.sandbox);
	sbx_policy_close(cli.policy);
	sbx_disconnect(cli.client);
	sbx_tools_free(cli.tools);
	free(cli.composed);
	free((void *)cli.env);
	for (int id = 0; id < OPTION_IDS; id++)
		free((void *)cli.values[id]);
	free((void *)cli.operands);
	if (status >= 0)
		return status;
	cli_say("%s", err.message);
	if (err.hint[0])
		cli_say("hint: %s", err.hint);
	return command->failure ?: 1;
}

int main(int argc, char **argv)
{
	sbx_on_wait(cli_note, NULL);
	if (argc == 2 && !strcmp(argv[1], "--version"))
		return printf("sbxctl %s\n", sbx_version()) < 0;
	if (argc > 2 && !strcmp(argv[1], "help")) {
		memmove(argv + 1, argv + 2, (argc - 2) * sizeof(*argv));
		argv[argc - 1] = "--help";
	}
	if (argc > 1 && !strcmp(argv[1], "fs")) {
		const struct command *verb = fs_take_verb(argv + 2);

		return verb ? perform(verb, argv + 3) : print_overview(argv + 1);
	}
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(tables); i++) {
		for (const struct command *command = tables[i]; command->name; command++) {
			int words = match(command, argv + 1);

			if (words)
				return perform(command, argv + 1 + words);
		}
	}
	return print_overview(argv + (argc > 0));
}
