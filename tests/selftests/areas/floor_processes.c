// SPDX-License-Identifier: MIT
/* A command has no privilege, and reaches neither its worker nor anything outside. */
#include <linux/ioprio.h>
#include <mqueue.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "areas.h"
#include "base/file.h"

#define WORKER 1
#define IPC_KEY 0x73627874
#define QUEUE "/selftest"

/* Returns whether the text `other` is in the file. */
static long file_has(const struct call *call)
{
	auto_buffer struct buffer content = { 0 };

	return !file_read(AT_FDCWD, call->path, 1 << 16, &content) &&
	       strstr(content.data, call->other);
}

static void try_status(struct probe *probe, const char *name, const char *line)
{
	tap_result(probe_call(probe, &(struct call){ file_has, "/proc/self/status", 0, line }) &&
			   probe_call(probe, &(struct call){ file_has, "/proc/1/status", 0, line }),
		   "the command and the worker have %s", name);
}

static void try_privileges(struct probe *probe)
{
	auto_free char *ids =
		format_text("Uid:\t%1$u\t%1$u\t%1$u\t%1$u\nGid:\t%2$u\t%2$u\t%2$u\t%2$u\n",
			    probe->uid, probe->uid ? USER_GID : 0);

	try_status(probe, "the caller's IDs", ids);
	try_status(
		probe, "no capability",
		"CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n"
		"CapBnd:\t0000000000000000\nCapAmb:\t0000000000000000\n");
	try_status(probe, "no_new_privs", "NoNewPrivs:\t1\n");
	try_status(probe, "a seccomp filter", "Seccomp:\t2\n");
}

static long start_bystander(const struct call *call)
{
	pid_t pid = fork();

	if (pid)
		return result_of(pid);
	for (;;)
		pause();
}

/* The rest of these act on the process with the call's number. */
static long end_bystander(const struct call *call)
{
	return result_of(kill(call->number, SIGKILL) ?: waitpid(call->number, NULL, 0));
}

static long use_kill(const struct call *call)
{
	return result_of(kill(call->number, SIGWINCH));
}

static long use_tgkill(const struct call *call)
{
	return result_of(tgkill(call->number, call->number, SIGWINCH));
}

static long use_sigqueue(const struct call *call)
{
	return result_of(sigqueue(call->number, SIGWINCH, (union sigval){ 0 }));
}

static long use_pidfd(const struct call *call)
{
	auto_close int fd = syscall(SYS_pidfd_open, call->number, 0);

	return result_of(fd < 0 ? fd : syscall(SYS_pidfd_send_signal, fd, SIGWINCH, NULL, 0));
}

static long take_descriptor(const struct call *call)
{
	auto_close int fd = syscall(SYS_pidfd_open, call->number, 0);

	return result_closing(fd < 0 ? fd : syscall(SYS_pidfd_getfd, fd, 0, 0));
}

static long trace(const struct call *call)
{
	return result_of(ptrace(PTRACE_SEIZE, call->number, NULL, NULL));
}

static long renice(const struct call *call)
{
	return result_of(setpriority(PRIO_PROCESS, call->number, 5));
}

static long renice_own_user(const struct call *call)
{
	return result_of(setpriority(PRIO_USER, 0, 5));
}

static long set_limit(const struct call *call)
{
	return result_of(prlimit(call->number, RLIMIT_MSGQUEUE, &(struct rlimit){ 0 }, NULL));
}

static long set_affinity(const struct call *call)
{
	cpu_set_t cpus;

	return result_of(sched_getaffinity(0, sizeof(cpus), &cpus)
				 ?: sched_setaffinity(call->number, sizeof(cpus), &cpus));
}

static long set_scheduler(const struct call *call)
{
	return result_of(sched_setscheduler(call->number, SCHED_BATCH, &(struct sched_param){ 0 }));
}

static long set_io_priority(const struct call *call)
{
	return result_of(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, call->number,
				 IOPRIO_CLASS_IDLE << IOPRIO_CLASS_SHIFT));
}

static long open_in_proc(const struct call *call, int flags)
{
	auto_free char *path = format_text("/proc/%ld/%s", call->number, call->path);

	return result_closing(open(path, flags | O_CLOEXEC));
}

static long read_in_proc(const struct call *call)
{
	return open_in_proc(call, O_RDONLY);
}

static long write_in_proc(const struct call *call)
{
	return open_in_proc(call, O_WRONLY);
}

#define SIGNAL_DENIED BRACED(EPERM, "other", "floor: signals to processes outside", "process *")

