/* SPDX-License-Identifier: MIT */
/*
 * The worker's side of a sandbox whose commands run in a VM. It keeps one monitor, whose end is the
 * VM's, and each command's process is only a stand-in. Without SPEC_VM, none of this does anything.
 */
#ifndef SBX_POOL_WORKER_MACHINE_H
#define SBX_POOL_WORKER_MACHINE_H

#include "protocol/channel.h"

struct worker;
struct child;

struct machine {
	struct channel *channel; /* to the monitor; NULL while there is none */
	int monitor_fd;		 /* its end of that, until the agent has sent sbx-vm */
	bool waits;		 /* for that */
	pid_t pid;
	unsigned int starts;
	bool served; /* one has been ready */
};

bool worker_has_vm(const struct worker *worker);
/* Starts a VM unless there is one. */
void machine_start(struct worker *worker);
/* Call it when the worker's children are being killed. */
void machine_stop(struct machine *machine);
/* Whether the worker's "ready" has to wait. It is then sent once the first VM runs. */
bool machine_delays_ready(struct worker *worker);
/* The agent's answer, with the socket to sbx-vm. */
int machine_serve_vmm(void *worker, struct message *request, struct sbx_error *err);
/* A client's "vm_resume" and "vm_save". */
int machine_serve_client(void *session, struct message *request, struct sbx_error *err);

/* Returns the socket for the stand-in of the command with that cgroup's NUMBER, or -errno. */
int machine_connect(struct worker *worker, uint64_t number);
/* These two run in that process. */
void machine_leave_worker(struct worker *worker);
void machine_stand_in(struct child *child);
/* Has the stand-in PID pass a signal on. */
void machine_signal(pid_t pid, int number, bool group);
/* Kills what is left in the guest of a command that has ended. */
void machine_kill(struct worker *worker, uint64_t number);

#endif
