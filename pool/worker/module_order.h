/* SPDX-License-Identifier: MIT */
/* All that a module's process needs to become a command, kept until that process is there. */
#ifndef SBX_POOL_WORKER_MODULE_ORDER_H
#define SBX_POOL_WORKER_MODULE_ORDER_H

#include "pool/worker/launch.h"

struct module_order {
	struct json_object *json; /* NULL once it is sent or dropped */
	int stdio[3];
};

/* ORDER needs module_order_done() even after a failure. Returns -errno or 0. */
int module_order_init(struct module_order *order, const struct worker *worker,
		      const struct launch *launch);
/* Adds the policy's part, and sends it as the message "run" of wasm_start.h. */
int module_order_send(struct module_order *order, struct worker *worker, struct channel *channel,
		      struct sbx_error *err);
void module_order_done(struct module_order *order);

#endif