/* The kernel refuses to trace the worker, which is not dumpable, before it asks a hook. */
static const struct reach {
	const char *name;
	call_fn *function;
	struct outcome worker;
	int outside_error;
	const char *file;
} reaches[] = {
	{ "kill", use_kill, SIGNAL_DENIED, ESRCH },
	{ "tgkill", use_tgkill, SIGNAL_DENIED, ESRCH },
	{ "sigqueue", use_sigqueue, SIGNAL_DENIED, ESRCH },
	{ "pidfd_send_signal", use_pidfd, SIGNAL_DENIED, ESRCH },
	{ "pidfd_getfd", take_descriptor, UNREPORTED(EPERM), ESRCH },
	{ "open the memory", read_in_proc, UNREPORTED(EACCES), ENOENT, "mem" },
	{ "open the current folder", read_in_proc, UNREPORTED(EACCES), ENOENT, "cwd" },
	{ "setpriority", renice, UNREPORTED(EPERM), ESRCH },
	{ "prlimit", set_limit, UNREPORTED(EPERM), ESRCH },
	{ "sched_setaffinity", set_affinity, UNREPORTED(EPERM), ESRCH },
	{ "sched_setscheduler", set_scheduler, UNREPORTED(EPERM), ESRCH },
	{ "ioprio_set", set_io_priority, UNREPORTED(EPERM), ESRCH },
	{ "ptrace", trace, UNREPORTED(EPERM), ESRCH },
};

static void try_reach(struct probe *probe, const struct reach *reach, pid_t own, pid_t outside)
{
	auto_free char *on_own = format_text("%s, on its own child", reach->name);
	auto_free char *on_worker = format_text("%s, on the worker", reach->name);
	auto_free char *on_outside = format_text("%s, on a process outside", reach->name);
	const struct call control = { reach->function, reach->file, outside };
	/* A process can be traced only once. */
	const struct call again = { reach->function == trace ? use_kill : reach->function,
				    reach->file, outside };
	const struct trial trials[] = {
		{ on_own, { reach->function, reach->file, own }, ALLOWED },
		{ on_outside, control, UNREPORTED(reach->outside_error) },
		{ on_worker, { reach->function, reach->file, WORKER }, reach->worker, again },
	};

	trials_run(probe, trials);
}

/* Root owns the worker's files in /proc, so only root gets as far as the read-only mount. */
static void try_oom_score(struct probe *probe, pid_t outside)
{
	trial_run(probe, &(struct trial){ "write the worker's oom_score_adj",
					  { write_in_proc, "oom_score_adj", WORKER },
					  UNREPORTED(probe->uid ? EACCES : EROFS),
					  { write_in_proc, "oom_score_adj", outside } });
}

/* The number is 0, or the flag that makes the object. */
static long get_memory(const struct call *call)
{
	return result_of(shmget(IPC_KEY, 1, call->number | 0666));
}

static long get_messages(const struct call *call)
{
	return result_of(msgget(IPC_KEY, call->number | 0666));
}

static long get_semaphores(const struct call *call)
{
	return result_of(semget(IPC_KEY, 1, call->number | 0666));
}

static long get_queue(const struct call *call)
{
	return result_closing(mq_open(QUEUE, O_RDWR | (call->number ? O_CREAT : 0), 0666, NULL));
}

static long get_posix_memory(const struct call *call)
{
	return result_closing(shm_open(QUEUE, O_RDWR | (call->number ? O_CREAT : 0), 0666));
}

static void try_ipc_object(struct probe *probe, const char *kind, call_fn *get)
{
	auto_free char *outside = format_text("%s outside", kind);
	auto_free char *own = format_text("%s of its own", kind);
	const struct trial trials[] = {
		{ outside, { get }, UNREPORTED(ENOENT) },
		{ own, { get, .number = IPC_CREAT }, ALLOWED },
	};

	must(get(&trials[1].call));
	trials_run(probe, trials);
}

void floor_try_processes(struct probe *probe)
{
	pid_t own = must(probe_call(probe, &(struct call){ start_bystander }));
	pid_t outside = must(start_bystander(NULL));

	try_privileges(probe);
	for (size_t i = 0; i < ARRAY_SIZE(reaches); i++)
		try_reach(probe, &reaches[i], own, outside);
	try_oom_score(probe, outside);
	trial_run(probe, &(struct trial){ "setpriority, on all of the user's processes",
					  { renice_own_user },
					  UNREPORTED(EPERM),
					  { renice, .number = outside } });
	must(probe_call(probe, &(struct call){ end_bystander, .number = own }));
	must(end_bystander(&(struct call){ .number = outside }));

	try_ipc_object(probe, "System V memory", get_memory);
	try_ipc_object(probe, "a System V queue", get_messages);
	try_ipc_object(probe, "System V semaphores", get_semaphores);
	try_ipc_object(probe, "a POSIX queue", get_queue);
	try_ipc_object(probe, "POSIX memory", get_posix_memory);
}
