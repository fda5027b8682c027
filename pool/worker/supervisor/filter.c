// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/filter.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "pool/worker/supervisor/call.h"

#define CODE_MAX 512
/* Linux 7.4: a call that a signal interrupts before it is received is made again. */
#define FILTER_FLAG_RESTART_BEFORE_RECV (1UL << 6)

#define ALLOW SECCOMP_RET_ALLOW
#define NOTIFY SECCOMP_RET_USER_NOTIF
#define ALL_BITS 0xffffffffU
#define IOCTL_TYPE_BITS (_IOC_TYPEMASK << _IOC_TYPESHIFT)
#define IOCTL_DIRECTION_BITS ((uint32_t)_IOC_DIRMASK << _IOC_DIRSHIFT)
#define IOCTL_TYPE_SOCKET 0x89

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an argument's lower half comes first");

struct program {
	uint32_t flags; /* the spec's */
	bool restarts;
	unsigned short size;
	struct sock_filter code[CODE_MAX];
};

static void emit(struct program *program, struct sock_filter instruction)
{
	if (program->size < CODE_MAX)
		program->code[program->size++] = instruction;
}

static void emit_verdict(struct program *program, uint32_t verdict)
{
	emit(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict));
}

/* Gives VERDICT if those BITS of the argument have that VALUE. */
static void emit_test(struct program *program, unsigned int position, uint32_t bits, uint32_t value,
		      uint32_t verdict)
{
	uint32_t offset = offsetof(struct seccomp_data, args) + (position - 1) * sizeof(uint64_t);

	emit(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
	emit(program, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits));
	emit(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1));
	emit_verdict(program, verdict);
}

static void emit_ioctl_type(struct program *program, uint32_t type, uint32_t verdict)
{
	emit_test(program, 2, IOCTL_TYPE_BITS, type << _IOC_TYPESHIFT, verdict);
}

/* Returns the verdict for all other requests. */
static uint32_t emit_ioctl(struct program *program)
{
	/* These change nothing, or only a file that is open for writing. */
	static const uint32_t harmless[] = { FICLONE, FICLONERANGE, FIGETBSZ, FS_IOC_FIEMAP,
					     FS_IOC_MEASURE_VERITY };
	/* The generic ones, then XFS, btrfs, F2FS, FAT, NILFS, OCFS2, Ceph, CIFS and bcachefs. */
	static const uint8_t of_file_systems[] = { 'f', 'v', 0x15, 'X',	 0x94, 0xf5,
						   'r', 'n', 'o',  0x97, 0xcf, 0xbc };

	emit_ioctl_type(program, 'T', ALLOW);
	emit_ioctl_type(program, IOCTL_TYPE_SOCKET, ALLOW);
	emit_test(program, 2, IOCTL_DIRECTION_BITS, _IOC_READ << _IOC_DIRSHIFT, ALLOW);
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		emit_test(program, 2, ALL_BITS, harmless[i], ALLOW);
	if (!(program->flags & SPEC_DEVICES))
		return NOTIFY;
	/* A device's requests cannot be listed, nor be made for the caller. */
	for (size_t i = 0; i < ARRAY_SIZE(of_file_systems); i++)
		emit_ioctl_type(program, of_file_systems[i], NOTIFY);
	return ALLOW;
}

/* Adds the tests of the arguments, and returns the verdict where none of them applies. */
static uint32_t emit_tests(struct program *program, const struct call_shape *shape)
{
	bool reads = program->flags & SPEC_SUPERVISE_READS;

	switch (shape->when) {
	case WHEN_OPEN:
		emit_test(program, shape->flags, O_PATH, O_PATH, ALLOW);
		if (program->flags & SPEC_SUPERVISE_LISTS)
			emit_test(program, shape->flags, O_DIRECTORY, O_DIRECTORY, NOTIFY);
		if (!reads)
			emit_test(program, shape->flags, O_ACCMODE | O_CREAT | O_TRUNC, 0, ALLOW);
		return NOTIFY;
	case WHEN_REWRITE:
		emit_test(program, shape->flags, O_CREAT | O_TRUNC, O_CREAT | O_TRUNC, NOTIFY);
		emit_test(program, shape->flags, O_CREAT | O_EXCL, O_CREAT | O_EXCL, NOTIFY);
		return ALLOW;
	case WHEN_READS:
		return reads ? NOTIFY : ALLOW;
	case WHEN_IOCTL:
		return emit_ioctl(program);
	case WHEN_MAP:
		emit_test(program, 4, MAP_EXECUTABLE, MAP_EXECUTABLE, NOTIFY);
		if (!(program->flags & SPEC_EXEC_DENY))
			return ALLOW;
		emit_test(program, 3, PROT_EXEC, 0, ALLOW);
		emit_test(program, 4, MAP_ANONYMOUS, MAP_ANONYMOUS, ALLOW);
		return NOTIFY;
	case WHEN_SIGCHLD:
		if (!program->restarts)
			emit_test(program, shape->rest, ALL_BITS, SIGCHLD, NOTIFY);
		return ALLOW;
	case WHEN_FLOCK:
		emit_test(program, shape->rest, LOCK_NB, LOCK_NB, NOTIFY);
		return ALLOW;
	case WHEN_LOCK:
		emit_test(program, shape->rest, ALL_BITS, F_OFD_SETLK, NOTIFY);
		emit_test(program, shape->rest, ALL_BITS, F_OFD_GETLK, NOTIFY);
		emit_test(program, shape->rest, ALL_BITS, F_SETLEASE, NOTIFY);
		return ALLOW;
	case WHEN_PID:
		emit_test(program, shape->rest, ALL_BITS, 0, ALLOW);
		return NOTIFY;
	case WHEN_NEWUSER:
		emit_test(program, shape->flags, CLONE_NEWUSER, CLONE_NEWUSER, NOTIFY);
		return ALLOW;
	case WHEN_ABSENT:
		return SECCOMP_RET_ERRNO | ENOSYS;
	default:
		return NOTIFY;
	}
}

static int install(uint32_t flags, bool restarts)
{
	struct program program = { flags, restarts };
	int fd;

	emit(&program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
						    offsetof(struct seccomp_data, nr)));
	for (const struct call_shape *shape = call_shapes(flags); shape->serve || shape->when;
	     shape++) {
		unsigned short jump = program.size;

		emit(&program,
		     (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, shape->number, 0, 0));
		emit_verdict(&program, emit_tests(&program, shape));
		program.code[jump].jf = program.size - jump - 1;
	}
	emit_verdict(&program, ALLOW);
	if (program.size == CODE_MAX)
		return -E2BIG;
	/* Without WAIT_KILLABLE_RECV, a signal would have a call made twice. */
	fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			  SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW |
				  SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
				  (restarts ? FILTER_FLAG_RESTART_BEFORE_RECV : 0),
			  &(struct sock_fprog){ program.size, program.code });
	return fd < 0 ? -errno : fd;
}

int supervisor_filter_install(uint32_t flags)
{
	int fd = install(flags, true);

	return fd == -EINVAL ? install(flags, false) : fd;
}
