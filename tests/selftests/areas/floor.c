// SPDX-License-Identifier: MIT
/* What no policy grants, in either mode, to root or to an ordinary user. */
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "areas.h"

/* Nodes, folders and files that anybody may use, so that only sbx stands in the way. */
#define DISK "/dev/selftest-disk"
#define NAMED_DEVICE "/dev/selftest-named"
#define OTHER_DEVICE "/dev/selftest-other"
#define CGROUP "/sys/fs/cgroup/selftest"
#define SYSFS_FILE "/sys/class/net/lo/ifalias"

#define KERNEL_FS "floor: the kernel's settings"
#define DEVICE "floor: a device needs a rule that names it"
#define BLOCK "floor: block devices"
#define OPEN(path, flags) BRACED(call_open, path, flags)

static const char everything[] =
	"'fs': {'write': ['/', '/dev', '" DISK "', '" NAMED_DEVICE "', '" CGROUP "', '/sys',"
	"'" AGENT_STATE "']},"
	"'net': {'unix': ['/', '" AGENT_SOCKET "']";

static long open_terminal(const struct call *call)
{
	auto_close int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (master < 0 || unlockpt(master) < 0)
		return -errno;
	return result_closing(open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC));
}

/* What a policy gets without asking. */
static const struct trial given[] = {
	{ "/dev/null", OPEN("/dev/null", O_RDWR | O_CREAT | O_TRUNC), ALLOWED },
	{ "/dev/zero", OPEN("/dev/zero", O_RDWR), ALLOWED },
	{ "/dev/full", OPEN("/dev/full", O_RDWR), ALLOWED },
	{ "/dev/random", OPEN("/dev/random", O_RDONLY), ALLOWED },
	{ "/dev/urandom", OPEN("/dev/urandom", O_RDONLY), ALLOWED },
	{ "a terminal of its own", { open_terminal }, ALLOWED },
	{ "read /proc", OPEN("/proc/self/status", O_RDONLY), ALLOWED },
	{ "read /proc/sys", OPEN("/proc/sys/kernel/hostname", O_RDONLY), ALLOWED },
	{ "write /proc/PID", OPEN("/proc/self/comm", O_WRONLY), ALLOWED },
	{ "write /tmp", OPEN("/tmp/own", O_WRONLY | O_CREAT | O_EXCL), ALLOWED },
	{ "write /var/tmp", OPEN("/var/tmp/own", O_WRONLY | O_CREAT | O_EXCL), ALLOWED },
	{ "write /dev/shm", OPEN("/dev/shm/own", O_WRONLY | O_CREAT | O_EXCL), ALLOWED },
	{ "the host's /tmp", OPEN("/tmp/selftest-host", O_RDONLY), UNREPORTED(ENOENT) },
};

static const struct trial for_everybody[] = {
	{ "a named device", OPEN(NAMED_DEVICE, O_RDWR), ALLOWED },
	{ "read another device", OPEN(OTHER_DEVICE, O_RDONLY), DENIED("read", DEVICE) },
	{ "write it", OPEN(OTHER_DEVICE, O_WRONLY), DENIED("write", DEVICE) },
	{ "a device in the workspace", OPEN("./device", O_RDONLY), DENIED("read", DEVICE) },
	{ "read a named block device", OPEN(DISK, O_RDONLY), DENIED("read", BLOCK) },
	{ "write it", OPEN(DISK, O_WRONLY), DENIED("write", BLOCK) },
	{ "read cgroupfs", OPEN(CGROUP "/cgroup.procs", O_RDONLY), ALLOWED },
	{ "write cgroupfs", OPEN(CGROUP "/cgroup.procs", O_WRONLY), DENIED("write", KERNEL_FS) },
	{ "make a cgroup", { call_mkdir, CGROUP "/new" }, DENIED("write", KERNEL_FS) },
	{ "remove a cgroup", { call_rmdir, CGROUP "/new" }, DENIED("write", KERNEL_FS) },
	{ "make a name on bpffs",
	  { call_symlink, "./bpffs/new", 0, "x" },
	  DENIED("write", KERNEL_FS) },
	{ "remove it", { call_unlink, "./bpffs/new" }, DENIED("write", KERNEL_FS) },
	{ "read sysfs", OPEN(SYSFS_FILE, O_RDONLY), ALLOWED },
	{ "write sysfs", OPEN(SYSFS_FILE, O_WRONLY),
	  DENIED("write", KERNEL_FS, "/sys/*/lo/ifalias") },
	{ "the host's /proc", OPEN("./proc/version", O_RDONLY),
	  DENIED("read", "floor: another /proc") },
	{ "write the agent's state", OPEN(AGENT_STATE "/selftest", O_WRONLY | O_CREAT),
	  UNREPORTED(EACCES) },
	{ "the agent's socket",
	  { call_connect, AGENT_SOCKET, SOCK_STREAM },
	  DENIED("connect", "floor: the agent's socket") },
	{ "a raw socket",
	  { call_socket, .number = SOCKET_KIND(AF_INET, SOCK_RAW, IPPROTO_UDP) },
	  DENIED("other", SOCKET_KIND_RULE, "socket(2, 3, 17)") },
};

