/* SPDX-License-Identifier: MIT */
/* Finding what is used, and removing the rest. */
#ifndef SBX_IMAGE_COLLECT_H
#define SBX_IMAGE_COLLECT_H

#include "image/store.h"

/*
 * Lists {name, id, bytes, time_us, used_by} for each name, and for each image that has none. The
 * caller puts the list.
 */
int collect_list(const struct image_store *store, struct json_object **list, struct sbx_error *err);

/* These two need the store locked. */

/*
 * Removes the name of that ITEM of the list, if it has one, and the image unless that has another
 * name or is used. Adds "removed" to ITEM.
 */
int collect_image(const struct image_store *store, struct json_object *item, struct sbx_error *err);
/* Removes the layers and blobs of no image. */
int collect_parts(const struct image_store *store, struct sbx_error *err);

/* Removes the changes that ended sandboxes left in the IMAGES_SPILL of the store at that path. */
void collect_spilled(const char *store);

#endif
