/* SPDX-License-Identifier: MIT */
/* The limits on an image. docs/images.md lists them. */
#ifndef SBX_IMAGE_LIMITS_H
#define SBX_IMAGE_LIMITS_H

#define IMAGE_FETCHED_MAX (16ULL << 30)
#define IMAGE_UNPACKED_MAX (32ULL << 30) /* in all layers together */
#define IMAGE_ENTRIES_MAX 2000000	 /* likewise, with the folders that are only implied */
#define IMAGE_DEPTH_MAX 200
#define IMAGE_LAYERS_MAX 256
#define IMAGE_JSON_MAX (4U << 20) /* for the manifest, and for the configuration */
#define IMAGE_ENV_MAX (64U << 10)
/* A pull leaves this much free, or a twentieth of a smaller disk. */
#define IMAGE_DISK_RESERVE (1ULL << 30)
#define IMAGE_STALL_MS 300000

/* For sbx-unpack, on one layer. */
#define UNPACK_MEMORY_MAX (1ULL << 30)
#define UNPACK_CPU_S 1800

#endif
