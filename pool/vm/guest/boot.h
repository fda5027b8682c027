/* SPDX-License-Identifier: MIT */
/* What is done once, for the template, and what each clone has to do anew. */
#ifndef SBX_POOL_VM_GUEST_BOOT_H
#define SBX_POOL_VM_GUEST_BOOT_H

#include "pool/vm/guest/agent.h"

/* Loads the modules, and returns the port. */
int boot_open_port(void);
/* Returns /dev/fuse, with the root mounted. */
int boot_mount_root(void);
/* For a child, while the root is served. Returns an exit status, which is an errno. */
int boot_fill_root(void);
/* Takes on the entropy, the name and the limits in agent.start and agent.spec. */
void boot_become_clone(void);
void boot_set_clock(const struct timespec *now);

#endif
