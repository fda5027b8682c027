/* SPDX-License-Identifier: MIT */
/* The monitor's record of each command, and its connection to the command's stand-in. */
#ifndef SBX_POOL_VM_HOST_COMMANDS_H
#define SBX_POOL_VM_HOST_COMMANDS_H

#include "pool/vm/host/guest.h"

/* Takes FD. NUMBER is the worker's, which it never gives twice in a VM's life. */
void commands_add(struct guest *guest, uint64_t number, int fd);
/* Kills what is left of a command, also of one that has ended. */
void commands_kill(struct guest *guest, uint64_t number);
/* Whether the worker counts it as dead, though the guest may not know yet. */
bool commands_is_killed(struct guest *guest, uint64_t id);
/* Gives a checked errand to its command's stand-in, or runs it if there is none. */
void commands_run_errand(struct guest *guest, const struct vm_frame *frame, const void *payload);
/* Serves VM_EXIT and VM_STOPPED. */
int commands_receive(struct guest *guest, const struct vm_frame *frame, const void *payload);
void commands_watch(struct guest *guest, struct watches *watches);
void commands_end_all(struct guest *guest, const char *why);

#endif
