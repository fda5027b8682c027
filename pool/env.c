// SPDX-License-Identifier: MIT
#include "pool/env.h"

#include <fcntl.h>
#include <string.h>
#include <sys/capability.h>

#include "base/install.h"

const char *pool_env_program_name(enum program program)
{
	static const char *const names[PROGRAM_COUNT] = { "sbx-worker", "sbx-proxy", "sbx-fetch",
							  "sbx-tls", "sbx-vm" };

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

void pool_env_init(struct pool_env *env, const struct backend *backend)
{
	*env = (struct pool_env){ .backend = backend,
				  .cgroups = { .parent_fd = -1, .fd = -1 },
				  .programs_fd = -1,
				  .state_fd = -1 };
	for (enum program program = 0; program < PROGRAM_COUNT; program++)
		env->programs[program] = -1;
}

int pool_env_open(struct pool_env *env, struct sbx_error *err)
{
	auto_free char *worker = install_find(INSTALL_WORKER);
	struct rlimit raised;

	if (!worker)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks " INSTALL_WORKER);
	for (enum program program = 0; program < PROGRAM_COUNT; program++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s", (int)(strrchr(worker, '/') - worker),
			 worker, pool_env_program_name(program));
		env->programs[program] = open(path, O_PATH | O_CLOEXEC);
		if (env->programs[PROGRAM_WORKER] < 0)
			return error_system(err, errno, "cannot open %s", path);
	}
	*strrchr(worker, '/') = '\0';
	env->programs_fd = open(worker, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (env->programs_fd < 0)
		return error_system(err, errno, "cannot open %s", worker);
	env->user_namespace = !can_make_namespaces();
	getrlimit(RLIMIT_NOFILE, &env->open_files);
	raised = (struct rlimit){ env->open_files.rlim_max, env->open_files.rlim_max };
	setrlimit(RLIMIT_NOFILE, &raised);
	return 0;
}

void pool_env_close(struct pool_env *env)
{
	if (env->backend)
		env->backend->unprepare(env);
	cgroup_tree_close(&env->cgroups);
	for (enum program program = 0; program < PROGRAM_COUNT; program++)
		close_fd(&env->programs[program]);
	close_fd(&env->programs_fd);
	close_fd(&env->state_fd);
}
