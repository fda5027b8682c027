/* SPDX-License-Identifier: MIT */
/*
 * libsbx: run commands in sandboxes.
 *
 * Errors.   A function that can fail returns 0 or a negative errno value, and on failure fills
 *           ERR unless that is NULL. Outputs are written only on success.
 * Options.  Zero the struct, set `size` to its sizeof, and fill what you need. NULL gives the
 *           defaults. Unknown flags, and non-zero fields of a newer header, are refused.
 * Results.  Structs that the library allocates may grow at their end in later versions.
 * Threads.  Clients, policies and sandboxes may be used from several threads at once. A process
 *           or a feed belongs to one thread at a time, but any may signal or resize a process.
 * Lifetime. Free processes and feeds before their sandbox, and sandboxes and policies before
 *           their client. Every function that frees takes NULL.
 *
 * The library never prints, exits or installs a signal handler, and raises no SIGPIPE. Text that
 * comes from a sandbox is raw unless said otherwise: escape it before showing it on a terminal.
 */
#ifndef SBX_H
#define SBX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum sbx_code {
	SBX_OK,
	SBX_ERR_INVALID,       /* a bad argument or policy */
	SBX_ERR_POLICY_DENIED, /* the sandbox's policy refused it */
	SBX_ERR_IO,
	SBX_ERR_PROTOCOL,
	SBX_ERR_TIMEOUT,
	SBX_ERR_LIMIT,
	SBX_ERR_UNIMPLEMENTED,
	SBX_ERR_INTERNAL,
	SBX_ERR_NOT_FOUND,
	SBX_ERR_FORBIDDEN,     /* the agent does not serve this caller */
	SBX_ERR_UNAVAILABLE,   /* the agent or the sandbox is gone */
	SBX_ERR_UNENFORCEABLE, /* this host cannot enforce the policy */
	SBX_ERR_CONFLICT,      /* a file changed both in an overlay and outside it */
};

struct sbx_error {
	enum sbx_code code;
	char message[1024];
	char hint[512]; /* how to fix it; may be empty */
};

#define SBX_DEFAULT_SOCKET "/run/sbx/sbxd.sock"
#define SBX_DEFAULT_POLICY "workspace"
/* If this file exists, every policy is within it. */
#define SBX_REQUIRED_POLICY "/etc/sbx/required.json"
/* A sandbox's ID has this many hexadecimal digits. */
#define SBX_ID_LENGTH 12
/* Whatever takes a sandbox's or a workspace's ID also takes its name, of up to this many bytes. */
#define SBX_NAME_MAX 64
/* In bytes. A body's limit holds each way, and for a response once it is decompressed. */
#define SBX_SNIPPET_MAX (64U << 20)
#define SBX_TOOL_MESSAGE_MAX (64U << 20)
#define SBX_HTTP_BODY_MAX (64U << 20)
#define SBX_LABELS_MAX 1024 /* for all of a sandbox's together */

/* Gets a sentence for the user, which may hold raw text from a file or a sandbox. */
typedef void sbx_note_fn(void *context, const char *text);

/* Static strings. */
const char *sbx_version(void);
const char *sbx_code_name(enum sbx_code code);

/* ---- The agent ---- */

struct sbx_client;

/* Fail rather than start a private agent where no socket was named and none listens. */
#define SBX_CONNECT_SHARED (1U << 0)
/*
 * Do not wait for the agent's greeting. The first call that needs it waits, and gives its errors.
 */
#define SBX_CONNECT_DEFER (1U << 1)
/*
 * Where no agent listens, start the user's own instead of a private one. It outlasts this process,
 * with its created sandboxes and warm workers, and ends once it has been idle.
 */
#define SBX_CONNECT_START (1U << 2)

struct sbx_connect_opts {
	size_t size;
	uint64_t flags;
	const char *socket;   /* default: $SBX_SOCKET, else the system's agent, else the user's */
	const char *enforcer; /* "auto" (the default), "bpf" or "landlock" */
};

/* A private agent is a child process. It ends, with its sandboxes, in sbx_disconnect(). */
int sbx_connect(const struct sbx_connect_opts *opts, struct sbx_client **client,
		struct sbx_error *err);
void sbx_disconnect(struct sbx_client *client);
/* "bpf" or "landlock", or "" if a deferred connection failed. The client owns the string. */
const char *sbx_client_enforcer(const struct sbx_client *client);
/* Whether denied file calls are reported here, for a policy with these SBX_POLICY_* flags. */
bool sbx_client_reports(const struct sbx_client *client, uint64_t policy_flags);
/* What this host has and lacks, as `sbxctl doctor --json` prints it. The caller frees JSON. */
int sbx_doctor(const struct sbx_connect_opts *opts, char **json, struct sbx_error *err);

/* ---- Host tools: servers that a command may call, as far as its policy's `tools` allows ---- */

struct sbx_tools;

