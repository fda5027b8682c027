// SPDX-License-Identifier: MIT
#include "enforcer/enforcer.h"

#include <string.h>

#include "enforcer/bpf/pins.h"

void enforcer_sweep(void)
{
	pins_sweep();
}

int enforcer_open(const char *name, const struct enforcer_home *home, struct enforcer **out,
		  struct sbx_error *passed_over, struct sbx_error *err)
{
	int ret = host_check_enforcer_name(name, err);

	*passed_over = (struct sbx_error){ 0 };
	if (ret)
		return ret;
	if (!strcmp(name, enforcer_bpf.name))
		return enforcer_bpf.open(home, out, err);
	if (!strcmp(name, "auto") && !enforcer_bpf.open(home, out, passed_over))
		return 0;
	ret = enforcer_landlock.open(home, out, err);
	if (ret && passed_over->code)
		error_prefix(err, "no enforcer works here: bpf: %s; landlock",
			     passed_over->message);
	return ret;
}
