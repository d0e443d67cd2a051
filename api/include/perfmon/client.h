/* A small client of perfmon's binary API. One thread at a time may use a client. */
#ifndef PERFMON_CLIENT_H
#define PERFMON_CLIENT_H

#include <perfmon/error.h>
#include <perfmon/messages.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct perfmon_client;

/** @p message is whole, and valid only during the call. Its integers are big-endian. */
typedef void perfmon_message_fn(void *context, enum perfmon_message kind, const void *message);

/**
 * Connects to @p socket_path: a dataplane's api.sock, or VPP's. With NULL, to the one in
 * $PERFMON_RUN_DIR, or else to the only dataplane that is running.
 *
 * @return The client, or NULL with @p err filled in.
 */
struct perfmon_client *perfmon_client_open(const char *socket_path, double timeout_seconds,
					   struct perfmon_error *err);

void perfmon_client_close(struct perfmon_client *client);

/**
 * Sends a request of @p size bytes and waits for all of its answer. The id, client_index and
 * context are filled in for you. @p on_message, which may be NULL, gets the details, the reply, and
 * any event that arrives meanwhile.
 *
 * @return 0; the reply's retval, with its text in @p err; or -ETIMEDOUT if the dataplane was silent
 *         for the client's timeout. After any failure but a reply's, close the client.
 */
int perfmon_client_call(struct perfmon_client *client, enum perfmon_message kind,
			const void *request, size_t size, perfmon_message_fn *on_message,
			void *context, struct perfmon_error *err);

/** Waits for one message, such as an event, and passes it on. Fails as perfmon_client_call(). */
int perfmon_client_receive(struct perfmon_client *client, perfmon_message_fn *on_message,
			   void *context, struct perfmon_error *err);

/** The process at the other end. */
int perfmon_client_pid(const struct perfmon_client *client);

#ifdef __cplusplus
}
#endif

#endif
