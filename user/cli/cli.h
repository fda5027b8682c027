/* SPDX-License-Identifier: MIT */
/* What sbxctl's commands share. Each returns an exit status, or a negative value with `err` set. */
#ifndef SBX_CLI_CLI_H
#define SBX_CLI_CLI_H

#include "base/field.h"

#define EXIT_OWN_FAILURE 125
#define PROJECT_POLICY "sbx.json"

enum option_id {
	OPTION_POLICY,
	OPTION_ALLOW_READ,
	OPTION_ALLOW_WRITE,
	OPTION_ALLOW_HOST,
	OPTION_DENY_READ,
	OPTION_IMAGE,
	OPTION_ISOLATION,
	OPTION_EMULATE,
	OPTION_WORKSPACE,
	OPTION_PROVIDER,
	OPTION_FROM,
	OPTION_ENV,
	OPTION_CWD,
	OPTION_TIMEOUT,
	OPTION_LIFETIME,
	OPTION_NAME,
	OPTION_BEST_EFFORT,
	OPTION_EXPLAIN,
	OPTION_NO_SUPERVISOR,
	OPTION_ASK,
	OPTION_ASK_TIMEOUT,
	OPTION_LABEL,
	OPTION_ONCE,
	OPTION_ALWAYS,
	OPTION_REPORT,
	OPTION_JSON,
	OPTION_FOLLOW,
	OPTION_COUNT,
	OPTION_SANDBOX,
	OPTION_SIGNAL,
	OPTION_STDERR,
	OPTION_OFFSET,
	OPTION_MAX_BYTES,
	OPTION_INCLUDE,
	OPTION_RECURSIVE,
	OPTION_HEADER,
	OPTION_DATA,
	OPTION_LIVE,
	OPTION_SINCE,
	OPTION_ALL,
	OPTION_PATCH,
	OPTION_AFTER_CRASH,
	OPTION_TOOLS,
	OPTION_WIDEN,
	OPTION_SOCKET,
	OPTION_ENFORCER,
	OPTION_IDS,
};
#define TAKES(name) (UINT64_C(1) << OPTION_##name)
/* Those that become the SBX_POLICY_* flags. */
#define TAKES_POLICY_FLAGS \
	(TAKES(BEST_EFFORT) | TAKES(EXPLAIN) | TAKES(NO_SUPERVISOR) | TAKES(EMULATE))
/* Those of the commands that start a sandbox, besides that. */
#define TAKES_START (TAKES(ASK) | TAKES(ASK_TIMEOUT) | TAKES(LABEL))
/* Those that make up a policy, and may be repeated. */
#define TAKES_RULES                                                                   \
	(TAKES(POLICY) | TAKES(ALLOW_READ) | TAKES(ALLOW_WRITE) | TAKES(ALLOW_HOST) | \
	 TAKES(DENY_READ) | TAKES(IMAGE) | TAKES(ISOLATION))
_Static_assert(OPTION_IDS <= 64, "a command's options are a mask");

struct cli {
	const char *options[OPTION_IDS]; /* NULL if absent, and "" for a flag that was given */
	/* Every value that an option was given: null-terminated, or NULL. */
	const char **values[OPTION_IDS];
	const char **env; /* KEY=VALUE for each -e; null-terminated */
	char *composed;	  /* the policy that the options of TAKES_RULES make, or NULL */
	char **operands;  /* null-terminated; a command's words come last */
	size_t operand_count;
	struct sbx_error *err;
	/* Opened on demand, and closed by main(). */
	struct sbx_client *client;
	struct sbx_policy *policy;
	struct sbx_sandbox *sandbox;
	struct sbx_tools *tools;
	sbx_ask_fn *ask; /* for cli_open_policy(); may be NULL */
	void *ask_context;
	bool runs_module; /* likewise */
};

struct command {
	const char *name; /* one word or two */
	const char *operands;
	const char *summary;
	int (*run)(struct cli *cli);
	uint64_t options; /* TAKES(), besides --socket and --enforcer */
	size_t least;	  /* operands */
	size_t most;
	bool has_command;  /* options end at the first word after the operands */
	int failure;	   /* the exit status where sbx itself fails; 0 means 1 */
	const char *notes; /* ends the help; may be NULL */
};

