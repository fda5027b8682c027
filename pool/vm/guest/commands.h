/* SPDX-License-Identifier: MIT */
/* The guest's commands, each in a cgroup of its own, started as the worker starts them. */
#ifndef SBX_POOL_VM_GUEST_COMMANDS_H
#define SBX_POOL_VM_GUEST_COMMANDS_H

#include "pool/vm/guest/agent.h"

void commands_init(void);
void commands_start(uint64_t id, const struct vm_exec *exec);
void commands_signal(uint64_t id, const struct vm_signal *signal);
/* For what wait() gave. */
void commands_note_status(pid_t pid, int status);
void commands_watch(struct watches *watches);
void commands_freeze(bool frozen);
/* In a clone: they go on, but the host knows none of them. */
void commands_disown(void);

/* Finds the command of a process and, if NAMED, the process's name. */
void commands_identify(pid_t pid, bool named, struct vm_caller *caller);
/* The command that has this cgroup, or else the latest. */
uint64_t commands_find_by_cgroup(uint64_t cgroup_id);

#endif