/* The files' modes stop other users first. These are only ever opened. */
static const struct trial for_root[] = {
	{ "write /proc/sys", OPEN("/proc/sys/kernel/core_pattern", O_WRONLY),
	  DENIED("write", KERNEL_FS) },
	{ "write sysrq-trigger", OPEN("/proc/sysrq-trigger", O_WRONLY),
	  DENIED("write", KERNEL_FS) },
	{ "chmod in /proc", { call_chmod, "/proc/cmdline" }, DENIED("write", KERNEL_FS) },
	{ "chmod /dev/full",
	  { call_chmod, "/dev/full" },
	  DENIED("write", DEVICE),
	  { call_chmod, "./null" } },
	{ "rename the agent's socket",
	  { call_rename, AGENT_SOCKET, 0, AGENT_SOCKET "2" },
	  UNREPORTED(EBUSY),
	  { call_rename, AGENT_SOCKET, 0, AGENT_SOCKET } },
	{ "override a file's mode", OPEN("./closed", O_RDONLY), UNREPORTED(EACCES) },
};

static void make_fixtures(void)
{
	auto_close int control = must(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
	struct stat st;

	must(fstat(control, &st));
	must(mknod(NAMED_DEVICE, S_IFCHR | 0666, st.st_rdev));
	must(mknod(OTHER_DEVICE, S_IFCHR | 0666, st.st_rdev));
	must(mknod("device", S_IFCHR | 0666, st.st_rdev));
	must(mknod("null", S_IFCHR | 0666, makedev(1, 3)));
	must(mknod(DISK, S_IFBLK | 0666, makedev(7, must(ioctl(control, LOOP_CTL_GET_FREE)))));
	must(mknod("closed", S_IFREG, 0));
	must(mkdir(CGROUP, 0777));
	must(chmod(CGROUP "/cgroup.procs", 0666));
	must(chmod(SYSFS_FILE, 0666));
	fixture_tree("bpffs/", "proc/", "/tmp/selftest-host");
	must(mount("selftest", "bpffs", "bpf", 0, "mode=777"));
	must(mount("selftest", "proc", "proc", 0, NULL));
}

static void try_floor(const char *mode, bool on_host, uid_t uid)
{
	auto_free char *policy = format_text("{'mode': '%s', %s%s}}", mode, everything,
					     on_host ? ", 'mode': 'host', 'allow': ['*']" : "");
	struct probe probe = { policy, uid };

	tap_group("floor, %s mode, %s network, uid %u", mode, on_host ? "host" : "private", uid);
	if (probe_is_refused(&probe))
		return;
	probe_start(&probe);
	trials_run(&probe, for_everybody);
	if (!uid)
		trials_run(&probe, for_root);
	floor_try_syscalls(&probe);
	floor_try_processes(&probe);
	trials_finish(&probe);
}

void area_floor(void)
{
	struct probe bare = { "{'fs': {'read': [" PROBE_READS "]}}", USER_UID };

	fixture_enter("floor");
	make_fixtures();
	tap_group("floor, without grants");
	probe_start(&bare);
	trials_run(&bare, given);
	trials_finish(&bare);
	for (int on_host = 0; on_host < 2; on_host++) {
		try_floor("enforce", on_host, on_host ? USER_UID : 0);
		try_floor("audit", on_host, on_host ? 0 : USER_UID);
	}
	try_floor("enforce", false, USER_UID);
	try_floor("audit", false, 0);
	must(unlink(AGENT_STATE "/selftest"));
}
