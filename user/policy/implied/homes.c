// SPDX-License-Identifier: MIT
#include "policy/implied/homes.h"

#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/floor.h"

#define PASSWD_MAX (16U << 20)
#define FIRST_PERSON 1000
#define NOBODY 65534
#define PASSWD_UID_FIELD 2
#define PASSWD_HOME_FIELD 5

/* After the first failure nothing more is added. */
struct survey {
	struct resolver *resolver;
	struct view *view;
	struct pattern *closed;
	size_t closed_count;
	int error;
};

static bool is_any_of(const char *text, const char *const *list, size_t count)
{
	while (count && strcmp(text, list[count - 1]) != 0)
		count--;
	return count;
}
#define is_one_of(text, ...)                                  \
	is_any_of(text, (const char *const[]){ __VA_ARGS__ }, \
		  ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ })))

/* Accounts of services have system folders for a home. */
static void close_home(struct survey *survey, const char *path)
{
	auto_free char *real = path && *path == '/' ? view_resolve(survey->view, path) : NULL;

	if (!real || view_type(survey->view, real) != S_IFDIR ||
	    is_one_of(real, "/", "/usr", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/etc", "/var",
		      "/opt", "/dev", "/run") ||
	    (floor_folder_of(real) >= 0 && !floor_hides(real)) ||
	    patterns_cover(survey->closed, survey->closed_count, real))
		return;
	survey->error =
		survey->error ?: patterns_add(&survey->closed, &survey->closed_count, real, NULL);
}

/* Accounts that a directory service knows lie beside the caller's. */
static void close_with_neighbours(struct survey *survey, const char *home)
{
	auto_free char *parent = home ? path_parent(home) : NULL;

	if (parent && is_one_of(basename(parent), "home", "homes", "users", "Users"))
		close_home(survey, parent);
	close_home(survey, home);
}

static void close_accounts(struct survey *survey)
{
	const struct buffer *text;
	auto_free char *copy = view_read(survey->view, "/etc/passwd", PASSWD_MAX, &text)
				       ? NULL
				       : strdup(text->data ?: "");

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *fields[PASSWD_HOME_FIELD + 1];
		unsigned long uid;

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strsep(&line, ":") ?: "";
		uid = strtoul(fields[PASSWD_UID_FIELD], NULL, 10);
		if (!uid || (uid >= FIRST_PERSON && uid != NOBODY))
			close_home(survey, fields[PASSWD_HOME_FIELD]);
	}
}

/* WSL mounts each drive under its letter. */
static void close_windows_homes(struct survey *survey)
{
	const struct buffer *names;

	if (view_list(survey->view, "/mnt", &names))
		return;
	for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1) {
		char path[] = "/mnt/?/Users";

		path[strlen("/mnt/")] = names->data[at];
		if (!names->data[at + 1])
			close_home(survey, path);
	}
}

bool homes_is_shared(struct resolver *resolver, const char *folder)
{
	static const char *const shared[] = { ".",	".local/share", ".local/state", ".config",
					      ".cache", "Documents",	"Downloads",	"Desktop" };
	const char *home = resolver_home(resolver);

	for (size_t i = 0; home && i < ARRAY_SIZE(shared); i++) {
		auto_free char *path = path_join(home, shared[i]);
		auto_free char *real = path ? view_resolve(resolver->view, path) : NULL;

		if (!real || path_is_within(real, folder))
			return true;
	}
	return !folder[1];
}

/*
 * Whether PATH lies in the caller's home, or in a closed folder that is nobody's home as a whole.
 */
static bool is_closed_part(const struct survey *survey, const char *path)
{
	auto_free char *parent = path_parent(path);

	return parent && patterns_cover(survey->closed, survey->closed_count, parent) &&
	       !is_one_of(parent, "/home", "/var/home") && strcmp(basename(parent), "Users") != 0 &&
	       !homes_is_shared(survey->resolver, path);
}

static bool has(struct survey *survey, const char *folder, const char *name)
{
	auto_free char *path = path_join(folder, name);

	return path && view_type(survey->view, path);
}

static void grant(struct survey *survey, const char *folder, const char *name, const char *reason)
{
	auto_free char *path = name ? path_join(folder, name) : strdup(folder);
	mode_t type = path ? view_type(survey->view, path) : 0;

	if (!survey->error && (type == S_IFDIR || type == S_IFREG) &&
	    is_closed_part(survey, path) &&
	    !(policy_rights(survey->resolver->policy, path) & SBX_RIGHT_READ))
		survey->error = policy_grant(survey->resolver->policy, RULE_READ, path, reason);
}

