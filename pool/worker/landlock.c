// SPDX-License-Identifier: MIT
#include "pool/worker/landlock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <sbx_table.h>

#include "base/system.h"
#include "protocol/worker_start.h"
#include "rules/floor.h"

#define FS_DEVICE (FS_READ_FILE | FS_WRITE_FILE | FS_IOCTL_DEV)

static bool is_supervised(const struct landlock *landlock)
{
	return landlock->spec->header->flags & SPEC_SUPERVISED;
}

static uint64_t access_for(unsigned int rights)
{
	return (rights & SBX_RIGHT_READ ? FS_READ : 0) | (rights & SBX_RIGHT_WRITE ? FS_WRITE : 0) |
	       (rights & SBX_RIGHT_EXEC ? FS_EXECUTE : 0) |
	       (rights & SBX_RIGHT_UNIX ? FS_RESOLVE_UNIX : 0) |
	       (rights & SBX_RIGHT_DEV_READ ? FS_IOCTL_DEV : 0);
}

/* Grants the very file that the client saw. Without ERR, a replaced file is skipped. */
static int grant_file(struct ruleset *ruleset, const struct step *step, struct sbx_error *err)
{
	auto_close int fd = -1;
	int ret;

	if (!(access_for(step->flags) & ruleset->handled.fs))
		return 0;
	fd = step_open(step, err);
	if (fd < 0)
		return err ? fd : 0;
	ret = ruleset_grant(ruleset, fd, access_for(step->flags));
	return ret ? error_system(err, ret, "cannot add a Landlock rule for %s", step->path) : 0;
}

/* Grants whatever file has the name now, as the table would. */
static int grant_name(struct ruleset *ruleset, const struct spec *spec, const struct step *step,
		      struct sources *sources, struct sbx_error *err)
{
	int ret;

	sources_add_file(sources, step->path);
	ret = ruleset_grant_path(ruleset, step->path, access_for(step->flags & ~SBX_RIGHT_READ));
	if (!ret && step->flags & SBX_RIGHT_READ)
		ret = readable_grant(ruleset, spec, step->path, sources);
	return ret ? error_system(err, ret, "cannot add a Landlock rule for %s", step->path) : 0;
}

/* Replacing a file from outside unmounts its cover, and the real file must get no rule. */
static int grant_cover(const struct landlock *landlock, struct ruleset *ruleset,
		       const struct step *step, struct sbx_error *err)
{
	auto_close int fd = open_exact(AT_FDCWD, step->path);
	struct stat own, st;
	int ret = 0;

	if (fd < 0 || fstat(fd, &st) < 0)
		return 0;
	if (step->flags & COVER_FOLDER && !is_supervised(landlock))
		ret = ruleset_grant(ruleset, fd, FS_READ | FS_WRITE);
	else if (!stat(floor_folders[SBX_FS_TMP], &own) && own.st_dev == st.st_dev)
		ret = ruleset_grant(ruleset, fd, FS_READ_FILE);
	return ret ? error_system(err, ret, "cannot add a Landlock rule for %s", step->path) : 0;
}

static int grant_steps(const struct landlock *landlock, struct ruleset *ruleset,
		       enum step_kind kind, struct sources *sources, struct sbx_error *err)
{
	const struct spec *spec = landlock->spec;
	int ret = 0;

	for (const struct step *step = NULL; !ret && (step = spec_next_step(spec, step));) {
		if (step->kind == STEP_PORT) {
			ret = ruleset_grant_ports(ruleset, step->flags, step->device, step->inode);
			if (ret)
				error_system(err, ret, "cannot add a Landlock rule for a port");
		} else if (step->kind == STEP_COVER && kind == STEP_GRANT) {
			ret = grant_cover(landlock, ruleset, step, err);
		} else if (step->kind == kind) {
			ret = is_supervised(landlock)
				      ? grant_name(ruleset, spec, step, sources, err)
				      : grant_file(ruleset, step, err);
		}
	}
	return ret;
}

