// SPDX-License-Identifier: MIT
/* All privileged steps of a sandbox's start. sbx-worker itself never has a capability. */
#include "pool/spawn.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/mounts.h"
#include "pool/network.h"
#include "pool/overlay.h"
#include "pool/shed.h"
#include "pool/worker/start.h"
#include "protocol/wire.h"

#define FD_PROGRAM WORKER_FD_END
_Static_assert(FD_PROGRAM < SHED_FDS_MAX, "they must all be placed");

struct child {
	const struct site *site;
	const struct identity *identity;
	const struct spec *spec;
	int network_fd;		 /* to enter, or -1 */
	int fds[FD_PROGRAM + 1]; /* by the number that each is to have */
	dev_t devices[SBX_FS_COUNT];
	int overlay_fd;
};

static int enter_network(struct child *child, struct sbx_error *err)
{
	if (child->network_fd < 0 || !setns(child->network_fd, CLONE_NEWNET))
		return 0;
	return error_system(err, errno, "cannot enter the sandbox's network");
}

static int keep_own_descriptors(struct child *child, struct sbx_error *err)
{
	int ret = shed_descriptors(child->fds, FD_PROGRAM + 1);

	return ret ? error_system(err, ret, "cannot pass descriptors to the worker") : 0;
}

static int map_identity(struct child *child, struct sbx_error *err)
{
	const struct identity *identity = child->identity;
	char uid_map[48], gid_map[48];
	int ret;

	if (!child->site->user_namespace)
		return 0;
	snprintf(uid_map, sizeof(uid_map), "%u %u 1", identity->uid, identity->uid);
	snprintf(gid_map, sizeof(gid_map), "%u %u 1", identity->gid, identity->gid);
	ret = file_write_control(AT_FDCWD, "/proc/self/setgroups", "deny") ?:
	      file_write_control(AT_FDCWD, "/proc/self/uid_map", uid_map)  ?:
	      file_write_control(AT_FDCWD, "/proc/self/gid_map", gid_map);
	return ret ? host_user_namespace_error(ret, err) : 0;
}

static int make_overlay(struct child *child, struct sbx_error *err)
{
	if (!(child->spec->header->flags & SPEC_OVERLAY))
		return 0;
	child->overlay_fd = child->site->user_namespace
				    ? overlay_make(child->spec, err)
				    : overlay_make_for(child->identity, child->spec, err);
	return child->overlay_fd < 0 ? child->overlay_fd : 0;
}

/* Keeps what mounts and the network take, but nothing that overrides a file's mode. */
static int become_caller(struct child *child, struct sbx_error *err)
{
	static const cap_value_t kept[] = { CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_SETPCAP,
					    CAP_NET_BIND_SERVICE };
	int ret = child->site->user_namespace ? 0 : shed_keyring() ?: shed_identity(child->identity);

	/* Until the exec, this process holds a copy of the agent's memory. */
	if (!ret && prctl(PR_SET_DUMPABLE, 0))
		ret = -errno;
	ret = ret ?: shed_capabilities(kept, ARRAY_SIZE(kept));
	return ret ? error_system(err, ret, "cannot take the caller's identity") : 0;
}

static int build_mounts(struct child *child, struct sbx_error *err)
{
	const struct site *site = child->site;
	struct mounts_request request = {
		.spec = child->spec,
		.sealed = site->host.landlock_abi,
		.root_owned = !site->user_namespace,
		.overlay_fd = child->overlay_fd,
		.agent_state = site->state_path,
		.agent_socket = site->socket_path,
	};
	int ret = mounts_build(&request, child->devices, err);

	if (ret == -EPERM && site->user_namespace)
		host_user_namespace_hint(err);
	return ret;
}

/* Lets the worker see leftover queues even where the host has no /dev/mqueue. */
static int open_queues(struct child *child, struct sbx_error *err)
{
	auto_close int context = fsopen("mqueue", FSOPEN_CLOEXEC);
	auto_close int root = -1;

	if (context < 0 && errno == ENODEV)
		return 0;
	if (context >= 0 && !fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		root = fsmount(context, FSMOUNT_CLOEXEC, 0);
	if (root < 0 || dup2(root, WORKER_FD_QUEUES) < 0)
		return error_system(err, errno, "cannot open the sandbox's message queues");
	return 0;
}

static int build_network(struct child *child, struct sbx_error *err)
{
	struct gateway gateway = { -1, -1 };
	int ret = child->spec->header->flags & SPEC_HOST_NET
			  ? 0
			  : network_build(child->spec, &gateway, err);

	if (!ret && gateway.listener_fd >= 0 &&
	    (dup2(gateway.listener_fd, WORKER_FD_LISTENER) < 0 ||
	     dup2(gateway.resolver_fd, WORKER_FD_RESOLVER) < 0))
		return error_system(err, errno, "cannot pass the proxy's sockets to the worker");
	return ret;
}

static int drop_privileges(struct child *child, struct sbx_error *err)
{
	int ret = 0;

	/* Without SECBIT_NOROOT, uid 0 would get its capabilities back from exec. */
	if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) ||
	    setrlimit(RLIMIT_NOFILE, &child->site->open_files))
		ret = -errno;
	ret = ret ?: shed_bounding_set(NULL, 0);
	if (!ret && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		ret = -errno;
	return ret ? error_system(err, ret, "cannot drop privileges") : 0;
}

