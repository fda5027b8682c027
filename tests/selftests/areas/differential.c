// SPDX-License-Identifier: MIT
/* Random policies and calls, on two equal trees, get the same answers from both enforcers. */
#include <inttypes.h>
#include <sys/stat.h>

#include "areas.h"
#include "base/buffer.h"
#include "tests/support/random.h"

/* SBX_TEST_SEEDS asks for more. */
#define SEEDS 12
/* A result lists 200 denials. */
#define CALLS 190
#define ENTRIES 120
#define DEPTH_MAX 3

static const char *const names[] = { "a", "b", "c", "k.pem" };
static const char *const globs[] = { "a", "b", "c", "k.pem", "*", "*.pem", "[ab]", "**" };
static const char *const sides[] = { "differential/bpf", "differential/landlock" };

static const struct kind {
	const char *name;
	call_fn *function;
	long number;
} kinds[] = {
	{ "read", call_open, O_RDONLY },
	{ "read no link", call_open, O_RDONLY | O_NOFOLLOW },
	{ "list", call_open, O_DIRECTORY },
	{ "write", call_open, O_WRONLY },
	{ "create", call_open, O_WRONLY | O_CREAT | O_TRUNC },
	{ "create anew", call_open, O_RDWR | O_CREAT | O_EXCL },
	{ "mkdir", call_mkdir },
	{ "mkdir", call_mkdir },
	{ "mknod", call_mknod, S_IFREG },
	{ "rmdir", call_rmdir },
	{ "unlink", call_unlink },
	{ "truncate", call_truncate },
	{ "symlink", call_symlink },
	{ "link", call_link },
	{ "link through", call_link, AT_SYMLINK_FOLLOW },
	{ "rename", call_rename },
	{ "rename", call_rename },
	{ "rename anew", call_rename, RENAME_NOREPLACE },
	{ "exchange", call_rename, RENAME_EXCHANGE },
	{ "chmod", call_chmod },
	{ "chown", call_chown },
	{ "touch", call_touch },
	{ "watch", call_inotify },
};

static void add_path(struct buffer *out, uint64_t *seed, const char *const *parts, size_t count)
{
	for (uint32_t left = 1 + random_below(seed, DEPTH_MAX); left--;)
		buffer_printf(out, "%s%s", parts[random_below(seed, count)], left ? "/" : "");
}

/* It stays inside the workspace: a symlink's target is a name beside it. */
static char *random_path(uint64_t *seed)
{
	static const char *const ends[] = {
		"/", "/.", "/../a", "", "", "", "", "", "", "", "", ""
	};
	struct buffer path = { 0 };

	buffer_add_text(&path, "./");
	add_path(&path, seed, names, ARRAY_SIZE(names));
	buffer_add_text(&path, random_item(seed, ends));
	return path.data;
}

static void add_patterns(struct buffer *out, uint64_t *seed, uint32_t count, bool may_except)
{
	while (count--) {
		bool excepts = may_except && !random_below(seed, 4);

		buffer_add_text(out, excepts ? ", {'path': '" : ", '");
		add_path(out, seed, globs, ARRAY_SIZE(globs));
		if (excepts) {
			buffer_add_text(out, "', 'except': ['**/");
			add_path(out, seed, names, ARRAY_SIZE(names));
		}
		buffer_add_text(out, excepts ? "']}" : "'");
	}
}

static char *random_policy(uint64_t *seed)
{
	struct buffer text = { 0 };

	buffer_printf(&text, "{'fs': {'read': [" PROBE_READS "%s",
		      random_below(seed, 3) ? ", '$WORKSPACE'" : "");
	add_patterns(&text, seed, random_below(seed, 3), false);
	buffer_printf(&text, "], 'write': ['%s'", random_below(seed, 3) ? "$WORKSPACE" : "a");
	add_patterns(&text, seed, random_below(seed, 3), false);
	buffer_add_text(&text, "], 'deny_write': ['absent'");
	add_patterns(&text, seed, random_below(seed, 3), true);
	buffer_add_text(&text, "], 'deny_read': ['**/absent'");
	add_patterns(&text, seed, random_below(seed, 3), true);
	buffer_add_text(&text, "]}}");
	return text.data;
}

