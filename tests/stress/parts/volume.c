// SPDX-License-Identifier: MIT
/* Many jobs in a row, and many sandboxes at once. */
#include "parts.h"

#define POLICIES 4
/* What the allocator may keep of its own accord. */
#define SLACK_KIB 256

static long agent_memory_kib(void)
{
	return read_figure(text("/proc/%d/status", rig.agent.pid), "RssAnon:");
}

/* Most reuse a worker. Others leave a process and a file, spoil it, or make a sandbox of their own.
 */
static bool run_job(struct sbx_policy *policy)
{
	unsigned int kind = random_below(50);
	struct sbx_sandbox *sandbox;
	bool fine;

	need((kind ? sbx_acquire : sbx_create)(policy, NULL, &sandbox, &err));
	if (kind == 1)
		sbx_mark_dirty(sandbox);
	if (kind == 2)
		fine = !sandbox_run(sandbox, WORDS("/bin/sh", "-c", ": >/tmp/left; sleep 1000 &"));
	else if (kind == 3)
		fine = sandbox_run(sandbox, WORDS("/absent")) == 127;
	else
		fine = sandbox_is_confined(sandbox);
	if (!kind)
		need(sbx_destroy(rig.client, sbx_sandbox_id(sandbox), &err));
	sbx_release(sandbox);
	return fine;
}

static unsigned int run_jobs(unsigned int count)
{
	struct sbx_client *client = rig_connect();
	struct sbx_policy *policies[POLICIES];
	unsigned int fine = 0;

	for (unsigned int i = 0; i < POLICIES; i++)
		policies[i] = policy_open(client, policy_write(text("jobs-%u", i), "secret",
							       i ? "" : with_network()));
	for (unsigned int i = 1; i <= count; i++) {
		fine += run_job(policies[random_below(POLICIES)]);
		if (in_guest() && i % 100 == 0)
			tap_note("%u jobs", i);
	}
	for (unsigned int i = 0; i < POLICIES; i++)
		sbx_policy_close(policies[i]);
	sbx_disconnect(client);
	return fine;
}

void part_jobs(unsigned int count)
{
	size_t own_fds = count_matches("/proc/self/fd/*");
	struct census before = census_take();
	unsigned int fine = run_jobs(count / 10);
	long memory_kib = agent_memory_kib();
	long kernel_kib = read_figure("/proc/meminfo", "SUnreclaim:");

	fine += run_jobs(count - count / 10);
	tap_result(fine == count, "each of %u ended as it should", count);
	census_check(&before);
	tap_note("after the first tenth, the agent's memory went from %ld to %ld KiB", memory_kib,
		 agent_memory_kib());
	if (in_guest())
		tap_note("and the kernel's from %ld to %ld KiB", kernel_kib,
			 read_figure("/proc/meminfo", "SUnreclaim:"));
	tap_result(agent_memory_kib() <= memory_kib + SLACK_KIB, "the agent has not grown");
	tap_result(count_matches("/proc/self/fd/*") <= own_fds, "the client keeps no descriptor");
}

void part_crowd(unsigned int count)
{
	auto_free struct sbx_sandbox **sandboxes = calloc(count, sizeof(void *));
	long free_kib = read_figure("/proc/meminfo", "MemAvailable:");
	struct census before = census_take();
	unsigned int fine = 0;

	must(sandboxes ? 0 : -1);
	for (unsigned int i = 0; i < count; i++)
		put_file(text("own-%u", i), "");
	for (unsigned int i = 0; i < count; i++)
		sandboxes[i] = sandbox_create(policy_write("crowd", text("own-%u", i), ""));
	if (in_guest())
		tap_note("each takes %ld KiB",
			 (free_kib - read_figure("/proc/meminfo", "MemAvailable:")) / count);
	for (unsigned int i = 0; i < count; i++)
		fine += !sandbox_run(sandboxes[i], WORDS("/bin/sh", "-c",
							 text("! true <own-%u && true <own-%u", i,
							      (i + 1) % count)));
	tap_result(fine == count, "each of %u is denied its own file, and reads its neighbour's",
		   count);
	for (unsigned int i = 0; i < count; i++) {
		need(sbx_destroy(rig.client, sbx_sandbox_id(sandboxes[i]), &err));
		sbx_release(sandboxes[i]);
	}
	census_check(&before);
}
