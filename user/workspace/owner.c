// SPDX-License-Identifier: MIT
#include "workspace/owner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/field.h"
#include "base/file.h"

#define PID_NAMESPACE "/proc/self/ns/pid"
#define STATX_UNIQUE_MOUNT 0x4000U /* from Linux 6.8 */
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

static uint64_t own_namespace(const char *path)
{
	struct stat st;

	return stat(path, &st) < 0 ? 0 : st.st_ino;
}

/* Changes whenever the disk is attached anew. 0 where that cannot be seen. */
static uint64_t disk_sequence(const struct statx *st)
{
	static const char *const places[] = { "diskseq", "../diskseq" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		auto_buffer struct buffer text = { 0 };
		char path[64];

		snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%s", st->stx_dev_major,
			 st->stx_dev_minor, places[i]);
		if (!file_read(AT_FDCWD, path, TEXT_MAX, &text))
			return strtoull(text.data ?: "", NULL, 10);
	}
	return 0;
}

static void note_disk(struct json_object *worker, int folder_fd)
{
	struct statx st = { 0 };

	statx(folder_fd, "", AT_EMPTY_PATH, STATX_MNT_ID | STATX_UNIQUE_MOUNT, &st);
	field_set_number(worker, "device", makedev(st.stx_dev_major, st.stx_dev_minor));
	field_set_number(worker, "disk", disk_sequence(&st));
	field_set_number(worker, "mounts", own_namespace("/proc/self/ns/mnt"));
	field_set_number(worker, "mount", st.stx_mnt_id);
}

static bool differ(struct json_object *one, struct json_object *other, const char *key)
{
	return field_number(one, key) && field_number(other, key) &&
	       field_number(one, key) != field_number(other, key);
}

bool owner_was_cut_off(struct json_object *record, int folder_fd)
{
	struct json_object *worker = field_get(record, "worker", json_type_object);
	auto_json struct json_object *now = json_object_new_object();
	auto_buffer struct buffer boot = { 0 };

	note_disk(now, folder_fd);
	return strcmp(field_text(worker, "boot") ?: "", read_boot(&boot)) != 0 ||
	       differ(worker, now, "device") || differ(worker, now, "disk") ||
	       (!differ(worker, now, "mounts") && differ(worker, now, "mount"));
}

void owner_note(struct json_object *record, pid_t pid, int folder_fd)
{
	struct json_object *worker = json_object_new_object();
	auto_buffer struct buffer boot = { 0 };

	field_set_text(worker, "boot", read_boot(&boot));
	field_set_number(worker, "namespace", own_namespace(PID_NAMESPACE));
	field_set_number(worker, "pid", pid);
	field_set_number(worker, "start", start_time(pid));
	note_disk(worker, folder_fd);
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
	if (!pid || field_number(worker, "namespace") != own_namespace(PID_NAMESPACE))
		return -EREMOTE;
	fd = (int)syscall(SYS_pidfd_open, pid, 0);
	/* EINVAL and ENOENT mean that the pid now belongs to a thread. */
	if (fd < 0)
		return errno == ESRCH || errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
	start = start_time(pid);
	return start && start != field_number(worker, "start") ? -ESRCH : take_fd(&fd);
}

static bool ends_within(int fd, int timeout_ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms)) > 0;
}

enum owner_state owner_find(struct json_object *record)
{
	auto_close int fd = open_worker(field_get(record, "worker", json_type_object));

	if (fd < 0)
		return fd == -ESRCH ? OWNER_GONE : OWNER_UNSEEN;
	return ends_within(fd, 0) ? OWNER_GONE : OWNER_RUNS;
}

bool owner_await(struct json_object *record, bool force, int timeout_ms)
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
