// SPDX-License-Identifier: MIT
#include "fixture.h"

#include <sys/stat.h>

#include "base/path.h"
#include "rules/table.h"
#include "tests/support/files.h"

int fixture_setup(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));
	char folder[] = "/tmp/sbx-unit-XXXXXX";
	auto_free char *home = NULL;

	if (!f)
		return -1;
	*state = f;
	f->checkout = getcwd(NULL, 0);
	f->presets = realpath("user/presets", NULL);
	f->root = mkdtemp(folder) ? realpath(folder, NULL) : NULL;
	f->workspace = "w";
	if (!f->checkout || !f->presets || !f->root || chdir(f->root))
		return -1;
	home = path_join(f->root, "home");
	return mkdir("home", 0700) || mkdir("w", 0700) || setenv("HOME", home, 1) ||
	       unsetenv("XDG_CONFIG_HOME") || unsetenv("GIT_CONFIG_GLOBAL") ||
	       unsetenv("GIT_DIR") || unsetenv("GIT_WORK_TREE") || unsetenv("GIT_INDEX_FILE");
}

int fixture_teardown(void **state)
{
	struct fixture *f = *state;
	int ret = chdir(f->checkout) || remove_all(f->root);

	policy_free(f->policy);
	buffer_done(&f->table);
	free(f->root);
	free(f->checkout);
	free(f->presets);
	free(f);
	return ret;
}

void put_file(const char *path, const char *text)
{
	assert_return_code(make_parents(path, 0700), errno);
	assert_return_code(put_text(path, text, 0666), errno);
}

void put_link(const char *path, const char *target)
{
	assert_return_code(make_parents(path, 0700), errno);
	assert_return_code(symlink(target, path), errno);
}

void put_json(const char *path, const char *json)
{
	auto_free char *text = strdup(json);

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	put_file(path, text);
}

void shell(const char *command)
{
	/* NOLINTNEXTLINE(cert-env33-c): the commands are the tests' own. */
	assert_int_equal(system(command), 0);
}

int try_use(struct fixture *f, const char *reference)
{
	const struct policy_request request = { reference, f->workspace, f->presets };
	int ret;

	policy_free(take_ptr(&f->policy));
	buffer_done(&f->table);
	ret = policy_resolve(&request, &f->policy, &f->err);
	ret = ret ?: policy_compile(f->policy, &f->table, &f->err);
	return ret ?: table_validate((const uint32_t *)f->table.data, f->table.size, &f->err);
}

int try_json(struct fixture *f, const char *json)
{
	put_json("policy.json", json);
	return try_use(f, "policy.json");
}

static struct sbx_verdict look_up(struct fixture *f, const char *path)
{
	auto_free char *full = path_join(f->root, path);
	struct sbx_verdict verdict = table_lookup((uint32_t *)f->table.data, full, strlen(full));
	struct decision decision;

	policy_decide(f->policy, full, &decision);
	assert_int_equal(verdict.denied, decision.denied);
	assert_int_equal(verdict.granted, decision.granted & ~decision.denied);
	return verdict;
}

unsigned int rights_of(struct fixture *f, const char *path)
{
	return look_up(f, path).granted;
}

uint32_t subtree_of(struct fixture *f, const char *path)
{
	return look_up(f, path).subtree;
}

const char *blame_of(struct fixture *f, const char *path, unsigned int right)
{
	auto_free char *full = path_join(f->root, path);
	unsigned int rule = table_blame((uint32_t *)f->table.data, full, strlen(full), right);
	auto_free const char **texts = table_texts((uint32_t *)f->table.data);

	return texts[rule] ?: "";
}
