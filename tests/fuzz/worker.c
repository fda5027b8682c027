// SPDX-License-Identifier: MIT
/*
 * A worker's socket, with the real sessions, commands and jobs behind it, but no process and no
 * file operation. The steps are those of dialogue.h, and for the Nth child, from 0:
 *
 *   E N STATUS   it ends or stops, as wait() would tell       O N TEXT   it prints
 *   F N TEXT     it fails to start its program                R          the worker resets
 */
#include <fcntl.h>

#include "dialogue/dialogue.h"
#include "pool/worker/command.h"
#include "pool/worker/drain.h"
#include "pool/worker/job.h"
#include "worker/processes.h"

static struct worker worker;

/* It is a created sandbox. */
static void on_unattended(struct worker *unattended)
{
}

static struct event_base *start(void)
{
	static const struct spec_header header = { .limits.cpu_time_ms = 1000 };

	worker = (struct worker){ .loop = event_base_new(),
				  .spec.header = &header,
				  .unattended = on_unattended };
	worker.cgroups.jobs_fd = -1;
	worker.null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	require(worker.loop && worker.null_fd >= 0);
	return worker.loop;
}

static void connect_session(int fd, unsigned int number)
{
	session_open(&worker, &fd);
	require(fd < 0);
}

static void reset(void)
{
	while (worker.sessions)
		session_close(worker.sessions);
	commands_kill_all(&worker);
	require(commands_reap(&worker) && !worker.commands);
	jobs_clear(&worker);
	drains_clear(&worker);
}

static int step(char letter, char *text)
{
	size_t number = strtoul(text, &text, 10);

	if (letter == 'E')
		process_report(number, (uint16_t)strtoul(text, NULL, 0));
	else if (letter == 'O')
		process_print(number, text);
	else if (letter == 'F')
		process_fail(number, text);
	else if (letter == 'R')
		reset();
	return -1;
}

static bool pump(void)
{
	bool due = processes_take_signal();

	if (due)
		commands_reap(&worker);
	return due;
}

static void stop(void)
{
	reset();
	processes_done();
	json_object_put(worker.backlog);
	close(worker.null_fd);
	event_base_free(worker.loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct server server = {
		start, connect_session, step, pump, stop, "{\"kind\": \"ping\"}",
	};

	dialogue_play(&server, data, size);
	return 0;
}