/* With neither `tool` nor `resource`, it asks for the list: {"tools": [{"name": ...}, ...]}. */
struct sbx_tool_call {
	size_t size;
	const char *server;
	const char *tool;
	const char *arguments; /* for a tool: a JSON object */
	const char *resource;  /* the URI to read */
	const char *sandbox;   /* the caller's ID */
	int64_t cancel_fd;     /* readable once nobody waits for the result; 0 for none */
};

/*
 * Serves a call that the policy allows, on a thread of the library's and maybe beside others. Sets
 * JSON to a result from malloc() and returns 0, or fills ERR for the caller to see and returns
 * non-zero: SBX_ERR_NOT_FOUND if it has no such tool or resource. The sandbox chose the arguments.
 */
typedef int sbx_tool_fn(void *context, const struct sbx_tool_call *call, char **json,
			struct sbx_error *err);

/* Any number of threads and commands may share them. */
int sbx_tools_new(struct sbx_tools **tools, struct sbx_error *err);
int sbx_tools_add(struct sbx_tools *tools, const char *server, sbx_tool_fn *serve, void *context,
		  struct sbx_error *err);
/*
 * Adds the stdio servers of an {"mcpServers": ...} file. Each starts at its first call, as a child
 * of this process and outside any sandbox. After a failure, some may have been added.
 */
int sbx_tools_load(struct sbx_tools *tools, const char *file, struct sbx_error *err);
/* Makes a call for this program itself, which no policy limits. The caller frees JSON. */
int sbx_tools_call(struct sbx_tools *tools, const struct sbx_tool_call *call, char **json,
		   struct sbx_error *err);
/* For a command inside a sandbox: calls a tool that its host offers. The caller frees JSON. */
int sbx_tools_call_host(const struct sbx_tool_call *call, char **json, struct sbx_error *err);
/* Cancels the commands' calls, waits for the functions that serve them, and ends the servers. */
void sbx_tools_free(struct sbx_tools *tools);

/* ---- Questions ---- */

enum sbx_answer {
	SBX_ANSWER_NONE,
	SBX_ANSWER_NO,
	SBX_ANSWER_ONCE,
	SBX_ANSWER_SANDBOX,
	SBX_ANSWER_ALWAYS, /* for this workspace, whenever a sandbox there asks */
};

/* All strings are printable UTF-8. */
struct sbx_question {
	uint64_t number;
	const char *sandbox, *op, *target, *rule, *comm;
	const char *text; /* one sentence that asks it */
	int cancel_fd;	  /* readable once it was answered elsewhere or timed out */
};

/* Called on a thread of the library's. SBX_ANSWER_NONE leaves it to sbx_ask_answer(). */
typedef enum sbx_answer sbx_ask_fn(void *context, const struct sbx_question *question);

/* The open questions of all of the user's sandboxes, as `sbxctl ask list --json` prints them. */
int sbx_ask_list(char **json, struct sbx_error *err);
int sbx_ask_answer(uint64_t number, enum sbx_answer answer, struct sbx_error *err);
/* Drops what was allowed always in WORKSPACE. JSON, which may be NULL, lists that. */
int sbx_ask_forget(const char *workspace, char **json, struct sbx_error *err);

/* ---- Policies ---- */

struct sbx_policy;

/*
 * Run even if this host cannot enforce all of the user's rules. Results list them in `unenforced`.
 */
#define SBX_POLICY_BEST_EFFORT (1U << 0)
/* Resolve at the first use, which then gives the errors. Quicker for a handle that serves once. */
#define SBX_POLICY_DEFER (1U << 1)
/* Under "landlock": report denied reads too, which makes each open slower. */
#define SBX_POLICY_EXPLAIN (1U << 2)
/* Under "landlock": run without the supervisor, and so without the rules that only it enforces. */
#define SBX_POLICY_NO_SUPERVISOR (1U << 3)
/* Ask about unlisted hosts and protected files, until the sandbox's first handle is released. */
#define SBX_POLICY_ASK (1U << 4)
/* Let a virtual machine run without KVM, which is slow. */
#define SBX_POLICY_EMULATE (1U << 5)
/* Only WebAssembly modules will run: makes the isolation "wasm" if it is "process". */
#define SBX_POLICY_MODULES (1U << 6)

struct sbx_policy_opts {
	size_t size;
	uint64_t flags;
	const char *policy;	 /* a file, a name, or JSON from "{" on; default "workspace" */
	const char *workspace;	 /* default: the current directory */
	const char *snapshot;	 /* take the defaults of those two from this snapshot */
	struct sbx_tools *tools; /* write-protect the files that these were loaded from */
	sbx_ask_fn *ask;	 /* with SBX_POLICY_ASK; may be NULL */
	void *ask_context;
	uint64_t ask_timeout_ms; /* then the answer is no; default 2 minutes */
	int64_t progress_fd;	 /* as in struct sbx_image_opts, if the image has to be pulled */
};

