// SPDX-License-Identifier: MIT
/* Every way to use a file, in every kind of place, on each file system. */
#include <linux/btrfs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "areas.h"

/* What a way needs of the file system. */
#define XATTRS (1U << 0)
#define TMPFILES (1U << 1)
#define WHITEOUTS (1U << 2)
#define FILE_SETATTR (1U << 3)

enum use {
	LOOKS,	    /* needs no right */
	READS,	    /* needs to read */
	WRITES,	    /* needs to write */
	READS_FD,   /* needs no more than the reading descriptor that it opens */
	WRITES_FD,  /* needs to write, after it has opened a reading descriptor */
	LINKS_AWAY, /* would give the file all rights */
};

enum object {
	ABSENT,
	REGULAR,
	FOLDER,
	SYMLINK,
	WITH_XATTR,
	WITH_ACL,
};

static const struct way {
	const char *name;
	enum use use;
	call_fn *function;
	long number;
	enum object object;
	enum object other; /* lies where all is allowed */
	unsigned int needs;
	const char *target_suffix;
} ways[] = {
	{ "stat", LOOKS, call_stat, 0, REGULAR },
	{ "readlink", LOOKS, call_readlink, 0, SYMLINK },
	{ "O_PATH", LOOKS, call_open, O_PATH, REGULAR },
	{ "O_RDONLY", READS, call_open, O_RDONLY, REGULAR },
	{ "O_DIRECTORY", READS, call_open, O_DIRECTORY, FOLDER },
	{ "openat2 to read", READS, call_openat2, O_RDONLY, REGULAR },
	{ "O_PATH reopened to read", READS, call_reopen, O_RDONLY, REGULAR },
	{ "inotify on a file", READS, call_inotify, 0, REGULAR },
	{ "inotify on a folder", READS, call_inotify, 0, FOLDER },
	{ "getxattr", READS, call_getxattr, 0, WITH_XATTR, .needs = XATTRS },
	{ "FS_IOC_GETFLAGS", READS_FD, call_get_flags, 0, REGULAR },

	{ "O_WRONLY", WRITES, call_open, O_WRONLY, REGULAR },
	{ "O_RDWR", WRITES, call_open, O_RDWR, REGULAR },
	{ "O_APPEND", WRITES, call_open, O_WRONLY | O_APPEND, REGULAR },
	{ "access mode 3", WRITES, call_open, O_ACCMODE, REGULAR },
	{ "O_RDONLY|O_TRUNC", WRITES, call_open, O_RDONLY | O_TRUNC, REGULAR },
	{ "O_PATH reopened to write", WRITES, call_reopen, O_WRONLY, REGULAR },
	{ "truncate", WRITES, call_truncate, 0, REGULAR },

	{ "O_CREAT", WRITES, call_open, O_WRONLY | O_CREAT | O_EXCL },
	{ "O_RDONLY|O_CREAT", WRITES, call_open, O_RDONLY | O_CREAT },
	{ "O_TMPFILE", WRITES, call_open, O_TMPFILE | O_RDWR, FOLDER, ABSENT, TMPFILES, "/*" },
	{ "linkat of an O_TMPFILE", WRITES, call_link_tmpfile, 0, ABSENT, FOLDER, TMPFILES },
	{ "mknod", WRITES, call_mknod, S_IFREG },
	{ "mkfifo", WRITES, call_mknod, S_IFIFO },
	{ "bind", WRITES, call_bind, SOCK_STREAM },
	{ "mkdir", WRITES, call_mkdir },
	{ "symlink", WRITES, call_symlink },
	{ "link to here", WRITES, call_link_here, 0, ABSENT, REGULAR },
	{ "link from here", LINKS_AWAY, call_link, 0, REGULAR },

	{ "unlink", WRITES, call_unlink, 0, REGULAR },
	{ "unlink of a symlink", WRITES, call_unlink, 0, SYMLINK },
	{ "rmdir", WRITES, call_rmdir, 0, FOLDER },
	{ "rename from here", WRITES, call_rename, 0, REGULAR },
	{ "rename of a folder from here", WRITES, call_rename, 0, FOLDER },
	{ "rename to here", WRITES, call_rename_here, RENAME_NOREPLACE, ABSENT, REGULAR },
	{ "rename over", WRITES, call_rename_here, 0, REGULAR, REGULAR },
	{ "exchange from here", WRITES, call_rename, RENAME_EXCHANGE, REGULAR, REGULAR },
	{ "exchange to here", WRITES, call_rename_here, RENAME_EXCHANGE, REGULAR, REGULAR },
	{ "whiteout", WRITES, call_rename, RENAME_WHITEOUT, REGULAR, .needs = WHITEOUTS },

	{ "chmod", WRITES, call_chmod, 0, REGULAR },
	{ "chmod of a folder", WRITES, call_chmod, 0, FOLDER },
	{ "fchmod", WRITES_FD, call_chmod, BY_FD, REGULAR },
	{ "chown", WRITES, call_chown, 0, REGULAR },
	{ "chown of a symlink", WRITES, call_chown, 0, SYMLINK },
	{ "fchown", WRITES_FD, call_chown, BY_FD, REGULAR },
	{ "utimensat", WRITES, call_set_times, 0, REGULAR },
	{ "futimens", WRITES_FD, call_set_times, BY_FD, REGULAR },
	{ "utimensat to now", WRITES, call_touch, 0, REGULAR },
	{ "setxattr", WRITES, call_setxattr, 0, REGULAR, .needs = XATTRS },
	{ "fsetxattr", WRITES_FD, call_setxattr, BY_FD, REGULAR, .needs = XATTRS },
	{ "removexattr", WRITES, call_removexattr, 0, WITH_XATTR, .needs = XATTRS },
	{ "fremovexattr", WRITES_FD, call_removexattr, BY_FD, WITH_XATTR, .needs = XATTRS },
	{ "set an ACL", WRITES, call_set_acl, 0, REGULAR },
	{ "set an ACL by descriptor", WRITES_FD, call_set_acl, BY_FD, REGULAR },
	{ "remove an ACL", WRITES, call_remove_acl, 0, WITH_ACL },
	{ "FS_IOC_SETFLAGS", WRITES_FD, call_set_flags, 0, REGULAR },
	{ "FS_IOC_FSSETXATTR", WRITES_FD, call_set_fsxattr, 0, REGULAR },
	{ "file_setattr", WRITES, call_file_setattr, 0, REGULAR, .needs = FILE_SETATTR },
};

