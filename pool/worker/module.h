/* SPDX-License-Identifier: MIT */
/*
 * A command that is a WebAssembly module. The runtime forks its process, so the command has no
 * `pid` at first. A command whose name does not tell starts as a program, and becomes a module if
 * execve() refuses it as one. So no other command pays for a look at its file.
 */
#ifndef SBX_POOL_WORKER_MODULE_H
#define SBX_POOL_WORKER_MODULE_H

#include "pool/worker/command.h"

/* Whether the policy or the command's name says that it is a module. */
bool module_is_named(const struct worker *worker, const struct launch *launch);
/* Instead of forking the command. Gives it a cgroup too. */
int module_start(struct command *command, const struct launch *launch, struct sbx_error *err);
/* After forking a program: keeps what a module would need, until its exec has succeeded. */
void module_hold(struct command *command, const struct launch *launch);
/* The program's process has ended. Returns true if the command goes on as a module. */
bool module_takes_over(struct command *command);
/* For a command with no process yet. It gets the signal once it has one; SIGKILL cancels it. */
void module_signal(struct command *command, int number);
/* Adds what is known of a module to the command's RESULT. */
void module_describe(struct command *command, struct json_object *result);
void module_free(struct command *command);

/* The client's request that gives the next command the cache of compiled modules. */
int module_serve_cache(void *session, struct message *request, struct sbx_error *err);

/* Loads the runtime ahead of time if the policy runs only modules. */
void modules_prepare(struct worker *worker);
/* A child has ended or stopped. */
void modules_note_child(struct worker *worker, pid_t pid);
/* Whether the runtime and its spare process are all that runs, and no job can have changed them. */
bool modules_are_idle(const struct worker *worker);
void modules_stop(struct worker *worker);

#endif
