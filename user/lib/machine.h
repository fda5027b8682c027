/* SPDX-License-Identifier: MIT */
/* The client's side of virtual machines: their kernel, their templates, and saving one. */
#ifndef SBX_LIB_MACHINE_H
#define SBX_LIB_MACHINE_H

#include "lib/sandbox.h"

/* template.c: for a plan with a VM, sets its `template`, which is booted if it is new. */
int template_prepare(struct plan *plan, struct sbx_error *err);
/* Fails with what a VM lacks here, KVM aside. */
int template_check_parts(struct sbx_error *err);

/* A VM that was saved stays paused until this is closed. */
struct paused {
	struct wire monitor;
};
#define PAUSED_NOTHING     \
	{                  \
		{          \
			-1 \
		}          \
	}
void paused_done(struct paused *paused);
#define auto_paused auto_cleanup(paused_done)

/* The rest do nothing where there is no VM. Each ENTRY_FD is the folder of a store's entry. */
int machine_save(struct sbx_sandbox *sandbox, int entry_fd, struct paused *paused,
		 struct sbx_error *err);
/* Shares an entry's saved VM with the layer NAME of another, or of the same. */
int machine_share(int entry_fd, int to_entry_fd, const char *name, struct sbx_error *err);
/* Fails unless the VM that is saved in FOLDER can run under that profile. */
int machine_check(const char *folder, const struct profile *profile, struct sbx_error *err);
/* Lets a snapshot's processes go on, once the sandbox's files are in place. */
int machine_resume(struct sbx_sandbox *sandbox, struct sbx_error *err);

#endif
