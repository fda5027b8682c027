/* SPDX-License-Identifier: MIT */
/* The copy-on-write view that a spec's STEP_OVERLAY asks for. Both return a detached mount. */
#ifndef SBX_POOL_PROCESS_OVERLAY_H
#define SBX_POOL_PROCESS_OVERLAY_H

#include "pool/identity.h"
#include "protocol/spec.h"

/* For a caller that has all capabilities in a user namespace, which maps only its own IDs. */
int overlay_make(const struct spec *spec, struct sbx_error *err);
/* For root, whose supplementary groups become IDENTITY's. */
int overlay_make_for(const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err);

#endif
