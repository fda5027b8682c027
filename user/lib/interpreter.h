/* SPDX-License-Identifier: MIT */
/*
 * The interpreters of one sandbox handle. Each is a command whose stdin is a socket, on which it
 * gets a line of JSON for each cell and answers with one. It sends a space as the cell begins.
 */
#ifndef SBX_LIB_INTERPRETER_H
#define SBX_LIB_INTERPRETER_H

#include "lib/process.h"

struct interpreter {
	/* Only for whoever has the turn. */
	struct sbx_process *process; /* or NULL */
	int socket;
	uint64_t cells; /* that this process has been given */

	struct sbx_sandbox *sandbox;
	char *session;
	const char *program; /* static */
	int turn_fd;	     /* readable while nobody has the turn */
	unsigned int users;
	struct interpreter *next;
};

/* Waits for the turn, or fails with -ECANCELED once CANCEL_FD, unless it is -1, is readable. */
int interpreter_take(struct sbx_sandbox *sandbox, const char *language, const char *session,
		     int cancel_fd, struct interpreter **out, struct sbx_error *err);
void interpreter_put(struct interpreter *interpreter);
/* With the language, the folder, the environment and the tools of OPTS. */
int interpreter_start(struct interpreter *interpreter, const struct sbx_exec_opts *opts,
		      struct sbx_error *err);
/* Kills the process if it still runs. */
void interpreter_stop(struct interpreter *interpreter);
void interpreters_free(struct sbx_sandbox *sandbox);

#endif
