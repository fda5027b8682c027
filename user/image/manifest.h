/* SPDX-License-Identifier: MIT */
/* What an image says of itself, which is untrusted. */
#ifndef SBX_IMAGE_MANIFEST_H
#define SBX_IMAGE_MANIFEST_H

#include "image/store.h"

/*
 * Reads the image that was just fetched. RECORD, which the caller puts, gets its "env", and the
 * digests in hexadecimal of its "config" and its "layers".
 */
int manifest_read(const struct image_store *store, char id[IMAGE_ID_SIZE],
		  struct json_object **record, struct sbx_error *err);
/* Opens a blob, after checking it against its digest. One that does not match is removed. */
int manifest_open_blob(const struct image_store *store, const char *digest, struct sbx_error *err);

#endif
