// SPDX-License-Identifier: MIT
#include "agent/takeover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "agent/lease.h"
#include "base/file.h"

#define ENDING_MS 30000

/* FNV-1a. It names stored things, so it must never change. */
static uint64_t hash_text(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	return hash;
}

/* A home may be shared by machines and containers, whose agents have sockets of the same name. */
static uint64_t hash_machine(void)
{
	struct stat processes = { 0 };
	char id[64];

	if (file_read_into(AT_FDCWD, "/etc/machine-id", id, sizeof(id)) < 0)
		id[0] = '\0';
	stat("/proc/self/ns/pid", &processes);
	return hash_text(id) ^ processes.st_ino;
}

int takeover_open(struct agent *agent, char tree_name[CGROUP_NAME_SIZE], struct sbx_error *err)
{
	uint64_t hash = hash_text(agent->listener.path);
	auto_buffer struct buffer path = { 0 };
	struct stat mounts = { 0 };
	int ret;

	if (agent->per_user)
		hash ^= hash_machine();
	/* Containers can share a cgroup hierarchy, and each have a socket of the same name. */
	stat("/proc/self/ns/mnt", &mounts);
	snprintf(tree_name, CGROUP_NAME_SIZE, "agent-%016" PRIx64,
		 hash ^ hash_text(agent->store.path) >> 1 ^ mounts.st_ino);
	buffer_printf(&path, "%s/" STATE_FILE_FOLDER "/%016" PRIx64, agent->store.path, hash);
	ret = path.failed ? -ENOMEM : file_make_dirs(path.data, 0700);
	if (!ret)
		agent->env.state_fd = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (agent->env.state_fd < 0)
		return error_system(err, ret ?: errno, "cannot make a folder in %s",
				    agent->store.path);
	/* The last agent gives up its socket before its workers. */
	if (agent->per_user)
		TEMP_FAILURE_RETRY(flock(agent->env.state_fd, LOCK_EX));
	return 0;
}

static void note_enforcer(void *context, struct state_file *entry)
{
	struct agent *agent = context;
	auto_close int pidfd = state_file_find_process(agent->env.state_fd, entry);

	if (pidfd >= 0)
		snprintf(agent->env.host.enforcer, sizeof(agent->env.host.enforcer), "%s",
			 entry->enforcer);
}

int takeover_choose_enforcer(struct agent *agent, struct sbx_error *err)
{
	const char *running = agent->env.host.enforcer;
	int ret;

	state_file_visit(agent->env.state_fd, note_enforcer, agent);
	if (*running && !strcmp(agent->config.enforcer, "auto"))
		agent->config.enforcer = running;
	if (!*running || !strcmp(agent->config.enforcer, running))
		return 0;
	ret = error_set(err, SBX_ERR_UNAVAILABLE, "sandboxes of the %s enforcer still run",
			running);
	error_hint(err, "`sbxd --teardown` with the same options ends them");
	return ret;
}

/* A worker that has ended gets its lease too: its denials may still wait in the kernel. */
static void adopt(void *context, struct state_file *entry)
{
	struct agent *agent = context;
	bool alive = false;
	struct instance *instance = pool_adopt(&agent->pool, entry, &alive);

	if (instance)
		lease_resume(agent, instance, alive);
}

static bool is_in_use(void *context, const char *name)
{
	const struct pool *pool = context;

	for (const struct bucket *bucket = pool->buckets; bucket; bucket = bucket->next)
		if (bucket->instances && !strcmp(bucket->instances->box.name, name))
			return true;
	return false;
}

void takeover_adopt(struct agent *agent)
{
	state_file_visit(agent->env.state_fd, adopt, agent);
	cgroup_tree_purge(&agent->env.cgroups, is_in_use, &agent->pool, 1000);
	leases_collect_denials(agent, true);
	agent->enforcer->ops->prune(agent->enforcer);
}

static void end_worker(void *context, struct state_file *entry)
{
	const struct pool_env *env = context;
	auto_close int pidfd = state_file_find_process(env->state_fd, entry);

	if (pidfd >= 0 && !pidfd_send_signal(pidfd, SIGKILL, NULL, 0))
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, ENDING_MS));
	state_file_remove(env->state_fd, entry->name);
}

int takeover_tear_down(struct agent *agent, struct sbx_error *err)
{
	struct pool_env *env = &agent->env;

	state_file_visit(env->state_fd, end_worker, env);
	if (!cgroup_tree_purge(&env->cgroups, NULL, NULL, ENDING_MS))
		return error_set(err, SBX_ERR_TIMEOUT, "processes in %s do not end",
				 env->cgroups.path);
	return 0;
}
