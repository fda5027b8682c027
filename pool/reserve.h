/* SPDX-License-Identifier: MIT */
/* One blank that is made ahead of time, which spares a cold start a third of its work. */
#ifndef SBX_POOL_RESERVE_H
#define SBX_POOL_RESERVE_H

#include "pool/spawn.h"

/* Makes one, if the site keeps one and has none. After a failure, each start makes its own. */
void reserve_refill(struct site *site);
/* Replaces it, since it has a copy of the host's mounts. */
void reserve_renew(struct site *site);
/* Gives a blank that suits SPEC: the reserve, or else a new one. */
int reserve_take(struct site *site, const struct spec *spec, struct blank *out,
		 struct sbx_error *err);

#endif
