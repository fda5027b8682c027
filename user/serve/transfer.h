/* SPDX-License-Identifier: MIT */
/* A file's content, of any size, between the client and a sandbox. */
#ifndef SBX_SERVE_TRANSFER_H
#define SBX_SERVE_TRANSFER_H

#include "serve/params.h"

int transfer_read(struct call *call);
/* Unless the input comes to its end, the file keeps its old content. */
int transfer_write(struct call *call);

#endif
