/* SPDX-License-Identifier: MIT */
#ifndef SBX_BASE_JSON_H
#define SBX_BASE_JSON_H

#include <json-c/json.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(struct json_object *, json_object_put)
#define auto_json auto_cleanup(json_object_put_ptr)

#endif
