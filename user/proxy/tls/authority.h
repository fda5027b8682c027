/* SPDX-License-Identifier: MIT */
/* The certificate authority of one sandbox. Its key never leaves this process. */
#ifndef SBX_PROXY_TLS_AUTHORITY_H
#define SBX_PROXY_TLS_AUTHORITY_H

#include <openssl/ssl.h>

#include "base/buffer.h"

struct authority {
	EVP_PKEY *key, *host_key;
	X509 *certificate;
	X509 *latest; /* the last one that was issued */
};

bool authority_init(struct authority *authority);
/* Adds its certificate, as PEM. */
void authority_write(const struct authority *authority, struct buffer *out);
/* Gives SSL a key, and a certificate for NAME. */
bool authority_certify(struct authority *authority, SSL *ssl, const char *name);

#endif
