// SPDX-License-Identifier: MIT
/* Who may share a worker, and that a warm one enforces what a cold one does. */
#include <grp.h>
#include <sys/stat.h>

#include "areas.h"

static const char every_field[] =
	"'name': 'one', 'mode': 'enforce',"
	"'fs': {'read': ['/'], 'write': ['$WORKSPACE'], 'deny_write': ['/opt/dw1'],"
	"       'deny_read': [{'path': '/opt/dr1', 'except': ['/opt/dr1/e1', '/opt/dr2/e1']}]},"
	"'exec': {'allow': ['/usr'], 'deny': ['/opt/xd1']},"
	"'net': {'mode': 'host', 'allow': [], 'deny': [], 'listen': [], 'unix': ['/opt/u1']},"
	"'env': {'pass': ['P1'], 'set': {'S1': 'v1'}},"
	"'limits': {'timeout': '100s', 'memory': '1G', 'pids': 100, 'cpus': 1, 'cpu_time': '200s',"
	"           'open_files': 300, 'output': '400K'}";

static const char *const changes[][2] = {
	{ "'one'", "'two'" },
	{ "'enforce'", "'audit'" },
	{ "['/']", "['/usr']" },
	{ "['$WORKSPACE']", "[]" },
	{ "dw1", "dw2" },
	{ "dr1", "dr2" },
	{ "dr1/e1", "dr1/e2" },
	{ "['/usr']", "['/usr/bin']" },
	{ "xd1", "xd2" },
	{ "'host'", "'private'" },
	{ "'allow': []", "'allow': ['localhost:39417']" },
	{ "'deny': []", "'deny': ['localhost:39417']" },
	{ "'listen': []", "'listen': [39417]" },
	{ "u1", "u2" },
	{ "P1", "P2" },
	{ "S1", "S2" },
	{ "v1", "v2" },
	{ "100s", "101s" },
	{ "1G", "2G" },
	{ "'pids': 100", "'pids': 101" },
	{ "'cpus': 1", "'cpus': 1.5" },
	{ "200s", "201s" },
	{ "300", "301" },
	{ "400K", "401K" },
};

static const char *changed_policy(const char *old, const char *new)
{
	const char *at = strstr(every_field, old);
	char *text =
		text_of("%.*s%s%s", (int)(at - every_field), every_field, new, at + strlen(old));

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	return text;
}

/* All are written to one file, whose name would otherwise tell them apart. */
static void policies_that_differ_in_any_field_share_no_worker(void **state)
{
	int count = ARRAY_SIZE(changes);

	dispose(acquire(open_policy(changed_policy("", ""))));
	for (int i = 0; i < count; i++) {
		struct sbx_sandbox *sandbox =
			acquire(open_policy(changed_policy(changes[i][0], changes[i][1])));

		if (pool_state().reused)
			assert_string_equal(changes[i][1], "a change that needs another worker");
		sbx_mark_dirty(sandbox);
		dispose(sandbox);
		assert_pool(.idle = 1, .spawned = i + 2, .killed_error = i + 1);
	}
	acquire(open_policy(changed_policy("", "")));
	assert_pool(.leased = 1, .spawned = count + 1, .reused = 1, .killed_error = count);
}

static void workspaces_share_no_worker(void **state)
{
	static const char policy[] = "\"fs\": {\"read\": [\"/\"]}";

	assert_return_code(mkdir("other", 0755), errno);
	dispose(acquire(open_policy(policy)));
	assert_contains(shell(acquire(open_policy_in("other", NULL)), "pwd"), "/work/other\n");
	assert_pool(.idle = 1, .leased = 1, .spawned = 2);
}

static void an_open_policy_follows_its_file(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);

	shell(sandbox, ": >first");
	dispose(sandbox);
	write_policy("\"fs\": {\"read\": [\"/\"]}");
	assert_int_equal(run(acquire(policy), EXEC(.shell = ": >second"))->exit_code, 2);
	assert_int_equal(access("second", F_OK), -1);
}

static void assert_enforces(struct sbx_policy *policy, const char *workspace)
{
	static const char probe[] =
		"for f in plain secret; do cat $f 2>/dev/null || echo no $f; done;"
		"for f in made kept \"$OUTSIDE\"; do"
		" echo text 2>/dev/null >\"$f\" && echo yes || echo no; done";
	const char *outside = text_of("OUTSIDE=%s/outside", agent.folder);
	const char *made = text_of("%s/made", workspace);
	struct sbx_sandbox *sandbox = acquire(policy);
	struct sbx_result *result = run(sandbox, EXEC(.shell = probe, .env = WORDS(outside)));
	size_t denials = 0;

	assert_string_equal(output_of(result), "plain\nno secret\nyes\nno\nno\n");
	assert_string_equal(read_file(made), "text\n");
	assert_return_code(unlink(made), errno);
	while (result->denials[denials])
		denials++;
	assert_int_equal(denials, 3);
	dispose(sandbox);
}

