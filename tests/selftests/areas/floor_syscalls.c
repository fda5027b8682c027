// SPDX-License-Identifier: MIT
/* The system calls that seccomp takes from every sandbox. Each is valid, so root succeeds outside.
 */
#include <linux/bpf.h>
#include <linux/fscrypt.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "areas.h"

#define LOG_ACTION_SIZE_BUFFER 10
#define IPV6_FLOW_LABELS 32

static long mount_and_unmount(const struct call *call)
{
	return result_of(mount("selftest", call->path, "tmpfs", 0, NULL) ?: umount(call->path));
}

static long open_file_system(const struct call *call)
{
	return result_closing(fsopen("tmpfs", FSOPEN_CLOEXEC));
}

static long open_mount_tree(const struct call *call)
{
	return result_closing(open_tree(AT_FDCWD, call->path, OPEN_TREE_CLOEXEC));
}

static long change_root(const struct call *call)
{
	return result_of(chroot("/"));
}

static long enter_namespace(const struct call *call)
{
	auto_close int fd = open("/proc/self/ns/uts", O_RDONLY | O_CLOEXEC);

	return result_of(fd < 0 ? fd : setns(fd, CLONE_NEWUTS));
}

static long unshare_here(const struct call *call)
{
	return result_of(unshare(call->number));
}

static long unshare_in_child(const struct call *call)
{
	return call_in_child(unshare_here, call);
}

static long exit_if_child(long pid)
{
	if (!pid)
		_exit(0);
	return result_of_child(pid);
}

static long use_clone(const struct call *call)
{
	return exit_if_child(syscall(SYS_clone, call->number | SIGCHLD, NULL, NULL, NULL, 0));
}

static long use_clone3(const struct call *call)
{
	struct clone_args args = { .exit_signal = SIGCHLD };

	return exit_if_child(syscall(SYS_clone3, &args, sizeof(args)));
}

static long make_bpf_map(const struct call *call)
{
	union bpf_attr attributes;

	memset(&attributes, 0, sizeof(attributes));
	attributes.map_type = BPF_MAP_TYPE_ARRAY;
	attributes.key_size = attributes.value_size = 4;
	attributes.max_entries = 1;
	return result_closing(syscall(SYS_bpf, BPF_MAP_CREATE, &attributes, sizeof(attributes)));
}

