// SPDX-License-Identifier: MIT
/* Stands in for pool/worker/module.c: every command is a program. */
#include "pool/worker/module.h"

bool module_is_named(const struct worker *worker, const struct launch *launch)
{
	return false;
}

int module_start(struct command *command, const struct launch *launch, struct sbx_error *err)
{
	abort();
}

void module_hold(struct command *command, const struct launch *launch)
{
}

bool module_takes_over(struct command *command)
{
	return false;
}

void module_signal(struct command *command, int number)
{
	abort();
}

void module_describe(struct command *command, struct json_object *result)
{
}

void module_free(struct command *command)
{
}

int module_serve_cache(void *session, struct message *request, struct sbx_error *err)
{
	return 0;
}

void modules_note_child(struct worker *worker, pid_t pid)
{
}

bool modules_are_idle(const struct worker *worker)
{
	return false;
}

void modules_stop(struct worker *worker)
{
}
