/* SPDX-License-Identifier: MIT */
/* Denials on their way to the worker's main thread. No call ever waits for that. */
#ifndef SBX_POOL_WORKER_SUPERVISOR_REPORTS_H
#define SBX_POOL_WORKER_SUPERVISOR_REPORTS_H

#include "pool/worker/supervisor/call.h"

int reports_init(void);
/* Who is to be named in a report, which may come after its call has ended. */
struct reporter {
	uint64_t cmd_cgroup;
	uint32_t pid;
	char comm[CALLER_COMM_SIZE];
};

struct reporter reporter_of(struct call *call);
/* These add who made the call, and when. What finds no room is counted, and gives false. */
bool reports_add_by(const struct reporter *reporter, const struct denial *denial);
bool reports_add(struct call *call, const struct denial *denial);

#endif