/*
 * Resolves a policy for a workspace. Keep the handle for many jobs: each use notices changes to the
 * policy's files and to the paths that it names. Fails with SBX_ERR_UNENFORCEABLE if this host
 * cannot enforce one of the user's rules.
 */
int sbx_policy_open(struct sbx_client *client, const struct sbx_policy_opts *opts,
		    struct sbx_policy **policy, struct sbx_error *err);
void sbx_policy_close(struct sbx_policy *policy);

/* The agent's store. The caller frees NAME, TEXT and JSON. NAME may be NULL. */
int sbx_policy_load(struct sbx_client *client, const char *file, char **name,
		    struct sbx_error *err);
/*
 * Gives the loaded policy's present rules to the caller's sandboxes that were started by its NAME.
 * FLAGS may be SBX_POLICY_BEST_EFFORT. JSON lists the outcomes, as `policy load --live` does.
 */
int sbx_policy_reload(struct sbx_client *client, const char *name, uint64_t flags, char **json,
		      struct sbx_error *err);
/* CLIENT may be NULL for a preset. */
int sbx_policy_show(struct sbx_client *client, const char *name, char **text,
		    struct sbx_error *err);
int sbx_policy_list(struct sbx_client *client, char **json, struct sbx_error *err);
int sbx_policy_remove(struct sbx_client *client, const char *name, struct sbx_error *err);

/* The presets' names: static, and null-terminated. */
const char *const *sbx_presets(void);

/* ---- Examining and writing policies. The caller frees each JSON and TEXT. ---- */

/* What this host enforces of a policy, rule by rule, as `sbxctl policy check --json` prints it. */
int sbx_policy_check(struct sbx_client *client, const struct sbx_policy_opts *opts, char **json,
		     struct sbx_error *err);
/*
 * Whether a policy allows one access, as `sbxctl policy explain --json` prints it. OP is "read",
 * "write", "exec" or "connect". With a null CLIENT, it does not say whether this host enforces
 * that.
 */
int sbx_policy_explain(struct sbx_client *client, const struct sbx_policy_opts *opts,
		       const char *op, const char *target, char **json, struct sbx_error *err);

/* Null-terminated lists, or NULL, with the values of the sbxctl flags of the same names. */
struct sbx_rule_opts {
	size_t size;
	const char *const *policies; /* default: SBX_DEFAULT_POLICY */
	const char *const *allow_read;
	const char *const *allow_write;
	const char *const *allow_host;
	const char *const *deny_read;
	const char *image;     /* a single value, or NULL */
	const char *isolation; /* likewise */
};

/* Makes one policy of them, for `policy` in struct sbx_policy_opts. */
int sbx_policy_compose(const struct sbx_rule_opts *opts, char **text, struct sbx_error *err);

/* sbx_policy_import(): also honour grants that the source ignores on Linux. */
#define SBX_AUTHOR_WIDEN (1U << 0)

struct sbx_author_opts {
	size_t size;
	uint64_t flags;
	const char *workspace; /* default: the current directory */
	const char *policy; /* to which a suggestion adds; default: the one that the denials name */
	uint64_t timeout_ms; /* for each tool that sbx_policy_init() asks; default 10 s */
	sbx_note_fn *note;   /* gets notes on how the policy was derived; may be NULL */
	/* Gets what sbx_policy_learn()'s command writes; may be NULL. */
	void (*output)(void *context, const char *data, size_t size);
	void *context;
};

/* A starter policy for the toolchains of a project. Runs some of the user's tools to ask them. */
int sbx_policy_init(const struct sbx_author_opts *opts, char **text, struct sbx_error *err);
/* FORMAT is "srt" or "koda". FILE may be "-" for stdin. Fails if a protection would be lost. */
int sbx_policy_import(const char *format, const char *file, const struct sbx_author_opts *opts,
		      char **text, struct sbx_error *err);
/* Runs a trusted COMMAND, which is not confined, and gives a policy for what it did. */
struct sbx_exec_opts;
int sbx_policy_learn(struct sbx_client *client, const struct sbx_exec_opts *command,
		     const struct sbx_author_opts *opts, int *exit_code, char **text,
		     struct sbx_error *err);
/*
 * A sandbox's policy with grants for what it was denied. SOURCE is its ID, a file with its result,
 * or "-" for one on stdin. CLIENT may be NULL unless that is an ID, or the policy is a loaded one.
 */
int sbx_policy_suggest(struct sbx_client *client, const char *source,
		       const struct sbx_author_opts *opts, char **text, struct sbx_error *err);

/* ---- Each project's cache. JSON, which may be NULL, lists those found or removed. ---- */

int sbx_cache_list(char **json, struct sbx_error *err);
/* Removes the caches of projects that are gone, or ALL. */
int sbx_cache_prune(bool all, char **json, struct sbx_error *err);
int sbx_cache_remove(const char *project, char **json, struct sbx_error *err);

/* ---- Images, for a policy's `image`. JSON may be NULL, and the caller frees it. ---- */

