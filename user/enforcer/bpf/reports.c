// SPDX-License-Identifier: MIT
#include "enforcer/bpf/reports.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "base/text.h"
#include "enforcer/floor.h"
#include "policy/table.h"

/* After this many the loop gets a turn, so that a flood cannot hold the agent. */
#define BATCH 512
/* How long a task that was preempted in the middle of its report may hold up the others. */
#define CATCH_UP_US 1000000

struct reports {
	const struct programs *programs;
	const struct arena *arena;
	struct ring_buffer *ring;
	/* The ring's first two pages, which start with its consumer's and its producer's position.
	 */
	const volatile unsigned long *positions;
	size_t page_size;
	uint64_t loss_generation;
	const struct denial_sink *sink;
	int budget;
};

static const char *const fixed_rules[SBX_REASON_COUNT] = {
	[SBX_REASON_MOVE] = "link or rename: the rules differ at the new name",
	[SBX_REASON_MEMFD] = "no grant: exec.allow",
	[SBX_REASON_BLOCK_DEVICE] = FLOOR_RULE_BLOCK_DEVICE,
	[SBX_REASON_DEVICE] = FLOOR_RULE_DEVICE,
	[SBX_REASON_KERNEL_FS] = FLOOR_RULE_KERNEL_FS,
	[SBX_REASON_FOREIGN_PROC] = "floor: another /proc",
	[SBX_REASON_PIPE] = "floor: a pipe reopens only as it is held",
	[SBX_REASON_SOCKET_KIND] = "floor: only TCP, UDP and unix sockets",
	[SBX_REASON_AGENT_SOCKET] = "floor: the agent's socket",
	[SBX_REASON_SIGNAL] = "floor: signals to processes outside",
	[SBX_REASON_TRACE] = "floor: tracing processes outside",
	[SBX_REASON_UNREACHABLE] = "path: outside the sandbox's root",
	[SBX_REASON_TOO_LONG] = "path: longer than PATH_MAX",
	[SBX_REASON_UNSTABLE] = "path: kept changing while it was checked",
};

static const char *rule_text(const struct loaded_table *table, unsigned int number)
{
	if (!table || !number ||
	    number > ((const struct sbx_table_header *)table->data)->text_count)
		return "an unknown rule";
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
		return rule_text(table, report->rule);
	case SBX_REASON_NET_NO_GRANT:
		return report->op == SBX_OP_LISTEN ? "no grant: net.listen" : "no grant: net.allow";
	default:
		return (report->reason < SBX_REASON_COUNT ? fixed_rules[report->reason] : NULL)
			       ?: rule_text(NULL, 0);
	}
}

static void describe_address(struct buffer *out, const struct sbx_report *report)
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr address;

	memcpy(&address, report->object, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		buffer_printf(out, "%s:%u",
			      inet_ntop(AF_INET, &report->object[3], text, sizeof(text)),
			      report->port);
	else
		buffer_printf(out, "[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof(text)),
			      report->port);
}

static void describe_target(struct buffer *out, const struct sbx_report *report, const char *path)
{
	switch (report->reason) {
	case SBX_REASON_NET_RULE:
	case SBX_REASON_NET_NO_GRANT:
		describe_address(out, report);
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
	static const char *const ops[] = { "read", "write", "exec", "connect", "listen", "other" };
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
			     .op = ops[report->op < SBX_OP_OTHER ? report->op : SBX_OP_OTHER],
			     .comm = texts.data,
			     .target = texts.data + target_at,
			     .rule = texts.data + rule_at,
		     });
}

static int on_record(void *context, void *data, size_t size)
{
	const char *path_end = (const char *)data + size - sizeof(struct sbx_report);
	const struct sbx_report *report = (const struct sbx_report *)path_end;
	struct reports *reports = context;

	deliver(reports, report, path_end - report->path_size);
	/* An error stops libbpf after this record. */
	return --reports->budget > 0 ? 0 : -EINTR;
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
	origin.leaf = 0;
	for (void *key = NULL; !bpf_map_get_next_key(programs->bindings_fd, key, &origin.sandbox);
	     key = &origin.sandbox)
		if (!bpf_map_lookup_elem(programs->bindings_fd, &origin.sandbox, &binding))
			note_count(reports, &origin, binding.lost);
}

bool reports_drain(struct reports *reports, const struct denial_sink *sink, bool all)
{
	unsigned long end = reports->positions[reports->page_size / sizeof(long)];
	uint64_t stuck_since_us = 0;

	reports->sink = sink;
	while ((long)(end - reports->positions[0]) > 0) {
		reports->budget = BATCH;
		ring_buffer__consume(reports->ring);
		if (!all)
			break;
		if (reports->budget < BATCH)
			continue;
		stuck_since_us = stuck_since_us ?: clock_now_us();
		if (clock_now_us() - stuck_since_us > CATCH_UP_US)
			break;
		ring_buffer__poll(reports->ring, 1);
	}
	read_losses(reports);
	return (long)(end - reports->positions[0]) <= 0;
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

struct reports *reports_new(const struct programs *programs, const struct arena *arena)
{
	struct reports *reports = calloc(1, sizeof(*reports));
	void *positions;

	if (!reports)
		return NULL;
	/* The first drain reads the counts, which an earlier agent may have left. */
	*reports = (struct reports){ programs, arena, .page_size = sysconf(_SC_PAGESIZE), .loss_generation = UINT64_MAX };
	positions =
		mmap(NULL, 2 * reports->page_size, PROT_READ, MAP_SHARED, programs->events_fd, 0);
	reports->positions = positions == MAP_FAILED ? NULL : positions;
	reports->ring = ring_buffer__new(programs->events_fd, on_record, reports, NULL);
	if (reports->ring && reports->positions)
		return reports;
	reports_free(reports);
	return NULL;
}

void reports_free(struct reports *reports)
{
	if (!reports)
		return;
	ring_buffer__free(reports->ring);
	if (reports->positions)
		munmap((void *)reports->positions, 2 * reports->page_size);
	free(reports);
}
