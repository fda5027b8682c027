// SPDX-License-Identifier: MIT
#include "pool/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/system.h"
#include "pool/confine.h"
#include "protocol/wire.h"

#define DISCARD_MS 1000

/* The worker has no use for the table, which can be large. */
static int pack_spec(const struct spec *spec)
{
	auto_buffer struct buffer bytes = { 0 };

	spec_encode_without_table(&bytes, spec, spec);
	return bytes.failed ? -ENOMEM : memfd_from(bytes.data, bytes.size);
}

/* The blank cannot open /dev/null itself: the bpf enforcer knows no rules for it yet. */
static int fork_blank(const struct site *site, unsigned int kind, struct blank *blank,
		      struct sbx_error *err)
{
	auto_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	const struct identity agent = { .uid = geteuid(), .gid = getegid() };
	int fds[CONFINE_FD_PROGRAM + 1];
	pid_t pid;

	if (null_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start a worker");
	for (size_t fd = 0; fd < ARRAY_SIZE(fds); fd++)
		fds[fd] = null_fd;
	fds[WORKER_FD_CONTROL] = pair[1];
	fds[WORKER_FD_JOBS] = blank->box.jobs_fd < 0 ? null_fd : blank->box.jobs_fd;
	fds[CONFINE_FD_PROGRAM] = site->programs[PROGRAM_WORKER];
	pid = fork_into(CLONE_NEWPID | CLONE_NEWIPC | (site->user_namespace ? CLONE_NEWUSER : 0),
			blank->box.worker_fd, &blank->pidfd, NULL);
	if (!pid)
		confine(site, kind, &agent, fds);
	if (pid < 0)
		return confine_namespace_error(site, -pid, err);
	close_fd(&blank->box.worker_fd);
	blank->pid = pid;
	blank->control_fd = take_fd(&pair[0]);
	return 0;
}

int spawn_blank(const struct site *site, unsigned int kind, struct blank *out,
		struct sbx_error *err)
{
	struct blank blank = { 0 };
	int ret;

	cgroup_random_name(blank.name, sizeof(blank.name), "");
	ret = cgroup_box_make(&site->cgroups, blank.name, kind & BLANK_CPU_LIMIT, &blank.box, err)
		      ?: fork_blank(site, kind, &blank, err);
	if (ret)
		cgroup_box_remove(&site->cgroups, &blank.box);
	else
		*out = blank;
	return ret;
}

int spawn_order(const struct blank *blank, const struct identity *identity, const struct spec *spec,
		int door_fd, struct sbx_error *err)
{
	auto_close int spec_fd = pack_spec(spec);
	auto_close int groups_fd =
		memfd_from(identity->groups, identity->group_count * sizeof(gid_t));
	struct json_object *order;
	int ret;

	if (spec_fd < 0 || groups_fd < 0)
		return error_system(err, spec_fd < 0 ? spec_fd : groups_fd,
				    "cannot start a worker");
	order = message_new("start");
	field_set_number(order, "uid", identity->uid);
	field_set_number(order, "gid", identity->gid);
	ret = wire_send(blank->control_fd, order, (int[]){ spec_fd, groups_fd, door_fd },
			2 + (door_fd >= 0), err);
	/* One that has failed already has left its reason, which the caller goes on to read. */
	return ret && err->code == SBX_ERR_UNAVAILABLE ? 0 : ret;
}

void spawn_discard(const struct site *site, struct blank *blank)
{
	if (!blank->pid)
		return;
	pidfd_send_signal(blank->pidfd, SIGKILL, NULL, 0);
	TEMP_FAILURE_RETRY(waitpid(blank->pid, NULL, 0));
	close(blank->pidfd);
	close_fd(&blank->control_fd);
	cgroup_box_purge(&site->cgroups, &blank->box, DISCARD_MS);
	blank->pid = 0;
}
