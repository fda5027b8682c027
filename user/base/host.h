/* SPDX-License-Identifier: MIT */
/* What this host offers, and how to get what it lacks. */
#ifndef SBX_BASE_HOST_H
#define SBX_BASE_HOST_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define HOST_LIMIT_MEMORY (1U << 0)
#define HOST_LIMIT_PIDS (1U << 1)
#define HOST_LIMIT_CPU (1U << 2)

/* What an agent tells its clients, so that they can plan. */
struct host {
	char enforcer[16];
	unsigned int landlock_abi; /* 0 unless the enforcer uses Landlock */
	unsigned int limits;	   /* HOST_LIMIT_* that can be enforced */
	unsigned int supervises;   /* 1 if the enforcer uses Landlock, and a supervisor can run */
};

/* Whether the kernel checks each access against the policy's table, and reports each denial. */
static inline bool host_judges_in_kernel(const struct host *host)
{
	return !host->landlock_abi;
}

/* Fails for a name other than "auto" and those of the enforcers. */
int host_check_enforcer_name(const char *name, struct sbx_error *err);

int host_find_cgroup2(char path[PATH_MAX], struct sbx_error *err);
/* Checks what can be known of BPF-LSM without privileges. Only a denial proves that it works. */
int host_check_bpf(struct sbx_error *err);
/* Says that NAME is not among the active security modules, and how to add it to them. */
int host_lsm_error(const char *name, struct sbx_error *err);
/* Returns Landlock's ABI version. */
int host_landlock_abi(struct sbx_error *err);
/* Fails with the reason why no supervisor can run in what this process starts. */
int host_check_supervisor(bool user_namespace, struct sbx_error *err);
/* Fails in a sandbox of sbx, where the other checks would blame the host. */
int host_check_outside(struct sbx_error *err);
/* Whether the first line of a kernel setting's file is VALUE. */
bool host_setting_is(const char *path, const char *value);
/* Whether only programs with an AppArmor profile may use user namespaces, as on Ubuntu. */
bool host_restricts_user_namespaces(void);

#endif
