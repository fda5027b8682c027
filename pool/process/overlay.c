// SPDX-License-Identifier: MIT
/*
 * overlayfs reaches its layers with the credentials of whoever made it, and needs
 * CAP_DAC_OVERRIDE for that. The user controls both layers, and could merge a folder of their own
 * over a closed one. So it is always made in a user namespace, where that capability counts for
 * the user's own files only.
 */
#include "pool/process/overlay.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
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

/* "volatile" would spare the sync at each unmount, but make fsync() a lie. */
static int create(int lower, int layer)
{
	auto_close int context = fsopen("overlay", FSOPEN_CLOEXEC);
	auto_close int fd = -1;
	struct statvfs fs;

	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", "sbx", 0) ||
	    set_layer(context, "lowerdir", lower, "") ||
	    set_layer(context, "upperdir", layer, "/" LAYER_UPPER) ||
	    set_layer(context, "workdir", layer, "/" LAYER_WORK) ||
	    fsconfig(context, FSCONFIG_SET_FLAG, "userxattr", NULL, 0) ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;
	fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	if (fd < 0 || fstatvfs(fd, &fs) < 0)
		return -errno;
	/* The kernel mounts read-only if it cannot write the work folder, as on a full disk. */
	return fs.f_flag & ST_RDONLY ? fs.f_bavail && fs.f_favail ? -EROFS : -ENOSPC : take_fd(&fd);
}

int overlay_make(const struct spec *spec, struct sbx_error *err)
{
	auto_close int lower = open_step(spec, STEP_OVERLAY, err);
	auto_close int layer = lower < 0 ? lower : open_step(spec, STEP_LAYER, err);
	int ret = layer < 0 ? layer : create(lower, layer);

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

static __attribute__((noreturn)) void make_in_child(int fd, const struct identity *identity,
						    const struct spec *spec)
{
	int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct wire wire = { fd };
	struct message mapped;
	struct sbx_error err;
	int ret = wire_send(fd, message_new("unmapped"), &self, self >= 0, &err)
			  ?: wire_receive(&wire, -1, &mapped, &err);

	if (!ret && (setresgid(identity->gid, identity->gid, identity->gid) ||
		     setresuid(identity->uid, identity->uid, identity->uid)))
		ret = error_system(&err, errno, "cannot take the caller's identity");
	ret = ret ?: overlay_make(spec, &err);
	if (ret < 0)
		wire_refuse(fd, &err);
	_exit(ret < 0 || wire_send(fd, message_new("overlay"), &ret, 1, NULL));
}

static int write_maps(int process_fd, const struct identity *identity)
{
	auto_buffer struct buffer gids = { 0 };
	char uids[48];

	snprintf(uids, sizeof(uids), "%u %u 1", identity->uid, identity->uid);
	buffer_printf(&gids, "%u %u 1\n", identity->gid, identity->gid);
	/* The groups come sorted from the kernel, which refuses a duplicate in gid_map. */
	for (size_t i = 0; i < identity->group_count && i < MAPPED_GROUPS_MAX; i++)
		if (identity->groups[i] != identity->gid &&
		    (!i || identity->groups[i] != identity->groups[i - 1]))
			buffer_printf(&gids, "%u %u 1\n", identity->groups[i], identity->groups[i]);
	if (gids.failed)
		return -ENOMEM;
	return file_write_control(process_fd, "uid_map", uids)
		       ?: file_write_control(process_fd, "gid_map", gids.data);
}

static int receive_fd(struct wire *wire, const char *kind, struct sbx_error *err)
{
	auto_message struct message message = { 0 };
	int ret = wire_receive(wire, -1, &message, err) ?: message_expect(&message, kind, err);

	if (!ret && !message.fd_count)
		return error_set(err, SBX_ERR_INTERNAL, "the overlay's maker sent no descriptor");
	return ret ?: take_fd(&message.fds[0]);
}

static int attend_child(int fd, const struct identity *identity, struct sbx_error *err)
{
	auto_cleanup(wire_done) struct wire wire = { fd };
	auto_close int process_fd = receive_fd(&wire, "unmapped", err);
	int ret = process_fd < 0 ? 0 : write_maps(process_fd, identity);

	if (process_fd < 0 || ret)
		return ret ? error_system(err, ret, "cannot map the overlay's owner") : process_fd;
	return wire_send(fd, message_new("mapped"), NULL, 0, err)
		       ?: receive_fd(&wire, "overlay", err);
}

int overlay_make_for(const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	pid_t pid;
	int ret;

	if (setgroups(identity->group_count, identity->groups) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot prepare the overlay");
	pid = fork_into(CLONE_NEWUSER | CLONE_NEWNS, -1, NULL, NULL);
	if (pid < 0)
		return error_system(err, pid,
				    "cannot make the user namespace that an overlay needs");
	close_fd(&ends[!pid ? 0 : 1]);
	if (!pid)
		make_in_child(ends[1], identity, spec);
	ret = attend_child(take_fd(&ends[0]), identity, err);
	waitpid(pid, NULL, 0);
	return ret;
}
