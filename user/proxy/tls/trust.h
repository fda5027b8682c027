/* SPDX-License-Identifier: MIT */
/* The authorities that real servers are verified against. */
#ifndef SBX_PROXY_TLS_TRUST_H
#define SBX_PROXY_TLS_TRUST_H

#include <openssl/ssl.h>

#include "base/buffer.h"

/* Adds the certificates in PEM to BUNDLE, and leaves out all else, such as keys. */
void trust_add(struct buffer *bundle, const struct buffer *pem);
/* Has CONTEXT verify servers against BUNDLE. */
void trust_load(SSL_CTX *context, const struct buffer *bundle);

#endif
