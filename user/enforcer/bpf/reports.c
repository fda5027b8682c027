// SPDX-License-Identifier: MIT
#include "enforcer/bpf/reports.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "base/text.h"
#include "rules/table.h"

/* After this many the loop gets a turn, so that a flood cannot hold the agent. */
#define BATCH 512
/* How long a task that was preempted in the middle of its report may hold up the others. */
#define CATCH_UP_US 1000000

struct reports {
	const struct programs *programs;
	const struct arena *arena;
	/* The ring's consumer page, and its producer page, which the data follows, mapped twice. */
	atomic_ulong *consumed;
	atomic_ulong *produced;
	size_t page_size;
	uint64_t loss_generation;
	const struct denial_sink *sink;
};

static const char *rule_text(const struct loaded_table *table, unsigned int number)
{
	if (!table || !number ||
	    number > ((const struct sbx_table_header *)table->data)->text_count)
		return DENIAL_UNKNOWN_RULE;
	return table->texts[number];
}

static const char *rule_of(const struct reports *reports, const struct sbx_report *report,
			   const char *path)
{
	const struct loaded_table *table = arena_find(reports->arena, report->table);

	switch (report->reason) {
	case SBX_REASON_PATH_RULE:
		return rule_text(table, table ? table_blame(table->data, path, report->path_size,
							    report->rights)
					      : 0);
	case SBX_REASON_PATH_NO_GRANT:
		return denial_missing_grant(report->rights);
	case SBX_REASON_NET_RULE:
		return report->rights ? DENIAL_OWN_SOCKETS_RULE : rule_text(table, report->rule);
	case SBX_REASON_NET_NO_GRANT:
		return denial_missing_address(report->op);
	default:
		return denial_fixed_rule(report->reason);
	}
}

static void describe_target(struct buffer *out, const struct sbx_report *report, const char *path)
{
	char address[DENIAL_ADDRESS_SIZE];

	switch (report->reason) {
	case SBX_REASON_NET_RULE:
	case SBX_REASON_NET_NO_GRANT:
		buffer_add_text(out, report->rights ? DENIAL_OWN_SOCKET
						    : denial_address(address, report->object,
								     report->port));
		break;
	case SBX_REASON_SOCKET_KIND:
		buffer_printf(out, "socket(%u, %u, %u)", report->object[0], report->object[1],
			      report->object[2]);
		break;
	case SBX_REASON_SIGNAL:
	case SBX_REASON_TRACE:
		buffer_printf(out, "process %u", report->object[0]);
		break;
	case SBX_REASON_MEMFD:
	case SBX_REASON_PIPE:
		buffer_add_text(out, report->reason == SBX_REASON_PIPE ? "pipe" : "memfd");
		break;
	default:
		if (report->reason == SBX_REASON_TOO_LONG)
			buffer_add_text(out, "...");
		text_escape(out, path, report->path_size);
	}
}

static void deliver(const struct reports *reports, const struct sbx_report *report,
		    const char *path)
{
	const struct denial_sink *sink = reports->sink;
	const char *rule = rule_of(reports, report, path);
	auto_buffer struct buffer texts = { 0 };
	size_t target_at, rule_at;

	text_escape(&texts, report->comm, strnlen(report->comm, sizeof(report->comm)));
	buffer_add(&texts, "", 1);
	target_at = texts.size;
	describe_target(&texts, report, path);
	buffer_add(&texts, "", 1);
	rule_at = texts.size;
	text_escape(&texts, rule, strnlen(rule, DENIAL_RULE_MAX));
	if (texts.failed) {
		sink->lost(sink->context, &report->origin, 1);
		return;
	}
	sink->denied(sink->context, &report->origin,
		     &(struct denial){
			     .time_us = clock_wall_us() - clock_now_us() + report->boot_ns / 1000,
			     .count = 1,
			     .pid = report->pid,
			     .allowed = report->allowed,
			     .op = denial_op_name(report->op),
			     .comm = texts.data,
			     .target = texts.data + target_at,
			     .rule = texts.data + rule_at,
		     });
}

/*
 * Delivers up to a batch of what lies before END, and returns whether there was any. libbpf's
 * reader frees each record at once, so that an agent that is killed would lose those that it had
 * not logged yet.
 */
