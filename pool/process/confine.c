// SPDX-License-Identifier: MIT
/*
 * All privileged steps of a sandbox's start. sbx-worker keeps no capability except the one that its
 * supervisor needs, and for its first step the one to enter an image.
 */
#include "pool/process/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/securebits.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/landlock_abi.h"
#include "base/system.h"
#include "pool/privdrop.h"
#include "pool/process/mounts.h"
#include "pool/process/network.h"
#include "pool/process/overlay.h"
#include "protocol/wire.h"

_Static_assert(CONFINE_FD_PROGRAM < PRIVDROP_FDS_MAX, "they must all be placed");

/* What the supervisor needs to read the calls of a process that is not dumpable. */
static const cap_value_t tracing = CAP_SYS_PTRACE;

struct child {
	const struct pool_env *env;
	unsigned int kind;
	int *fds;
	struct identity identity; /* the agent's, until "start" arrives */
	struct spec spec;
	struct mounts_stock stock;
	dev_t devices[SBX_FS_COUNT];
	struct mounts_trees trees;
	int users_fd; /* in an image: the user namespace in which the caller is root */
	int mounts_fd;
};

static int keep_own_descriptors(struct child *child, struct sbx_error *err)
{
	int ret = privdrop_descriptors(child->fds, CONFINE_FD_PROGRAM + 1);

	prctl(PR_SET_NAME, "sbx-spare");
	return ret ? error_system(err, ret, "cannot pass descriptors to the worker") : 0;
}

static int map_identity(struct child *child, struct sbx_error *err)
{
	const struct identity *own = &child->identity;
	char uid_map[48], gid_map[48];
	int ret;

	if (!child->env->user_namespace)
		return 0;
	snprintf(uid_map, sizeof(uid_map), "%u %u 1", own->uid, own->uid);
	snprintf(gid_map, sizeof(gid_map), "%u %u 1", own->gid, own->gid);
	ret = file_write_control(AT_FDCWD, "/proc/self/setgroups", "deny") ?:
	      file_write_control(AT_FDCWD, "/proc/self/uid_map", uid_map)  ?:
	      file_write_control(AT_FDCWD, "/proc/self/gid_map", gid_map);
	return ret ? error_system(err, ret, "cannot map the user into the sandbox") : 0;
}

/* The slowest step of all, so it is kept out of the fork, for which the agent waits. */
static int make_network(struct child *child, struct sbx_error *err)
{
	int ret;

	if (child->kind & PREFORK_HOST_NETWORK)
		return 0;
	if (unshare(CLONE_NEWNET) < 0)
		return error_system(err, errno, "cannot make the sandbox's network namespace");
	ret = network_start_loopback();
	return ret ? error_system(err, ret, "cannot start the sandbox's loopback") : 0;
}

static int prepare_mounts(struct child *child, struct sbx_error *err)
{
	const struct pool_env *env = child->env;
	const struct mounts_setting setting = {
		.sealed = env->host.landlock_abi,
		.root_owned = !env->user_namespace,
		.agent_state = env->state_path,
		.agent_socket = env->socket_path,
	};

	return mounts_prepare(&setting, &child->stock, err);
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

/* Drops the bounding set and the agent's keyring. The later steps need neither. */
static int leave_inheritance(struct child *child, struct sbx_error *err)
{
	int ret = privdrop_bounding_set(&tracing, child->env->host.supervises &&
							  child->env->host.landlock_abi);

	if (!ret && !child->env->user_namespace)
		ret = privdrop_keyring();
	return ret ? error_system(err, ret, "cannot drop privileges") : 0;
}

/*
 * Waits for the agent's "start". Its descriptors are the spec, the groups and perhaps the adopt
 * socket.
 */
static int await_order(struct child *child, struct sbx_error *err)
{
	struct wire control = { .fd = WORKER_FD_CONTROL };
	struct buffer groups = { 0 };
	struct message order = { 0 };
	int ret = wire_receive(&control, -1, &order, err);

	ret = ret ?: message_expect(&order, "start", err);
	ret = ret ?: spec_read(&child->spec, order.fds[0], err);
	ret = ret ?: bulk_read(order.fds[1], NGROUPS_MAX * sizeof(gid_t), &groups, err);
	if (ret)
		return ret;
	if (!field_get(order.json, "uid", json_type_int) ||
	    !field_get(order.json, "gid", json_type_int))
		return error_memory(err);
	child->identity = (struct identity){ .uid = field_number(order.json, "uid"),
					     .gid = field_number(order.json, "gid"),
					     .groups = (gid_t *)groups.data,
					     .group_count = groups.size / sizeof(gid_t) };
	if (child->env->user_namespace &&
	    (child->identity.uid != geteuid() || child->identity.gid != getegid()))
		return error_set(err, SBX_ERR_FORBIDDEN,
				 "an agent without privileges serves only its own user and group");
	if (dup2(order.fds[0], WORKER_FD_SPEC) < 0 ||
	    (order.fd_count > 2 && dup2(order.fds[2], WORKER_FD_ADOPT) < 0))
		return error_system(err, errno, "cannot pass descriptors to the worker");
	return 0;
}

static bool is_supervised(const struct child *child)
{
	return child->spec.header->flags & SPEC_SUPERVISED;
}

/* Only Landlock would confine CAP_SYS_PTRACE to the sandbox. */
static bool may_trace(const struct child *child)
{
	return is_supervised(child) && child->env->host.landlock_abi;
}

static int open_host_proc(struct child *child, struct sbx_error *err)
{
	auto_close int fd = -1;

	if (!is_supervised(child))
		return 0;
	if (!child->env->host.supervises)
		return error_set(err, SBX_ERR_UNENFORCEABLE, "no supervisor can run on this host");
	fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || dup2(fd, WORKER_FD_HOST_PROC) < 0)
		return error_system(err, errno, "cannot open /proc");
	return 0;
}

