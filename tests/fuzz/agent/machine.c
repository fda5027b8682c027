// SPDX-License-Identifier: MIT
#include "machine.h"

#include <inttypes.h>

#include "../dialogue/outside.h"
#include "../support/fence.h"
#include "agent/admit.h"
#include "pool/privdrop.h"
#include "pool/process/obstacles.h"
#include "pool/process/prefork.h"
#include "rules/table.h"

struct machine machine;

int listener_bind(struct listener *listener, const char *path, const char *group,
		  struct sbx_error *err)
{
	listener->path = "/socket";
	return 0;
}

int listener_serve(struct listener *listener, struct event_base *loop,
		   int (*accept)(void *context, int fd, struct sbx_error *err), void *context,
		   struct sbx_error *err)
{
	listener->accept = accept;
	listener->context = context;
	return 0;
}

bool listener_is_in_place(const struct listener *listener)
{
	return true;
}

void listener_close(struct listener *listener)
{
}

int admit(int fd, enum admission whom, struct identity *identity, struct sbx_error *err)
{
	gid_t group = machine.caller;

	return identity_copy(identity, &(struct identity){ machine.caller, group, &group, 1 });
}

void prefork_refill(struct pool_env *env)
{
}

void prefork_drop(struct pool_env *env)
{
}

void obstacles_explain(const struct pool_env *env, struct sbx_error *err)
{
}

int cgroup_tree_open(struct cgroup_tree *tree, const char *base, const char *name,
		     struct sbx_error *err)
{
	return 0;
}

bool cgroup_tree_is_populated(const struct cgroup_tree *tree)
{
	return false;
}

bool cgroup_tree_purge(const struct cgroup_tree *tree,
		       bool (*spare)(void *context, const char *name), void *context,
		       int timeout_ms)
{
	return true;
}

void cgroup_box_find(const struct cgroup_tree *tree, const char *name, struct cgroup_box *box)
{
}

void cgroup_tree_close(struct cgroup_tree *tree)
{
}

int cgroup_box_assign(const struct cgroup_box *box, const struct spec_header *spec, uid_t uid,
		      struct sbx_error *err)
{
	return 0;
}

void cgroup_box_kill(const struct cgroup_tree *tree, const struct cgroup_box *box)
{
}

int cgroup_box_remove(const struct cgroup_tree *tree, struct cgroup_box *box)
{
	return 0;
}

int privdrop_capabilities(const cap_value_t *kept, int count)
{
	return 0;
}

int privdrop_bounding_set(const cap_value_t *kept, int count)
{
	return 0;
}

static int accept_spec(const struct spec *spec, struct sbx_error *err)
{
	size_t size = spec->header->table_size;

	return size ? table_validate(spec->table, size, err) : 0;
}

static bool drain(struct enforcer *enforcer, const struct denial_sink *sink, bool all)
{
	auto_buffer struct buffer denials = machine.denials;

	machine.denials = (struct buffer){ 0 };
	for (size_t at = 0; at < denials.size; at += strlen(denials.data + at) + 1) {
		const struct sbx_origin origin = { .sandbox = denials.data[at] & 15,
						   .cmd_cgroup = 1 };
		const char *target = denials.data + at + 1;

		if (*target)
			sink->denied(sink->context, &origin,
				     &(struct denial){ .count = 1,
						       .op = "read",
						       .comm = "cat",
						       .target = target,
						       .rule = target });
		else
			sink->lost(sink->context, &origin, 1);
	}
	return true;
}

/* Landlock's part in the agent does nothing to the machine. */
int enforcer_open(const char *name, const struct enforcer_home *home, struct enforcer **out,
		  struct sbx_error *passed_over, struct sbx_error *err)
{
	static struct enforcer_ops ops;
	int ret = enforcer_landlock.open(home, out, err);

	ops = enforcer_landlock;
	ops.accept = accept_spec;
	ops.drain = drain;
	if (!ret)
		(*out)->ops = &ops;
	return ret;
}

void enforcer_sweep(void)
{
}

STAND_IN(char *, install_find, const char *part)
{
	return scratch_path("sbx-worker");
}

/* Sandboxes are numbered from 000000000001, so that an input can name them. */
STAND_IN(ssize_t, getrandom, void *out, size_t size, unsigned int flags)
{
	uint64_t number = ++machine.draws << 16;

	require(size == sizeof(number));
	memcpy(out, &number, size);
	return (ssize_t)size;
}

/* An input could not guess the real one. */
STAND_IN(uint64_t, store_revision, const struct store *store, uid_t uid)
{
	return 2;
}
