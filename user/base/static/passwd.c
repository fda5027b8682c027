// SPDX-License-Identifier: MIT
/*
 * getpwuid_r() for a statically linked program, which cannot load the modules of nsswitch.conf.
 * An account that is not in /etc/passwd, such as one from LDAP, is asked of getent.
 */
#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/cleanup.h"

#define GETENT_NOT_FOUND 2

struct query {
	uid_t uid;
	struct passwd *entry;
	char *room;
	size_t size;
	struct passwd **found;
};

static void search(FILE *stream, const struct query *query)
{
	const struct passwd *entry = query->entry;

	while (stream && !fgetpwent_r(stream, query->entry, query->room, query->size, query->found))
		if (entry->pw_uid == query->uid && entry->pw_name[0] != '+' &&
		    entry->pw_name[0] != '-')
			return;
	*query->found = NULL;
}

static int ask_getent(const struct query *query)
{
	auto_close int answer = -1;
	posix_spawn_file_actions_t actions;
	FILE *stream;
	char uid[16];
	int ends[2], ret, status = 0;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return EIO;
	answer = ends[0];
	snprintf(uid, sizeof(uid), "%u", query->uid);
	posix_spawn_file_actions_init(&actions);
	ret = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	if (!ret)
		ret = posix_spawn(&pid, "/usr/bin/getent", &actions, NULL,
				  (char *[]){ "getent", "passwd", uid, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	/* A host without getent has no directory service either. */
	if (ret)
		return ret == ENOENT ? 0 : EIO;
	stream = fdopen(answer, "r");
	search(stream, query);
	if (stream) {
		take_fd(&answer);
		fclose(stream);
	}
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return !stream || (status && status != W_EXITCODE(GETENT_NOT_FOUND, 0)) ? EIO : 0;
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *room, size_t size, struct passwd **found)
{
	const struct query query = { uid, entry, room, size, found };
	auto_fclose FILE *local = fopen("/etc/passwd", "re");

	search(local, &query);
	return *found ? 0 : ask_getent(&query);
}
