// SPDX-License-Identifier: MIT
#include "census.h"

#include <bpf/bpf.h>
#include <glob.h>
#include <limits.h>

#include <sbx_bpf.h>

#include "base/host.h"

#define FILE_MAX (1U << 20)
#define CHILDREN_MAX 4096
#define PREFORK_DESCRIPTORS 2 /* and one for its cgroup */

static char cgroup[PATH_MAX];

size_t count_matches(const char *pattern)
{
	glob_t found = { 0 };
	size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return count;
}

static bool is_child(pid_t pid, pid_t parent, const char *comm)
{
	auto_buffer struct buffer stat = { 0 };
	char path[32];
	const char *end;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	end = file_read(AT_FDCWD, path, FILE_MAX, &stat) ? NULL : strrchr(stat.data, ')');
	return end && strtol(end + strlen(") S"), NULL, 10) == parent &&
	       (!comm || !strncmp(strchr(stat.data, '(') + 1, comm, strlen(comm)));
}

size_t list_children(pid_t parent, const char *comm, pid_t *pids, size_t room)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, "/proc");
	const struct dirent *entry;
	size_t count = 0;

	while (dir && count < room && (entry = file_list_next(dir))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		/* A guest reads /proc slowly, but never runs out of IDs. */
		if (pid > (in_guest() ? parent : 0) && is_child(pid, parent, comm))
			pids[count++] = pid;
	}
	return count;
}

long read_figure(const char *path, const char *key)
{
	auto_buffer struct buffer content = { 0 };
	const char *at;

	must(file_read(AT_FDCWD, path, FILE_MAX, &content));
	at = strstr(content.data, key);
	if (!at)
		tap_bail("%s lacks %s", path, key);
	return strtol(at + strlen(key), NULL, 10);
}

void census_init(void)
{
	auto_buffer struct buffer own = { 0 };
	char *path, *name;
	pid_t worker;

	if (!list_children(rig.agent.pid, "sbx-worker", &worker, 1))
		tap_bail("the agent has no worker");
	must(file_read(AT_FDCWD, text("/proc/%d/cgroup", worker), FILE_MAX, &own));
	path = strstr(own.data, "0::/");
	name = path ? strstr(path, "/sbx/agent-") : NULL;
	if (!name || host_find_cgroup2(cgroup, NULL))
		return;
	*strchrnul(name + strlen("/sbx/"), '/') = '\0';
	snprintf(cgroup + strlen(cgroup), sizeof(cgroup) - strlen(cgroup), "%s", path + 3);
}

const char *agent_cgroup(void)
{
	return strstr(cgroup, "/sbx/agent-") ? cgroup : NULL;
}

const char *agent_pins(void)
{
	return under_bpf() ? text("/sys/fs/bpf/sbx%s", strrchr(cgroup, '/')) : NULL;
}

int open_map(const char *name)
{
	return must(bpf_obj_get(text("%s/map-v%d-%s", agent_pins(), SBX_BPF_LAYOUT, name)));
}

static size_t count_keys(const char *map)
{
	auto_close int fd = open_map(map);
	struct sbx_origin key;
	size_t count = 0;

	while (!bpf_map_get_next_key(fd, count ? &key : NULL, &key))
		count++;
	return count;
}

/* Natively, others mount too. */
static size_t count_mounts(void)
{
	auto_fclose FILE *file = fopen("/proc/self/mountinfo", "re");
	auto_free char *line = NULL;
	size_t count = 0, room = 0;

	while (file && getline(&line, &room, file) > 0)
		count += in_guest() || strstr(line, rig.scratch);
	return count;
}

/* But for the log's files, which are opened when needed. */
static size_t count_descriptors(void)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, text("/proc/%d/fd", rig.agent.pid));
	const struct dirent *entry;
	size_t count = 0;

	while (dir && (entry = file_list_next(dir))) {
		char target[PATH_MAX] = "";

		count += readlinkat(dirfd(dir), entry->d_name, target, sizeof(target) - 1) > 0 &&
			 !strstr(target, ".jsonl");
	}
	return count;
}

static bool pool_is_empty(struct sbx_client *client)
{
	auto_json struct json_object *status = NULL;
	auto_free char *json = NULL;

	need(sbx_pool_drain(client, NULL, &err) ?: sbx_pool_status(client, &json, &err));
	status = json_tokener_parse(json);
	return !field_number(status, "workers");
}

/* It has the agent's name for a moment, and is missing after a start that found no room. */
static bool has_prefork(void)
{
	pid_t pid;

	return list_children(rig.agent.pid, "sbxd", &pid, 1) ||
	       list_children(rig.agent.pid, "sbx-spare", &pid, 1);
}

struct census census_take(void)
{
	static pid_t children[CHILDREN_MAX];
	struct census census;

	/* A client keeps the connections that it has needed. */
	sbx_disconnect(rig.client);
	rig.client = rig_connect();
	if (!eventually(pool_is_empty(rig.client)))
		tap_bail("the pool keeps workers that nobody uses");
	/* After one more answer, the agent has closed what it sent with the last. */
	need(sbx_pool_drain(rig.client, NULL, &err));
	census = (struct census){
		.processes = list_children(rig.agent.pid, NULL, children, CHILDREN_MAX),
		.cgroups = agent_cgroup() ? count_matches(text("%s/*/", cgroup)) : 0,
		.mounts = count_mounts(),
		.descriptors = count_descriptors(),
		.state_files = count_matches(in_scratch("state/workers.*/*/*")),
	};
	if (has_prefork()) {
		census.processes--;
		census.cgroups -= !!agent_cgroup();
		census.descriptors -= PREFORK_DESCRIPTORS + !!agent_cgroup();
	}
	if (under_bpf())
		census.map_entries =
			count_keys("bindings") + count_keys("losses") + count_keys("declared");
	return census;
}

void census_check(const struct census *before)
{
	struct census now = census_take();

	tap_result(!now.processes && !now.cgroups && !now.map_entries && !now.state_files &&
			   now.mounts == before->mounts && now.descriptors <= before->descriptors,
		   "nothing has leaked");
	tap_note("%zu processes, %zu cgroups, %zu map entries, %zu state files; mounts %zu to %zu, "
		 "descriptors %zu to %zu",
		 now.processes, now.cgroups, now.map_entries, now.state_files, before->mounts,
		 now.mounts, before->descriptors, now.descriptors);
}
