// SPDX-License-Identifier: MIT
#include "proxy/tls/trust.h"

#include <openssl/err.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

DEFINE_CLEANUP(BIO *, BIO_free)

void trust_add(struct buffer *bundle, const struct buffer *pem)
{
	const char *at = pem->data ?: "";

	while ((at = strstr(at, BEGIN))) {
		const char *end = strchr(at + strlen(BEGIN), '-');

		if (end && !strncmp(end, END, strlen(END)))
			buffer_printf(bundle, "%.*s" END "\n", (int)(end - at), at);
		at += strlen(BEGIN);
	}
}

void trust_load(SSL_CTX *context, const struct buffer *bundle)
{
	auto_cleanup(BIO_free_ptr) BIO *text =
		BIO_new_mem_buf(bundle->data ?: "", (int)bundle->size);

	while (text && !BIO_eof(text)) {
		X509 *certificate = PEM_read_bio_X509(text, NULL, NULL, NULL);

		if (certificate)
			X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
		X509_free(certificate);
	}
	ERR_clear_error();
}
