// SPDX-License-Identifier: MIT
#include "agent/succession.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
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

int succession_open(struct agent *agent, char tree_name[CGROUP_NAME_SIZE], struct sbx_error *err)
{
	uint64_t hash = hash_text(agent->listener.path);
	auto_buffer struct buffer path = { 0 };
	struct stat mounts = { 0 };
	int ret;

	/* Containers can share a cgroup hierarchy, and each have a socket of the same name. */
	stat("/proc/self/ns/mnt", &mounts);
	snprintf(tree_name, CGROUP_NAME_SIZE, "agent-%016" PRIx64,
		 hash ^ hash_text(agent->store.path) >> 1 ^ mounts.st_ino);
	buffer_printf(&path, "%s/" ROSTER_FOLDER "/%016" PRIx64, agent->store.path, hash);
	ret = path.failed ? -ENOMEM : file_make_dirs(path.data, 0700);
	if (!ret)
		agent->site.roster_fd = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (agent->site.roster_fd < 0)
		return error_system(err, ret ?: errno, "cannot make a folder in %s",
				    agent->store.path);
	return 0;
}

static void note_enforcer(void *context, struct roster_entry *entry)
{
	struct agent *agent = context;
	auto_close int pidfd = roster_find_process(agent->site.roster_fd, entry);

	if (pidfd >= 0)
		snprintf(agent->site.host.enforcer, sizeof(agent->site.host.enforcer), "%s",
			 entry->enforcer);
}

int succession_choose_enforcer(struct agent *agent, struct sbx_error *err)
{
	const char *running = agent->site.host.enforcer;
	int ret;

	roster_visit(agent->site.roster_fd, note_enforcer, agent);
	if (*running && !strcmp(agent->config.enforcer, "auto"))
		agent->config.enforcer = running;
	if (!*running || !strcmp(agent->config.enforcer, running))
		return 0;
	ret = error_set(err, SBX_ERR_UNAVAILABLE, "sandboxes of the %s enforcer still run",
			running);
	error_hint(err, "`sbxd --teardown` with the same options ends them");
	return ret;
}

/* One that has ended gets its lease too: denials of its may still wait in the kernel. */
static void adopt(void *context, struct roster_entry *entry)
{
	struct agent *agent = context;
	bool alive = false;
	struct member *member = pool_adopt(&agent->pool, entry, &alive);

	if (member)
		lease_resume(agent, member, alive);
}

static bool is_members_box(void *context, const char *name)
{
	const struct pool *pool = context;

	for (const struct bucket *bucket = pool->buckets; bucket; bucket = bucket->next)
		if (bucket->members && !strcmp(bucket->members->box.name, name))
			return true;
	return false;
}

void succession_adopt(struct agent *agent)
{
	roster_visit(agent->site.roster_fd, adopt, agent);
	cgroup_tree_purge(&agent->site.cgroups, is_members_box, &agent->pool, 1000);
	agent_drain(agent, true);
	agent->enforcer->ops->prune(agent->enforcer);
}

static void end_worker(void *context, struct roster_entry *entry)
{
	const struct site *site = context;
	auto_close int pidfd = roster_find_process(site->roster_fd, entry);

	if (pidfd >= 0 && !pidfd_send_signal(pidfd, SIGKILL, NULL, 0))
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, ENDING_MS));
	roster_remove(site->roster_fd, entry->name);
}

int succession_tear_down(struct agent *agent, struct sbx_error *err)
{
	struct site *site = &agent->site;

	roster_visit(site->roster_fd, end_worker, site);
	if (!cgroup_tree_purge(&site->cgroups, NULL, NULL, ENDING_MS))
		return error_set(err, SBX_ERR_TIMEOUT, "processes in %s do not end",
				 site->cgroups.path);
	return 0;
}
