// SPDX-License-Identifier: MIT
#include "pool/site.h"

#include <fcntl.h>
#include <string.h>
#include <sys/capability.h>

#include "base/install.h"

const char *site_program_name(enum program program)
{
	static const char *const names[PROGRAM_COUNT] = { "sbx-worker", "sbx-proxy", "sbx-fetch" };

	return names[program];
}

static bool can_make_namespaces(void)
{
	cap_t set = cap_get_proc();
	cap_flag_value_t admin = CAP_CLEAR, net = CAP_CLEAR;

	cap_get_flag(set, CAP_SYS_ADMIN, CAP_EFFECTIVE, &admin);
	cap_get_flag(set, CAP_NET_ADMIN, CAP_EFFECTIVE, &net);
	cap_free(set);
	return !geteuid() && admin == CAP_SET && net == CAP_SET;
}

void site_init(struct site *site)
{
	*site = (struct site){ .cgroups = { .parent_fd = -1, .fd = -1 }, .roster_fd = -1 };
	for (enum program program = 0; program < PROGRAM_COUNT; program++)
		site->programs[program] = -1;
}

int site_open(struct site *site, struct sbx_error *err)
{
	auto_free char *worker = install_find(INSTALL_WORKER);
	struct rlimit raised;

	if (!worker)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks " INSTALL_WORKER);
	for (enum program program = 0; program < PROGRAM_COUNT; program++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s", (int)(strrchr(worker, '/') - worker),
			 worker, site_program_name(program));
		site->programs[program] = open(path, O_PATH | O_CLOEXEC);
		if (site->programs[PROGRAM_WORKER] < 0)
			return error_system(err, errno, "cannot open %s", path);
	}
	site->user_namespace = !can_make_namespaces();
	getrlimit(RLIMIT_NOFILE, &site->open_files);
	raised = (struct rlimit){ site->open_files.rlim_max, site->open_files.rlim_max };
	setrlimit(RLIMIT_NOFILE, &raised);
	return 0;
}

void site_close(struct site *site)
{
	spawn_discard(site, &site->reserve);
	cgroup_tree_close(&site->cgroups);
	for (enum program program = 0; program < PROGRAM_COUNT; program++)
		close_fd(&site->programs[program]);
	close_fd(&site->roster_fd);
}
