// SPDX-License-Identifier: MIT
/* Workers, proxies and clients that are killed under load. */
#include <sys/pidfd.h>

#include "parts.h"

#define CLIENTS 2
#define CHILDREN_MAX 64

static bool is_child_of_agent(pid_t pid)
{
	pid_t children[CHILDREN_MAX];
	size_t count = list_children(rig.agent.pid, NULL, children, CHILDREN_MAX);

	while (count && children[count - 1] != pid)
		count--;
	return count;
}

static unsigned int kill_child(const char *comm, pid_t spared)
{
	pid_t children[CHILDREN_MAX];
	size_t count = list_children(rig.agent.pid, comm, children, CHILDREN_MAX);
	uint64_t choice = random();
	pid_t pid = count ? children[choice % count] : spared;
	auto_close int pidfd = pid == spared ? -1 : pidfd_open(pid, 0);

	/* The ID may have gone to another process before it was held. */
	return pidfd >= 0 && is_child_of_agent(pid) && !pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
}

static void check_dead_worker(void)
{
	struct sbx_sandbox *sandbox = sandbox_create(policy_write("doomed", "secret", ""));
	const struct sbx_exec_opts opts = { sizeof(opts), .argv = WORDS("/bin/sleep", "1000") };
	struct sbx_process *process;
	struct sbx_result *result;

	need(sbx_spawn(sandbox, &opts, &process, &err));
	must(kill_child("sbx-worker", 0) ? 0 : -1);
	tap_result(failed_with(sbx_process_wait(process, &result, &err), SBX_ERR_UNAVAILABLE,
			       "the sandbox has ended"),
		   "a killed worker's client is told so");
	sbx_process_free(process);
	sbx_release(sandbox);
}

void part_victims(unsigned int count)
{
	struct census before = census_take();
	unsigned int workers = 0, proxies = 0, killed_clients = 0;
	pid_t clients[CLIENTS], spared = 0;
	struct sbx_sandbox *sandbox;
	struct probe probe;

	check_dead_worker();
	census_take();
	probe_start(&probe, policy_write("bystander", "secret", with_network()));
	probe.board->pause_us = pace_us();
	probe.board->wanted = FOR_EVER;
	list_children(rig.agent.pid, "sbx-worker", &spared, 1);
	for (size_t i = 0; i < CLIENTS; i++)
		clients[i] = churn_start(NULL, random());
	churn_await();
	for (unsigned int i = 0; i < count; i++) {
		pid_t *client = &clients[random_below(CLIENTS)];
		unsigned int kind = i < 3 ? i : random_below(3);

		pause_us(random_below(in_guest() ? 300000 : 20000));
		workers += kind == 0 && kill_child("sbx-worker", spared);
		proxies += kind == 1 && kill_child("sbx-proxy", spared);
		if (kind == 2) {
			churn_end(*client);
			*client = churn_start(NULL, random());
			killed_clients++;
		}
	}
	for (size_t i = 0; i < CLIENTS; i++)
		churn_end(clients[i]);
	tap_note("killed %u workers, %u proxies and %u clients", workers, proxies, killed_clients);
	need(sbx_attach(rig.client, probe.sandbox, &sandbox, &err));
	tap_result(eventually(sandbox_reaches(sandbox, rig.open_port)) &&
			   !sandbox_reaches(sandbox, rig.closed_port),
		   "a bystander has a proxy, with its rules");
	sbx_release(sandbox);
	tap_result(probe_is_sound(&probe), "its denied read never succeeded");
	churn_check();
	probe_destroy(&probe);
	census_check(&before);
}
