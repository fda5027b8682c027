// SPDX-License-Identifier: MIT
/*
 * overlayfs reaches its layers with the credentials of whoever made it, and needs
 * CAP_DAC_OVERRIDE for that. The user controls both layers, and could merge a folder of their own
 * over a closed one. So it is always made in a user namespace, where that capability counts for
 * the user's own files only.
 */
#include "pool/process/overlay.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/system.h"
#include "protocol/wire.h"

/* This many lines of gid_map always fit the one page that the kernel accepts. */
#define MAPPED_GROUPS_MAX 150

static int open_step(const struct spec *spec, enum step_kind kind, struct sbx_error *err)
{
	const struct step *step = spec_find_step(spec, kind);

	return step ? step_open(step, err)
		    : error_set(err, SBX_ERR_PROTOCOL, "the spec's overlay lacks a layer");
}

static int set_layer(int context, const char *key, int fd, const char *below)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/self/fd/%d%s", fd, below);
	return fsconfig(context, FSCONFIG_SET_STRING, key, path, 0);
}

static int set_lowers(int context, const struct overlay_layers *layers)
{
	char paths[64];
	int size = 0;

	for (size_t i = 0; i < layers->lower_count; i++)
		size += snprintf(paths + size, sizeof(paths) - size, "%s/proc/self/fd/%d",
				 i ? ":" : "", layers->lowers[i]);
	return fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", paths, 0);
}

/* A root's layers lie on several file systems, and "xino" gives all its files one device. */
int overlay_create(const struct overlay_layers *layers)
{
	auto_close int context = fsopen("overlay", FSOPEN_CLOEXEC);
	auto_close int fd = -1;
	struct statvfs fs;

	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", "sbx", 0) ||
	    set_lowers(context, layers) ||
	    set_layer(context, "upperdir", layers->layer_fd, "/" LAYER_UPPER) ||
	    set_layer(context, "workdir", layers->layer_fd, "/" LAYER_WORK) ||
	    fsconfig(context, FSCONFIG_SET_FLAG, "userxattr", NULL, 0) ||
	    (layers->is_root && fsconfig(context, FSCONFIG_SET_STRING, "xino", "on", 0)) ||
	    (layers->is_volatile && fsconfig(context, FSCONFIG_SET_FLAG, "volatile", NULL, 0)) ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;
	fd = fsmount(context, FSMOUNT_CLOEXEC,
		     MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
			     (layers->is_root ? MOUNT_ATTR_NOATIME : 0));
	if (fd < 0 || fstatvfs(fd, &fs) < 0)
		return -errno;
	/* The kernel mounts read-only if it cannot write the work folder, as on a full disk. */
	return fs.f_flag & ST_RDONLY ? fs.f_bavail && fs.f_favail ? -EROFS : -ENOSPC : take_fd(&fd);
}

int overlay_make(const struct spec *spec, struct sbx_error *err)
{
	auto_close int lower = open_step(spec, STEP_OVERLAY, err);
	auto_close int layer = lower < 0 ? lower : open_step(spec, STEP_LAYER, err);
	int ret =
		layer < 0 ? layer : overlay_create(&(struct overlay_layers){ { lower }, 1, layer });

	if (ret >= 0 || layer < 0)
		return ret;
	ret = error_system(err, ret, "cannot mount an overlay on %s",
			   spec_find_step(spec, STEP_OVERLAY)->path);
	if (ret == -EINVAL)
		error_hint(
			err,
			"nothing may be mounted below the workspace, and %s must be on a local file system other than overlayfs",
			spec_find_step(spec, STEP_LAYER)->path);
	return ret;
}

/* A child that makes an overlay in user and mount namespaces of its own. */
struct maker {
	const struct identity *identity;
	const struct spec *spec;
	bool makes_root; /* then the identity is root in there */
	int fds[ROOT_FDS];
	int users_fd;
};

static size_t count_results(const struct maker *maker)
{
	return maker->makes_root ? ROOT_FDS : 1;
}

static int make_as_caller(struct maker *maker, struct sbx_error *err)
{
	const uid_t uid = maker->makes_root ? 0 : maker->identity->uid;
	const gid_t gid = maker->makes_root ? 0 : maker->identity->gid;

	if (setresgid(gid, gid, gid) || setresuid(uid, uid, uid))
		return error_system(err, errno, "cannot take the caller's identity");
	if (maker->makes_root)
		return root_make(maker->spec, maker->fds, err);
	maker->fds[0] = overlay_make(maker->spec, err);
	return maker->fds[0] < 0 ? maker->fds[0] : 0;
}