/* Many entries cannot be made, since their folder is absent. */
static void make_tree(uint64_t seed)
{
	for (int i = 0; i < ENTRIES; i++) {
		auto_free char *path = random_path(&seed);
		const char *target = random_item(&seed, names);
		uint32_t type = random_below(&seed, 8);

		if (type < 5)
			mkdir(path, 0777);
		else if (type < 7)
			mknod(path, S_IFREG | 0666, 0);
		else
			call_symlink(&(struct call){ .path = path, .other = target });
	}
}

/* A line for each denial, with the paths as they are in the workspace. */
static char *list_denials(struct probe *probe, const char *workspace)
{
	struct sbx_result *result = probe_result(probe);
	struct buffer text = { 0 };

	buffer_printf(&text, "%" PRIu64 " lost\n", result->denials_lost);
	for (const struct sbx_denial *const *at = result->denials; *at; at++) {
		const char *inside = strstr((*at)->target, workspace);

		for (uint64_t i = 0; i < (*at)->count; i++)
			buffer_printf(&text, "%s %s (%s)\n", (*at)->op,
				      inside ? inside + strlen(workspace) : (*at)->target,
				      (*at)->rule);
	}
	sbx_result_free(result);
	return text.data;
}

/* Returns how many calls were denied, or -1 once the two differ. */
static int compare_calls(struct probe probes[2], uint64_t *seed)
{
	int denied = 0;

	for (int i = 0; i < CALLS; i++) {
		const struct kind *kind = &random_item(seed, kinds);
		auto_free char *path = random_path(seed);
		auto_free char *other = random_path(seed);
		const struct call call = { kind->function, path, kind->number,
					   kind->function == call_symlink ? random_item(seed, names)
									  : other };
		long first = probe_call(&probes[0], &call), second = probe_call(&probes[1], &call);

		if (first != second && (first < 0 || second < 0)) {
			tap_note("%s %s %s: %ld under bpf, and %ld under landlock", kind->name,
				 path, call.other, first, second);
			return -1;
		}
		denied += first == -EACCES || first == -EXDEV;
	}
	return denied;
}

static int try_seed(unsigned int number)
{
	struct probe probes[2] = { { 0 }, { .agent_socket = twin_agent.socket } };
	uint64_t seed = number;
	auto_free char *policy = random_policy(&seed);
	char *folders[2], *denials[2];
	int denied;

	for (int i = 0; i < 2; i++) {
		folders[i] = format_text("%s/%u", sides[i], number);
		fixture_enter(folders[i]);
		make_tree(seed);
		probes[i].policy_text = policy;
		probe_start(&probes[i]);
	}
	denied = compare_calls(probes, &seed);
	for (int i = 0; i < 2; i++) {
		denials[i] = list_denials(&probes[i], folders[i]);
		probe_free(&probes[i]);
	}
	tap_note("%s", policy);
	tap_result(denied >= 0, "seed %u: the same results", number);
	if (denied >= 0 && strcmp(denials[0], denials[1]) != 0) {
		size_t at = 0;

		while (denials[0][at] == denials[1][at])
			at++;
		tap_note("the reports part at \"%.*s\" and \"%.*s\"",
			 (int)strcspn(denials[0] + at, "\n"), denials[0] + at,
			 (int)strcspn(denials[1] + at, "\n"), denials[1] + at);
	}
	tap_result(!strcmp(denials[0], denials[1]), "seed %u: the same reports", number);
	for (int i = 0; i < 2; i++) {
		free(folders[i]);
		free(denials[i]);
	}
	return denied;
}

void area_differential(void)
{
	long seeds = strtol(getenv("SBX_TEST_SEEDS") ?: "0", NULL, 10) ?: SEEDS, denied = 0;

	agent_start(&twin_agent);
	for (unsigned int number = 1; number <= seeds; number++)
		denied += try_seed(number);
	tap_note("%ld of %ld calls were denied", denied, seeds * CALLS);
	tap_result(denied > seeds * CALLS / 20 && denied < seeds * CALLS / 2,
		   "the calls met both verdicts");
	agent_stop(&twin_agent, SIGTERM);
}
