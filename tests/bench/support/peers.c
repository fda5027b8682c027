// SPDX-License-Identifier: MIT
#include "peers.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/implied/storage.h"

#define WORDS_MAX 64

#define SRT_SETTINGS(hosts)                                                       \
	"{\"network\": {\"allowedDomains\": [" hosts "], \"deniedDomains\": []}," \
	" \"filesystem\": {\"denyRead\": [\"~\"], \"allowRead\": [\".\"],"        \
	" \"allowWrite\": [\".\", \"../../tmp\"], \"denyWrite\": []}}"
#define CODEX_SETTINGS                           \
	"default_permissions = \":workspace\"\n" \
	"[features]\n"                           \
	"network_proxy = true\n"                 \
	"[permissions.online]\n"                 \
	"extends = \":workspace\"\n"             \
	"[permissions.online.network]\n"         \
	"enabled = true\n"                       \
	"domains = { \"127.0.0.1\" = \"allow\" }\n"

const char *const peer_names[PEERS] = { "bare", "private", "agent", "bubblewrap", "srt", "codex" };

struct words {
	char *list[WORDS_MAX + 1];
	size_t count;
};

static void add(struct words *words, char *const *more)
{
	for (; *more; more++) {
		if (words->count == WORDS_MAX)
			errx(1, "a command has too many words");
		words->list[words->count++] = *more;
	}
}

static void add_wrapper(struct words *argv, enum peer peer, const struct peer_run *how)
{
	switch (peer) {
	case PEER_PRIVATE:
	case PEER_AGENT:
		add(argv, WORDS(rig.sbxctl, "run"));
		if (how->policy)
			add(argv, WORDS("-p", how->policy));
		if (how->online)
			add(argv, WORDS("--allow-host", "localhost:" MIRROR_PORT));
		break;
	case PEER_BUBBLEWRAP:
		add(argv, WORDS(BUBBLEWRAP_SYSTEM, "--tmpfs", getenv("HOME"), "--bind",
				rig.workspace, rig.workspace));
		if (how->online)
			add(argv, WORDS("--share-net"));
		break;
	case PEER_SRT:
		add(argv,
		    WORDS("srt", "--settings", how->online ? "../online.json" : "../srt.json"));
		break;
	case PEER_CODEX:
		add(argv, WORDS("codex", "sandbox", "-P", how->online ? "online" : ":workspace"));
		break;
	default:
		return;
	}
	add(argv, WORDS("--"));
}

static void pass(struct words *env, const char *name)
{
	if (!getenv(name))
		errx(2, "run this through scripts/bench");
	add(env, WORDS(getenv(name) - strlen(name) - 1));
}

/* The scratch folder's tmp is a runtime folder in which no agent listens. */
static void add_variables(struct words *env, enum peer peer)
{
	static char runtime[PATH_MAX], temporary[PATH_MAX], srt_temporary[PATH_MAX];

	if (!runtime[0]) {
		auto_free char *folder = realpath("../../tmp", NULL);

		if (!folder)
			errx(2, "run this through scripts/bench");
		snprintf(runtime, PATH_MAX, "XDG_RUNTIME_DIR=%s", folder);
		snprintf(temporary, PATH_MAX, "TMPDIR=%s", folder);
		snprintf(srt_temporary, PATH_MAX, "CLAUDE_CODE_TMPDIR=%s", folder);
	}
	pass(env, "PATH");
	pass(env, "HOME");
	pass(env, "LANG");
	if (peer == PEER_AGENT)
		pass(env, "XDG_RUNTIME_DIR");
	else
		add(env, WORDS(runtime));
	if (peer == PEER_NONE || peer == PEER_SRT || peer == PEER_CODEX)
		add(env, WORDS(temporary, srt_temporary));
}

pid_t peer_start(enum peer peer, const struct peer_run *how)
{
	struct words argv = { 0 }, env = { 0 };

	add_wrapper(&argv, peer, how);
	add(&argv, how->argv);
	add_variables(&env, peer);
	return start_on(argv.list, env.list, (int[]){ -1, how->output ?: -1, how->errors ?: -1 });
}

static void write_settings(const char *path, const char *text)
{
	if (file_replace(AT_FDCWD, path, text, strlen(text), 0644))
		errx(1, "cannot write %s", path);
}

static void check_peer(enum peer peer)
{
	const struct peer_run probe = {
		WORDS("/bin/sh", "-c", "touch inside && { touch ../outside 2>/dev/null || :; }"),
		.errors = STDERR_FILENO,
	};

	rig_empty_pool();
	finish(peer_start(peer, &probe), peer_names[peer]);
	if (unlink("inside") < 0)
		errx(1, "%s cannot write the workspace", peer_names[peer]);
	if ((unlink("../outside") == 0) != (peer == PEER_NONE))
		errx(1, "%s does not confine as it should", peer_names[peer]);
	if (rig_has_workers() != (peer == PEER_AGENT))
		errx(1, "%s does not use the agent that it should", peer_names[peer]);
}

void peers_prepare(void)
{
	write_settings("../srt.json", SRT_SETTINGS(""));
	write_settings("../online.json", SRT_SETTINGS("\"" MIRROR "\""));
	file_make_dirs("../.codex", 0700);
	write_settings("../.codex/config.toml", CODEX_SETTINGS);
	for (enum peer peer = 0; peer < PEERS; peer++)
		check_peer(peer);
}

void forget_tables(void)
{
	auto_free char *store = NULL;
	auto_free char *folder = NULL;
	DIR *tables;

	check(storage_find(&store, &rig.error));
	folder = path_join(store, STORAGE_TABLES);
	tables = folder ? file_list(AT_FDCWD, folder) : NULL;
	if (!tables)
		err(1, "cannot list the tables in %s", store);
	for (struct dirent *entry; (entry = file_list_next(tables));)
		if (unlinkat(dirfd(tables), entry->d_name, 0) < 0)
			err(1, "cannot remove a table");
	closedir(tables);
}
