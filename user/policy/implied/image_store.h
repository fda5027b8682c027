/* SPDX-License-Identifier: MIT */
/* Where images lie in the user's store, and how a policy finds its own. user/image writes there. */
#ifndef SBX_POLICY_IMPLIED_IMAGE_STORE_H
#define SBX_POLICY_IMPLIED_IMAGE_STORE_H

#include "policy/root.h"

#define STORAGE_IMAGES "images.v1"
#define IMAGE_STORE_VERSION 1
/* The folders in that. Their entries are named by a SHA-256 in hexadecimal, but for the last's. */
#define IMAGES_NAMES "names"	    /* of the name: a record with the image's ID */
#define IMAGES_IMAGES "images"	    /* of the manifest, which is the ID: a record and the tree */
#define IMAGES_LAYERS "layers"	    /* of the blob: its files, to which images have hard links */
#define IMAGES_BLOBS "blobs/sha256" /* as they were fetched, so that none is fetched twice */
#define IMAGES_SPILL "spill"	    /* for STEP_SPILL */
/* In an image's folder. */
#define IMAGE_RECORD "record.json"
#define IMAGE_TREE "root" /* the spec's IMAGE_FILES */

#define IMAGE_RECORD_MAX (1U << 20)
#define IMAGE_STAMP_SIZE 96

bool image_is_id(const char *text);
/* The name of NAME's record. Returns KEY. */
const char *image_name_key(const char *name, char key[IMAGE_ID_SIZE]);
/* Differs once NAME's folder or archive has changed. Empty if there is none. */
void image_source_stamp(const char *name, char stamp[IMAGE_STAMP_SIZE]);
/* A record of this version, which the caller puts, or NULL. */
struct json_object *image_record_parse(const struct buffer *text);

/* Fills a zeroed ROOT for the image with that ID, or if that is NULL for the one with that NAME. */
int image_store_find(struct view *view, const char *name, const char *id, struct policy_root *root,
		     struct sbx_error *err);

#endif
