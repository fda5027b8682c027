// SPDX-License-Identifier: MIT
/* SIGKILL of the agent, at any moment of its life. */
#include <sys/inotify.h>

#include <sbx_bpf.h>

#include "parts.h"

#define NAME "kept"
#define GAP_DENIALS 20

enum moment {
	SERVING,
	PINNING,
	STOPPING,
	STARTING,
	MOMENTS
};

struct scene {
	struct probe looping; /* never pauses for long */
	struct probe witness; /* is denied only while there is no agent */
	unsigned int killed[MOMENTS];
	unsigned int starts, answers, upgrades, pin_sets;
	size_t links;
};

static bool has_policy(void)
{
	auto_free char *shown = NULL;

	return !sbx_policy_show(rig.client, NAME, &shown, &err) && strstr(shown, "secret");
}

static bool answers(const struct probe *probe)
{
	struct sbx_sandbox *sandbox = NULL;
	struct sbx_result *result;
	bool fine = !sbx_attach(rig.client, probe->sandbox, &sandbox, &err) &&
		    sandbox_is_confined(sandbox) && sandbox_reaches(sandbox, rig.open_port) &&
		    sbx_job_wait(sandbox, probe->job, 0, &result, &err) &&
		    err.code == SBX_ERR_TIMEOUT;

	if (!fine)
		tap_note("%s does not answer as it did: %s", probe->sandbox, err.message);
	sbx_release(sandbox);
	return fine;
}

static const char *any_build(void)
{
	return under_bpf() && random_below(2) ? "sbxd-upgrade" : "sbxd";
}

static void restart(struct scene *scene, const char *program)
{
	bool upgraded = strcmp(program, "sbxd") != 0;

	rig_start(program);
	scene->starts++;
	scene->upgrades += upgraded;
	scene->answers += has_policy() && answers(&scene->looping);
	if (under_bpf())
		scene->pin_sets +=
			count_matches(text("%s/link-*", agent_pins())) == scene->links + upgraded &&
			count_matches(text("%s/link-*-sbx_upgraded", agent_pins())) == upgraded;
}

/* Returns once the new agent has made or removed a seeded number of pins. */
static void spawn_until_pinning(const struct scene *scene)
{
	auto_close int watch = must(inotify_init1(IN_CLOEXEC));
	size_t changes = 1 + random_below(2 * scene->links);
	union {
		struct inotify_event event;
		char bytes[4096];
	} events;

	must(inotify_add_watch(watch, agent_pins(), IN_CREATE | IN_DELETE));
	rig_spawn(any_build());
	for (size_t seen = 0; seen < changes;) {
		ssize_t size;

		if (poll(&(struct pollfd){ watch, POLLIN }, 1, PATIENCE_MS) < 1)
			tap_bail("the agent replaces no pins");
		size = must(read(watch, &events, sizeof(events)));
		for (ssize_t at = 0; at < size; seen++)
			at += (ssize_t)sizeof(events.event) +
			      ((struct inotify_event *)(events.bytes + at))->len;
	}
}

/* No agent runs afterwards. */
static void kill_at(struct scene *scene, enum moment moment)
{
	uint64_t busy_us = in_guest() ? 600000 : 60000;
	pid_t churn = 0;

	if (moment == PINNING && under_bpf()) {
		spawn_until_pinning(scene);
	} else if (moment == PINNING || moment == STARTING) {
		rig_spawn(any_build());
		pause_us(rig.start_us * random_below(1100) / 1000);
	} else {
		if (!rig.agent.pid)
			restart(scene, any_build());
		churn = churn_start(NAME, random());
		churn_await();
		pause_us(random_below(busy_us));
	}
	if (moment == STOPPING) {
		must(kill(rig.agent.pid, SIGTERM));
		pause_us(random_below(busy_us / 20));
	}
	agent_stop(&rig.agent, SIGKILL);
	scene->killed[moment]++;
	if (churn)
		churn_end(churn);
	probe_advance(&scene->witness, GAP_DENIALS);
	probe_advance(&scene->looping, 2);
}

static void rename_map(const char *from, const char *to)
{
	must(rename(text("%s/%s", agent_pins(), from), text("%s/%s", agent_pins(), to)));
}

static void check_refusals(struct scene *scene)
{
	auto_buffer struct buffer said = { 0 };

	rename_map(text("map-v%d-tables", SBX_BPF_LAYOUT), "map-v0-tables");
	rig_spawn("sbxd");
	tap_result(agent_await(&rig.agent, &said) && strstr(said.data ?: "", "layout"),
		   "an agent refuses the maps of another layout");
	rename_map("map-v0-tables", text("map-v%d-tables", SBX_BPF_LAYOUT));
	tap_result(await_exit(spawn_bound(
			   SIGKILL, -1, WORDS(in_scratch("bin/sbxd"), "--enforcer", "landlock"))) ==
			   1 << 8,
		   "and the sandboxes of another enforcer");
	probe_advance(&scene->looping, 2);
}

