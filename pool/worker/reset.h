/* SPDX-License-Identifier: MIT */
/* Makes sure that one job leaves nothing for the next. When in doubt, the reset fails. */
#ifndef SBX_POOL_WORKER_RESET_H
#define SBX_POOL_WORKER_RESET_H

#include <sys/resource.h>

#include "pool/worker/image.h"
#include "pool/worker/scratch.h"
#include "protocol/worker_start.h"

/* The sandbox as it was before its first command. */
struct baseline {
	struct scratch folders[WORKER_TEMPORARY_COUNT + 1]; /* the last holds the message queues */
	struct rlimit limits[RLIM_NLIMITS];
	int priority;
	int sockets_fd;		  /* /proc/net/sockstat, or -1 on the host's network */
	unsigned int own_sockets; /* those that the proxy serves */
	uint64_t terminal_access[2];
	bool has_runtime; /* of modules: all unix sockets are its own, as a module can make none */
	bool terminals_used;
	bool has_image;
	struct image_state image;
};

int baseline_take(struct baseline *baseline, const dev_t devices[WORKER_TEMPORARY_COUNT],
		  uint32_t spec_flags, struct sbx_error *err);
/* Whether the worker's own limits, which commands inherit, are as they were. */
int baseline_check_process(const struct baseline *baseline, struct sbx_error *err);
/* Only while the worker is the sandbox's only process. */
int baseline_restore(struct baseline *baseline, struct sbx_error *err);

#endif
