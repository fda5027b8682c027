/* SPDX-License-Identifier: MIT */
/* A command's process, from the fork to the first instruction that is not sbx's. */
#ifndef SBX_POOL_WORKER_LAUNCH_H
#define SBX_POOL_WORKER_LAUNCH_H

#include <sys/types.h>

#include "pool/worker/worker.h"

struct launch {
	int stdio[3];		 /* -1 leaves one closed */
	int terminal;		 /* which of them is to be the controlling terminal, or -1 */
	struct passed passed;	 /* borrowed, like stdio */
	const char *policy_hash; /* for the log; may be NULL */
	const char *cwd;
	mode_t umask;
	const char *const *argv;
	const char *const *env;
	/* Runs in place of a program, confined in the same way. Returns the exit status. */
	int (*body)(void *context);
	void *context;
	const struct exec_files *exec_files; /* may be NULL */
	int *module_cache;		     /* a descriptor that a module takes; may be NULL */
};

/* What the process tells the worker. */
struct launch_notes {
	pid_t pid; /* of the command, where that is not the worker's child */
	int status;
	bool has_status;
	bool is_module; /* the program is a WebAssembly module, so its exec has failed */
	struct {
		bool ended; /* the process was a stand-in, and this is how its command ended */
		bool out_of_processes;
		int status;
		struct figures figures;
	} guest;
	char error[400];
};

/*
 * Returns the child's ID, or -errno. What fails in the child ends it, with a note on the pipe
 * NOTES_FD. With -1 instead, which is quicker, this blocks until the exec and the child writes
 * NOTES itself. That needs VFORK_SHARES_MEMORY, and a launch with no body and no terminal.
 */
pid_t launch_start(struct worker *worker, const struct cmd_cgroup *cmd_cgroup,
		   const struct launch *launch, int notes_fd, struct launch_notes *notes);

#endif