static void furnish(const char *workspace)
{
	assert_return_code(mkdir(workspace, 0755), errno);
	write_file(text_of("%s/plain", workspace), "plain\n");
	write_file(text_of("%s/secret", workspace), "secret\n");
	write_file(text_of("%s/kept", workspace), "kept\n");
}

static void check_warm_against_cold(const char *workspace)
{
	struct sbx_policy *policy;

	furnish(workspace);
	policy = open_policy_in(workspace,
				"\"fs\": {\"read\": [\"/\"], \"write\": [\"$WORKSPACE\"],"
				"\"deny_read\": [\"secret\"], \"deny_write\": [\"kept\"]}");
	assert_enforces(policy, workspace);
	assert_enforces(policy, workspace);
	assert_pool(.idle = 1, .spawned = 1, .reused = 1);

	/* The new file may get the old one's inode number. */
	assert_return_code(unlink(text_of("%s/secret", workspace)), errno);
	write_file(text_of("%s/secret", workspace), "another\n");
	assert_enforces(policy, workspace);

	remove_all(workspace);
	furnish(workspace);
	assert_enforces(policy, workspace);
}

static void a_warm_worker_enforces_what_a_cold_one_does(void **state)
{
	check_warm_against_cold("inner");
}

static void so_does_one_whose_workspace_is_mounted_into_its_tmp(void **state)
{
	check_warm_against_cold(text_of("%s/inner", folder_in_tmp()));
}

AREA(buckets, TEST(policies_that_differ_in_any_field_share_no_worker),
     TEST(workspaces_share_no_worker), TEST(an_open_policy_follows_its_file),
     TEST(a_warm_worker_enforces_what_a_cold_one_does),
     TEST(so_does_one_whose_workspace_is_mounted_into_its_tmp));

/* Numeric ids need no account. */
struct user {
	uid_t uid;
	gid_t gid;
	gid_t extra_group;
	const char *foreign_sandbox;
};

static void become(void *context)
{
	const struct user *user = context;
	gid_t groups[] = { agent.group, user->extra_group };

	assert_return_code(setgroups(ARRAY_SIZE(groups), groups), errno);
	assert_return_code(setgid(user->gid), errno);
	assert_return_code(setuid(user->uid), errno);
}

static void run_as_self(void *context)
{
	const struct user *user = context;

	assert_string_equal(
		shell(acquire(open_policy(NULL)), "id -u; id -G"),
		text_of("%u\n%u %u %u\n", user->uid, user->gid, agent.group, user->extra_group));
}

static void users_and_groups_share_no_worker(void **state)
{
	struct user users[] = {
		{ 64001, 64001, 64010 },
		{ 64002, 64001, 64010 },
		{ 64001, 64002, 64010 },
		{ 64001, 64001, 64011 },
	};

	write_policy(OPEN_FS);
	for (int i = 0; i < (int)ARRAY_SIZE(users); i++) {
		assert_child_passes(fork_client(become, run_as_self, &users[i]));
		assert_pool(.idle = i + 1, .spawned = i + 1);
	}
	assert_child_passes(fork_client(become, run_as_self, &users[0]));
	assert_pool(.idle = 4, .spawned = 4, .reused = 1);
}

static void find_nothing(void *context)
{
	const struct user *user = context;
	struct sbx_sandbox *sandbox = NULL;
	unsigned int destroyed = 1;

	assert_null(pool_bucket(0));
	assert_null(listed(user->foreign_sandbox));
	assert_error(sbx_attach(client, user->foreign_sandbox, &sandbox, &err), SBX_ERR_NOT_FOUND,
		     "");
	assert_error(sbx_destroy(client, user->foreign_sandbox, &err), SBX_ERR_NOT_FOUND, "");
	assert_ok(sbx_pool_drain(client, &destroyed, &err));
	assert_int_equal(destroyed, 0);
}

static void a_user_neither_sees_nor_drains_the_workers_of_another(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct user user = { 64001, 64001, 64010, sbx_sandbox_id(create(policy)) };

	dispose(acquire(policy));
	assert_child_passes(fork_client(become, find_nothing, &user));
	assert_pool(.idle = 1, .leased = 1, .spawned = 2);
}

AREA(users, TEST(users_and_groups_share_no_worker),
     TEST(a_user_neither_sees_nor_drains_the_workers_of_another));
