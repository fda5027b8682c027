/* SPDX-License-Identifier: MIT */
/*
 * A policy, resolved for one caller and one workspace. Nothing here prints or keeps global state.
 */
#ifndef SBX_POLICY_POLICY_H
#define SBX_POLICY_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include <sbx_table.h>

#include "base/buffer.h"
#include "policy/limits.h"

#define POLICY_DIGEST_SIZE 32
#define POLICY_CEILINGS_MAX (POLICY_PARENTS_MAX + 1) /* with the administrator's */
#define POLICY_HASH_SIZE (2 * POLICY_DIGEST_SIZE + 1)

enum rule_kind {
	RULE_READ,
	RULE_WRITE,
	RULE_DENY_READ,
	RULE_DENY_WRITE,
	RULE_EXEC_ALLOW,
	RULE_EXEC_DENY,
	RULE_EXEC_LOADER, /* implied by an allow list: takes EXEC, but not MAP, from a loader */
	/* Implied too. They leave folders to be made, and anything to be removed. */
	RULE_GUARD,	  /* takes FILL */
	RULE_GUARD_NAMES, /* also from each name on the way, which can then only be a folder's */
	RULE_NO_LINKS,	  /* takes POINT */
	RULE_NO_SHARING,  /* takes SHARE */
	RULE_KEEP,	  /* takes NAME from each name that it spells out */
	RULE_NET_UNIX,
	RULE_NET_ALLOW,
	RULE_NET_DENY,
	RULE_NET_LISTEN,
	RULE_NET_HTTP,
	RULE_SECRET, /* one for each host of a secret, and for each route to that host */
};

/* An absolute pattern with its variables expanded and its symlinks resolved. */
struct pattern {
	char *prefix; /* the leading names without wildcards, as a plain path: "/" at the least */
	char *glob;   /* the names after those, in pattern syntax with no leading slash, or NULL */
};

/* An entry of net.http, whose last three are NULL unless it adds a header; or a RULE_SECRET's. */
struct http_rule {
	char *route;
	char *header;
	char *prefix;
	char *secret; /* its source, as route.h spells it */
};

enum rule_origin {
	ORIGIN_USER, /* only such a rule stops the run if it cannot be enforced */
	ORIGIN_PRESET,
	ORIGIN_IMPLIED, /* by sbx, as for git */
	ORIGIN_CACHE,	/* a preset's grant of the project's cache, or of a coding agent's folder */
	ORIGIN_STORE,	/* a deny of the user's workspaces, snapshots or agent */
	ORIGIN_REPOSITORY, /* a grant of the workspace's repository, where that lies outside */
};

struct rule {
	enum rule_kind kind;
	char *text; /* as denials name it, such as "fs.deny_write: $WORKSPACE/deploy" */
	enum rule_origin origin;
	const char *entry; /* of net.allow, deny and listen: as it was written, within `text` */
	/* A deny that passes through symlinks has a pattern for each spelling of its path. */
	struct pattern *patterns;
	size_t pattern_count;
	struct pattern *excepts;
	size_t except_count;
	/* For net.allow, deny and listen. "localhost" is two ranges, and a name none. */
	struct sbx_net_rule ranges[2];
	size_t range_count;
	struct http_rule http;
};

enum limit_kind {
	LIMIT_TIMEOUT_MS,
	LIMIT_MEMORY,
	LIMIT_PIDS,
	LIMIT_CPU_MILLIS, /* "cpus", in thousandths of a CPU */
	LIMIT_CPU_TIME_MS,
	LIMIT_OPEN_FILES,
	LIMIT_OUTPUT,
	LIMIT_FUEL,
	LIMIT_KINDS,
};

enum isolation {
	ISOLATION_PROCESS,
	ISOLATION_VM,
	ISOLATION_WASM,
	ISOLATION_KINDS,
};
extern const char *const isolation_names[ISOLATION_KINDS];
/* ISOLATION_KINDS for a name that is none of those. */
enum isolation isolation_find(const char *name);

struct limit {
	uint64_t value; /* 0 if there is none */
	bool preset;
};

/* What a sandbox finds at a path in place of the real thing. */
struct cover {
	char *path; /* canonical */
	char *text; /* a read-only file's content, or the path of a writable folder */
	bool is_folder;
};

/* In lower case, and as the network's rules name them. */
#define PROXY_VARIABLES 3
extern const char *const proxy_variable_names[PROXY_VARIABLES];

/* What agents_furnish() puts into a coding agent's own folder. */
struct agent_file {
	const struct agent_item *item;
	char *folder;
	char *source; /* the user's file, canonical; NULL if the agent gets none */
};