/* Each table ends in an empty entry. */
extern const struct command run_commands[], sandbox_commands[], job_commands[], policy_commands[],
	inspect_commands[], audit_commands[], pool_commands[], doctor_commands[], fs_commands[],
	http_commands[], workspace_commands[], snapshot_commands[], code_commands[], mcp_commands[],
	cache_commands[], image_commands[], author_commands[], ask_commands[], serve_commands[],
	vm_commands[];

/* fs.c */
/* WORDS follow "fs". Moves the verb before the ID, and returns its command or NULL. */
const struct command *fs_take_verb(char **words);

/* run.c */
/*
 * Runs a command in the foreground: in the created sandbox of that ID, or if NULL in a fresh one.
 */
int cli_run(struct cli *cli, struct sbx_exec_opts *opts, const char *id);

/* sandbox.c */
/* Says on stderr which ports of the host were chosen for cli->sandbox. */
int cli_tell_ports(struct cli *cli);

/* call.c */
int cli_call(struct cli *cli);
int cli_resource(struct cli *cli);
/*
 * Sets cli->tools if --tools was given. It comes before cli_open_policy(), which protects the file.
 */
int cli_load_tools(struct cli *cli);

/* mcp.c */
/* Blocks SIGPIPE and the signals that stop a server, and returns a descriptor for the latter. */
int cli_catch_stop(struct cli *cli);

/* workspace.c */
/* Tells on stderr what became of a released workspace. REPORT is JSON, or NULL for nothing. */
void cli_tell_workspace(const char *report);

/* arguments.c */
/* Returns 1 if help was asked for. ARGV starts after the command's name. */
int arguments_parse(const struct command *command, char **argv, struct cli *cli);
void arguments_print_help(const struct command *command, FILE *stream);
/* These leave VALUE alone if the option is absent. */
int cli_duration(struct cli *cli, enum option_id id, uint64_t *ms);
int cli_number(struct cli *cli, enum option_id id, uint64_t *value);
int cli_parse_number(struct cli *cli, const char *what, const char *text, uint64_t *value);

/* summary.c */
/* Tells on stderr what was denied, and what would allow it. */
void cli_summarise_denials(const struct cli *cli, const struct sbx_result *result);

/* connect.c */
/* With SHARED, the command's effect has to last, so it starts the user's agent and no private one.
 */
int cli_connect(struct cli *cli, bool shared);
struct sbx_connect_opts cli_connect_opts(const struct cli *cli, uint64_t flags);
uint64_t cli_policy_flags(const struct cli *cli);
int cli_open_policy(struct cli *cli, bool shared);
/* The same for one direct sbx_acquire(), which must come next and gives most errors. */
int cli_defer_policy(struct cli *cli);
int cli_attach_to(struct cli *cli, const char *id);
/* Attaches to the sandbox that the first operand names. */
int cli_attach(struct cli *cli);

/* output.c */
/* A line on stderr, safe for a terminal. */
void cli_say(const char *format, ...) printf_like(1, 2);
/* The same as an sbx_note_fn. */
void cli_note(void *context, const char *text);
/* A line on stdout, safe for a terminal. */
void cli_print(const char *format, ...) printf_like(1, 2);
void cli_print_json(struct json_object *json);
/* Prints TEXT, which it frees, as it is with --json, and otherwise through SHOW. */
int cli_show(struct cli *cli, char *text, void (*show)(struct json_object *json));
/* The same, but returns 1 if the field KEY is false or null. */
int cli_show_verdict(struct cli *cli, char *text, void (*show)(struct json_object *json),
		     const char *key);
/* Parses what libsbx gave, however deep it is. */
struct json_object *cli_parse(const char *text);
/* As cli_show() for each record of FEED, which it frees, until that ends. */
int cli_show_feed(struct cli *cli, struct sbx_feed *feed, void (*show)(struct json_object *json));
/* Prints a list of objects as a table. COLUMNS are their keys, null-terminated. */
void cli_table(struct json_object *list, const char *const *columns);

/* result.c */
/* Reports a command's result as the options ask, frees it, and returns the exit status. */
int cli_conclude(struct cli *cli, struct sbx_result *result, FILE *report);

#endif
