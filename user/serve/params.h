/* SPDX-License-Identifier: MIT */
/*
 * A request's parameters. A shape lists them as NAME:TYPE, with a "!" after those that are
 * required. The types are s (a string without a NUL), t (any string), n (a whole number from 0), i
 * (one that fits an int), b (a boolean), d (a request's id), l (a list of s) and o (an object of
 * s). A null counts as left out.
 */
#ifndef SBX_SERVE_PARAMS_H
#define SBX_SERVE_PARAMS_H

#include "serve/call.h"

#define SHAPE_HANDLE "handle:n! "
#define SHAPE_INPUT "data:s more:b "

/* Unknown parameters are refused, so that no misspelt restriction goes unnoticed. */
int params_check(const char *method, const char *shape, struct json_object *params,
		 struct sbx_error *err);
bool params_have(const char *shape, const char *name);

bool param_is_given(const struct call *call, const char *name);
/* These give NULL, 0 or false for one that is left out. */
const char *param_text(const struct call *call, const char *name);
uint64_t param_number(const struct call *call, const char *name);
/* Returns BIT if it is true. */
uint64_t param_bit(const struct call *call, const char *name, uint64_t bit);
/*
 * Sets a null-terminated LIST, which the caller frees: a list's items, or an object's as KEY
 * SEPARATOR VALUE.
 */
int param_list(struct call *call, const char *name, const char ***list);
int param_pairs(struct call *call, const char *name, const char *separator, const char ***list);

#endif