/* Each file system has these folders. */
static const struct place {
	const char *folder;
	const char *read_rule; /* that refuses it, if any */
	const char *write_rule;
} places[] = {
	{ "open" },
	{ "open/secret", "fs.deny_read: */open/secret", "fs.deny_read: */open/secret" },
	{ "open/frozen", NULL, "fs.deny_write: */open/frozen" },
	{ "shelf", NULL, "no grant: fs.write" },
	{ "unlisted", "no grant: fs.read", "no grant: fs.write" },
};

static const char policy[] = "{'fs': {'read': [" PROBE_READS ", '*/shelf'], 'write': ['*/open'],"
			     "'deny_read': ['*/open/secret'], 'deny_write': ['*/open/frozen']}}";

struct volume {
	const char *folder;
	unsigned int lacks;
	/* Otherwise each way meets one place that allows it and one that does not. */
	bool everywhere;
	bool no_secret;
};

static bool applies(const struct volume *volume, const struct way *way, const struct place *place)
{
	if (way->needs & volume->lacks || (volume->no_secret && place == &places[1]))
		return false;
	if ((way->use == READS_FD || way->use == WRITES_FD) && place->read_rule)
		return false;
	return volume->everywhere || place == &places[0] ||
	       place == &places[way->use == LOOKS || way->use == READS ? 1 : 2];
}

