// SPDX-License-Identifier: MIT
#include "pool/workspace/occupant.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "protocol/message.h"

#define TEXT_MAX 4096
#define FIELDS_FROM_NAME_TO_START 20

/* In clock ticks since boot, or 0 where /proc hides the process. */
static uint64_t start_time(pid_t pid)
{
	auto_buffer struct buffer stat = { 0 };
	const char *at;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	at = file_read(AT_FDCWD, path, TEXT_MAX, &stat) ? NULL : strrchr(stat.data ?: "", ')');
	for (int i = 0; at && i < FIELDS_FROM_NAME_TO_START; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

static const char *read_boot(struct buffer *text)
{
	return file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", TEXT_MAX, text) || !text->data
		       ? ""
		       : text->data;
}

static uint64_t own_namespace(void)
{
	struct stat st;

	return stat("/proc/self/ns/pid", &st) < 0 ? 0 : st.st_ino;
}

void occupant_note(struct json_object *record, pid_t pid)
{
	struct json_object *worker = json_object_new_object();
	auto_buffer struct buffer boot = { 0 };

	field_set_text(worker, "boot", read_boot(&boot));
	field_set_number(worker, "namespace", own_namespace());
	field_set_number(worker, "pid", pid);
	field_set_number(worker, "start", start_time(pid));
	field_set(record, "worker", worker);
}

/* Returns a pidfd, or -ESRCH if it is gone. */
static int open_worker(struct json_object *worker)
{
	pid_t pid = (pid_t)field_number(worker, "pid");
	auto_buffer struct buffer boot = { 0 };
	auto_close int fd = -1;
	uint64_t start;

	if (!worker || strcmp(field_text(worker, "boot") ?: "", read_boot(&boot)) != 0)
		return -ESRCH;
	if (!pid || field_number(worker, "namespace") != own_namespace())
		return -EREMOTE;
	fd = (int)syscall(SYS_pidfd_open, pid, 0);
	/* The last two mean that a thread has the number now. */
	if (fd < 0)
		return errno == ESRCH || errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
	start = start_time(pid);
	return start && start != field_number(worker, "start") ? -ESRCH : take_fd(&fd);
}

static bool ends_within(int fd, int timeout_ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms)) > 0;
}

enum occupancy occupant_find(struct json_object *record)
{
	auto_close int fd = open_worker(field_get(record, "worker", json_type_object));

	if (fd < 0)
		return fd == -ESRCH ? OCCUPANT_GONE : OCCUPANT_UNSEEN;
	return ends_within(fd, 0) ? OCCUPANT_GONE : OCCUPANT_RUNS;
}

bool occupant_await(struct json_object *record, bool force, int timeout_ms)
{
	struct json_object *worker = field_get(record, "worker", json_type_object);
	auto_close int fd = open_worker(worker);
	uint64_t start = field_number(worker, "start");

	if (fd < 0)
		return fd == -ESRCH || fd == -EREMOTE;
	/* The number alone may have passed to another process. */
	if (force && start && start == start_time((pid_t)field_number(worker, "pid")))
		syscall(SYS_pidfd_send_signal, fd, SIGKILL, NULL, 0);
	return ends_within(fd, timeout_ms);
}