/* PROGRAMS is a canonical folder. Returns whether it belongs to an install of its own. */
static bool grant_install(struct survey *survey, const char *programs)
{
	static const char *const parts[] = { "lib",	"lib64",    "libexec",	  "include",
					     "share",	"versions", "toolchains", "installs",
					     "plugins", "packages", "pkg",	  "pyvenv.cfg" };
	auto_free char *top = path_parent(programs);
	bool holds_more;

	if (!top || !is_one_of(basename(programs), "bin", "sbin", "shims", "condabin", ".bin") ||
	    !is_closed_part(survey, top))
		return false;
	/*
	 * A tool's dot folder also holds its credentials, and a folder on the PATH may be a
	 * project's scripts.
	 */
	holds_more = *basename(top) == '.' || has(survey, top, ".git") ||
		     has(survey, top, ".env") ||
		     !(has(survey, top, "lib") || has(survey, top, "libexec") ||
		       *basename(programs) == '.');
	grant(survey, holds_more ? programs : top, NULL, "on PATH");
	for (size_t i = 0; holds_more && i < ARRAY_SIZE(parts); i++)
		grant(survey, top, parts[i], "on PATH");
	return true;
}

/* A folder like ~/.local/bin holds links into installs. */
static void grant_linked(struct survey *survey, const char *programs)
{
	const struct buffer *names;

	if (view_list(survey->view, programs, &names))
		return;
	for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1) {
		auto_free char *link = path_join(programs, names->data + at);
		auto_free char *real = link ? resolver_trusted_path(survey->resolver, link) : NULL;
		auto_free char *folder = real ? path_parent(real) : NULL;

		if (folder && view_type(survey->view, real) == S_IFREG && !access(real, X_OK) &&
		    !grant_install(survey, folder))
			grant(survey, real, NULL, "on PATH");
	}
}

static void grant_path_entries(struct survey *survey)
{
	auto_free char *copy = strdup(view_getenv(survey->view, "PATH") ?: "");

	for (char *rest = copy, *entry; (entry = strsep(&rest, ":"));) {
		auto_free char *real =
			*entry == '/' ? resolver_trusted_path(survey->resolver, entry) : NULL;

		path_normalise(entry);
		/* Another project's sandbox may have turned its bin into a link to anything. */
		if (!real || view_type(survey->view, real) != S_IFDIR ||
		    strcmp(basename(real), basename(entry)) != 0 || !is_closed_part(survey, real) ||
		    grant_install(survey, real))
			continue;
		grant(survey, real, NULL, "on PATH");
		grant_linked(survey, real);
	}
}

static void grant_named(struct survey *survey)
{
	static const char *const variables[] = {
		"SSL_CERT_FILE",      "SSL_CERT_DIR",	   "NODE_EXTRA_CA_CERTS",
		"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",	   "GIT_SSL_CAINFO",
		"PIP_CERT",	      "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
		"TERMINFO",	      "JAVA_HOME",	   "GOROOT",
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *path = view_getenv(survey->view, variables[i]);
		auto_free char *real =
			path && *path == '/' ? resolver_trusted_path(survey->resolver, path) : NULL;

		if (!real)
			continue;
		/*
		 * A file in the host's /tmp needs a grant too, or the private /tmp would hide it.
		 */
		if (!floor_hides(real) || view_type(survey->view, real) != S_IFREG)
			grant(survey, real, NULL, variables[i]);
		else if (!survey->error)
			survey->error = policy_grant(survey->resolver->policy, RULE_READ, real,
						     variables[i]);
	}
}

int homes_add_rules(struct resolver *resolver)
{
	static const char *const personal[] = { "/home",	   "/run/user", "/media",
						"/run/media",	   "/var/mail", "/run/secrets",
						"/run/credentials" };
	struct survey survey = { resolver, resolver->view };
	struct rule *rule =
		policy_add_rule(resolver->policy, RULE_READ, ORIGIN_IMPLIED, "fs.read_system");

	if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, "/", NULL))
		return error_memory(resolver->err);
	for (size_t i = 0; i < ARRAY_SIZE(personal); i++)
		close_home(&survey, personal[i]);
	close_with_neighbours(&survey, resolver_home(resolver));
	close_with_neighbours(&survey, resolver_account_home(resolver));
	close_accounts(&survey);
	close_windows_homes(&survey);
	rule->excepts = survey.closed;
	rule->except_count = survey.closed_count;
	grant_path_entries(&survey);
	grant_named(&survey);
	return survey.error ? error_memory(resolver->err) : 0;
}
