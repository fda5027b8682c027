// SPDX-License-Identifier: MIT
/*
 * Without cgroups, SIGSTOP has to do. The SIGCONT also wakes what was stopped before, and a command
 * can set a timer that wakes it early, so whoever reads its files must still expect a writer.
 */
#include "pool/worker/freeze.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/worker/supervision.h"
#include "rules/floor.h"

#define RECHECK_MS 1
#define PATIENCE_US 10000000
#define STATE_MAX 4096

static int set_frozen(const struct worker *worker, bool frozen)
{
	int ret = 0;

	/* The supervisor may abort a call only during the freeze, when the kernel restarts it. */
	if (!frozen)
		supervision_set_frozen(worker, false);
	if (worker->cgroups.jobs_fd >= 0)
		ret = file_write_control(worker->cgroups.jobs_fd, "cgroup.freeze",
					 frozen ? "1" : "0");
	else
		kill(-1, frozen ? SIGSTOP : SIGCONT);
	if (frozen && !ret)
		supervision_set_frozen(worker, true);
	return ret;
}

static bool all_are_stopped(void)
{
	auto_closedir DIR *processes = file_list(AT_FDCWD, "/proc");
	const struct dirent *entry;

	while (processes && (entry = file_list_next(processes))) {
		auto_buffer struct buffer stat = { 0 };
		char path[NAME_MAX + 8];

		snprintf(path, sizeof(path), "%s/stat", entry->d_name);
		if (strtol(entry->d_name, NULL, 10) > 1 &&
		    !file_read(dirfd(processes), path, STATE_MAX, &stat) &&
		    strrchr(stat.data, ')') && !strchr("TtZX", strrchr(stat.data, ')')[2]))
			return false;
	}
	return processes;
}

static bool is_frozen(const struct worker *worker)
{
	auto_buffer struct buffer events = { 0 };

	if (worker->cgroups.jobs_fd < 0)
		return !set_frozen(worker, true) && all_are_stopped();
	return !file_read(worker->cgroups.jobs_fd, "cgroup.events", STATE_MAX, &events) &&
	       strstr(events.data, "frozen 1");
}

static void on_recheck(int fd, short what, void *context)
{
	struct timeval recheck = clock_interval(RECHECK_MS);
	struct session *session = context;
	struct sbx_error err;

	if (is_frozen(session->worker)) {
		session_finish(session, message_new("done"));
	} else if (clock_now_us() > session->freeze_by_us) {
		error_set(&err, SBX_ERR_TIMEOUT, "a process in the sandbox does not stop");
		freeze_let_go(session);
		session_finish(session, message_error(NULL, &err));
	} else {
		evtimer_add(session->freezer, &recheck);
	}
}

int freeze_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	struct worker *worker = session->worker;
	int ret;

	if (session->freezer || session->waiting)
		return error_set(err, SBX_ERR_PROTOCOL, "\"freeze\" needs a connection of its own");
	session->freezer = evtimer_new(worker->loop, on_recheck, session);
	if (!session->freezer)
		return error_memory(err);
	worker->freezers++;
	ret = set_frozen(worker, true);
	if (ret) {
		freeze_let_go(session);
		return error_system(err, ret, "cannot freeze the sandbox");
	}
	session->freeze_by_us = clock_now_us() + PATIENCE_US;
	event_active(session->freezer, EV_TIMEOUT, 0);
	return session_defer(session, request, err);
}

void freeze_let_go(struct session *session)
{
	if (!session->freezer)
		return;
	event_free(take_ptr(&session->freezer));
	if (!--session->worker->freezers)
		set_frozen(session->worker, false);
}

void freeze_newcomer(const struct worker *worker, pid_t pid)
{
	if (worker->freezers && worker->cgroups.jobs_fd < 0)
		kill(pid, SIGSTOP);
}

int freeze_serve_folder(void *owner, struct message *request, struct sbx_error *err)
{
	const char *path = field_text(request->json, "path");
	struct session *session = owner;

	for (int fs = 0; fs < WORKER_TEMPORARY_COUNT; fs++) {
		auto_close int fd = -1;

		if (strcmp(path, floor_folders[fs]) != 0 ||
		    !session->worker->baseline.folders[fs].device)
			continue;
		fd = open_exact(AT_FDCWD, path);
		if (fd < 0)
			return error_system(err, fd, "cannot open %s", path);
		channel_send_fd(session->channel, message_reply(request->json, "folder"), fd);
		return 0;
	}
	return error_set(err, SBX_ERR_NOT_FOUND, "%.200s is no private folder", path);
}
