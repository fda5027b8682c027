/* SPDX-License-Identifier: MIT */
/*
 * Changing the store of images, which one process does at a time. What is being made or removed
 * lies in a scratch folder, and gets or loses its name in one step.
 */
#ifndef SBX_IMAGE_STORE_H
#define SBX_IMAGE_STORE_H

#include "policy/implied/image_store.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define IMAGES_SCRATCH "scratch"

struct image_store {
	char *path;
	int fd;
	int scratch_fd; /* open while it is locked */
};
#define IMAGE_STORE_CLOSED   \
	{                    \
		NULL, -1, -1 \
	}
void image_store_close(struct image_store *store);
#define auto_image_store auto_cleanup(image_store_close)

/* Without MAKE, an absent store is -ENOENT. */
int image_store_open(struct image_store *store, bool make, struct sbx_error *err);
/* Also removes what a killed process left. */
int image_store_lock(struct image_store *store, struct sbx_error *err);
/* Opens FOLDER/NAME with those flags. Returns -errno on failure. */
int image_store_open_in(const struct image_store *store, const char *folder, const char *name,
			int flags);
/* The record of a name by its KEY, and of an image. The caller puts it. NULL if there is none. */
struct json_object *image_store_read_name(const struct image_store *store, const char *key);
struct json_object *image_store_read_image(const struct image_store *store, const char *id);
/* Removes FOLDER/NAME, which may be absent. */
int image_store_discard(const struct image_store *store, const char *folder, const char *name,
			struct sbx_error *err);
/* Fails if the disk could not keep its reserve after so many more bytes. */
int image_store_check_room(const struct image_store *store, uint64_t bytes, struct sbx_error *err);

#endif
