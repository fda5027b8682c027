// SPDX-License-Identifier: MIT
#include "pool/worker/landlock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <sbx_table.h>

#include "base/system.h"
#include "enforcer/floor.h"
#include "enforcer/landlock/abi.h"

#define FS_READ (FS_READ_FILE | FS_READ_DIR)
#define FS_WRITE                                                                      \
	(FS_WRITE_FILE | FS_REMOVE_DIR | FS_REMOVE_FILE | FS_MAKE_DIR | FS_MAKE_REG | \
	 FS_MAKE_SOCK | FS_MAKE_FIFO | FS_MAKE_SYM | FS_REFER | FS_TRUNCATE)
#define FS_ON_FILES \
	(FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_IOCTL_DEV | FS_RESOLVE_UNIX)

struct ruleset {
	struct ruleset_attributes handled;
	int fd;
};

static int ruleset_open(struct ruleset *ruleset)
{
	/* An older kernel accepts a longer struct as long as the rest is zero. */
	ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &ruleset->handled,
				   sizeof(ruleset->handled), 0);
	return ruleset->fd < 0 ? -errno : 0;
}

static int grant(const struct ruleset *ruleset, int fd, uint64_t access)
{
	struct path_rule rule = { access & ruleset->handled.fs, fd };
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -errno;
	if (!S_ISDIR(st.st_mode))
		rule.access &= FS_ON_FILES;
	if (rule.access && syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH, &rule, 0) < 0)
		return -errno;
	return 0;
}

/* What is absent needs no grant, and a symlink leads to a path that the policy decides. */
static int grant_path(const struct ruleset *ruleset, const char *path, uint64_t access)
{
	auto_close int fd = open_exact(AT_FDCWD, path);

	return fd < 0 ? 0 : grant(ruleset, fd, access);
}

static int grant_ports(const struct ruleset *ruleset, unsigned int flags, uint64_t first,
		       uint64_t last)
{
	uint64_t access = (flags & PORT_CONNECT ? NET_CONNECT_TCP | NET_CONNECT_UDP : 0) |
			  (flags & PORT_BIND ? NET_BIND_TCP | NET_BIND_UDP : 0);
	struct port_rule rule = { access & ruleset->handled.net, first };

	for (; rule.access && rule.port <= last && rule.port <= UINT16_MAX; rule.port++)
		if (syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PORT, &rule, 0) < 0)
			return -errno;
	return 0;
}

static uint64_t access_for(unsigned int rights)
{
	return (rights & SBX_RIGHT_READ ? FS_READ : 0) | (rights & SBX_RIGHT_WRITE ? FS_WRITE : 0) |
	       (rights & SBX_RIGHT_EXEC ? FS_EXECUTE : 0) |
	       (rights & SBX_RIGHT_UNIX ? FS_RESOLVE_UNIX : 0) |
	       (rights & SBX_RIGHT_DEV_READ ? FS_IOCTL_DEV : 0);
}

/* Without ERR, a path that is no longer what it was at the start is left out. */
static int grant_steps(const struct ruleset *ruleset, const struct spec *spec,
		       struct sbx_error *err)
{
	for (const struct step *step = NULL; (step = spec_next_step(spec, step));) {
		auto_close int fd = -1;
		int ret = 0;

		if (step->kind == STEP_PORT) {
			ret = grant_ports(ruleset, step->flags, step->device, step->inode);
		} else if (step->kind == STEP_GRANT &&
			   access_for(step->flags) & ruleset->handled.fs) {
			fd = step_open(step, err);
			if (fd < 0 && err)
				return fd;
			ret = fd < 0 ? 0 : grant(ruleset, fd, access_for(step->flags));
		}
		if (ret)
			return error_system(err, ret, "cannot add a Landlock rule for %s",
					    step->path);
	}
	return 0;
}

static int grant_floor(const struct ruleset *ruleset)
{
	const uint64_t device = FS_READ_FILE | FS_WRITE_FILE | FS_IOCTL_DEV;
	/* Clients bind to port 0. */
	int ret = grant_ports(ruleset, PORT_BIND, 0, 0);

	for (int fs = 0; !ret && fs < SBX_FS_COUNT; fs++)
		ret = grant_path(ruleset, floor_folders[fs],
				 fs == SBX_FS_PROC  ? FS_READ
				 : fs == SBX_FS_PTS ? FS_READ | device
						    : FS_READ | FS_WRITE);
	for (size_t i = 0; !ret && i < FLOOR_DEVICE_COUNT; i++)
		ret = grant_path(ruleset, floor_devices[i], device);
	return ret;
}