struct sbx_image_opts {
	size_t size;
	uint64_t flags;
	int64_t progress_fd; /* gets a line of text, and bars if it is a terminal; 0 for none */
};

/* Fetches what NAME stands for now. JSON is its item of the list. A failure changes nothing. */
int sbx_image_pull(const char *name, const struct sbx_image_opts *opts, char **json,
		   struct sbx_error *err);
/* As `sbxctl image list --json` prints it. */
int sbx_image_list(char **json, struct sbx_error *err);
/* The image stays while it has another name or a use. JSON is its item, with "removed". */
int sbx_image_remove(const char *name, char **json, struct sbx_error *err);
/* Removes the unused images that have no name, or ALL that are unused. JSON lists such items. */
int sbx_image_prune(bool all, char **json, struct sbx_error *err);

/* ---- Virtual machines ---- */

/*
 * Downloads their kernel, unless it is there, and writes its progress to stderr. PATH may be NULL,
 * or gets the kernel's folder, which the caller frees.
 */
int sbx_vm_fetch_kernel(char **path, struct sbx_error *err);

/* ---- Sandboxes ---- */

struct sbx_sandbox;

struct sbx_sandbox_opts {
	size_t size;
	uint64_t ready_timeout_ms; /* for a place in the pool and the start; default 30 s */
	uint64_t lifetime_ms;	   /* sbx_create() only; default: until it is destroyed */
	const char *workspace;	   /* "direct" (the default), "overlay" or "worktree" */
	const char *snapshot;	   /* start from it, in an overlay on the same folder */
	const char *const *labels; /* null-terminated KEY=VALUE, for the log */
	const char *name;	   /* for a created sandbox; one in use is SBX_ERR_CONFLICT */
};

/* Leases a sandbox, warm if the pool has one. It ends in sbx_release(), or with this process. */
int sbx_acquire(struct sbx_policy *policy, const struct sbx_sandbox_opts *opts,
		struct sbx_sandbox **sandbox, struct sbx_error *err);
/* Makes a sandbox that lasts until sbx_destroy(). sbx_release() frees only the handle. */
int sbx_create(struct sbx_policy *policy, const struct sbx_sandbox_opts *opts,
	       struct sbx_sandbox **sandbox, struct sbx_error *err);
/* Opens another handle on a created sandbox. */
int sbx_attach(struct sbx_client *client, const char *id, struct sbx_sandbox **sandbox,
	       struct sbx_error *err);
/* The sandbox owns what these three return. */
const char *sbx_sandbox_id(const struct sbx_sandbox *sandbox);
const char *sbx_sandbox_workspace(const struct sbx_sandbox *sandbox);
/* Null-terminated warnings about the presets' limits that this host cannot enforce. */
const char *const *sbx_sandbox_warnings(const struct sbx_sandbox *sandbox);
/* The host's port for each `0:PORT` of net.listen, as in {"3000": 41234}. The caller frees JSON. */
int sbx_sandbox_ports(struct sbx_sandbox *sandbox, char **json, struct sbx_error *err);
/* Has the worker destroyed at release instead of reset and used again. */
void sbx_mark_dirty(struct sbx_sandbox *sandbox);
void sbx_release(struct sbx_sandbox *sandbox);
/* Returns once all of the sandbox's processes are gone, and its workspace is released. */
int sbx_destroy(struct sbx_client *client, const char *id, struct sbx_error *err);
/* The caller's sandboxes with their usage, as `sbxctl ps --json` prints them. Free JSON. */
int sbx_list(struct sbx_client *client, char **json, struct sbx_error *err);

int sbx_ping(struct sbx_sandbox *sandbox, struct sbx_error *err);
/* The value that a command would get, which the caller frees. SBX_ERR_NOT_FOUND if it is unset. */
int sbx_get_env(struct sbx_sandbox *sandbox, const char *name, char **value, struct sbx_error *err);
/* Asks the worker to end the sandbox. The handle must still be released. */
int sbx_shutdown(struct sbx_sandbox *sandbox, struct sbx_error *err);

/* ---- The pool ---- */

/* Returns once COUNT workers are idle, or as many as the pool's caps allow. IDLE may be NULL. */
int sbx_pool_warm(struct sbx_policy *policy, unsigned int count, unsigned int *idle,
		  struct sbx_error *err);
/* The same for sandboxes that start from SNAPSHOT, each with its copy made. */
int sbx_pool_warm_from(struct sbx_policy *policy, const char *snapshot, unsigned int count,
		       unsigned int *idle, struct sbx_error *err);
/* As `sbxctl pool status --json` prints it. The caller frees JSON. */
int sbx_pool_status(struct sbx_client *client, char **json, struct sbx_error *err);
/* Destroys the caller's idle workers. DESTROYED may be NULL. */
int sbx_pool_drain(struct sbx_client *client, unsigned int *destroyed, struct sbx_error *err);