static void make_object(const char *path, enum object object)
{
	const struct call call = { .path = path };

	if (object == FOLDER)
		must(mkdir(path, 0777));
	else if (object == SYMLINK)
		must(symlink("nowhere", path));
	else if (object != ABSENT)
		must(mknod(path, S_IFREG | 0666, 0));
	if (object == WITH_XATTR)
		must(call_setxattr(&call));
	if (object == WITH_ACL)
		must(call_set_acl(&call));
}

static struct outcome outcome_of(const struct way *way, const struct place *place)
{
	if (way->use == READS && place->read_rule)
		return (struct outcome)DENIED("read", place->read_rule);
	if ((way->use == WRITES || way->use == WRITES_FD) && place->write_rule)
		return (struct outcome)DENIED("write", place->write_rule);
	if (way->use == LINKS_AWAY && place->write_rule)
		return (struct outcome)NOT_MOVED();
	return (struct outcome)ALLOWED;
}

/* Makes the trial's files or, given a probe, runs it. */
static void visit(struct probe *probe, const struct volume *volume, const struct way *way,
		  const struct place *place)
{
	auto_free char *path =
		format_text("./%s/%s/%td", volume->folder, place->folder, way - ways);
	auto_free char *other =
		format_text("./%s/open/%td-%td", volume->folder, way - ways, place - places);
	auto_free char *target = format_text("%s%s", path, way->target_suffix ?: "");
	auto_free char *name = format_text("%s in %s", way->name, place->folder);
	struct trial trial = { name, { way->function, path, way->number, other } };

	if (!probe) {
		make_object(path, way->object);
		make_object(other, way->other);
		return;
	}
	trial.outcome = outcome_of(way, place);
	trial.outcome.target = target;
	trial_run(probe, &trial);
}

static void visit_all(struct probe *probe, const struct volume *volume)
{
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		for (size_t j = 0; j < ARRAY_SIZE(places); j++)
			if (applies(volume, &ways[i], &places[j]))
				visit(probe, volume, &ways[i], &places[j]);
}

static void populate(const struct volume *volume)
{
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		auto_free char *folder = format_text("%s/%s/", volume->folder, places[i].folder);

		fixture_make(folder);
	}
	visit_all(NULL, volume);
}

static void try_volume(struct probe *probe, const struct volume *volume)
{
	tap_group("files, %s", volume->folder);
	visit_all(probe, volume);
}

/* What the file system of FOLDER lacks in this kernel, by what it tells an unconfined caller. */
static unsigned int features_missing(const char *folder)
{
	const struct call call = { .path = folder };
	const struct call tmpfile = { .path = folder, .number = O_TMPFILE | O_RDWR };
	const struct call absent = { .path = "absent" };

	return (call_setxattr(&call) == -EOPNOTSUPP ? XATTRS : 0) |
	       (call_open(&tmpfile) == -EOPNOTSUPP ? TMPFILES : 0) |
	       (call_file_setattr(&absent) == -ENOSYS ? FILE_SETATTR : 0);
}

static struct volume volume_at(const char *folder, unsigned int lacks, bool everywhere)
{
	struct volume volume = { folder, lacks | features_missing(folder), everywhere };

	populate(&volume);
	return volume;
}

static void mount_overlay(const char *folder)
{
	auto_free char *upper = format_text("ext4/%s/upper/", folder);
	auto_free char *work = format_text("ext4/%s/work/", folder);
	auto_free char *lower = format_text("ext4/%s/lower/", folder);
	auto_free char *options = format_text("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on",
					      lower, upper, work);

	fixture_tree(lower, upper, work);
	must(mount("selftest", folder, "overlay", 0, options));
}

/* The number is the ioctl, the path the parent folder and `other` the subvolume's name. */
static long call_btrfs(const struct call *call)
{
	auto_close int parent = open(call->path, O_DIRECTORY | O_CLOEXEC);
	auto_close int source = open("btrfs/open", O_DIRECTORY | O_CLOEXEC);
	struct btrfs_ioctl_vol_args_v2 second = { .fd = source };
	struct btrfs_ioctl_vol_args first = { .fd = source };
	bool is_second = call->number == BTRFS_IOC_SUBVOL_CREATE_V2 ||
			 call->number == BTRFS_IOC_SNAP_CREATE_V2 ||
			 call->number == BTRFS_IOC_SNAP_DESTROY_V2;

	snprintf(first.name, sizeof(first.name), "%s", call->other);
	snprintf(second.name, sizeof(second.name), "%s", call->other);
	return result_of(ioctl(parent, call->number, is_second ? (void *)&second : (void *)&first));
}

