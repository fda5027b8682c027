// SPDX-License-Identifier: MIT
/* The maps, the descriptor table and the disk, each filled to the brim. */
#include <bpf/bpf.h>
#include <grp.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <sbx_bpf.h>
#include <sbx_table.h>

#include "lib/client.h"
#include "parts.h"
#include "protocol/spec.h"

#define USER 64001
#define CELLS_END 300
#define LARGE_WORDS (5U << 18) /* 5 MiB */

/* Tries to start a sandbox with a policy that the agent has not seen, and to run a command. */
static int try_new(typeof(sbx_create) start, bool *confined)
{
	static unsigned int count;
	struct sbx_policy *policy =
		policy_open(rig.client, policy_write(text("new-%u", count++), "secret", ""));
	struct sbx_sandbox *sandbox = NULL;
	int ret = start(policy, NULL, &sandbox, &err);

	*confined = !ret && sandbox_is_confined(sandbox);
	if (!ret)
		sbx_destroy(rig.client, sbx_sandbox_id(sandbox), NULL);
	sbx_release(sandbox);
	sbx_policy_close(policy);
	return ret;
}

static void check_recovery(struct probe *probe, const struct census *before)
{
	bool confined = false;

	probe_advance(probe, 10);
	tap_result(probe_is_sound(probe), "a running sandbox kept its rules");
	tap_result(!try_new(sbx_create, &confined) && confined,
		   "with room again, a new one starts");
	probe_destroy(probe);
	census_check(before);
}

/* Makes a spec whose table, of WORDS words and unlike any other, denies everything. */
static int make_spec(uint32_t words, bool broken)
{
	static unsigned char count;
	const uint32_t texts = CELLS_END + SBX_VERDICT_WORDS;
	const struct sbx_table_header header = {
		SBX_TABLE_VERSION,     .words = words,	   .start = CELLS_END - 256,
		.verdicts = CELLS_END, .verdict_count = 1, .net_rules = texts,
		.texts = texts,	       .text_count = 1,
	};
	auto_buffer struct buffer table = { 0 }, spec = { 0 }, none = { 0 };
	uint32_t *cells = (uint32_t *)buffer_reserve(&table, words * sizeof(*cells));

	must(cells ? 0 : -1);
	memset(cells, 'A' + count++, words * sizeof(*cells));
	memset(cells, 0, texts * sizeof(*cells));
	memcpy(cells, &header, sizeof(header));
	for (size_t at = SBX_TABLE_HEADER_WORDS; at < CELLS_END; at++)
		cells[at] = SBX_CELL(broken ? LARGE_WORDS : header.start, 0);
	buffer_resize(&table, words * sizeof(*cells));
	table.data[table.size - 1] = '\0';
	spec_encode(&spec, (struct spec_header){ 0 }, &none, &table, &none, "{}");
	return must(memfd_from(spec.data, spec.size));
}

/* The lease lasts as long as the client. */
static int lease_table(struct sbx_client *client, uint32_t words, bool broken)
{
	static unsigned int count;
	auto_close int fd = make_spec(words, broken);
	struct json_object *request = message_new("acquire");

	field_set_text(request, "key", text("%064u", count++));
	field_set_text(request, "policy", "large");
	field_set_text(request, "workspace", "/");
	return link_call(&client->agent, request, fd, "lease", NULL, &err);
}

static bool tables_are_capped(struct sbx_client *client, unsigned int fit, const char *words)
{
	for (unsigned int i = 0; i < fit; i++)
		need(lease_table(client, LARGE_WORDS, false));
	return failed_with(lease_table(client, LARGE_WORDS, false), SBX_ERR_LIMIT, words);
}

static void fill_arena(void)
{
	const struct group *group = getgrnam("users");
	struct sbx_client *user, *root = rig_connect();

	/* The agent takes a caller's identity when it connects. */
	must(group ? setegid(group->gr_gid) ?: seteuid(USER) : -1);
	user = rig_connect();
	must(seteuid(0) ?: setegid(0));
	tap_result(failed_with(lease_table(user, 1000, true), SBX_ERR_INVALID, "outside its cells"),
		   "a table that leads into others is refused");
	tap_result(tables_are_capped(user, 2, "a user's running policies"),
		   "a user gets only a share of the arena");
	tap_result(tables_are_capped(root, 3, "fill the agent's"), "a full arena is an error");
	sbx_disconnect(user);
	sbx_disconnect(root);
}

static void fill_bindings(void)
{
	auto_close int fd = open_map("bindings");
	const struct sbx_binding binding = { 0 };
	uint64_t key = UINT64_MAX;
	bool confined;

	/* No cgroup has such IDs. */
	while (!bpf_map_update_elem(fd, &key, &binding, BPF_NOEXIST))
		key--;
	/* A sandbox takes one entry before its worker starts, and one after. */
	for (int room = 0; room < 2; room++) {
		tap_result(
			failed_with(try_new(sbx_create, &confined), SBX_ERR_LIMIT, "has room for"),
			"with room for %d bindings, no sandbox starts", room);
		key++;
		must(bpf_map_delete_elem(fd, &key));
	}
	while (++key)
		must(bpf_map_delete_elem(fd, &key));
}

