/* SPDX-License-Identifier: MIT */
/*
 * The monitor: a child of the worker, confined like a command, that serves one VM. It talks to the
 * guest, to sbx-vm, which holds QEMU, and to the worker. docs/vm.md has the messages.
 */
#ifndef SBX_POOL_VM_HOST_MONITOR_H
#define SBX_POOL_VM_HOST_MONITOR_H

#include "protocol/spec.h"

enum {
	MONITOR_FD_WORKER = 3,
	MONITOR_FD_VMM,
};

/* With FIRST, the VM is the one that the spec's layer holds, if it holds one. */
int monitor_run(const struct spec *spec, bool first);

#endif