static bool read_batch(struct reports *reports, unsigned long end)
{
	const char *bytes = (const char *)reports->produced + reports->page_size;
	unsigned long at = *reports->consumed;

	for (int count = 0; count < BATCH && at != end; count++) {
		const char *header = bytes + at % SBX_RING_BYTES;
		uint32_t size = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
		const struct sbx_report *report;

		/* The programs discard no record, and each size is a multiple of 8. */
		if (size & BPF_RINGBUF_BUSY_BIT)
			break;
		report = (const struct sbx_report *)(header + BPF_RINGBUF_HDR_SZ + size) - 1;
		deliver(reports, report, (const char *)report - report->path_size);
		at += BPF_RINGBUF_HDR_SZ + size;
	}
	if (at == *reports->consumed)
		return false;
	reports->sink->commit(reports->sink->context);
	*reports->consumed = at;
	return true;
}

/* The kernel's counts only grow while their sandbox lives, so nothing is lost to a race. */
static void note_count(struct reports *reports, const struct sbx_origin *origin, uint64_t count)
{
	int declared_fd = reports->programs->declared_fd;
	uint64_t declared = 0;

	if (!count)
		return;
	bpf_map_lookup_elem(declared_fd, origin, &declared);
	if (count <= declared)
		return;
	reports->sink->lost(reports->sink->context, origin, count - declared);
	reports->sink->commit(reports->sink->context);
	bpf_map_update_elem(declared_fd, origin, &count, BPF_ANY);
}

static void read_losses(struct reports *reports)
{
	const struct programs *programs = reports->programs;
	struct sbx_binding binding;
	struct sbx_origin origin;
	uint64_t count;

	if (*programs->loss_generation == reports->loss_generation)
		return;
	reports->loss_generation = *programs->loss_generation;
	for (void *key = NULL; !bpf_map_get_next_key(programs->losses_fd, key, &origin);
	     key = &origin)
		if (!bpf_map_lookup_elem(programs->losses_fd, &origin, &count))
			note_count(reports, &origin, count);
	origin.cmd_cgroup = 0;
	for (void *key = NULL; !bpf_map_get_next_key(programs->bindings_fd, key, &origin.sandbox);
	     key = &origin.sandbox)
		if (!bpf_map_lookup_elem(programs->bindings_fd, &origin.sandbox, &binding))
			note_count(reports, &origin, binding.lost);
}

bool reports_drain(struct reports *reports, const struct denial_sink *sink, bool all)
{
	unsigned long end = *reports->produced;
	uint64_t stuck_since_us = 0;

	reports->sink = sink;
	while (*reports->consumed != end) {
		bool moved = read_batch(reports, end);

		if (!all)
			break;
		if (moved)
			continue;
		stuck_since_us = stuck_since_us ?: clock_now_us();
		if (clock_now_us() - stuck_since_us > CATCH_UP_US)
			break;
		poll(NULL, 0, 1);
	}
	read_losses(reports);
	return *reports->consumed == end;
}

void reports_forget(struct reports *reports, uint64_t sandbox)
{
	const struct programs *programs = reports->programs;
	struct sbx_origin origin, next;
	bool more = !bpf_map_get_next_key(programs->declared_fd, NULL, &next);

	while (more) {
		origin = next;
		more = !bpf_map_get_next_key(programs->declared_fd, &origin, &next);
		if (origin.sandbox != sandbox)
			continue;
		bpf_map_delete_elem(programs->losses_fd, &origin);
		bpf_map_delete_elem(programs->declared_fd, &origin);
	}
}

static size_t readable_size(const struct reports *reports)
{
	return reports->page_size + 2UL * SBX_RING_BYTES;
}

/* No worker may inherit the mapping. */
static void *map_ring(const struct reports *reports, size_t offset, size_t size, int protection)
{
	void *pages = mmap(NULL, size, protection, MAP_SHARED, reports->programs->events_fd,
			   (off_t)offset);

	if (pages == MAP_FAILED)
		return NULL;
	madvise(pages, size, MADV_DONTFORK);
	return pages;
}

struct reports *reports_new(const struct programs *programs, const struct arena *arena)
{
	struct reports *reports = calloc(1, sizeof(*reports));

	if (!reports)
		return NULL;
	/* The first drain reads the counts, which an earlier agent may have left. */
	*reports = (struct reports){ programs, arena, .page_size = sysconf(_SC_PAGESIZE),
				     .loss_generation = UINT64_MAX };
	reports->consumed = map_ring(reports, 0, reports->page_size, PROT_READ | PROT_WRITE);
	reports->produced =
		map_ring(reports, reports->page_size, readable_size(reports), PROT_READ);
	if (reports->consumed && reports->produced)
		return reports;
	reports_free(reports);
	return NULL;
}

void reports_free(struct reports *reports)
{
	if (reports && reports->consumed)
		munmap(reports->consumed, reports->page_size);
	if (reports && reports->produced)
		munmap(reports->produced, readable_size(reports));
	free(reports);
}
