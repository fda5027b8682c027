// SPDX-License-Identifier: MIT
#include "pool/worker/usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"

/* Fields of /proc/PID/stat, counted from 1. */
#define FIELD_AFTER_NAME 3
#define FIELD_FIRST_TIME 14
#define FIELD_LAST_TIME 17
#define FIELD_RSS 24

struct usage {
	uint64_t processes;
	uint64_t ticks;
	uint64_t pages;
};

uint64_t usage_of_children_us(void)
{
	struct rusage used;

	getrusage(RUSAGE_CHILDREN, &used);
	return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000ULL + used.ru_utime.tv_usec +
	       used.ru_stime.tv_usec;
}

static void add_process(struct usage *usage, int proc_fd, const char *pid)
{
	auto_buffer struct buffer stat = { 0 };
	char path[300];
	char *rest;

	snprintf(path, sizeof(path), "%s/stat", pid);
	/* The name may hold spaces and brackets, but nothing after it does. */
	rest = file_read(proc_fd, path, 4096, &stat) ? NULL : strrchr(stat.data, ')');
	if (!rest || !rest[1])
		return;
	usage->processes++;
	rest += 2;
	for (int field = FIELD_AFTER_NAME; rest && field <= FIELD_RSS; field++) {
		uint64_t value = strtoull(strsep(&rest, " "), NULL, 10);

		if (field >= FIELD_FIRST_TIME && field <= FIELD_LAST_TIME)
			usage->ticks += value;
		else if (field == FIELD_RSS)
			usage->pages += value;
	}
}

int usage_serve(void *owner, struct message *request, struct sbx_error *err)
{
	auto_closedir DIR *processes = file_list(AT_FDCWD, "/proc");
	struct session *session = owner;
	const struct dirent *entry;
	struct usage usage = { 0 };
	struct json_object *reply;

	if (!processes)
		return error_system(err, errno, "cannot list the processes");
	while ((entry = file_list_next(processes)))
		if (strtol(entry->d_name, NULL, 10) > 1)
			add_process(&usage, dirfd(processes), entry->d_name);
	reply = message_reply(request->json, "usage");
	field_set_number(reply, "commands", session->worker->commands_started);
	field_set_number(reply, "processes", usage.processes);
	field_set_number(reply, "cpu_ms",
			 (usage_of_children_us() - session->worker->cpu_us_before) / 1000 +
				 usage.ticks * 1000 / sysconf(_SC_CLK_TCK));
	field_set_number(reply, "memory", usage.pages * sysconf(_SC_PAGESIZE));
	channel_send(session->channel, reply);
	return 0;
}