static bool has_image(const struct child *child)
{
	return child->spec.header->flags & SPEC_IMAGE;
}

/* The children that make overlays cannot set them in their user namespaces. */
static int take_groups(struct child *child, struct sbx_error *err)
{
	if (child->env->user_namespace ||
	    !(child->spec.header->flags & (SPEC_OVERLAY | SPEC_IMAGE)) ||
	    !setgroups(child->identity.group_count, child->identity.groups))
		return 0;
	return error_system(err, errno, "cannot take the caller's groups");
}

static int make_overlay(struct child *child, struct sbx_error *err)
{
	if (!(child->spec.header->flags & SPEC_OVERLAY))
		return 0;
	child->trees.overlay_fd = child->env->user_namespace
					  ? overlay_make(&child->spec, err)
					  : overlay_make_for(&child->identity, &child->spec, err);
	return child->trees.overlay_fd < 0 ? child->trees.overlay_fd : 0;
}

static int make_root(struct child *child, struct sbx_error *err)
{
	int fds[ROOT_FDS];
	int ret;

	if (!has_image(child))
		return 0;
	ret = overlay_make_root(&child->identity, &child->spec, fds, &child->users_fd, err);
	if (ret)
		return ret;
	child->trees.root_fd = fds[ROOT_FD_MOUNT];
	if (dup2(fds[ROOT_FD_IMAGE], WORKER_FD_IMAGE) < 0 ||
	    dup2(fds[ROOT_FD_UPPER], WORKER_FD_UPPER) < 0)
		return error_system(err, errno, "cannot pass descriptors to the worker");
	return 0;
}

/* Keeps the capabilities for mounts and the network, but none that overrides a file's mode. */
static int become_caller(struct child *child, struct sbx_error *err)
{
	static const cap_value_t kept[] = { CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_SETPCAP,
					    CAP_NET_BIND_SERVICE, CAP_SYS_PTRACE };
	int ret = child->env->user_namespace ? 0 : privdrop_identity(&child->identity);

	/* Until the exec, this process holds a copy of the agent's memory. */
	if (!ret && prctl(PR_SET_DUMPABLE, 0))
		ret = -errno;
	ret = ret ?: privdrop_capabilities(kept, ARRAY_SIZE(kept) - !may_trace(child));
	return ret ? error_system(err, ret, "cannot take the caller's identity") : 0;
}

static int build_mounts(struct child *child, struct sbx_error *err)
{
	int ret = mounts_build(&child->stock, &child->spec, &child->trees, child->devices, err);

	if (!ret)
		child->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	return ret;
}

static int open_gateway(struct child *child, struct sbx_error *err)
{
	struct gateway gateway = { -1, -1 };
	int ret;

	if (child->kind & PREFORK_HOST_NETWORK || !(child->spec.header->flags & SPEC_PROXY))
		return 0;
	ret = network_open_gateway(&child->spec, &gateway, err);
	if (!ret && (dup2(gateway.listeners_fd, WORKER_FD_LISTENERS) < 0 ||
		     dup2(gateway.resolver_fd, WORKER_FD_RESOLVER) < 0))
		return error_system(err, errno, "cannot pass the proxy's sockets to the worker");
	return ret;
}

/*
 * The new user namespace owns no other, so being root there gives no power over the sandbox. The
 * worker may need libraries, which must be the host's: it changes to the image itself.
 */
