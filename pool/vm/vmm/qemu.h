/* SPDX-License-Identifier: MIT */
/* One confined QEMU. It ends with this process. */
#ifndef SBX_POOL_VM_VMM_QEMU_H
#define SBX_POOL_VM_VMM_QEMU_H

#include <sys/types.h>

#include "protocol/machine.h"

struct qemu_order {
	struct machine_shape shape;
	int memory_fd;	    /* a boot writes to it, and a clone maps it privately */
	int input_fd;	    /* a boot's initramfs, or a clone's devices */
	const char *kernel; /* the image to boot; NULL for a clone */
};

struct qemu {
	pid_t pid;
	int port_fd;
	int control_fd; /* QMP */
	int log_fd;	/* its stderr, which hangs up when it ends */
	bool negotiated;
};

int qemu_start(const struct qemu_order *order, struct qemu *qemu, struct sbx_error *err);
/* Stops the guest, and writes all but its memory to FD, which must be open for writing only. */
int qemu_stop_and_save(struct qemu *qemu, int fd, struct sbx_error *err);
int qemu_continue(struct qemu *qemu, struct sbx_error *err);
/* Kills it if it still runs, and fails with how it ended. */
int qemu_end(struct qemu *qemu, struct sbx_error *err);

#endif