/* ---- Commands ---- */

/* Deliver output as events instead of capturing it. */
#define SBX_EXEC_STREAM (1U << 0)
/* Give the command a terminal of the sandbox for all of its stdio. Its output counts as stdout. */
#define SBX_EXEC_PTY (1U << 1)
/* Keep stdin open, after `input`, for sbx_process_write(). */
#define SBX_EXEC_STDIN (1U << 2)
/* When the command exits, end every other process in the sandbox before giving the result. */
#define SBX_EXEC_LAST (1U << 3)

#define SBX_STDIO_DEFAULT (-1)
#define SBX_STDIO_CLOSED (-2)
#define SBX_FDS_MAX 64

struct sbx_exec_opts {
	size_t size;
	uint64_t flags;
	const char *const *argv; /* null-terminated; or else */
	const char *shell;	 /* a line for /bin/sh -c */
	const char *const *env;	 /* null-terminated KEY=VALUE, on top of what the policy gives */
	const char *cwd;	 /* default: the workspace, to which a relative one refers */
	const void *input;	 /* copied; stdin is empty by default */
	size_t input_size;
	/*
	 * Three descriptors to use as they are, or SBX_STDIO_*. They stay the caller's. Folders and
	 * terminals other than those of sbx_pty_open() are refused.
	 */
	const int *stdio;
	uint64_t timeout_ms; /* the policy's timeout holds if it is shorter */
	uint32_t rows;	     /* for SBX_EXEC_PTY; default 24 by 80 */
	uint32_t columns;
	/* Run a snippet of "sh", "bash", "python" or "node". `argv` then has only its arguments. */
	const char *language;
	const char *code;
	size_t code_size;	 /* up to 64 MiB; default: strlen(code) */
	struct sbx_tools *tools; /* served until the command ends, also a background one */
	/*
	 * Up to SBX_FDS_MAX more descriptors, from 3 to 1023, which the command gets under the same
	 * numbers. The rules are those for `stdio`.
	 */
	const int *fds;
	size_t fd_count;
};

/* Fails for a `language` that is not known, for a caller that has yet to read the snippet. */
int sbx_language_check(const char *language, struct sbx_error *err);

/* The cause of a denial, which tells what would lift it. */
enum sbx_cause {
	SBX_CAUSE_FIXED,    /* the floor, or a rule that sbx implies, such as git's protection */
	SBX_CAUSE_NO_GRANT, /* an entry in the list that `missing` names would allow it */
	SBX_CAUSE_DENY,	    /* a deny rule that a policy or a preset lists */
};

/* All strings are printable UTF-8: other bytes of a name appear as \xNN. */
struct sbx_denial {
	const char *op; /* "read", "write", "exec", "connect", "listen" or "other" */
	const char *target;
	const char *rule;
	const char *comm;
	uint64_t count;
	uint32_t pid;
	bool allowed; /* audit mode let it through */
	enum sbx_cause cause;
	const char *missing; /* such as "fs.read", or NULL */
};

struct sbx_output {
	const char *data; /* NUL-terminated; cut at the policy's limits.output */
	size_t size;
	uint64_t total;	  /* what the command wrote */
	const char *file; /* if it was cut: the first 256 MiB, in a file that the caller removes */
};

struct sbx_result {
	int exit_code; /* 128+N for signal N, 124 timed out, 126 not executable, 127 not found */
	int signal;    /* or 0 */
	bool timed_out;
	bool oom_killed;
	bool audit_gap; /* the agent could not say what was denied */
	double elapsed_ms;
	double cpu_ms;
	uint64_t memory_peak;
	const char *error; /* why the command did not start, or what stopped a module; or NULL */
	const struct sbx_output *out;
	const struct sbx_output *err;
	/* Null-terminated. */
	const struct sbx_denial *const *denials;
	const char *const *unenforced;
	const char *const *limits_hit; /* "memory", "pids", "cpu_time", "timeout", "fuel" */
	uint64_t denials_lost;
	/* Set by sbx_finish(), or NULL. */
	const char *workspace; /* JSON, as from sbx_workspace_release() */
	const char *branch;    /* the branch with a worktree's work */
	/*
	 * With no supervisor: JSON on the protected names that were made and moved away, or NULL.
	 */
	const char *quarantined;
	/*
	 * Null-terminated warnings for the user, such as an unenforced limit or a command added to
	 * a paused rebase.
	 */
	const char *const *warnings;
	const char *isolation; /* "process", "vm" or "wasm" */
	/* From sbx_run_cell(), or NULL: JSON with `value`, `exception`, `images` and more. */
	const char *cell;
	uint64_t fuel_used; /* by a module; 0 if it was not counted */
	bool compiled;	    /* a module ran as compiled code */
};

/* As `sbxctl run --json` prints it, with or without the output. The caller frees it. */
char *sbx_result_json(const struct sbx_result *result, bool with_output);
void sbx_result_free(struct sbx_result *result);