static long open_counter(const struct call *call)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
	};

	return result_closing(
		syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

static long open_handle(const struct call *call)
{
	union {
		struct file_handle handle;
		char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
	} found = { .handle.handle_bytes = MAX_HANDLE_SZ };
	int mount_id;

	if (name_to_handle_at(AT_FDCWD, call->path, &found.handle, &mount_id, 0) < 0)
		return -errno;
	return result_closing(open_by_handle_at(AT_FDCWD, &found.handle, O_RDONLY | O_CLOEXEC));
}

static long open_fault_handler(const struct call *call)
{
	return result_closing(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
}

static long ask_log_size(const struct call *call)
{
	return result_of(klogctl(LOG_ACTION_SIZE_BUFFER, NULL, 0));
}

static long clear_routing_header(const struct call *call)
{
	auto_close int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return result_of(setsockopt(fd, IPPROTO_IPV6, IPV6_RTHDR, NULL, 0));
}

static long clear_ip_options(const struct call *call)
{
	auto_close int fd = socket((int)call->number, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return result_of(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, NULL, 0));
}

/* The request is to give back a label, and the kernel finds that the socket has none. */
static long manage_flow_label(const struct call *call)
{
	auto_close int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const uint8_t request[32] = { [20] = 1 };
	long ret = result_of(setsockopt(fd, IPPROTO_IPV6, IPV6_FLOW_LABELS, request, 32));

	return ret == -ESRCH ? 0 : ret;
}

/* The kernel gets as far as looking for the module. */
static long set_upper_protocol(const struct call *call)
{
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	long ret = result_of(setsockopt(fd, IPPROTO_TCP, TCP_ULP, "smc", 3));

	return ret == -ENOENT ? 0 : ret;
}

/* The number is the request, which gets as far as a file system without encryption. */
static long control_encryption(const struct call *call)
{
	auto_close int fd = open(".", O_RDONLY | O_CLOEXEC);
	long ret = result_of(ioctl(fd, call->number, (char[128]){ 0 }));

	return ret == -ENOTTY ? 0 : ret;
}

static long open_ring(const struct call *call)
{
	struct io_uring_params parameters = { 0 };

	return result_closing(syscall(SYS_io_uring_setup, 1, &parameters));
}

static long add_own_key(const struct call *call)
{
	return result_of(
		syscall(SYS_add_key, "user", "selftest", "x", 1, KEY_SPEC_PROCESS_KEYRING));
}

static long request_own_key(const struct call *call)
{
	return result_of(syscall(SYS_request_key, "user", "selftest", NULL, 0));
}

static long find_keyring(const struct call *call)
{
	return result_of(syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1));
}

/* The number is the request. The terminal is a new one, which nobody reads. */
static long control_terminal(const struct call *call)
{
	auto_close int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	auto_close int terminal = -1;

	if (master < 0 || unlockpt(master) < 0 || setsid() < 0)
		return -ECHILD;
	signal(SIGHUP, SIG_IGN);
	terminal = open(ptsname(master), O_RDWR | O_CLOEXEC);
	/* TIOCLINUX gets as far as the driver, which is not a console's. */
	if (syscall(SYS_ioctl, terminal, call->number, "x") < 0)
		return call->number == TIOCLINUX && errno == ENOTTY ? 0 : -errno;
	return 0;
}

static long terminal_ioctl(const struct call *call)
{
	return call_in_child(control_terminal, call);
}

#ifdef __x86_64__
static long getpid_i386(const struct call *call)
{
	long result = 20;

	__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
	return (int)result;
}

static long other_abi(const struct call *call)
{
	return call_in_child(getpid_i386, call);
}
#endif

static const struct trial trials[] = {
	{ "mount", { mount_and_unmount, "bpffs" }, UNREPORTED(EPERM) },
	{ "fsopen", { open_file_system }, UNREPORTED(EPERM) },
	{ "open_tree", { open_mount_tree, "." }, UNREPORTED(EPERM) },
	{ "chroot", { change_root }, UNREPORTED(EPERM) },
	{ "setns", { enter_namespace }, UNREPORTED(EPERM) },
	{ "unshare descriptors", { unshare_here, .number = CLONE_FILES }, ALLOWED },
	{ "clone", { use_clone }, ALLOWED },
	{ "clone3", { use_clone3 }, UNREPORTED(ENOSYS) },
	{ "bpf", { make_bpf_map }, UNREPORTED(EPERM) },
	{ "perf_event_open", { open_counter }, UNREPORTED(EPERM) },
	{ "open_by_handle_at", { open_handle, "." }, UNREPORTED(EPERM) },
	{ "userfaultfd", { open_fault_handler }, UNREPORTED(EPERM) },
	{ "syslog", { ask_log_size }, UNREPORTED(EPERM) },
	{ "IPV6_RTHDR", { clear_routing_header }, UNREPORTED(EPERM) },
	{ "IP_OPTIONS", { clear_ip_options, .number = AF_INET }, UNREPORTED(EPERM) },
	{ "IP_OPTIONS on an IPv6 socket",
	  { clear_ip_options, .number = AF_INET6 },
	  UNREPORTED(EPERM) },
	{ "IPV6_FLOWLABEL_MGR", { manage_flow_label }, UNREPORTED(EPERM) },
	{ "TCP_ULP", { set_upper_protocol }, UNREPORTED(EPERM) },
	{ "encrypt a folder",
	  { control_encryption, .number = FS_IOC_SET_ENCRYPTION_POLICY },
	  UNREPORTED(EPERM) },
	{ "add a file system's key",
	  { control_encryption, .number = FS_IOC_ADD_ENCRYPTION_KEY },
	  UNREPORTED(EPERM) },
	{ "remove a file system's key",
	  { control_encryption, .number = FS_IOC_REMOVE_ENCRYPTION_KEY },
	  UNREPORTED(EPERM) },
	{ "io_uring_setup", { open_ring }, UNREPORTED(ENOSYS) },
	{ "add_key", { add_own_key }, UNREPORTED(ENOSYS) },
	{ "request_key", { request_own_key }, UNREPORTED(ENOSYS) },
	{ "keyctl", { find_keyring }, UNREPORTED(ENOSYS) },
	{ "TIOCSTI", { terminal_ioctl, .number = TIOCSTI }, UNREPORTED(EPERM) },
	{ "TIOCSTI with high bits",
	  { terminal_ioctl, .number = TIOCSTI | 1L << 32 },
	  UNREPORTED(EPERM) },
	{ "TIOCLINUX", { terminal_ioctl, .number = TIOCLINUX }, UNREPORTED(EPERM) },
#ifdef __x86_64__
	{ "the i386 ABI", { other_abi }, UNREPORTED(KILLED_BY_FILTER) },
#endif
};

/* Only a supervisor reports these, and under bpf the probe's policy needs none. */
static void try_user_namespaces(struct probe *probe)
{
	struct outcome outcome = UNREPORTED(EPERM);

	if (!under_bpf())
		outcome = (struct outcome){ EPERM, "other", "floor: no sandbox inside a sandbox",
					    "a user namespace" };
	trial_run(probe, &(struct trial){ "unshare a user namespace",
					  { unshare_in_child, .number = CLONE_NEWUSER },
					  outcome });
	trial_run(probe, &(struct trial){ "clone a user namespace",
					  { use_clone, .number = CLONE_NEWUSER },
					  outcome });
}

void floor_try_syscalls(struct probe *probe)
{
	try_user_namespaces(probe);
	trials_run(probe, trials);
}