static struct ruleset_attributes command_attributes(const struct landlock *landlock)
{
	uint32_t flags = landlock->spec->header->flags;
	struct ruleset_attributes handled = { FS_READ | FS_WRITE | FS_MAKE_CHAR | FS_MAKE_BLOCK };

	if (landlock->abi < LANDLOCK_ABI_TRUNCATE)
		handled.fs &= ~FS_TRUNCATE;
	if (landlock->abi >= LANDLOCK_ABI_IOCTL)
		handled.fs |= FS_IOCTL_DEV;
	if (flags & SPEC_EXEC_ALLOW)
		handled.fs |= FS_EXECUTE;
	if (flags & SPEC_HOST_NET && landlock->abi >= LANDLOCK_ABI_TCP)
		handled.net |= NET_BIND_TCP | NET_CONNECT_TCP;
	if (flags & SPEC_HOST_NET && landlock->abi >= LANDLOCK_ABI_UDP)
		handled.net |= NET_BIND_UDP | NET_CONNECT_UDP;
	if (flags & SPEC_ANY_PORT)
		handled.net &= ~(NET_CONNECT_TCP | NET_CONNECT_UDP);
	return handled;
}

static int build_command_layer(const struct landlock *landlock, struct ruleset *ruleset,
			       struct sbx_error *err)
{
	int ret;

	ruleset->handled = command_attributes(landlock);
	ret = ruleset_open(ruleset) ?: grant_floor(ruleset);
	if (ret)
		return error_system(err, ret, "cannot make a Landlock ruleset");
	return grant_steps(ruleset, landlock->spec, err);
}

static int enter(int ruleset_fd)
{
	return syscall(SYS_landlock_restrict_self, ruleset_fd, 0) < 0 ? -errno : 0;
}

static int enter_shared_layer(const struct landlock *landlock, struct sbx_error *err)
{
	struct ruleset ruleset = { .handled.scoped = SCOPE_ABSTRACT_SOCKET | SCOPE_SIGNAL };
	auto_close int fd = -1;
	int ret;

	if (landlock->abi < LANDLOCK_ABI_SCOPES)
		return 0;
	/* A layer with any rule for files refuses moves between folders unless it grants them. */
	if (landlock->abi >= LANDLOCK_ABI_UNIX)
		ruleset.handled.fs = FS_RESOLVE_UNIX | FS_REFER;
	ret = ruleset_open(&ruleset) ?: grant_path(&ruleset, "/", FS_REFER);
	fd = ruleset.fd;
	if (!ret && grant_steps(&ruleset, landlock->spec, err))
		return -EIO;
	ret = ret ?: enter(fd);
	return ret ? error_system(err, ret, "cannot enter a Landlock domain") : 0;
}

int landlock_init(struct landlock *landlock, unsigned int abi, const struct spec *spec,
		  struct sbx_error *err)
{
	struct ruleset ruleset = { .fd = -1 };
	int ret;

	*landlock = (struct landlock){ abi, spec, -1 };
	if (!abi)
		return 0;
	ret = build_command_layer(landlock, &ruleset, err);
	landlock->ruleset_fd = ruleset.fd;
	return ret ?: enter_shared_layer(landlock, err);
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

int landlock_enter(const struct landlock *landlock, const int stdio[3])
{
	struct ruleset ruleset = { .fd = -1 };

	if (!landlock->abi)
		return 0;
	for (int i = 0; i < 3; i++) {
		uint64_t access = reopen_access(stdio[i]);
		int ret = 0;

		/* A rule cannot be taken out again, so this command gets a ruleset of its own. */
		if (access && ruleset.fd < 0)
			ret = build_command_layer(landlock, &ruleset, NULL);
		if (ret)
			return ret;
		/* It fails for a memfd, which needs no rule. */
		if (access)
			grant(&ruleset, stdio[i], access);
	}
	return enter(ruleset.fd < 0 ? landlock->ruleset_fd : ruleset.fd);
}
