// SPDX-License-Identifier: MIT
#include "pool/reserve.h"

#include <poll.h>

#include "pool/site.h"

void reserve_refill(struct site *site)
{
	if (site->keeps_reserve && !site->reserve.pid)
		spawn_blank(site, 0, &site->reserve, NULL);
}

void reserve_renew(struct site *site)
{
	spawn_discard(site, &site->reserve);
	reserve_refill(site);
}

/* A blank says nothing before its order, unless it has failed or was killed. */
static bool has_failed(const struct blank *blank)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ blank->control_fd, POLLIN }, 1, 0));
}

int reserve_take(struct site *site, const struct spec *spec, struct blank *out,
		 struct sbx_error *err)
{
	unsigned int kind = (spec->header->flags & SPEC_HOST_NET ? BLANK_HOST_NETWORK : 0) |
			    (spec->header->limits.cpu_millis ? BLANK_CPU_LIMIT : 0);

	if (site->reserve.pid && has_failed(&site->reserve))
		spawn_discard(site, &site->reserve);
	if (kind || !site->reserve.pid)
		return spawn_blank(site, kind, out, err);
	*out = site->reserve;
	site->reserve.pid = 0;
	return 0;
}
