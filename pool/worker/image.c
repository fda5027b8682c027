// SPDX-License-Identifier: MIT
#include "pool/worker/image.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/system.h"
#include "protocol/worker_start.h"

int image_enter(bool traces, struct sbx_error *err)
{
	const uint32_t kept = traces ? 1U << CAP_SYS_PTRACE : 0;
	int ret = chroot(".") < 0 ? -errno : thread_set_capabilities(kept, kept);

	return ret ? error_system(err, ret, "cannot enter the image") : 0;
}

/* clang-format off */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ANSWER(errnum) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (errnum))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
/* Succeeds if the argument is neither 0 nor -1, which means "as it is". */
#define OTHER_ID(at) \
	LOAD(args[at]), BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1), \
	BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 1, 0, 1), ANSWER(0)
#define CHOWN(call, at) UNLESS(call, 9), OTHER_ID(at), OTHER_ID((at) + 1), ALLOW
#define SUCCEED(call) UNLESS(call, 1), ANSWER(0)

/* The worker's own filter has ended every call of another architecture. */
static const struct sock_filter pretence[] = {
	LOAD(nr),
	CHOWN(SYS_fchown, 1),
	CHOWN(SYS_fchownat, 2),
#ifdef SYS_chown
	CHOWN(SYS_chown, 1),
	CHOWN(SYS_lchown, 1),
#endif
	SUCCEED(SYS_setuid), SUCCEED(SYS_setreuid), SUCCEED(SYS_setresuid),
	SUCCEED(SYS_setgid), SUCCEED(SYS_setregid), SUCCEED(SYS_setresgid),
	SUCCEED(SYS_setgroups),
	/* useradd and its kind give up unless the kernel seems to have no audit system. */
	UNLESS(SYS_socket, 5),
	LOAD(args[0]), UNLESS(AF_NETLINK, 3),
	LOAD(args[2]), UNLESS(NETLINK_AUDIT, 1), ANSWER(EPROTONOSUPPORT),
	ALLOW,
};
/* clang-format on */

int image_pretend_root(struct sbx_error *err)
{
	const struct sock_fprog program = { ARRAY_SIZE(pretence), (struct sock_filter *)pretence };

	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
		return error_system(err, errno, "cannot install the image's seccomp filter");
	return 0;
}

void image_state_take(struct image_state *state)
{
	*state = (struct image_state){ .attributes_size = flistxattr(WORKER_FD_UPPER, NULL, 0) };
	fstat(WORKER_FD_UPPER, &state->st);
	ioctl(WORKER_FD_UPPER, FS_IOC_GETFLAGS, &state->flags);
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_empty(void)
{
	char room[1024] __attribute__((aligned(8)));
	ssize_t size = lseek(WORKER_FD_UPPER, 0, SEEK_SET) < 0
			       ? -1
			       : getdents64(WORKER_FD_UPPER, room, sizeof(room));
	size_t count = 0;

	for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(room + at))->d_reclen)
		count++;
	return count == 2 && !getdents64(WORKER_FD_UPPER, room, sizeof(room));
}

/* The change time alone would do, but for a job within the same tick of the clock as the start. */
bool image_is_unchanged(const struct image_state *at_start)
{
	const struct stat *was = &at_start->st;
	struct image_state now;

	image_state_take(&now);
	return now.st.st_mode && now.st.st_mode == was->st_mode &&
	       same_time(now.st.st_ctim, was->st_ctim) && same_time(now.st.st_mtim, was->st_mtim) &&
	       now.attributes_size == at_start->attributes_size && now.flags == at_start->flags &&
	       is_empty();
}
