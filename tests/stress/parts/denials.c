// SPDX-License-Identifier: MIT
/* Denials as fast as they come: while the rules change, and until the ring is full. */
#include <bpf/bpf.h>
#include <sys/wait.h>

#include <sbx_bpf.h>

#include "parts.h"

#define QUIET_DENIALS 10
/* Twice what fills the first half of the ring. */
#define RING_DENIALS (SBX_RING_BYTES / (128 + sizeof(struct sbx_report)))

void part_flips(unsigned int count)
{
	struct census before = census_take();
	unsigned int changed = 0;
	struct probe probe;

	need(sbx_policy_load(rig.client, policy_write("flips", "a", ""), NULL, &err));
	probe_start(&probe, "flips");
	probe.board->wanted = FOR_EVER;
	for (unsigned int i = 0; i < count; i++) {
		/* Tables of other sizes and states, which take each other's place in the arena. */
		const char *other = text("**/%.*s*", 1 + (int)random_below(12), "abcdefghijkl");
		auto_free char *outcomes = NULL;

		need(sbx_policy_load(rig.client, policy_write("flips", other, ""), NULL, &err));
		need(sbx_policy_reload(rig.client, "flips", 0, &outcomes, &err));
		changed += strstr(outcomes, "\"changed\":true") != NULL;
	}
	probe_advance(&probe, 1);
	tap_result(changed == count, "the rules changed %u times", count);
	tap_result(probe_is_sound(&probe), "no denied read succeeded, and no allowed one failed");
	probe_destroy(&probe);
	census_check(&before);
}

/* With ADD, until the map is full. No cgroup has such IDs. */
static void stuff_losses(bool add)
{
	auto_close int fd = open_map("losses");
	const uint64_t none = 0;

	for (uint64_t i = 0; i < SBX_LOSSES_MAX; i++) {
		const struct sbx_origin key = { UINT64_MAX, i };

		if (add)
			bpf_map_update_elem(fd, &key, &none, BPF_NOEXIST);
		else
			bpf_map_delete_elem(fd, &key);
	}
}

static bool is_accounted_for(const struct probe *probe, struct tally *tally)
{
	*tally = audit_tally(probe->sandbox);
	return tally->denied + tally->lost >= probe->board->rounds;
}

static void check_accounts(const struct probe *probe, bool may_lose, const char *what)
{
	struct tally tally;

	eventually(is_accounted_for(probe, &tally));
	tap_note("of %lu, %ju are logged and %ju counted", probe->board->rounds,
		 (uintmax_t)tally.denied, (uintmax_t)tally.lost);
	tap_result(probe_is_sound(probe) && tally.denied + tally.lost == probe->board->rounds &&
			   may_lose == !!tally.lost,
		   "%s", what);
}

void part_flood(unsigned int count)
{
	struct census before = census_take();
	struct probe loud, late, quiet;

	probe_start(&loud, policy_write("flood", "secret", ""));
	probe_start(&late, in_scratch("flood.json"));
	probe_start(&quiet, in_scratch("flood.json"));
	agent_pause(&rig.agent);
	probe_advance(&loud, RING_DENIALS * 6 / 10);
	probe_advance(&quiet, QUIET_DENIALS);
	stuff_losses(true);
	probe_advance(&late, 1000);
	stuff_losses(false);
	agent_resume(&rig.agent);
	loud.board->wanted = FOR_EVER;
	for (unsigned int i = 0; i < count; i++) {
		probe_advance(&loud, 1000);
		probe_advance(&quiet, 1);
	}
	probe_halt(&loud);
	check_accounts(&quiet, false, "a quiet sandbox has all of its denials logged");
	check_accounts(&loud, true, "what a full ring refuses is counted");
	check_accounts(&late, true, "also when the map of losses is full");
	probe_destroy(&loud);
	probe_destroy(&late);
	probe_destroy(&quiet);
	census_check(&before);
}