struct policy {
	char *name;
	char *workspace; /* canonical */
	uint32_t flags;	 /* SBX_TABLE_* */
	struct rule *rules;
	size_t rule_count;    /* rule number N in a table is rules[N - 1] */
	char **env_pass;      /* null-terminated patterns */
	char **env_set;	      /* null-terminated KEY=VALUE */
	const char **secrets; /* null-terminated sources, which the rules own; may be NULL */
	struct limit limits[LIMIT_KINDS];
	enum isolation isolation;
	char *image;			/* its complete name; NULL for the host's root */
	bool may_pull;			/* it is within no policy that leaves the image open */
	struct policy_root *root;	/* with an image; NULL in a policy that another is within */
	char *proxies[PROXY_VARIABLES]; /* the values of the caller's; each may be NULL */
	bool has_required;		/* it is within the administrator's policy */
	bool asks; /* the user is asked about unlisted hosts and protected files */
	struct policy *ceilings[POLICY_CEILINGS_MAX]; /* if so: those that it is within */
	char *tools;				      /* as read/tools.h describes it */
	struct cover *covers;
	size_t cover_count;
	struct agent_file *agent_files;
	size_t agent_file_count;
	const char *shared_login;  /* a coding agent's, as it is usually spelled below ~; or NULL */
	struct buffer git_folders; /* of the workspace's own repositories, each with its NUL */
	struct buffer to_make;	   /* for caches_make() */
	struct view *view;	   /* all that resolving saw of the file system */
};

bool rule_takes_any_host_port(const struct rule *rule);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define for_each_rule(name, policy)                     \
	for (const struct rule *name = (policy)->rules; \
	     (name) < (policy)->rules + (policy)->rule_count; (name)++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct policy_request {
	/*
	 * A policy's text if it starts with {, a file if it has a slash or ends in .json, else a
	 * name.
	 */
	const char *reference;
	const char *workspace; /* NULL for the current directory */
	const char *presets;   /* the presets' folder; NULL for that of this installation */
	/* Fetches a loaded policy's text, or fails with SBX_ERR_NOT_FOUND. May be NULL. */
	int (*fetch)(void *context, const char *name, struct buffer *text, struct sbx_error *err);
	void *context;
	const struct buffer
		*protect; /* absolute paths to write-protect, each with its NUL; or NULL */
	/* The canonical folder of which the workspace is a copy, or NULL. Denies hold in both. */
	const char *origin;
	bool asks;
	/* The image of that name is the one with that ID, wherever the name has moved. May be NULL.
	 */
	const char *pinned_image, *pinned_id;
};

int policy_resolve(const struct policy_request *request, struct policy **out,
		   struct sbx_error *err);
void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)
#define auto_policy auto_cleanup(policy_free_ptr)

const struct cover *policy_find_cover(const struct policy *policy, const char *path);
/* Copies both. Returns -ENOMEM or 0. */
int policy_add_cover(struct policy *policy, const char *path, const char *text, bool is_folder);

/* Adds KEY=VALUE to env_set, unless that has the key. Returns -ENOMEM or 0. */
int policy_set_default(struct policy *policy, const char *key, const char *value);

/* Whether resolving again would give the same result, judged without parsing anything. */
bool policy_is_current(const struct policy *policy);
/* SHA-256 over all that decides what a sandbox may do. */
void policy_digest(const struct policy *policy, uint8_t digest[POLICY_DIGEST_SIZE]);
/* The same in hexadecimal. Returns TEXT. */
const char *policy_hash(const struct policy *policy, char text[POLICY_HASH_SIZE]);

/*
 * Checks the file at PATH and folds in the files that it extends. TEXT gets JSON that extends
 * presets only and still has its variables. NAME, which the caller frees, is the policy's "name"
 * or else the file's, and is valid for policy_name_check(). It may be NULL.
 */
int policy_fold(const char *path, const char *presets, struct buffer *text, char **name,
		struct sbx_error *err);
/* The same for the request's file. It also folds in the loaded policies that this extends. */
int policy_fold_request(const struct policy_request *request, struct buffer *text, char **name,
			struct sbx_error *err);
bool policy_is_file(const char *reference);

/* Whether commands get the caller's variable. NAME may be followed by =VALUE. */
bool policy_passes(const struct policy *policy, const char *name);
/*
 * Builds a command's environment from the CALLER's and from OVERRIDES (KEY=VALUE, may be NULL).
 * The result is one allocation that the caller frees.
 */
int policy_environment(const struct policy *policy, char *const *caller,
		       const char *const *overrides, char ***out, struct sbx_error *err);

/* What the rules say of a canonical absolute path, found by matching them one by one. */
struct decision {
	uint16_t granted;
	uint16_t denied;
	const struct rule *granted_by[12]; /* by the right's bit number; NULL if by default */
	const struct rule *denied_by[12];
};
void policy_decide(const struct policy *policy, const char *path, struct decision *out);

/* A list of {env, host, [route]} for each RULE_SECRET, which the caller puts; NULL for none. */
struct json_object *policy_secret_grants(const struct policy *policy);
/* The rules for reach_read() and sbx-fetch, which the caller puts. AUDIT only reports. */
struct json_object *policy_network(const struct policy *policy, bool audit);

/* Adds the table that sbx_table.h describes to an empty TABLE. */
int policy_compile(const struct policy *policy, struct buffer *table, struct sbx_error *err);

#endif
