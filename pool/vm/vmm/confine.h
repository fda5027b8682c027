/* SPDX-License-Identifier: MIT */
/*
 * The sandbox of QEMU and of sbx-vm. It allows much less than any policy does: reading the system's
 * programs and libraries, and no writing, no socket, no new process and no signal to another.
 */
#ifndef SBX_POOL_VM_VMM_CONFINE_H
#define SBX_POOL_VM_VMM_CONFINE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* QEMU opens the memory's file for writing. It gets this descriptor instead, which may be less. */
#define CONFINE_MEMORY_FD 0

/* Runs the program ARGV[0], which can then execute nothing else. KERNEL may be NULL. */
int confine_and_exec(char *const *argv, const char *kernel, bool kvm, struct sbx_error *err);
/* Leaves this process the descriptors that it has, and its child QEMU to kill. */
int confine_self(int qemu_pid, struct sbx_error *err);

#endif
