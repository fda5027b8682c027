// SPDX-License-Identifier: MIT
/*
 * Usage: filter-gen [x86_64|aarch64]
 *
 * Runs at build time: prints the variants of the seccomp filter as C, for worker/filter.c. A cross
 * build names its target. libseccomp translates the calls' numbers. The constants in arguments are
 * the build machine's, and are the same on these two architectures.
 */
#include <err.h>
#include <linux/btrfs.h>
#include <linux/filter.h>
#include <linux/fscrypt.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "pool/worker/filter.h"

/* New calls have the same number on every architecture. */
#define SYSCALL_OPEN_TREE_ATTR 467
#define SYSCALL_LISTNS 470
#define SYSCALL_LAST_REVIEWED 471
#define SYSCALL_X32_BIT 0x40000000
#define SOCKET_TYPE_MASK 0xf
/* <linux/in6.h> clashes with the C library's header. */
#define IPV6_FLOW_LABELS 32

/* The kernel ignores the upper half of an int argument, so the filter has to as well. */
#define INT_IS(argument, value) \
	SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xffffffffU, (uint32_t)(value))
#define HAS_BIT(argument, bit) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bit, bit)

static uint32_t architecture;
static scmp_filter_ctx filter;

static uint32_t number_on_target(const char *call)
{
	int number = seccomp_syscall_resolve_name_arch(architecture, call);

	if (number < 0)
		errx(1, "libseccomp has no number for %s", call);
	return number;
}

static void add(int errnum, int call, const struct scmp_arg_cmp *conditions, size_t count)
{
	int ret = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(errnum), call, count, conditions);

	if (ret)
		errx(1, "cannot add a rule for call %d: error %d", call, -ret);
}

#define refuse(errnum, name, ...)                                                \
	do {                                                                     \
		const struct scmp_arg_cmp conditions[] = { __VA_ARGS__ };        \
		add(errnum, SCMP_SYS(name), conditions, ARRAY_SIZE(conditions)); \
	} while (0)

static void refuse_whole_calls(void)
{
	static const int forbidden[] = {
		SCMP_SYS(mount),       SCMP_SYS(umount2),	  SCMP_SYS(pivot_root),
		SCMP_SYS(chroot),      SCMP_SYS(open_tree),	  SCMP_SYS(move_mount),
		SCMP_SYS(fsopen),      SCMP_SYS(fsconfig),	  SCMP_SYS(fsmount),
		SCMP_SYS(fspick),      SCMP_SYS(mount_setattr),	  SCMP_SYS(setns),
		SCMP_SYS(bpf),	       SCMP_SYS(perf_event_open), SCMP_SYS(open_by_handle_at),
		SCMP_SYS(userfaultfd), SCMP_SYS(syslog),	  SCMP_SYS(quotactl),
		SCMP_SYS(quotactl_fd),
	};
	/* Runtimes fall back when these give ENOSYS. */
	static const int missing[] = {
		SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
		SCMP_SYS(add_key),	  SCMP_SYS(request_key),    SCMP_SYS(keyctl),
	};

	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
		add(EPERM, forbidden[i], NULL, 0);
	for (size_t i = 0; i < ARRAY_SIZE(missing); i++)
		add(ENOSYS, missing[i], NULL, 0);
}

static void refuse_by_argument(void)
{
	/*
	 * The btrfs ones make and remove trees without passing a path hook. Of those for
	 * encryption, the first is encoded as read-only although it writes, and the keys belong to
	 * the whole file system.
	 */
	static const unsigned long ioctls[] = {
		TIOCSTI,
		TIOCLINUX,
		BTRFS_IOC_SNAP_CREATE,
		BTRFS_IOC_SNAP_CREATE_V2,
		BTRFS_IOC_SUBVOL_CREATE,
		BTRFS_IOC_SUBVOL_CREATE_V2,
		BTRFS_IOC_SNAP_DESTROY,
		BTRFS_IOC_SNAP_DESTROY_V2,
		FS_IOC_SET_ENCRYPTION_POLICY,
		FS_IOC_ADD_ENCRYPTION_KEY,
		FS_IOC_REMOVE_ENCRYPTION_KEY,
	};

	for (size_t i = 0; i < ARRAY_SIZE(ioctls); i++)
		refuse(EPERM, ioctl, INT_IS(1, ioctls[i]));
	/* Each can hold a source route, which leads to another address than was judged. */
	refuse(EPERM, setsockopt, INT_IS(1, IPPROTO_IP), INT_IS(2, IP_OPTIONS));
	refuse(EPERM, setsockopt, INT_IS(1, IPPROTO_IPV6), INT_IS(2, IPV6_FLOW_LABELS));
	refuse(EPERM, setsockopt, INT_IS(1, IPPROTO_IPV6), INT_IS(2, IPV6_RTHDR));
	refuse(EPERM, setsockopt, INT_IS(1, IPPROTO_IPV6), INT_IS(2, IPV6_2292PKTOPTIONS));
	/* "smc" turns the socket into another family's, whose TCP connection passes no hook. */
	refuse(EPERM, setsockopt, INT_IS(1, IPPROTO_TCP), INT_IS(2, TCP_ULP));
}