/* Runs a command to its end. Its failure is a result, not an error. */
int sbx_run(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
	    struct sbx_result **result, struct sbx_error *err);

struct sbx_cell_opts {
	size_t size;
	const char *session; /* any name; default "default" */
	int64_t cancel_fd;   /* once it is readable, the cell is interrupted; 0 for none */
	/* Gets STREAM 1 and 2 as they come, instead of the result. May be NULL. */
	void (*output)(void *context, int stream, const char *data, size_t size);
	void *context;
};

/*
 * Runs OPTS' `code` as a notebook does: in an interpreter of "python" or "node" that keeps its
 * state until it exits or this handle is released. Each session has one for each language, whose
 * cells take turns. `cwd` and `env` last too, and `tools` are those of the first cell. A cell that
 * is interrupted or times out gets SIGINT, and a second later its interpreter is killed.
 */
int sbx_run_cell(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
		 const struct sbx_cell_opts *cell, struct sbx_result **result,
		 struct sbx_error *err);

struct sbx_process;

enum sbx_event_kind {
	SBX_EVENT_NONE, /* nothing happened in the time given */
	SBX_EVENT_STDOUT,
	SBX_EVENT_STDERR,
	SBX_EVENT_STOPPED, /* by job control on its terminal; send SIGCONT to go on */
	/* One of these comes last, and repeats. sbx_process_wait() then has the result at once. */
	SBX_EVENT_EXIT,
	SBX_EVENT_TIMED_OUT,
};

struct sbx_event {
	enum sbx_event_kind kind;
	const char *data; /* output, valid until the next call for this process */
	size_t size;
};

int sbx_spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
	      struct sbx_process **process, struct sbx_error *err);
/*
 * A descriptor, owned by the process, that is readable when there may be an event. Then call
 * sbx_process_next() with a timeout of 0 until it gives SBX_EVENT_NONE or a last event.
 */
int sbx_process_fd(struct sbx_process *process, int *fd, struct sbx_error *err);
/* A negative timeout waits for ever. */
int sbx_process_next(struct sbx_process *process, int timeout_ms, struct sbx_event *event,
		     struct sbx_error *err);
/* Gives the result, once. Streamed output that was not read is dropped. */
int sbx_process_wait(struct sbx_process *process, struct sbx_result **result,
		     struct sbx_error *err);
/*
 * Never blocks: up to 64 MiB are queued, and sent as events are fetched. A null DATA ends the
 * input.
 */
int sbx_process_write(struct sbx_process *process, const void *data, size_t size,
		      struct sbx_error *err);
/* How many bytes of input are queued, for a writer that waits for the command to read. */
size_t sbx_process_queued(const struct sbx_process *process);
int sbx_process_resize(struct sbx_process *process, unsigned int rows, unsigned int columns,
		       struct sbx_error *err);
/* SIGKILL ends the command's whole tree. Other signals go to it, or to its process GROUP. */
int sbx_process_signal(struct sbx_process *process, int signal, bool group, struct sbx_error *err);
/* Kills the command if it still runs. */
void sbx_process_free(struct sbx_process *process);

/* Opens a terminal of the sandbox. In `stdio`, SLAVE becomes the controlling one. Close both. */
int sbx_pty_open(struct sbx_sandbox *sandbox, int *master, int *slave, struct sbx_error *err);
/* Has the worker read and drop what processes still write to the terminal, so they can go on. */
int sbx_pty_leave(struct sbx_sandbox *sandbox, int master, struct sbx_error *err);

/*
 * ---- Workspaces: what a sandbox changed in an overlay or a worktree ----
 *
 * A workspace has its sandbox's ID, and is kept after that has ended for as long as it holds work.
 * CLIENT may be NULL: an agent is needed only while the sandbox runs, and then the one that started
 * it is asked. JSON is what the sbxctl command of the same name prints. It may be NULL, and the
 * caller frees it.
 */

/*
 * Has NOTE called when one of these calls has waited a second for a lock. The setting is the
 * process's, so make it before other threads use the library.
 */
void sbx_on_wait(sbx_note_fn *note, void *context);
/*
 * Ends the sandbox, releases its workspace and notes that in RESULT. The handle must still be
 * released.
 */
int sbx_finish(struct sbx_sandbox *sandbox, struct sbx_result *result, struct sbx_error *err);
/* Like sbx_destroy(), with the report of `sbxctl destroy`. It is "null" for a direct workspace. */
int sbx_workspace_release(struct sbx_client *client, const char *id, char **json,
			  struct sbx_error *err);
int sbx_workspace_list(char **json, struct sbx_error *err);
int sbx_workspace_diff(struct sbx_client *client, const char *id, char **json,
		       struct sbx_error *err);
/* In git's format. PRINTABLE escapes terminal control characters. The caller frees PATCH. */
int sbx_workspace_patch(struct sbx_client *client, const char *id, bool printable, char **patch,
			size_t *size, struct sbx_error *err);
