// SPDX-License-Identifier: MIT
#include "pool/worker/reset.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/system.h"
#include "protocol/spec.h"
#include "rules/floor.h"

#define MQUEUE_MAGIC 0x19800202

/* The filter refuses prlimit() on PID 1, but not on PID 0, which is the caller. */
static void read_limits(struct rlimit limits[RLIM_NLIMITS], int *priority)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &limits[resource]);
	*priority = getpriority(PRIO_PROCESS, 0);
}

/* Their owner can change the mode and group of both. */
static const char *const terminal_nodes[] = { "/dev/pts", "/dev/pts/ptmx" };

static uint64_t terminal_node_access(size_t index)
{
	struct stat st;

	return stat(terminal_nodes[index], &st) < 0 ? 0 : (uint64_t)st.st_gid << 32 | st.st_mode;
}

int baseline_take(struct baseline *baseline, const dev_t devices[WORKER_TEMPORARY_COUNT],
		  uint32_t spec_flags, struct sbx_error *err)
{
	bool own_network = !(spec_flags & SPEC_HOST_NET);
	struct stat queues;
	int ret = 0;

	for (int i = 0; !ret && i < WORKER_TEMPORARY_COUNT; i++)
		if (devices[i])
			ret = scratch_init(&baseline->folders[i], AT_FDCWD, floor_folders[i],
					   devices[i], TMPFS_MAGIC);
	if (!ret && !fstat(WORKER_FD_QUEUES, &queues) && S_ISDIR(queues.st_mode))
		ret = scratch_init(&baseline->folders[WORKER_TEMPORARY_COUNT], WORKER_FD_QUEUES,
				   ".", queues.st_dev, MQUEUE_MAGIC);
	if (ret)
		return error_system(err, ret, "cannot survey the private folders");
	baseline->has_image = spec_flags & SPEC_IMAGE;
	if (baseline->has_image)
		image_state_take(&baseline->image);
	baseline->own_sockets = spec_flags & SPEC_PROXY ? 2 : 0;
	read_limits(baseline->limits, &baseline->priority);
	for (size_t i = 0; i < ARRAY_SIZE(terminal_nodes); i++)
		baseline->terminal_access[i] = terminal_node_access(i);
	baseline->sockets_fd = own_network ? open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC) : -1;
	if (own_network && baseline->sockets_fd < 0)
		return error_system(err, errno, "cannot open /proc/net/sockstat");
	return 0;
}

int baseline_check_process(const struct baseline *baseline, struct sbx_error *err)
{
	struct rlimit limits[RLIM_NLIMITS];
	int priority;

	read_limits(limits, &priority);
	if (memcmp(limits, baseline->limits, sizeof(limits)) != 0 || priority != baseline->priority)
		return error_set(err, SBX_ERR_INTERNAL, "the worker's own limits were changed");
	return 0;
}

static bool has_ipc_objects(void)
{
	struct shm_info memory = { 0 };
	struct msginfo queues = { 0 };
	struct seminfo semaphores = { 0 };

	/* Each fails only in a kernel that has no such objects. */
	shmctl(0, SHM_INFO, (struct shmid_ds *)&memory);
	msgctl(0, MSG_INFO, (struct msqid_ds *)&queues);
	semctl(0, 0, SEM_INFO, &semaphores);
	return memory.used_ids || queues.msgpool || semaphores.semusz;
}

/* Whether a table in /proc/net has more than its heading. An absent table has no rows. */
static bool has_rows(const char *path)
{
	auto_buffer struct buffer table = { 0 };
	int ret = file_read(AT_FDCWD, path, 4096, &table);

	return ret ? ret != -ENOENT : strchr(table.data, '\n') != strrchr(table.data, '\n');
}

static uint64_t sum_after(const char *text, const char *label)
{
	uint64_t sum = 0;

	for (const char *at = text; (at = strstr(at, label)); at += strlen(label))
		sum += strtoull(at + strlen(label), NULL, 10);
	return sum;
}

/* A closed connection lingers in TIME_WAIT, and a unix socket in a cycle of passed descriptors. */
static bool has_sockets(const struct baseline *baseline)
{
	auto_buffer struct buffer six = { 0 };
	char text[512];
	ssize_t size = pread(baseline->sockets_fd, text, sizeof(text) - 1, 0);
	uint64_t in_use;

	if (size <= 0)
		return true;
	text[size] = '\0';
	in_use = sum_after(text, " inuse ");
	if (sum_after(text, " tw ") || in_use > baseline->own_sockets)
		return true;
	if (!baseline->own_sockets && !sum_after(text, "sockets: used "))
		return false;
	/* The total also counts sockets that are closed and wait to be freed. */
	if (!file_read(AT_FDCWD, "/proc/net/sockstat6", 4096, &six))
		in_use += sum_after(six.data, " inuse ");
	return in_use > baseline->own_sockets ||
	       (sum_after(text, "sockets: used ") > in_use && !baseline->has_runtime &&
		has_rows("/proc/net/unix"));
}

/* A client may have kept a terminal open. */
static bool has_terminals(void)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, "/dev/pts");
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir)))
		if (strcmp(entry->d_name, "ptmx") != 0)
			return true;
	return !dir;
}

static bool restore_terminal_nodes(const struct baseline *baseline)
{
	for (size_t i = 0; i < ARRAY_SIZE(terminal_nodes); i++) {
		if (terminal_node_access(i) != baseline->terminal_access[i])
			return false;
		/* Where this fails, no command could set the times either. */
		utimensat(AT_FDCWD, terminal_nodes[i], NULL, 0);
	}
	return true;
}

/* Returns what is there that cannot be cleared away, or NULL. */
static const char *find_remains(const struct baseline *baseline)
{
	if (baseline->has_image && !image_is_unchanged(&baseline->image))
		return "changes to the image";
	if (has_ipc_objects())
		return "IPC objects";
	if (baseline->sockets_fd >= 0 && has_sockets(baseline))
		return "sockets";
	if (!restore_terminal_nodes(baseline) || (baseline->terminals_used && has_terminals()))
		return "terminals";
	return NULL;
}

int baseline_restore(struct baseline *baseline, struct sbx_error *err)
{
	const char *left = find_remains(baseline);

	for (size_t i = 0; !left && i < ARRAY_SIZE(baseline->folders); i++)
		if (!scratch_restore(&baseline->folders[i]))
			left = "files";
	baseline->terminals_used = false;
	if (left)
		return error_set(err, SBX_ERR_INTERNAL, "the last job left %s behind", left);
	return baseline_check_process(baseline, err);
}
