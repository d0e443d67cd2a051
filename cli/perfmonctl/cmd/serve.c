/* perfmonctl serve: the HTTP server. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/export/export.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	HTTP_TIMEOUT = 30,
	MOST_HEADER_BYTES = 8192
};

static const char DEFAULT_ADDRESS[] = "127.0.0.1:9482";
/* A scrape waits this long for the dataplanes, or this share of the time that Prometheus allows. */
static const double SCRAPE_SECONDS = 3, SHARE_OF_TIMEOUT = 0.7;

/* Requests that wait for a slow page get that page, or each would wait for all before it. */
static const double SLOW_PAGE_SECONDS = 1, REUSE_SECONDS = 0.5;

struct server {
	struct fleet *fleet;
	char *page;
	size_t length;
	double page_expires;
};

static bool make_page(struct server *server, double seconds)
{
	struct exposition exposition = { 0 };
	double start = perfmon_seconds();

	free(server->page);
	server->page = NULL;
	FILE *out = open_memstream(&server->page, &server->length);

	if (!out)
		return false;
	fleet_refresh(server->fleet);
	fleet_scrape(server->fleet, seconds, &exposition);
	bool failed = !exposition_write(&exposition, out) || ferror(out);

	failed |= fclose(out) != 0;
	double end = perfmon_seconds();

	server->page_expires = !failed && end - start > SLOW_PAGE_SECONDS ? end + REUSE_SECONDS : 0;
	return !failed;
}

static void on_scrape(struct evhttp_request *request, void *context)
{
	struct server *server = context;
	const char *header = evhttp_find_header(evhttp_request_get_input_headers(request),
						"X-Prometheus-Scrape-Timeout-Seconds");
	double allowed = SHARE_OF_TIMEOUT * perfmon_parse_real(header ?: "", NULL);
	bool has_page =
		perfmon_seconds() < server->page_expires ||
		make_page(server,
			  allowed > 0.01 && allowed < SCRAPE_SECONDS ? allowed : SCRAPE_SECONDS);

	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	if (has_page &&
	    !evbuffer_add(evhttp_request_get_output_buffer(request), server->page, server->length))
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
	else
		evhttp_send_error(request, HTTP_INTERNAL, "Out of memory");
}

static void on_other_path(struct evhttp_request *request, void *unused)
{
	(void)unused;
	evhttp_send_error(request, HTTP_NOTFOUND, "The metrics are at /metrics");
}

static void on_signal(evutil_socket_t number, short what, void *base)
{
	(void)number, (void)what;
	event_base_loopbreak(base);
}

static int listen_on(struct event_base *base, struct evhttp *http, const char *address,
		     struct perfmon_error *err)
{
	struct sockaddr_storage parsed;
	int size = sizeof(parsed);

	if (evutil_parse_sockaddr_port(address, (struct sockaddr *)&parsed, &size) ||
	    !((struct sockaddr_in *)&parsed)->sin_port)
		return perfmon_fail(
			err, -EINVAL,
			"'%s' is not an address and a port; write it as %s or [::1]:9482", address,
			DEFAULT_ADDRESS);
	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
		-1, (struct sockaddr *)&parsed, size);

	if (!listener || !evhttp_bind_listener(http, listener))
		return perfmon_fail(err, -errno,
				    "cannot listen on %s: %m; choose another with --listen",
				    address);
	return 0;
}

static int serve(const char *address, struct fleet *fleet, bool attaches, struct perfmon_error *err)
{
	struct server server = { fleet };
	struct event_base *base = event_base_new();
	struct evhttp *http = base ? evhttp_new(base) : NULL;

	if (!http)
		return perfmon_fail_memory(err);
	struct event *terminate = evsignal_new(base, SIGTERM, on_signal, base);
	int rc = !terminate || event_add(terminate, NULL) ? perfmon_fail_memory(err)
							  : listen_on(base, http, address, err);

	signal(SIGPIPE, SIG_IGN);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_timeout(http, HTTP_TIMEOUT);
	evhttp_set_max_headers_size(http, MOST_HEADER_BYTES);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_cb(http, "/metrics", on_scrape, &server);
	evhttp_set_gencb(http, on_other_path, NULL);
	if (!rc && attaches)
		rc = start_attaching(fleet->only, err);
	if (!rc) {
		fprintf(stderr, "perfmonctl: serving http://%s/metrics\n", address);
		event_base_dispatch(base);
	}
	if (terminate)
		event_free(terminate);
	evhttp_free(http);
	event_base_free(base);
	free(server.page);
	return rc;
}

static int name_dataplanes(struct fleet *fleet, const struct ctl *ctl,
			   const struct arguments *given, struct perfmon_error *err)
{
	const char *folder = perfmon_getenv("PERFMON_RUN_DIR");
	char socket[PATH_MAX];
	bool added = true;

	if (ctl->pid && ctl_find_socket(ctl->pid, socket, sizeof(socket), err))
		return err->code;
	if (ctl->pid || ctl->socket)
		added = fleet_add_socket(fleet, ctl->pid ? socket : ctl->socket);
	for (int i = 0; i < given->operand_count && added; i++)
		added = fleet_add_socket(fleet, given->operands[i]);
	if (!fleet->count && folder) {
		snprintf(socket, sizeof(socket), "%s/api.sock", folder);
		added = fleet_add_socket(fleet, socket);
	}
	if (!added)
		return perfmon_fail(err, -E2BIG,
				    "more than the limit of %zu sockets; start a second exporter",
				    fleet->count);
	fleet->searches = !fleet->count;
	if (!fleet->searches && (given->attach || given->only))
		return perfmon_fail(err, -EINVAL,
				    "--attach and --only search the whole machine; leave out "
				    "--pid, the sockets and PERFMON_RUN_DIR");
	return 0;
}

int serve_metrics(struct ctl *ctl, const struct arguments *given)
{
	struct fleet fleet = { .only = given->only };
	struct perfmon_error err;
	int rc = name_dataplanes(&fleet, ctl, given, &err);

	if (!rc)
		rc = serve(given->listen ?: DEFAULT_ADDRESS, &fleet, given->attach, &err);
	fleet_free(&fleet);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