/* FOLDERS and PROC are the rights in the temporary folders and in /proc. */
static int grant_floor(struct ruleset *ruleset, uint64_t folders, uint64_t proc)
{
	const uint64_t access[SBX_FS_COUNT] = {
		[SBX_FS_TMP] = folders,
		[SBX_FS_VAR_TMP] = folders,
		[SBX_FS_SHM] = folders,
		/* mq_open() has no path to judge. */
		[SBX_FS_MQUEUE] = folders | FS_WRITE_FILE,
		[SBX_FS_PTS] = FS_READ_DIR | FS_DEVICE,
		[SBX_FS_PROC] = proc,
	};
	/* Clients bind to port 0. */
	int ret = ruleset_grant_ports(ruleset, PORT_BIND, 0, 0);

	for (int fs = 0; !ret && fs < SBX_FS_COUNT; fs++)
		ret = ruleset_grant_path(ruleset, floor_folders[fs], access[fs]);
	for (size_t i = 0; !ret && i < FLOOR_DEVICE_COUNT; i++)
		ret = ruleset_grant_path(ruleset, floor_devices[i], FS_DEVICE);
	/* The host may have no folder to show the queues in. */
	return ret ?: ruleset_grant(ruleset, WORKER_FD_QUEUES, access[SBX_FS_MQUEUE]);
}

static uint64_t handled_writes(const struct landlock *landlock)
{
	return FS_WRITE & ~(landlock->abi < LANDLOCK_ABI_TRUNCATE ? FS_TRUNCATE : 0);
}

static struct ruleset_attributes command_attributes(const struct landlock *landlock)
{
	uint32_t flags = landlock->spec->header->flags;
	struct ruleset_attributes handled = { FS_READ | handled_writes(landlock) | FS_MAKE_CHAR |
					      FS_MAKE_BLOCK };

	/* This right is fixed at open, and a supervisor opens devices in its own domain. */
	if (landlock->abi >= LANDLOCK_ABI_IOCTL && !is_supervised(landlock))
		handled.fs |= FS_IOCTL_DEV;
	if (flags & SPEC_EXEC_ALLOW)
		handled.fs |= FS_EXECUTE;
	if (flags & SPEC_SOCKET_RULES && landlock->abi >= LANDLOCK_ABI_UNIX)
		handled.fs |= FS_RESOLVE_UNIX;
	if (flags & SPEC_HOST_NET && landlock->abi >= LANDLOCK_ABI_TCP)
		handled.net |= NET_BIND_TCP | NET_CONNECT_TCP;
	if (flags & SPEC_HOST_NET && landlock->abi >= LANDLOCK_ABI_UDP)
		handled.net |= NET_BIND_UDP | NET_CONNECT_UDP;
	if (flags & SPEC_ANY_PORT)
		handled.net &= ~(NET_CONNECT_TCP | NET_CONNECT_UDP);
	return handled;
}

/* The caller closes the ruleset, even after a failure. */
static int build_command_layer(const struct landlock *landlock, struct ruleset *ruleset,
			       struct sources *sources, struct sbx_error *err)
{
	int ret;

	*ruleset = (struct ruleset){ command_attributes(landlock) };
	ret = ruleset_open(ruleset);
	if (!ret)
		ret = grant_floor(ruleset, FS_READ | (is_supervised(landlock) ? 0 : FS_WRITE),
				  FS_READ);
	if (ret)
		return error_system(err, ret, "cannot make a Landlock ruleset");
	return grant_steps(landlock, ruleset, STEP_GRANT, sources, err);
}

int landlock_restrict(int ruleset_fd)
{
	return syscall(SYS_landlock_restrict_self, ruleset_fd, 0) < 0 ? -errno : 0;
}

static int open_shared_layer(const struct landlock *landlock, struct ruleset *ruleset)
{
	int ret;

	if (landlock->abi >= LANDLOCK_ABI_SCOPES)
		ruleset->handled.scoped = SCOPE_ABSTRACT_SOCKET | SCOPE_SIGNAL;
	/* A layer with any rule for files refuses moves between folders unless it grants them. */
	if (landlock->abi >= LANDLOCK_ABI_UNIX)
		ruleset->handled.fs = FS_RESOLVE_UNIX | FS_REFER;
	if (is_supervised(landlock))
		ruleset->handled.fs |= handled_writes(landlock);
	ret = ruleset_open(ruleset) ?: ruleset_grant_path(ruleset, "/", FS_REFER);
	if (ret || !is_supervised(landlock))
		return ret;
	return grant_floor(ruleset, FS_WRITE, FS_WRITE_FILE | FS_TRUNCATE)
		       ?: ruleset_grant(ruleset, WORKER_FD_JOBS, FS_WRITE);
}