static int report_mounts(struct child *child, struct sbx_error *err)
{
	auto_close int mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	struct json_object *report = message_new("mounted");
	struct json_object *devices = json_object_new_array();

	for (int fs = 0; devices && fs < SBX_FS_COUNT; fs++)
		json_object_array_add(devices, json_object_new_uint64(child->devices[fs]));
	field_set(report, "devices", devices);
	return wire_send(WORKER_FD_CONTROL, report, &mounts_fd, mounts_fd >= 0, err);
}

static int exec_worker(struct child *child, struct sbx_error *err)
{
	char abi[16], temporary[3][24];
	char *argv[] = { "sbx-worker", abi, temporary[0], temporary[1], temporary[2], NULL };
	char *env[] = { NULL };

	snprintf(abi, sizeof(abi), "%u", child->site->host.landlock_abi);
	for (int fs = SBX_FS_TMP; fs <= SBX_FS_SHM; fs++)
		snprintf(temporary[fs], sizeof(temporary[fs]), "%ju",
			 (uintmax_t)child->devices[fs]);
	execveat(FD_PROGRAM, "", argv, env, AT_EMPTY_PATH);
	return error_system(err, errno, "cannot run sbx-worker");
}

static __attribute__((noreturn)) void confine(struct child *child)
{
	static int (*const steps[])(struct child *, struct sbx_error *) = {
		enter_network,	 keep_own_descriptors, map_identity, make_overlay,
		become_caller,	 build_mounts,	       open_queues,  build_network,
		drop_privileges, report_mounts,	       exec_worker,
	};
	struct sbx_error err;

	/* The last step returns only if it fails. */
	for (size_t i = 0; i < ARRAY_SIZE(steps) && !steps[i](child, &err); i++)
		;
	wire_refuse(child->fds[WORKER_FD_CONTROL], &err);
	_exit(1);
}

/* The worker has no use for the table, which can be large. */
static int pack_spec(const struct spec *spec)
{
	auto_buffer struct buffer bytes = { 0 };

	spec_encode_without_table(&bytes, spec, spec);
	return bytes.failed ? -ENOMEM : memfd_from(bytes.data, bytes.size);
}

int spawn_worker(struct site *site, const struct identity *identity, const struct spec *spec,
		 const struct cgroup_box *box, int door_fd, struct spawned *out,
		 struct sbx_error *err)
{
	bool own_network = !(spec->header->flags & SPEC_HOST_NET);
	auto_close int network_fd = own_network ? reserve_take(&site->reserve) : -1;
	struct child child = { site, identity, spec, network_fd, .overlay_fd = -EINVAL };
	uint64_t flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC |
			 (own_network && network_fd < 0 ? CLONE_NEWNET : 0) |
			 (site->user_namespace ? CLONE_NEWUSER : 0);
	auto_close int spec_fd = pack_spec(spec);
	int pair[2];

	if (spec_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, spec_fd < 0 ? spec_fd : errno, "cannot start a worker");
	memset(child.fds, -1, sizeof(child.fds));
	child.fds[WORKER_FD_CONTROL] = pair[1];
	child.fds[WORKER_FD_SPEC] = spec_fd;
	child.fds[WORKER_FD_DOOR] = door_fd;
	child.fds[WORKER_FD_JOBS] = box->jobs_fd;
	child.fds[FD_PROGRAM] = site->programs[PROGRAM_WORKER];
	out->pid = fork_into(flags, box->worker_fd, &out->pidfd, NULL);
	if (!out->pid)
		confine(&child);
	close(pair[1]);
	if (out->pid > 0) {
		out->control_fd = pair[0];
		return 0;
	}
	close(pair[0]);
	if (site->user_namespace && out->pid != -EAGAIN && out->pid != -ENOMEM)
		return host_user_namespace_error(out->pid, err);
	return error_system(err, out->pid, "cannot make the sandbox's namespaces");
}