/*
 * Writes an overlay's changes to the folder itself, all or none. After a conflict, or a
 * change that the policy forbids, nothing is written. A sandbox that runs is frozen meanwhile.
 */
int sbx_workspace_apply(struct sbx_client *client, const char *id, char **json,
			struct sbx_error *err);
/* Lets an overlay be applied although a crash may have left its files incomplete. */
int sbx_workspace_accept(struct sbx_client *client, const char *id, struct sbx_error *err);
/* Ends the sandbox if it runs, and drops its work. */
int sbx_workspace_discard(struct sbx_client *client, const char *id, struct sbx_error *err);

/*
 * ---- Snapshots of an overlay's changes and the private temporary folders: files, not memory ----
 */

/* The caller frees SNAPSHOT, its name, and JSON. */
int sbx_snapshot(struct sbx_sandbox *sandbox, char **snapshot, struct sbx_error *err);
int sbx_snapshot_list(char **json, struct sbx_error *err);
int sbx_snapshot_remove(const char *snapshot, struct sbx_error *err);
/* Sets the caller's quota, unless BYTES is 0. JSON, which may be NULL, has it and what is used. */
int sbx_snapshot_quota(uint64_t bytes, char **json, struct sbx_error *err);
/* Starts a created sandbox anew from SNAPSHOT, under its ID. Its processes and handles end. */
int sbx_restore(struct sbx_client *client, const char *id, const char *snapshot,
		struct sbx_error *err);
/* Creates a sandbox with the policy, and a copy of the files, of SANDBOX. OPTS: times and name. */
int sbx_fork(struct sbx_sandbox *sandbox, const struct sbx_sandbox_opts *opts,
	     struct sbx_sandbox **copy, struct sbx_error *err);

/* ---- Feeds: records as they come, each one JSON object ---- */

struct sbx_feed;

/* Owned by the feed. When it is readable, call sbx_feed_next() until that gives no record. */
int sbx_feed_fd(const struct sbx_feed *feed);
/*
 * Sets JSON to the next record, valid until the next call, or to NULL if none came in time. A
 * negative timeout waits for ever. Returns 1 once the feed has ended.
 */
int sbx_feed_next(struct sbx_feed *feed, int timeout_ms, const char **json, struct sbx_error *err);
void sbx_feed_free(struct sbx_feed *feed);

#define SBX_AUDIT_FOLLOW (1U << 0)
#define SBX_AUDIT_ALL (1U << 1) /* also commands and changes to policies */

struct sbx_audit_opts {
	size_t size;
	uint64_t flags;
	uint64_t last; /* how many past records come first */
	const char *sandbox;
	const char *policy;
	uint64_t since_us; /* none from before this time, counted from 1970 */
};

/* The caller's denials, as `sbxctl audit tail --json` prints them. */
int sbx_audit_open(struct sbx_client *client, const struct sbx_audit_opts *opts,
		   struct sbx_feed **feed, struct sbx_error *err);
/* The COUNT most frequent kinds, as `sbxctl audit summary --json` prints them. Takes no flags. */
int sbx_audit_summary(struct sbx_client *client, const struct sbx_audit_opts *opts, uint64_t count,
		      char **json, struct sbx_error *err);
/* As `sbxctl metrics` prints them. The caller frees TEXT. */
int sbx_metrics(struct sbx_client *client, char **text, struct sbx_error *err);

/* ---- Background commands: the sandbox keeps them, and the last 1 MiB of each stream ---- */

/* Takes no flags. Only `timeout_ms` limits the time, not the policy's timeout. */
int sbx_job_start(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts, uint64_t *job,
		  struct sbx_error *err);
/* As `sbxctl job list --json` prints them. The caller frees JSON. */
int sbx_job_list(struct sbx_sandbox *sandbox, char **json, struct sbx_error *err);
/*
 * Gives what the job wrote to STREAM (1 or 2) from *OFFSET on, and moves *OFFSET to its end. If
 * that moves it by more than SIZE, the difference was no longer kept. The caller frees DATA.
 */
int sbx_job_output(struct sbx_sandbox *sandbox, uint64_t job, int stream, uint64_t *offset,
		   char **data, size_t *size, struct sbx_error *err);
/*
 * The same, but first waits until there is something past *OFFSET or the job has ended. Returns 1
 * with the last of its output. A negative timeout waits for ever.
 */
int sbx_job_follow(struct sbx_sandbox *sandbox, uint64_t job, int stream, int timeout_ms,
		   uint64_t *offset, char **data, size_t *size, struct sbx_error *err);
/* A negative timeout waits for ever. SBX_ERR_TIMEOUT leaves the job running. */
int sbx_job_wait(struct sbx_sandbox *sandbox, uint64_t job, int timeout_ms,
		 struct sbx_result **result, struct sbx_error *err);