static int become_images_root(struct child *child, struct sbx_error *err)
{
	if (!has_image(child))
		return 0;
	if (setns(child->users_fd, CLONE_NEWUSER) || prctl(PR_SET_DUMPABLE, 0) ||
	    fchdir(child->trees.host_fd) || chroot(".") || fchdir(child->trees.root_fd))
		return error_system(err, errno, "cannot become the image's root");
	return 0;
}

static int drop_privileges(struct child *child, struct sbx_error *err)
{
	cap_value_t passed_on[2];
	int count = 0, ret = 0;

	if (may_trace(child))
		passed_on[count++] = tracing;
	if (has_image(child))
		passed_on[count++] = CAP_SYS_CHROOT;
	/* Without SECBIT_NOROOT, uid 0 would get its capabilities back from exec. */
	if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) ||
	    setrlimit(RLIMIT_NOFILE, &child->env->open_files))
		ret = -errno;
	if (!ret && count)
		ret = privdrop_all_but(passed_on, count);
	else if (!ret)
		ret = privdrop_bounding_set(NULL, 0) ?: privdrop_capabilities(NULL, 0);
	/*
	 * In a user namespace no setuid program has another ID to give. There the worker sets this
	 * itself, because it would keep the exec from leaving the agent's AppArmor profile.
	 */
	if (!ret && !child->env->user_namespace && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		ret = -errno;
	return ret ? error_system(err, ret, "cannot drop privileges") : 0;
}

/*
 * A worker with shared libraries loads them from mounts that the client chose, before it can enter
 * its own domain. So CAP_SYS_PTRACE over the host is confined here, by one that refuses no file.
 */
static int confine_tracing(struct child *child, struct sbx_error *err)
{
	const struct ruleset_attributes handled = { FS_REFER };
	auto_close int root = -1, fd = -1;

	if (!may_trace(child) || child->env->user_namespace || has_image(child))
		return 0;
	root = open("/", O_PATH | O_CLOEXEC);
	fd = root < 0 ? -1
		      : (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	if (fd < 0 ||
	    syscall(SYS_landlock_add_rule, fd, RULE_PATH, &(struct path_rule){ FS_REFER, root },
		    0) ||
	    syscall(SYS_landlock_restrict_self, fd, 0))
		return error_system(err, errno, "cannot enter a Landlock domain");
	return 0;
}

static int report_mounts(struct child *child, struct sbx_error *err)
{
	auto_close int mounts_fd = take_fd(&child->mounts_fd);
	struct json_object *report = message_new("mounted");
	struct json_object *devices = json_object_new_array();

	for (int fs = 0; devices && fs < SBX_FS_COUNT; fs++)
		json_object_array_add(devices, json_object_new_uint64(child->devices[fs]));
	field_set(report, "devices", devices);
	return wire_send(WORKER_FD_CONTROL, report, &mounts_fd, mounts_fd >= 0, err);
}

static int exec_worker(struct child *child, struct sbx_error *err)
{
	char abi[16], devices[SBX_FS_COUNT][24];
	char *argv[2 + SBX_FS_COUNT + 1] = { "sbx-worker", abi };
	char *env[] = { NULL };

	snprintf(abi, sizeof(abi), "%u", child->env->host.landlock_abi);
	for (int fs = 0; fs < SBX_FS_COUNT; fs++) {
		snprintf(devices[fs], sizeof(devices[fs]), "%ju", (uintmax_t)child->devices[fs]);
		argv[2 + fs] = devices[fs];
	}
	execveat(CONFINE_FD_PROGRAM, "", argv, env, AT_EMPTY_PATH);
	return error_system(err, errno, "cannot run sbx-worker");
}

void confine(const struct pool_env *env, unsigned int kind, const struct identity *agent, int *fds)
{
	static int (*const steps[])(struct child *, struct sbx_error *) = {
		keep_own_descriptors, map_identity,	 make_network,	     prepare_mounts,
		open_queues,	      leave_inheritance, await_order,	     open_host_proc,
		take_groups,	      make_overlay,	 make_root,	     become_caller,
		build_mounts,	      open_gateway,	 become_images_root, drop_privileges,
		confine_tracing,      report_mounts,	 exec_worker,
	};
	struct child child = { env, kind, fds, *agent, .trees = { -EINVAL, -EINVAL, -EINVAL } };
	struct sbx_error err;

	/* The last step returns only if it fails. */
	for (size_t i = 0; i < ARRAY_SIZE(steps) && !steps[i](&child, &err); i++)
		;
	wire_refuse(fds[WORKER_FD_CONTROL], &err);
	_exit(1);
}
