// SPDX-License-Identifier: MIT
#include "pool/vm/guest/boot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/random.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>

#include <sbx_floor.h>

#include "base/file.h"

#define PORT_PATH "/dev/vport0p1"
#define PORT_TRIES 6000
#define PORT_PAUSE_US 5000
#define OPEN_FILES 1048576
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)
/* A smaller difference could be the time that the frame took. */
#define CLOCK_SLACK_NS 500000000LL

static void mount_new(const char *type, const char *path, unsigned long flags, const char *options)
{
	mkdir(path, 0755);
	must(mount("sbx", path, type, flags, options), path);
}

static void load_modules(void)
{
	struct dirent **names;
	auto_close int folder = open("/modules", O_PATH | O_CLOEXEC);
	int count = scandir("/modules", &names, NULL, alphasort);

	/* One for a feature that this CPU lacks fails, and a lack that matters shows later. */
	for (int i = 0; i < count; i++) {
		auto_close int fd = openat(folder, names[i]->d_name, O_RDONLY | O_CLOEXEC);

		if (names[i]->d_name[0] != '.')
			syscall(SYS_finit_module, fd, "", 0);
		unlinkat(folder, names[i]->d_name, 0);
	}
}

int boot_open_port(void)
{
	int fd = -1;

	umask(0);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ OPEN_FILES, OPEN_FILES });
	mount_new("devtmpfs", "/dev", MS_NOSUID, NULL);
	/* The kernel has no console to open them on. */
	while (fd < STDERR_FILENO)
		fd = must(open("/dev/null", O_RDWR), "/dev/null");
	load_modules();
	/* The driver adds the port a moment after the device. */
	for (int i = 0; (fd = open(PORT_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0; i++)
		must(i < PORT_TRIES ? usleep(PORT_PAUSE_US) : -1, PORT_PATH);
	return fd;
}

static void make_devices(void)
{
	static const char *const links[][2] = { { "/proc/self/fd", GUEST_DEVICES "/fd" },
						{ "/proc/self/fd/0", GUEST_DEVICES "/stdin" },
						{ "/proc/self/fd/1", GUEST_DEVICES "/stdout" },
						{ "/proc/self/fd/2", GUEST_DEVICES "/stderr" } };

	mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0600");
	mount_new("tmpfs", GUEST_DEVICES, MS_NOSUID, "mode=0755");
	must(chdir(GUEST_DEVICES), GUEST_DEVICES);
#define MAKE_DEVICE(path, major, minor) \
	must(mknod(strrchr(path, '/') + 1, S_IFCHR | 0666, makedev(major, minor)), path);
	SBX_ORDINARY_DEVICES(MAKE_DEVICE)
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		must(symlink(links[i][0], links[i][1]), links[i][1]);
	must(mkdir("shm", 0755), "/dev/shm");
	must(mkdir("pts", 0755), "/dev/pts");
	must(mount("/dev/pts", "pts", NULL, MS_BIND, NULL), "/dev/pts");
	must(chdir("/"), "/");
}

static void make_cgroups(void)
{
	mount_new("cgroup2", "/cgroup", INERT, "favordynmods");
	must(file_write_control(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+memory +pids"),
	     "the cgroup controllers");
	must(mkdir(GUEST_JOBS, 0755), GUEST_JOBS);
	must(file_write_control(AT_FDCWD, GUEST_JOBS "/cgroup.subtree_control", "+memory"),
	     "the memory controller");
}

int boot_mount_root(void)
{
	int fd = must(open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC), "/dev/fuse");
	char options[128];

	mount_new("proc", "/proc", INERT, NULL);
	make_cgroups();
	make_devices();
	snprintf(options, sizeof(options),
		 "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,max_read=%u", fd,
		 VM_DATA_MAX);
	mount_new("fuse", GUEST_ROOT, MS_NOSUID | MS_NODEV | MS_NOATIME, options);
	return fd;
}

/* The commands' /dev/shm is the host's, which has their snippets and certificates. */
int boot_fill_root(void)
{
	const char *const settings = GUEST_ROOT "/proc/sys";

	if (mount(GUEST_ROOT "/dev/shm", GUEST_DEVICES "/shm", NULL, MS_BIND, NULL) ||
	    mount(GUEST_DEVICES, GUEST_ROOT "/dev", NULL, MS_BIND | MS_REC, NULL) ||
	    mount(NULL, GUEST_ROOT "/dev", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID,
		  NULL) ||
	    mount("sbx", GUEST_ROOT "/sys", "sysfs", INERT | MS_RDONLY, NULL) ||
	    mount("sbx", GUEST_ROOT "/proc", "proc", INERT, NULL) ||
	    mount(settings, settings, NULL, MS_BIND, NULL) ||
	    mount(NULL, settings, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | INERT, NULL))
		return errno;
	return 0;
}

static void reseed(void)
{
	auto_close int fd = must(open("/dev/urandom", O_RDWR | O_CLOEXEC), "/dev/urandom");
	struct {
		int bits;
		int size;
		uint8_t bytes[sizeof(agent.start.entropy)];
	} seed = { 8 * sizeof(seed.bytes), sizeof(seed.bytes) };

	memcpy(seed.bytes, agent.start.entropy, sizeof(seed.bytes));
	must(ioctl(fd, RNDADDENTROPY, &seed), "cannot add entropy");
	must(ioctl(fd, RNDRESEEDCRNG), "cannot reseed");
}

static void set_limit(const char *path, uint64_t value)
{
	char text[32] = "max";

	if (value)
		snprintf(text, sizeof(text), "%" PRIu64, value);
	must(file_write_control(AT_FDCWD, path, text), path);
}

void boot_become_clone(void)
{
	const struct spec_limits *limits = &agent.spec.header->limits;

	reseed();
	must(clock_settime(CLOCK_REALTIME, &agent.start.now), "cannot set the clock");
	must(sethostname(agent.start.host_name, strlen(agent.start.host_name)), "the host's name");
	set_limit(GUEST_JOBS "/memory.max", limits->memory);
	set_limit(GUEST_JOBS "/pids.max", limits->pids);
}

/* The guest's clock stands still during a snapshot, and while the host sleeps. */
void boot_set_clock(const struct timespec *now)
{
	struct timespec own;

	clock_gettime(CLOCK_REALTIME, &own);
	if ((now->tv_sec - own.tv_sec) * 1000000000LL + now->tv_nsec - own.tv_nsec > CLOCK_SLACK_NS)
		clock_settime(CLOCK_REALTIME, now);
}
