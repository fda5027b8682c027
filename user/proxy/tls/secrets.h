/* SPDX-License-Identifier: MIT */
/* The secrets that the client has given: a list of {env, placeholder, value, hosts}. */
#ifndef SBX_PROXY_TLS_SECRETS_H
#define SBX_PROXY_TLS_SECRETS_H

#include "base/json.h"
#include "proxy/mask.h"
#include "proxy/parse/swap.h"

/* Checks them, and adds them to MASKS. */
int secrets_take(struct json_object *secrets, struct masks *masks, struct sbx_error *err);
/*
 * Fills SWAPS for a connection to SERVER. GRANTS, a list of {env, [route]}, comes from the rules as
 * they are now. It can narrow what the client gave, and never widen it.
 */
bool secrets_choose(struct json_object *secrets, struct json_object *grants,
		    const struct endpoint *server, struct swaps *swaps);

#endif