static __attribute__((noreturn)) void make_in_child(int fd, struct maker *maker)
{
	int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct wire wire = { fd };
	struct message mapped;
	struct sbx_error err;
	int ret = wire_send(fd, message_new("unmapped"), &self, self >= 0, &err)
			  ?: wire_receive(&wire, -1, &mapped, &err);

	ret = ret ?: make_as_caller(maker, &err);
	if (ret)
		wire_refuse(fd, &err);
	_exit(ret || wire_send(fd, message_new("overlay"), maker->fds, count_results(maker), NULL));
}

static int write_maps(int process_fd, const struct maker *maker)
{
	const struct identity *identity = maker->identity;
	size_t group_count = maker->makes_root ? 0 : identity->group_count;
	auto_buffer struct buffer gids = { 0 };
	char uids[48];

	snprintf(uids, sizeof(uids), "%u %u 1", maker->makes_root ? 0 : identity->uid,
		 identity->uid);
	buffer_printf(&gids, "%u %u 1\n", maker->makes_root ? 0 : identity->gid, identity->gid);
	/* The groups come sorted from the kernel, which refuses a duplicate in gid_map. */
	for (size_t i = 0; i < group_count && i < MAPPED_GROUPS_MAX; i++)
		if (identity->groups[i] != identity->gid &&
		    (!i || identity->groups[i] != identity->groups[i - 1]))
			buffer_printf(&gids, "%u %u 1\n", identity->groups[i], identity->groups[i]);
	if (gids.failed)
		return -ENOMEM;
	return file_write_control(process_fd, "uid_map", uids)
		       ?: file_write_control(process_fd, "gid_map", gids.data);
}

static int receive_fds(struct wire *wire, const char *kind, int *fds, size_t count,
		       struct sbx_error *err)
{
	auto_message struct message message = { 0 };
	int ret = wire_receive(wire, -1, &message, err) ?: message_expect(&message, kind, err);

	if (!ret && message.fd_count != count)
		return error_set(err, SBX_ERR_INTERNAL, "the overlay's maker sent no descriptor");
	for (size_t i = 0; !ret && i < count; i++)
		fds[i] = take_fd(&message.fds[i]);
	return ret;
}

static int attend_child(int fd, struct maker *maker, struct sbx_error *err)
{
	auto_cleanup(wire_done) struct wire wire = { fd };
	auto_close int process_fd = -1;
	int ret = receive_fds(&wire, "unmapped", &process_fd, 1, err);

	if (ret)
		return ret;
	ret = write_maps(process_fd, maker);
	if (!ret && maker->makes_root) {
		maker->users_fd = openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC);
		ret = maker->users_fd < 0 ? -errno : 0;
	}
	if (ret)
		return error_system(err, ret, "cannot map the overlay's owner");
	return wire_send(fd, message_new("mapped"), NULL, 0, err)
		       ?: receive_fds(&wire, "overlay", maker->fds, count_results(maker), err);
}

static int run_maker(struct maker *maker, struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	pid_t pid;
	int ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot prepare the overlay");
	pid = fork_into(CLONE_NEWUSER | CLONE_NEWNS, -1, NULL, NULL);
	if (pid < 0)
		return error_system(err, pid,
				    "cannot make the user namespace that an overlay needs");
	close_fd(&ends[!pid ? 0 : 1]);
	if (!pid)
		make_in_child(ends[1], maker);
	ret = attend_child(take_fd(&ends[0]), maker, err);
	waitpid(pid, NULL, 0);
	return ret;
}

int overlay_make_for(const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err)
{
	struct maker maker = { identity, spec };

	return run_maker(&maker, err) ?: maker.fds[0];
}

int overlay_make_root(const struct identity *identity, const struct spec *spec, int fds[ROOT_FDS],
		      int *users_fd, struct sbx_error *err)
{
	struct maker maker = { identity, spec, true };
	int ret = run_maker(&maker, err);

	if (ret)
		return ret;
	memcpy(fds, maker.fds, sizeof(maker.fds));
	*users_fd = maker.users_fd;
	return 0;
}