/*
 * An error would outrank the supervisor's filter. This one has no listener, so its notification
 * is ENOSYS wherever that filter does not take the call, and a command cannot add a second
 * listener.
 */
static void refuse_user_namespaces(bool supervised)
{
	const uint32_t action = supervised ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);

	if (seccomp_rule_add(filter, action, SCMP_SYS(clone), 1, HAS_BIT(0, CLONE_NEWUSER)) ||
	    seccomp_rule_add(filter, action, SCMP_SYS(unshare), 1, HAS_BIT(0, CLONE_NEWUSER)))
		errx(1, "cannot add the rules for user namespaces");
}

/* The same uid would be enough to change the worker's limits and scheduling. */
static void protect_worker(void)
{
	refuse(EPERM, prlimit64, INT_IS(0, 1));
	refuse(EPERM, setpriority, INT_IS(1, 1));
	refuse(EPERM, setpriority, INT_IS(0, PRIO_USER));
	refuse(EPERM, ioprio_set, INT_IS(1, 1));
	refuse(EPERM, ioprio_set, INT_IS(0, IOPRIO_WHO_USER));
	refuse(EPERM, sched_setparam, INT_IS(0, 1));
	refuse(EPERM, sched_setscheduler, INT_IS(0, 1));
	refuse(EPERM, sched_setaffinity, INT_IS(0, 1));
	refuse(EPERM, sched_setattr, INT_IS(0, 1));

	/* RLIMIT_LOCKS marks a command's processes. A filter cannot see clone3()'s flags. */
	refuse(EPERM, setrlimit, INT_IS(0, RLIMIT_LOCKS));
	refuse(EPERM, prlimit64, INT_IS(1, RLIMIT_LOCKS), SCMP_CMP(2, SCMP_CMP_NE, 0));
	add(ENOSYS, SCMP_SYS(clone3), NULL, 0);
}

static void refuse_inet_kinds(int family)
{
	const struct scmp_arg_cmp is_family = SCMP_CMP(0, SCMP_CMP_EQ, family);

	for (int type = 0; type <= SOCKET_TYPE_MASK; type++)
		if (type != SOCK_STREAM && type != SOCK_DGRAM)
			refuse(EACCES, socket, is_family,
			       SCMP_CMP(1, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, type));
	/* The kernel refuses TCP and UDP with each other's type. */
	for (int protocol = 1; protocol < IPPROTO_UDP; protocol++)
		if (protocol != IPPROTO_TCP)
			refuse(EACCES, socket, is_family, SCMP_CMP(2, SCMP_CMP_EQ, protocol));
	refuse(EACCES, socket, is_family, SCMP_CMP(2, SCMP_CMP_GT, IPPROTO_UDP));
}

