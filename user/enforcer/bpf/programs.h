/* SPDX-License-Identifier: MIT */
/* Loading and attaching the BPF programs. */
#ifndef SBX_ENFORCER_BPF_PROGRAMS_H
#define SBX_ENFORCER_BPF_PROGRAMS_H

#include "enforcer/enforcer.h"

struct programs {
	struct sbx_bpf *skeleton;
	int tables_fd;
	int bindings_fd;
	int events_fd;
	int losses_fd;
	int declared_fd;
	int rebind_fd;
	const volatile __u64 *loss_generation;
};

/* Attaches the programs beside those of an earlier agent of HOME, whose maps they share. */
int programs_start(struct programs *programs, const struct enforcer_home *home,
		   struct sbx_error *err);
/*
 * The programs then stay attached, whatever becomes of this process, until HOME is gone and swept.
 */
int programs_pin(const struct programs *programs, const struct enforcer_home *home,
		 struct sbx_error *err);
void programs_done(struct programs *programs);

#endif
