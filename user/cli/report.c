// SPDX-License-Identifier: MIT
#include "cli/report.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "cli/cli.h"

#define READER_WAIT_S 30
#define TRIES_A_SECOND 200

/* A new file, never one that a symlink, a hard link or a FIFO under the name leads to. */
static FILE *create(const struct report *report)
{
	int fd;

	unlinkat(report->folder_fd, report->name, 0);
	fd = openat(report->folder_fd, report->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return fd < 0 ? NULL : fdopen(fd, "w");
}

static bool is_stream(const struct report *report)
{
	struct stat st;

	return !fstatat(report->folder_fd, report->name, &st, AT_SYMLINK_NOFOLLOW) &&
	       (S_ISFIFO(st.st_mode) || S_ISCHR(st.st_mode));
}

/* An earlier sandbox may have left a FIFO that nobody will read. */
static FILE *open_stream(struct report *report, const char *path)
{
	const int flags = O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
	auto_close int folder_fd = take_fd(&report->folder_fd);
	auto_close int fd = -1;
	struct stat st;

	for (int tries = 0; (fd = openat(folder_fd, report->name, flags)) < 0; tries++) {
		if (errno != ENXIO || tries == READER_WAIT_S * TRIES_A_SECOND)
			return NULL;
		if (tries == TRIES_A_SECOND)
			cli_say("waiting up to %d s for a reader of %s", READER_WAIT_S, path);
		usleep(1000000 / TRIES_A_SECOND);
	}
	errno = ESTALE;
	if (fstat(fd, &st) < 0 || S_ISREG(st.st_mode) || fcntl(fd, F_SETFL, 0) < 0)
		return NULL;
	return fdopen(take_fd(&fd), "w");
}

/*
 * A relative path without a leading "../" is probably in the workspace, so a symlink must not lead
 * it out of the current folder.
 */
static int open_folder(const char *path, const char *name)
{
	auto_free char *folder = name == path ? strdup(".") : strndup(path, name - path);
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC };

	if (*path != '/' && strncmp(path, "../", 3) != 0)
		how.resolve = RESOLVE_BENEATH;
	return folder ? (int)syscall(SYS_openat2, AT_FDCWD, folder, &how, sizeof(how)) : -1;
}

int report_open(struct report *report, const char *path, struct sbx_error *err)
{
	if (!path)
		return 0;
	report->name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	if ((path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm")) ||
	    path_is_within(path, "/proc")) {
		report->stream = fopen(path, "ae");
	} else {
		report->folder_fd = open_folder(path, report->name);
		if (report->folder_fd >= 0)
			report->stream =
				is_stream(report) ? open_stream(report, path) : create(report);
	}
	if (!report->stream && errno == EXDEV)
		return error_set(err, SBX_ERR_INVALID,
				 "%s leads out of this folder: give its real path", path);
	return report->stream ? 0 : error_system(err, errno, "cannot write %s", path);
}

FILE *report_renew(struct report *report)
{
	FILE *fresh = report->folder_fd < 0 ? NULL : create(report);

	if (fresh) {
		fclose(report->stream);
		report->stream = fresh;
	}
	return report->stream;
}

void report_done(struct report *report)
{
	fclose_ptr(&report->stream);
	close_fd(&report->folder_fd);
}