static void check_gaps(struct scene *scene)
{
	struct tally witness, looping;

	probe_halt(&scene->looping);
	witness = audit_tally(scene->witness.sandbox);
	looping = audit_tally(scene->looping.sandbox);
	tap_note("of %lu denials while no agent ran, %ju are logged and %ju counted",
		 scene->witness.board->rounds, (uintmax_t)witness.denied, (uintmax_t)witness.lost);
	tap_note("of %lu in the loop, %ju are logged and %ju counted", scene->looping.board->rounds,
		 (uintmax_t)looping.denied, (uintmax_t)looping.lost);
	tap_result(witness.denied + witness.lost >= scene->witness.board->rounds,
		   "each denial from a gap is logged or counted, under its sandbox");
}

void part_kills(unsigned int count)
{
	struct census before = census_take();
	struct scene scene = { 0 };

	need(sbx_policy_load(rig.client, policy_write(NAME, "other", with_network()), NULL, &err));
	probe_start(&scene.looping, NAME);
	probe_start(&scene.witness, NAME);
	scene.looping.board->pause_us = pace_us();
	scene.looping.board->wanted = FOR_EVER;
	scene.links = under_bpf() ? count_matches(text("%s/link-*", agent_pins())) : 0;
	for (unsigned int i = 0; i < count; i++) {
		kill_at(&scene, i < MOMENTS ? i : random_below(MOMENTS));
		if (i % 10 == 9 || in_guest())
			tap_note("%u kills, %u whole starts, %lu leaks", i + 1, scene.starts,
				 scene.looping.board->leaks);
	}
	if (under_bpf())
		check_refusals(&scene);
	restart(&scene, "sbxd-upgrade");
	tap_note(
		"killed %u while serving, %u stopping, %u starting and %u pinning; %u whole starts, "
		"%u of them of the other build",
		scene.killed[SERVING], scene.killed[STOPPING], scene.killed[STARTING],
		scene.killed[PINNING], scene.starts, scene.upgrades);
	tap_result(scene.answers == scene.starts,
		   "each next agent has the policy, and the sandbox with its job and its proxy");
	if (under_bpf()) {
		tap_result(scene.pin_sets == scene.starts, "and only its own programs pinned");
		check_gaps(&scene);
	}
	tap_result(probe_is_sound(&scene.looping) && probe_is_sound(&scene.witness),
		   "no denied read succeeded, and no allowed one failed");
	churn_check();
	probe_destroy(&scene.looping);
	probe_destroy(&scene.witness);
	/* The other build holds one more program, and its link. */
	before.descriptors += 2UL * under_bpf();
	census_check(&before);
}

static pid_t start_private(struct probe *probe, pid_t *agent)
{
	auto_close int null_fd = must(open("/dev/null", O_WRONLY | O_CLOEXEC));
	pid_t client;

	probe_init(probe);
	probe->board->pause_us = pace_us();
	probe->board->wanted = FOR_EVER;
	client = spawn_bound(SIGKILL, null_fd,
			     WORDS(in_scratch("bin/sbxctl"), "run", "--enforcer",
				   enforcer_under_test(), "-p",
				   policy_write("private", "secret", ""), "--", PROBE_PROGRAM,
				   "loop", probe->path));
	if (!eventually(list_children(client, NULL, agent, 1)))
		tap_bail("no private agent starts: does an agent serve " SBX_DEFAULT_SOCKET "?");
	return client;
}

/* Every other agent is killed as it starts. Each one sweeps while the last one's command runs. */
void part_private(unsigned int count)
{
	unsigned int sound = 0, ended = 0;
	struct probe probes[2];
	pid_t clients[2], agent;

	for (unsigned int i = 0; i <= count; i++) {
		struct probe *last = &probes[(i + 1) % 2];
		int status;

		if (i < count) {
			clients[i % 2] = start_private(&probes[i % 2], &agent);
			if (i % 2)
				pause_us(rig.start_us * random_below(1500) / 1000);
			else
				probe_advance(&probes[0], 1 + random_below(50));
			must(kill(agent, SIGKILL));
		}
		if (!i)
			continue;
		if (i % 2)
			probe_advance(last, 20);
		last->board->stop = true;
		status = await_exit(clients[(i + 1) % 2]);
		sound += !last->board->leaks && !last->board->refusals;
		ended += status == (last->board->rounds ? 0 : 125 << 8) || (!status && !(i % 2));
		probe_destroy(last);
	}
	tap_result(sound == count, "no denied read succeeded, and no allowed one failed");
	tap_result(ended == count, "each command ran to its end, or did not start");
}
