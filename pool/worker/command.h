/* SPDX-License-Identifier: MIT */
/* A process tree under the policy, from its start to its result. */
#ifndef SBX_POOL_WORKER_COMMAND_H
#define SBX_POOL_WORKER_COMMAND_H

#include <sys/resource.h>

#include "pool/worker/launch.h"

struct command {
	struct worker *worker;
	/* Set by the caller. `ended` takes the result, a message of kind "exit". */
	void (*ended)(struct command *command, struct json_object *result);
	void (*stopped)(struct command *command);
	void (*checked)(struct command *command, struct json_object *result); /* while one is due */
	void *owner;
	struct exec_files *exec_files; /* freed with it; may be NULL */
	struct module *module;	       /* see module.h; may be NULL */
	bool last;		       /* everything else in the sandbox ends with it */

	uint64_t number; /* in the audit log; 0 for a file operation, which is not logged */
	struct cmd_cgroup cmd_cgroup;
	pid_t pid;
	int notes_fd;
	struct launch_notes notes;
	struct event *timer;
	uint64_t started_us;
	uint64_t ended_us;
	uint64_t refused_forks;
	uint64_t oom_kills;    /* up to the last checkpoint */
	uint64_t give_up_us;   /* set once its tree is being killed */
	uint64_t report_by_us; /* set once only the supervisor or the agent holds its result up */
	uint64_t flush;	       /* from proxy_flush(), once it has ended */
	bool timed_out;
	bool refused; /* a file or tool call was denied, and the agent was told */
	int status;
	struct rusage usage;
	struct command *prev, *next;
};

/* A timeout of 0 is none. The command frees itself after `ended`, which is not called from here. */
int command_start(struct worker *worker, const struct launch *launch, uint64_t timeout_ms,
		  struct command **out, struct sbx_error *err);
/* SIGKILL ends the whole tree, and the result waits for that. */
void command_signal(struct command *command, int number, bool group);
/*
 * Gives CHECKED, which takes it, the result so far, once the agent has the denials so far. A
 * command that ends first gets only its `ended`. Returns false for one with a timeout.
 */
bool command_checkpoint(struct command *command,
			void (*checked)(struct command *command, struct json_object *result));
/* Ends one with no process, or a dying one, with that wait STATUS. `ended` is called later. */
void command_end(struct command *command, int status);
/* Takes in what its process has noted so far. Returns whether no more can come. */
bool command_read_notes(struct command *command);
/* Kills the tree without calling `ended` or `stopped`. */
void command_abandon(struct command *command);

/* Returns whether the worker has no child left, but for an idle runtime of modules. */
bool commands_reap(struct worker *worker);
/* Has each command that only waits for reports look again. */
void commands_recheck(struct worker *worker);
void commands_kill_all(struct worker *worker);

#endif