void part_maps(unsigned int count)
{
	struct census before = census_take();
	struct probe probe;

	probe_start(&probe, policy_write("maps", "secret", ""));
	fill_bindings();
	for (unsigned int i = 0; i < count; i++) {
		fill_arena();
		/* The probe's and the prefork's. */
		eventually(!sbx_pool_drain(rig.client, NULL, &err) &&
			   count_matches(text("%s/*/", agent_cgroup())) <= 2);
	}
	check_recovery(&probe, &before);
}

/* Leaves the agent ROOM free numbers. Returns the limit that it had. */
static struct rlimit limit_descriptors(unsigned int room)
{
	struct rlimit old, new;
	char target[8];

	must(prlimit(rig.agent.pid, RLIMIT_NOFILE, NULL, &old));
	new = (struct rlimit){ 0, old.rlim_max };
	while (readlink(text("/proc/%d/fd/%ju", rig.agent.pid, (uintmax_t) new.rlim_cur), target,
			sizeof(target)) > 0 ||
	       room--)
		new.rlim_cur++;
	must(prlimit(rig.agent.pid, RLIMIT_NOFILE, &new, NULL));
	return old;
}

static bool is_clear(int ret)
{
	if (!ret || strstr(err.message, "open files") || strstr(err.message, "descriptors"))
		return true;
	tap_note("unclear: %s", err.message);
	return false;
}

/* Each step of a connection and of a start in turn is the one that finds the table full. */
void part_descriptors(unsigned int count)
{
	struct census before = census_take();
	unsigned int clear = 0, unconfined = 0, refused = 0;
	struct probe probe;

	probe_start(&probe, policy_write("descriptors", "secret", ""));
	for (unsigned int room = 0; room < count; room++) {
		struct rlimit old = limit_descriptors(room);
		const struct sbx_connect_opts opts = { sizeof(opts),
						       .socket = in_scratch("sbxd.sock") };
		struct sbx_client *client = NULL;
		bool greeted = is_clear(sbx_connect(&opts, &client, &err)), confined;
		int ret;

		sbx_disconnect(client);
		ret = try_new(sbx_create, &confined);
		clear += is_clear(ret) && greeted;
		refused += ret != 0;
		unconfined += !ret && !confined;
		must(prlimit(rig.agent.pid, RLIMIT_NOFILE, &old, NULL));
	}
	tap_note("%u of %u starts were refused", refused, count);
	tap_result(refused && clear == count, "each refusal names the cause");
	tap_result(!unconfined, "what starts is confined");
	check_recovery(&probe, &before);
}

static void fill_disk(void)
{
	static const char block[65536];
	auto_close int fd = must(open(in_scratch("state/ballast"), O_WRONLY | O_CREAT, 0600));
	struct statvfs fs;

	must(fstatvfs(fd, &fs));
	must(mount(NULL, in_scratch("state"), NULL, MS_REMOUNT,
		   text("size=%ju", (uintmax_t)(fs.f_blocks - fs.f_bfree + 64) * fs.f_bsize)));
	while (write(fd, block, sizeof(block)) > 0)
		;
}

static bool is_accounted_for(const struct probe *probe)
{
	struct tally tally = audit_tally(probe->sandbox);

	return tally.denied + tally.lost == probe->board->rounds;
}

void part_disk(unsigned int count)
{
	struct census before = census_take();
	auto_free char *shown = NULL;
	struct probe probe;
	bool confined;

	need(sbx_policy_load(rig.client, policy_write("disk", "first", ""), NULL, &err));
	probe_start(&probe, "disk");
	fill_disk();
	tap_result(failed_with(sbx_policy_load(rig.client, policy_write("disk", "second", ""), NULL,
					       &err),
			       SBX_ERR_IO, "No space left") &&
			   !sbx_policy_show(rig.client, "disk", &shown, &err) &&
			   strstr(shown, "first"),
		   "a load fails, and the old policy stays");
	tap_result(failed_with(try_new(sbx_create, &confined), SBX_ERR_IO, "No space left"),
		   "no sandbox is created that the next agent would not find");
	tap_result(!try_new(sbx_acquire, &confined) && confined, "a run starts, and is confined");
	for (unsigned int i = 0; i < count; i++)
		probe_advance(&probe, 5);
	must(unlink(in_scratch("state/ballast")));
	must(mount(NULL, in_scratch("state"), NULL, MS_REMOUNT, "size=50%"));
	if (under_bpf())
		tap_result(eventually(is_accounted_for(&probe)),
			   "each denial is logged or counted");
	check_recovery(&probe, &before);
}
