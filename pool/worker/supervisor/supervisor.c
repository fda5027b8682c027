// SPDX-License-Identifier: MIT
/* Receiving calls and answering them, and the table that they are judged by. */
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "pool/worker/supervisor/asking.h"
#include "pool/worker/supervisor/filter.h"
#include "pool/worker/supervisor/handlers.h"
#include "pool/worker/supervisor/reports.h"
#include "pool/worker/supervisor/threads.h"
#include "rules/table.h"

struct supervisor supervisor = {
	.listener = -1,
	.table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	.names_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	.handover_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
};

static atomic_uint busy_count;
static _Atomic pid_t exempt_pid;
static struct buffer replaced_table;

static bool is_needed(int fd)
{
	return fd == supervisor.listener || fd == supervisor_reports_fd() ||
	       fd == supervisor.setting.host_proc_fd || fd == supervisor.setting.cgroups->jobs_fd;
}

/*
 * Gives the thread its own umask, current folder and descriptors. So a fork of the worker gets no
 * copy of a file that is open for a command, and no client's socket stays open here.
 */
static int separate(struct call *call)
{
	int last = supervisor.listener; /* which was opened after the others */

	if (close_range(last + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0 || unshare(CLONE_FS) < 0)
		return -errno;
	for (int fd = STDERR_FILENO + 1; fd < last; fd++)
		if (!is_needed(fd))
			close(fd);
	caller_init(&call->caller);
	call->fds_fd = open("/proc/thread-self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return call->fds_fd < 0 ? -errno : mounts_init(&call->mounts);
}

static long dispatch(struct call *call)
{
	supervisor_finish_reviews();
	caller_begin(&call->caller, (pid_t)call->request.pid);
	for (call->shape = call_shapes(supervisor.flags); call->shape->serve || call->shape->when;
	     call->shape++)
		if (call->shape->serve && call->shape->number == call->request.data.nr)
			return asking_serve(call);
	return -ENOSYS;
}

static void answer(const struct call *call, long result)
{
	struct seccomp_notif_resp response = { .id = call->request.id };

	if (result == CALL_CONTINUE)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		response.error = (int)result;
	else
		response.val = result;
	/* It fails only if the caller has been killed. */
	if (result != CALL_ANSWERED)
		TEMP_FAILURE_RETRY(ioctl(supervisor.listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static void receive(struct call *call)
{
	do {
		memset(&call->request, 0, sizeof(call->request));
		if (!ioctl(supervisor.listener, SECCOMP_IOCTL_NOTIF_RECV, &call->request))
			return;
	} while (errno == EINTR || errno == ENOENT);
	_exit(1);
}

/* A thread that cannot go on ends the sandbox, rather than leave calls waiting for ever. */
static void *serve(void *unused)
{
	struct call call;

	prctl(PR_SET_NAME, "sbx-supervisor");
	threads_join();
	if (separate(&call))
		_exit(1);
	for (;;) {
		long result;

		threads_begin_waiting();
		for (receive(&call); exempt_pid && (pid_t)call.request.pid == exempt_pid;
		     receive(&call))
			answer(&call, CALL_CONTINUE);
		busy_count++;
		threads_end_waiting();
		result = dispatch(&call);
		busy_count--;
		answer(&call, result);
	}
}

static int use_table(const uint32_t *table, size_t size, struct sbx_error *err)
{
	int ret = table_validate(table, size, err);
	const char **texts = ret ? NULL : table_texts(table);

	if (!texts)
		return ret ?: error_memory(err);
	pthread_rwlock_wrlock(&supervisor.table_lock);
	free((void *)supervisor.rule_texts);
	supervisor.rule_texts = texts;
	supervisor.table = table;
	pthread_rwlock_unlock(&supervisor.table_lock);
	return 0;
}

int supervisor_replace_table(int fd, struct sbx_error *err)
{
	auto_buffer struct buffer table = { 0 };
	struct buffer old = replaced_table;
	int ret = bulk_read(fd, SBX_TABLE_WORDS_MAX * sizeof(uint32_t), &table, err);

	ret = ret ?: use_table((const uint32_t *)table.data, table.size, err);
	if (ret)
		return ret;
	supervisor.is_revised = true;
	replaced_table = table;
	table = old;
	return 0;
}

int supervisor_init(const struct supervisor_setting *setting, struct sbx_error *err)
{
	auto_close int memfd = memfd_create("sbx", MFD_CLOEXEC);
	struct stat st;
	int ret = reports_init() ?: call_prepare_waits();

	if (ret)
		return error_system(err, ret, "cannot prepare the supervisor");
	supervisor.setting = *setting;
	supervisor.flags = setting->spec->header->flags;
	/* `apply` would refuse an overlay with a change to a protected file. */
	if (supervisor.flags & SPEC_OVERLAY)
		supervisor.flags &= ~SPEC_ASK;
	supervisor.memfd_device = memfd < 0 || fstat(memfd, &st) < 0 ? 0 : st.st_dev;
	return use_table(setting->spec->table, setting->spec->header->table_size, err);
}

int supervisor_attach(void)
{
	auto_close int fd = supervisor_filter_install(supervisor.flags);
	int above = supervisor_reports_fd() > supervisor.setting.host_proc_fd
			    ? supervisor_reports_fd()
			    : supervisor.setting.host_proc_fd;

	if (fd < 0)
		return fd;
	supervisor.listener = fcntl(fd, F_DUPFD_CLOEXEC, above);
	return supervisor.listener < 0 ? -errno : 0;
}

int supervisor_start(struct sbx_error *err)
{
	int ret = threads_start(serve);

	return ret ? error_system(err, ret, "cannot start the supervisor") : 0;
}

bool supervisor_is_busy(void)
{
	return busy_count;
}

void supervisor_set_frozen(bool frozen)
{
	supervisor.frozen = frozen;
}

void supervisor_exempt(pid_t pid)
{
	exempt_pid = pid;
}

void supervisor_reset(void)
{
	sockets_forget();
}
