/* SPDX-License-Identifier: MIT */
/* Fetching, which skopeo does with the user's settings and logins. */
#ifndef SBX_IMAGE_FETCH_H
#define SBX_IMAGE_FETCH_H

#include "image/progress.h"
#include "image/store.h"

/* In the scratch folder: what names the manifest. */
#define FETCHED_FOLDER "fetched"
#define FETCHED_INDEX FETCHED_FOLDER "/index.json"

/* Returns skopeo's path, which is static or the environment's. NULL sets ERR. */
const char *fetch_find_program(struct sbx_error *err);
/* Adds the blobs of the image with that complete NAME to the store, which is locked. */
int fetch_image(const struct image_store *store, const char *name, const struct progress *progress,
		struct sbx_error *err);

#endif
