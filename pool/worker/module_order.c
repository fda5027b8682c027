// SPDX-License-Identifier: MIT
#include "pool/worker/module_order.h"

#include <fcntl.h>
#include <string.h>

#include <sbx_table.h>

#include "pool/worker/supervision.h"

#define STDIO_COUNT 3
/* For the count of descriptors, which is added last. */
#define FRAME_SLACK 64

int module_order_init(struct module_order *order, const struct worker *worker,
		      const struct launch *launch)
{
	*order = (struct module_order){ message_new("run"), { -1, -1, -1 } };
	if (!order->json)
		return -ENOMEM;
	field_set_texts(order->json, "argv", launch->argv);
	field_set_texts(order->json, "env", launch->env);
	field_set_text(order->json, "cwd", launch->cwd);
	field_set_number(order->json, "umask", launch->umask);
	if (launch->terminal >= 0)
		field_set_number(order->json, "terminal", launch->terminal);
	if (launch->module_cache)
		field_set_flag(order->json, "cache", true);
	/* WASI always has all three, and would take whatever is opened next for a closed one. */
	for (int i = 0; i < STDIO_COUNT; i++) {
		order->stdio[i] = fcntl(launch->stdio[i] < 0 ? worker->null_fd : launch->stdio[i],
					F_DUPFD_CLOEXEC, STDIO_COUNT);
		if (order->stdio[i] < 0)
			return -errno;
	}
	return 0;
}

static struct json_object *list_runnable(const struct spec *spec)
{
	struct json_object *list = json_object_new_array();

	for (const struct step *step = NULL; list && (step = spec_next_step(spec, step));)
		if (step->kind == STEP_GRANT && step->flags & SBX_RIGHT_EXEC)
			json_object_array_add(list, json_object_new_string(step->path));
	return list;
}

static void add_policy(struct json_object *json, const struct worker *worker)
{
	const struct spec_header *header = worker->spec.header;
	const struct step *step = worker->modules;

	field_set_number(json, "fuel", step ? step->device : 0);
	field_set_flag(json, "modules_only", step && step->flags & MODULES_ONLY);
	field_set_number(json, "memory", header->limits.memory);
	field_set_number(json, "cpu_time_ms", header->limits.cpu_time_ms);
	field_set_number(json, "open_files", header->limits.open_files);
	if (!worker->landlock.abi || worker_is_supervised(worker))
		return;
	field_set_flag(json, "landlock_alone", true);
	if (header->flags & SPEC_EXEC_ALLOW)
		field_set(json, "runnable", list_runnable(&worker->spec));
}

int module_order_send(struct module_order *order, struct worker *worker, struct channel *channel,
		      struct sbx_error *err)
{
	int ret = supervision_refresh(worker);
	const int fds[] = { order->stdio[0], order->stdio[1], order->stdio[2],
			    worker->landlock.ruleset_fd };

	if (ret)
		return error_system(err, ret, "cannot confine the module");
	add_policy(order->json, worker);
	if (strlen(json_text(order->json) ?: "") > FRAME_MAX - FRAME_SLACK)
		return error_set(err, SBX_ERR_LIMIT,
				 "a module's arguments and environment may take %u MiB",
				 FRAME_MAX >> 20);
	channel_send_fds(channel, json_object_get(order->json), fds,
			 STDIO_COUNT + !!worker->landlock.abi);
	module_order_done(order);
	return 0;
}

void module_order_done(struct module_order *order)
{
	for (int i = 0; order->json && i < STDIO_COUNT; i++)
		close_fd(&order->stdio[i]);
	json_object_put(take_ptr(&order->json));
}