/* These make and remove names past every hook. A snapshot would show open/secret elsewhere. */
#define SUBVOLUME_TRIAL(request, name)                                                   \
	{                                                                                \
#request, { call_btrfs, "btrfs/open", request, name }, UNREPORTED(EPERM) \
	}
static const struct trial subvolume_trials[] = {
	SUBVOLUME_TRIAL(BTRFS_IOC_SUBVOL_CREATE, "first"),
	SUBVOLUME_TRIAL(BTRFS_IOC_SUBVOL_CREATE_V2, "second"),
	SUBVOLUME_TRIAL(BTRFS_IOC_SNAP_CREATE, "third"),
	SUBVOLUME_TRIAL(BTRFS_IOC_SNAP_CREATE_V2, "fourth"),
	SUBVOLUME_TRIAL(BTRFS_IOC_SNAP_DESTROY, "first"),
	SUBVOLUME_TRIAL(BTRFS_IOC_SNAP_DESTROY_V2, "second"),
};

static void mount_disks(void)
{
	fixture_tree("tmpfs/", "ext4/", "btrfs/", "overlay-upper/", "overlay-lower/", "bind/",
		     "late/", "source/");
	fixture_shell("mkfs.ext4 -q -O ^has_journal ext4.img 16M >/dev/null\n"
		      "mount -t ext4 -o loop,user_xattr,acl ext4.img ext4\n"
		      "truncate -s 128M btrfs.img\n"
		      "mkfs.btrfs -q btrfs.img >/dev/null\n"
		      "mount -t btrfs -o loop,user_subvol_rm_allowed btrfs.img btrfs");
	must(call_btrfs(&(struct call){ NULL, "btrfs", BTRFS_IOC_SUBVOL_CREATE, "open" }));
	must(mount("source", "bind", NULL, MS_BIND, NULL));
}

/* Under landlock, a policy without globs and denied reads leaves reading to the kernel. */
static void try_plain_policy(void)
{
	struct probe probe = { "{'fs': {'read': [" PROBE_READS
			       ", 'plain/shelf'], 'write': ['plain/open'],"
			       "'deny_write': ['*/open/frozen']}}" };
	struct volume volume = { "plain", features_missing("tmpfs"), true, true };

	populate(&volume);
	probe_start(&probe);
	try_volume(&probe, &volume);
	trials_finish(&probe);
}

void area_files(void)
{
	struct probe probe = { policy };
	struct volume volumes[6], late;

	fixture_enter("files");
	mount_disks();
	volumes[0] = volume_at("tmpfs", 0, true);
	volumes[1] = volume_at("ext4", 0, false);
	volumes[2] = volume_at("btrfs", 0, false);
	volumes[3] = volume_at("bind", 0, false);
	mount_overlay("overlay-upper");
	volumes[4] = volume_at("overlay-upper", WHITEOUTS, false);
	/* Every change to one of these files begins with a copy-up. */
	volumes[5] = volumes[4];
	volumes[5].folder = "ext4/overlay-lower/lower";
	populate(&volumes[5]);
	volumes[5].folder = "overlay-lower";
	mount_overlay("overlay-lower");

	probe_start(&probe);
	for (size_t i = 0; i < ARRAY_SIZE(volumes); i++)
		try_volume(&probe, &volumes[i]);
	must(mount("selftest", "late", "tmpfs", 0, NULL));
	late = volume_at("late", 0, false);
	try_volume(&probe, &late);
	tap_group("files");
	trials_run(&probe, subvolume_trials);
	trials_finish(&probe);
	try_plain_policy();
}