static void refuse_sockets(bool no_inet)
{
	for (int family = 0; family < AF_NETLINK; family++) {
		if (!no_inet && (family == AF_INET || family == AF_INET6))
			refuse_inet_kinds(family);
		else if (family != AF_UNIX)
			refuse(EACCES, socket, SCMP_CMP(0, SCMP_CMP_EQ, family));
	}
	refuse(EACCES, socket, SCMP_CMP(0, SCMP_CMP_GT, AF_NETLINK));
	refuse(EACCES, socket, SCMP_CMP(0, SCMP_CMP_EQ, AF_NETLINK),
	       SCMP_CMP(2, SCMP_CMP_NE, NETLINK_ROUTE));
	refuse(EACCES, socketpair, SCMP_CMP(0, SCMP_CMP_NE, AF_UNIX));
	/* Fast Open connects without Landlock's hook. Clients fall back on this error. */
	refuse(EOPNOTSUPP, sendto, HAS_BIT(3, MSG_FASTOPEN));
	refuse(EOPNOTSUPP, sendmsg, HAS_BIT(2, MSG_FASTOPEN));
	refuse(EOPNOTSUPP, sendmmsg, HAS_BIT(3, MSG_FASTOPEN));
	/* PID 1 ignores it anyway, but the caller should not think that it worked. */
	refuse(EPERM, kill, INT_IS(0, 1), SCMP_CMP(1, SCMP_CMP_NE, 0));
}

/* The key is the last two arguments. A word that differs skips the others and the verdict. */
#define REQUIRE_KEY_WORD(word)                                                                     \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[4]) + 4UL * (word)), \
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FILTER_KEY_PLACEHOLDER + (word), 0,            \
			 7 - 2 * (word))

static void print_instruction(const struct sock_filter *code)
{
	printf("\t{ %#x, %u, %u, %#x },\n", code->code, code->jt, code->jf, code->k);
}

static void print_variant(unsigned int variant)
{
	/*
	 * What libseccomp cannot say: a range of calls, calls that are too new for it to translate,
	 * and an exception to its refusals.
	 */
	const struct sock_filter prelude[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SYSCALL_X32_BIT, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYSCALL_LAST_REVIEWED, 0, 1),
		/* A call that nobody has reviewed yet gets ENOSYS. */
		BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_OPEN_TREE_ATTR, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_LISTNS, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(EPERM)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_on_target("clone3"), 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_on_target("prlimit64"), 0, 9),
		REQUIRE_KEY_WORD(0),
		REQUIRE_KEY_WORD(1),
		REQUIRE_KEY_WORD(2),
		REQUIRE_KEY_WORD(3),
		BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ALLOW),
	};
	auto_fclose FILE *exported = tmpfile();
	struct sock_filter code;

	filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!exported || !filter ||
	    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ||
	    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2))
		errx(1, "cannot start a filter");
	if (architecture != seccomp_arch_native() &&
	    (seccomp_arch_add(filter, architecture) ||
	     seccomp_arch_remove(filter, SCMP_ARCH_NATIVE)))
		errx(1, "cannot make a filter for the target's architecture");
	refuse_whole_calls();
	refuse_by_argument();
	refuse_user_namespaces(variant & FILTER_SUPERVISED);
	protect_worker();
	if (variant & FILTER_SOCKETS)
		refuse_sockets(variant & FILTER_NO_INET);
	if (variant & FILTER_NO_MEMFD)
		add(ENOSYS, SCMP_SYS(memfd_create), NULL, 0);
	if (seccomp_export_bpf(filter, fileno(exported)))
		errx(1, "cannot export the filter");
	seccomp_release(filter);

	printf("static const struct sock_filter filter_%u[] = {\n", variant);
	for (size_t i = 0; i < ARRAY_SIZE(prelude); i++)
		print_instruction(&prelude[i]);
	for (rewind(exported); fread(&code, sizeof(code), 1, exported);)
		print_instruction(&code);
	puts("};");
}

int main(int argc, char **argv)
{
	architecture = argc > 1 ? seccomp_arch_resolve_name(argv[1]) : seccomp_arch_native();
	if (!architecture)
		errx(1, "libseccomp does not know the architecture %s", argv[1]);
	printf("_Static_assert(SYS_prlimit64 == %u, \"made for another architecture\");\n",
	       number_on_target("prlimit64"));
	/* libseccomp 2.5 can loop for ever over rules with several conditions. */
	alarm(60);
	/* The build machine's kernel must not decide what the filter may use. */
	seccomp_api_set(5);
	for (unsigned int variant = 0; variant < FILTER_VARIANTS; variant++)
		print_variant(variant);
	puts("static const struct sock_fprog filters[] = {");
	for (unsigned int variant = 0; variant < FILTER_VARIANTS; variant++)
		printf("\t{ ARRAY_SIZE(filter_%u), (struct sock_filter *)filter_%u },\n", variant,
		       variant);
	puts("};");
	return fflush(stdout) != 0;
}
