/* SPDX-License-Identifier: MIT */
/* Loading, attaching and pinning the BPF programs. */
#ifndef SBX_ENFORCER_BPF_PROGRAMS_H
#define SBX_ENFORCER_BPF_PROGRAMS_H

#include "enforcer/enforcer.h"

struct programs {
	struct sbx_bpf *skeleton;
	int tables_fd;
	int bindings_fd;
	int events_fd;
	int losses_fd;
	const volatile __u64 *loss_generation;
};

/* The programs stay attached, whatever becomes of this process, until HOME is gone and swept. */
int programs_start(struct programs *programs, const struct enforcer_home *home,
		   struct sbx_error *err);
void programs_done(struct programs *programs);
/* Only for a HOME that never had a sandbox. */
void programs_unpin(const struct enforcer_home *home);
/* Detaches the programs of every agent whose cgroup no longer exists. */
void programs_sweep(void);

#endif
