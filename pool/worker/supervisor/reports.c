// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/reports.h"

#include <stdalign.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/system.h"

#define QUEUE_BYTES (256U << 10)

struct report {
	size_t size;
	uint64_t cmd_cgroup;
	struct denial denial; /* its texts follow */
	char texts[];
};

/* The main thread empties one while the others fill the second. Unused pages cost nothing. */
static struct queue {
	size_t size;
	size_t last_at;
	uint64_t lost;
	alignas(struct report) char bytes[QUEUE_BYTES];
} queues[2];
static unsigned int filling;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int wake_fd = -1;

int reports_init(void)
{
	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return wake_fd < 0 ? -errno : 0;
}

int supervisor_reports_fd(void)
{
	return wake_fd;
}

static bool enqueue(struct queue *queue, uint64_t cmd_cgroup, const struct denial *denial)
{
	size_t size = (sizeof(struct report) + denial_size(denial) + 7) & ~7UL;
	struct report *report = (struct report *)(queue->bytes + queue->last_at);

	if (queue->size && report->cmd_cgroup == cmd_cgroup && !denial->seq &&
	    !report->denial.seq && denial_repeats(&report->denial, denial)) {
		report->denial.count++;
	} else if (size > QUEUE_BYTES - queue->size) {
		queue->lost += !denial->seq;
		return false;
	} else {
		queue->last_at = queue->size;
		queue->size += size;
		report = (struct report *)(queue->bytes + queue->last_at);
		*report = (struct report){ size, cmd_cgroup };
		denial_copy_to(&report->denial, report->texts, denial);
	}
	return true;
}

struct reporter reporter_of(struct call *call)
{
	struct reporter reporter = { cmd_cgroup_id_of(supervisor.setting.cgroups, call->caller.tid),
				     caller_host_pid(&call->caller,
						     supervisor.setting.host_proc_fd) };

	caller_comm(&call->caller, reporter.comm);
	return reporter;
}

bool reports_add(struct call *call, const struct denial *denial)
{
	const struct reporter reporter = reporter_of(call);

	return reports_add_by(&reporter, denial);
}

bool reports_add_by(const struct reporter *reporter, const struct denial *denial)
{
	struct denial whole = *denial;
	bool first, kept;

	whole.comm = reporter->comm;
	whole.pid = reporter->pid;
	whole.time_us = clock_wall_us();
	whole.count = 1;
	pthread_mutex_lock(&lock);
	first = !queues[filling].size;
	kept = enqueue(&queues[filling], reporter->cmd_cgroup, &whole);
	if (first)
		eventfd_write(wake_fd, 1);
	pthread_mutex_unlock(&lock);
	return kept;
}

void supervisor_take_reports(supervisor_report_fn *take, void *context)
{
	struct queue *queue = &queues[filling];
	eventfd_t count;
	bool any;

	pthread_mutex_lock(&lock);
	any = queue->size;
	if (any) {
		filling ^= 1;
		eventfd_read(wake_fd, &count);
	}
	pthread_mutex_unlock(&lock);
	if (!any)
		return;
	for (size_t at = 0; at < queue->size;) {
		const struct report *report = (const struct report *)(queue->bytes + at);

		take(context, report->cmd_cgroup, &report->denial);
		at += report->size;
	}
	if (queue->lost)
		take(context, 0, &(struct denial){ .count = queue->lost });
	queue->size = queue->last_at = queue->lost = 0;
}