/* SIGKILL ends the job's whole tree. Other signals go to its process group. */
int sbx_job_kill(struct sbx_sandbox *sandbox, uint64_t job, int signal, struct sbx_error *err);
/* A record of kind "started" or "exit", with its "job", for each job from now on. */
int sbx_job_watch(struct sbx_sandbox *sandbox, struct sbx_feed **feed, struct sbx_error *err);

/*
 * ---- Files ----
 *
 * These run inside the sandbox, under its policy. Relative paths start at the workspace. What the
 * policy refuses is SBX_ERR_POLICY_DENIED, and any other failure of the file system SBX_ERR_IO.
 */

enum sbx_file_type {
	SBX_FILE_OTHER,
	SBX_FILE_REGULAR,
	SBX_FILE_DIRECTORY,
	SBX_FILE_SYMLINK,
};

/* A file, or for sbx_file_grep() a line in one. Fields that do not apply are zero. */
struct sbx_entry {
	const char *path;
	enum sbx_file_type type;
	uint32_t mode;
	uint64_t size;
	int64_t mtime_ms;
	uint64_t line;
	const char *text;
};

struct sbx_entries {
	const struct sbx_entry *const *items; /* null-terminated */
	size_t count;
	bool truncated;	  /* the result did not fit in one reply */
	uint64_t skipped; /* files and folders that could not be read */
};
void sbx_entries_free(struct sbx_entries *entries);

/* Make missing parents (write, mkdir), or remove all that is below (remove). */
#define SBX_FILE_RECURSIVE (1U << 0)

/* MAX_BYTES of 0 means all. DATA is NUL-terminated, and the caller frees it. CUT may be NULL. */
int sbx_file_read(struct sbx_sandbox *sandbox, const char *path, uint64_t max_bytes, char **data,
		  size_t *size, bool *cut, struct sbx_error *err);
int sbx_file_read_to(struct sbx_sandbox *sandbox, const char *path, uint64_t max_bytes, int fd,
		     bool *cut, struct sbx_error *err);
/* A write or an edit that fails leaves the old content. */
int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   uint64_t flags, struct sbx_error *err);
int sbx_file_write_from(struct sbx_sandbox *sandbox, const char *path, int fd, uint64_t flags,
			struct sbx_error *err);
/* Replaces OLD_TEXT, which must occur exactly once. */
int sbx_file_edit(struct sbx_sandbox *sandbox, const char *path, const char *old_text,
		  const char *new_text, struct sbx_error *err);
/* ROOT and INCLUDE, a glob for the files to search, may be NULL. REGEX is PCRE2's. */
int sbx_file_glob(struct sbx_sandbox *sandbox, const char *root, const char *pattern,
		  struct sbx_entries **entries, struct sbx_error *err);
int sbx_file_grep(struct sbx_sandbox *sandbox, const char *root, const char *regex,
		  const char *include, struct sbx_entries **entries, struct sbx_error *err);
/* One entry. A symlink is described, not followed. */
int sbx_file_stat(struct sbx_sandbox *sandbox, const char *path, struct sbx_entries **entries,
		  struct sbx_error *err);
int sbx_file_list(struct sbx_sandbox *sandbox, const char *path, struct sbx_entries **entries,
		  struct sbx_error *err);
int sbx_file_exists(struct sbx_sandbox *sandbox, const char *path, bool *exists,
		    struct sbx_error *err);
int sbx_file_mkdir(struct sbx_sandbox *sandbox, const char *path, uint64_t flags,
		   struct sbx_error *err);
int sbx_file_remove(struct sbx_sandbox *sandbox, const char *path, uint64_t flags,
		    struct sbx_error *err);
int sbx_file_rename(struct sbx_sandbox *sandbox, const char *from, const char *to,
		    struct sbx_error *err);

/* ---- HTTP: a request made for the caller, under the sandbox's network rules ---- */

struct sbx_http_opts {
	size_t size;
	uint64_t flags;
	const char *method; /* default "GET" */
	const char *url;
	const char *const *headers; /* null-terminated "Name: value" */
	const void *body;	    /* up to 64 MiB */
	size_t body_size;
	uint64_t timeout_ms; /* for the whole request, with its redirects; default 60 s */
	uint64_t max_bytes;  /* cut the body there; by default more than 64 MiB is an error */
};

struct sbx_http_response {
	int status;
	bool cut;
	const char *url;	    /* after the redirects */
	const char *const *headers; /* null-terminated "name: value", names in lower case */
	const char *body;	    /* decompressed and NUL-terminated */
	size_t body_size;
};

/*
 * Any HTTP status is a result. What the policy refuses is SBX_ERR_POLICY_DENIED, and the message
 * names the rule. A secret that a net.http rule adds is read here, from this process's environment
 * or files.
 */
int sbx_http(struct sbx_sandbox *sandbox, const struct sbx_http_opts *opts,
	     struct sbx_http_response **response, struct sbx_error *err);
void sbx_http_response_free(struct sbx_http_response *response);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