static int enter_shared_layer(const struct landlock *landlock, struct sbx_error *err)
{
	struct ruleset ruleset = { .fd = -1 };
	auto_close int fd = -1;
	int ret;

	if (landlock->abi < LANDLOCK_ABI_SCOPES && !is_supervised(landlock))
		return 0;
	ret = open_shared_layer(landlock, &ruleset);
	fd = ruleset.fd;
	if (!ret && grant_steps(landlock, &ruleset,
				is_supervised(landlock) ? STEP_BOUND : STEP_GRANT, NULL, err))
		return -EIO;
	ret = ret ?: landlock_restrict(fd);
	return ret ? error_system(err, ret, "cannot enter a Landlock domain") : 0;
}

int landlock_init(struct landlock *landlock, unsigned int abi, const struct spec *spec,
		  struct sbx_error *err)
{
	struct ruleset ruleset;
	int ret;

	*landlock = (struct landlock){ abi, spec, -1 };
	if (!abi)
		return 0;
	ret = build_command_layer(landlock, &ruleset, &landlock->sources, err);
	landlock->ruleset_fd = ruleset.fd;
	landlock->digest = ruleset.digest;
	return ret ?: enter_shared_layer(landlock, err);
}

int landlock_refresh(struct landlock *landlock)
{
	auto_close int fd = -1;
	struct ruleset ruleset;
	int ret;

	if (!landlock->abi || sources_are_current(&landlock->sources))
		return 0;
	sources_done(&landlock->sources);
	ret = build_command_layer(landlock, &ruleset, &landlock->sources, NULL);
	fd = ruleset.fd;
	landlock->sources.too_recent |= ret != 0;
	if (ret || ruleset.digest == landlock->digest)
		return ret;
	close(landlock->ruleset_fd);
	landlock->ruleset_fd = take_fd(&fd);
	landlock->digest = ruleset.digest;
	return 1;
}

/* The access that reopening FD needs a rule for, or 0. */
static uint64_t reopen_access(int fd)
{
	struct statfs fs;
	struct stat st;
	int mode;

	if (fd < 0 || fstat(fd, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode)) ||
	    fstatfs(fd, &fs) < 0 || fs.f_type == PIPEFS_MAGIC)
		return 0;
	mode = fcntl(fd, F_GETFL);
	if (mode < 0 || mode & O_PATH)
		return 0;
	mode &= O_ACCMODE;
	return (mode == O_RDONLY || mode == O_RDWR ? FS_READ_FILE : 0) |
	       (mode == O_WRONLY || mode == O_RDWR ? FS_WRITE_FILE | FS_TRUNCATE : 0);
}

int landlock_rules_for_inputs(const struct landlock *landlock, const int *inputs, size_t count,
			      int *ruleset_fd)
{
	struct ruleset ruleset = { .fd = -1 };
	bool granted = false;
	int ret = 0;

	if (!landlock->abi || landlock->spec->header->flags & SPEC_SUPERVISE_READS)
		return 0;
	for (size_t i = 0; !ret && i < count; i++) {
		if (!(reopen_access(inputs[i]) & FS_READ_FILE))
			continue;
		if (ruleset.fd < 0)
			ret = build_command_layer(landlock, &ruleset, NULL, NULL);
		/* It fails for a memfd, which needs no rule. */
		granted |= !ret && !ruleset_grant(&ruleset, inputs[i], FS_READ_FILE);
	}
	*ruleset_fd = ruleset.fd;
	if (!granted)
		close_fd(ruleset_fd);
	return ret;
}

int landlock_enter(const struct landlock *landlock, const int *fds, size_t count)
{
	struct ruleset ruleset = { .fd = -1 };

	if (!landlock->abi)
		return 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t access = reopen_access(fds[i]);
		int ret = 0;

		/* A rule cannot be taken out again, so this command gets a ruleset of its own. */
		if (access && ruleset.fd < 0)
			ret = build_command_layer(landlock, &ruleset, NULL, NULL);
		if (ret)
			return ret;
		/* It fails for a memfd, which needs no rule. */
		if (access)
			ruleset_grant(&ruleset, fds[i], access);
	}
	return landlock_restrict(ruleset.fd < 0 ? landlock->ruleset_fd : ruleset.fd);
}
