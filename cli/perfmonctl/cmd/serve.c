/* perfmonctl serve. Each scrape looks for dataplanes anew, so their restarts need no care. */
#include "api/run_dir.h"
#include "base/system.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/render/render.h"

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
/* One dataplane that hangs must not use up the scrape of the others. */
static const double DATAPLANE_TIMEOUT = 2;

static void scrape_dataplane(struct exposition *exposition, const char *socket)
{
	struct ctl ctl = { .socket = socket, .timeout = DATAPLANE_TIMEOUT };
	struct perfmon_table statistics = { 0 }, health = { 0 };
	struct perfmon_buffer labels = { 0 };
	struct perfmon_error err;
	char program[32] = "";

	if (!ctl_connect(&ctl, &err))
		perfmon_read_line(program, sizeof(program), "/proc/%d/comm",
				  perfmon_client_pid(ctl.client));
	add_label(&labels, "dataplane", program);
	add_label(&labels, "socket", socket);
	int rc =
		ctl.client ? ctl_ask(&ctl, &statistics, &err, "show perfmon statistics") : err.code;

	if (rc == -ENODATA)
		rc = ctl_ask(&ctl, &statistics, &err, "show perfmon status");
	if (!rc)
		rc = ctl_ask(&ctl, &health, &err, "show perfmon health");
	if (!rc)
		rc = exposition_add(exposition, &statistics, perfmon_buffer_text(&labels), &err);
	if (!rc)
		rc = exposition_add(exposition, &health, perfmon_buffer_text(&labels), &err);
	exposition_sample(exposition, FAMILY_UP, perfmon_buffer_text(&labels), perfmon_flag(!rc));
	perfmon_table_free(&statistics);
	perfmon_table_free(&health);
	perfmon_buffer_free(&labels);
	ctl_disconnect(&ctl);
}

static void on_scrape(struct evhttp_request *request, void *given_sockets)
{
	struct perfmon_buffer sockets = { 0 }, page = { 0 };
	struct exposition exposition = { 0 };

	perfmon_buffer_add_text(&sockets, perfmon_buffer_text(given_sockets));
	if (!sockets.length)
		perfmon_find_sockets(&sockets);
	for (char *rest = sockets.bytes; rest && *rest;)
		scrape_dataplane(&exposition, strsep(&rest, "\n"));
	exposition_finish(&exposition, &page);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	if (page.failed || evbuffer_add(evhttp_request_get_output_buffer(request),
					perfmon_buffer_text(&page), page.length))
		evhttp_send_error(request, HTTP_INTERNAL, "Out of memory");
	else
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
	perfmon_buffer_free(&sockets);
	perfmon_buffer_free(&page);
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

static int serve(const char *address, struct perfmon_buffer *sockets, struct perfmon_error *err)
{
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
	evhttp_set_cb(http, "/metrics", on_scrape, sockets);
	evhttp_set_gencb(http, on_other_path, NULL);
	if (!rc) {
		fprintf(stderr, "perfmonctl: serving http://%s/metrics\n", address);
		event_base_dispatch(base);
	}
	if (terminate)
		event_free(terminate);
	evhttp_free(http);
	event_base_free(base);
	return rc;
}

int serve_metrics(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_buffer sockets = { 0 };
	struct perfmon_error err;
	char of_pid[PATH_MAX];

	if (ctl->pid && ctl_find_socket(ctl->pid, of_pid, sizeof(of_pid), &err))
		return ctl_complain(&err);
	if (ctl->pid || ctl->socket)
		perfmon_buffer_join(&sockets, "\n", ctl->pid ? of_pid : ctl->socket);
	for (int i = 0; i < given->operand_count; i++)
		perfmon_buffer_join(&sockets, "\n", given->operands[i]);
	int rc = serve(given->listen ?: DEFAULT_ADDRESS, &sockets, &err);

	perfmon_buffer_free(&sockets);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
