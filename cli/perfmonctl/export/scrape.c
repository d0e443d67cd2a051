/* Each dataplane is asked by a thread of its own, so that those which hang cost no other its turn.
 */
#include "base/text.h"
#include "cli/perfmonctl/client/ctl.h"
#include "cli/perfmonctl/export/export.h"

#include <math.h>
#include <stdlib.h>

/* A thread gives up on a silent dataplane a little before the deadline, and so is in time for it.
 */
static const double PATIENCE = 0.9;

struct scrape {
	pthread_t thread;
	char socket[PATH_MAX];
	double seconds;
	struct perfmon_buffer labels;
	struct exposition exposition;
	bool is_late; /* its answer is for a page that has gone out */
	int rc;
};

static int add_table(struct scrape *scrape, struct ctl *ctl, const char *what)
{
	struct perfmon_table table;
	struct perfmon_error err;
	int rc = ctl_ask(ctl, &table, &err, "show perfmon %s", what);

	if (!rc)
		rc = exposition_add(&scrape->exposition, &table,
				    perfmon_buffer_text(&scrape->labels), &err);
	perfmon_table_free(&table);
	return rc;
}

static void *ask(void *argument)
{
	struct scrape *scrape = argument;
	struct ctl ctl = { .socket = scrape->socket, .timeout = scrape->seconds };
	int rc = add_table(scrape, &ctl, "statistics");

	if (rc == -ENODATA)
		rc = add_table(scrape, &ctl, "status");
	if (!rc)
		rc = add_table(scrape, &ctl, "health");
	if (!rc)
		rc = add_table(scrape, &ctl, "counters");
	/* The monitor is off, or the plugin is of a release that had none. */
	if (rc == -ENODATA || rc == -EINVAL) {
		exposition_sample(&scrape->exposition, FAMILY_MONITORING,
				  perfmon_buffer_text(&scrape->labels), perfmon_flag(false));
		rc = 0;
	}
	scrape->rc = rc;
	ctl_disconnect(&ctl);
	return NULL;
}

static void add_labels(struct perfmon_buffer *labels, const struct dataplane *dataplane)
{
	add_label(labels, "dataplane", dataplane->name);
	add_label(labels, "socket", dataplane->socket);
}

static void free_scrape(struct dataplane *dataplane)
{
	for (size_t i = 0; i < FAMILIES; i++)
		perfmon_buffer_free(&dataplane->scrape->exposition.samples[i]);
	perfmon_buffer_free(&dataplane->scrape->labels);
	free(dataplane->scrape);
	dataplane->scrape = NULL;
}

bool scrape_discard(struct dataplane *dataplane)
{
	if (dataplane->scrape && !pthread_tryjoin_np(dataplane->scrape->thread, NULL))
		free_scrape(dataplane);
	return !dataplane->scrape;
}

static void start(struct dataplane *dataplane, double seconds)
{
	if (!scrape_discard(dataplane) || dataplane->exited_at > 0 || dataplane->detached_at > 0)
		return;
	struct scrape *scrape = dataplane->scrape = calloc(1, sizeof(*scrape));

	if (!scrape)
		return;
	perfmon_copy_text(scrape->socket, sizeof(scrape->socket), dataplane->socket);
	scrape->seconds = seconds;
	add_labels(&scrape->labels, dataplane);
	if (pthread_create(&scrape->thread, NULL, ask, scrape))
		free_scrape(dataplane);
}

/* Returns whether the dataplane has answered. */
static bool finish(struct dataplane *dataplane, const struct timespec *deadline,
		   struct exposition *exposition)
{
	struct scrape *scrape = dataplane->scrape;

	if (!scrape || scrape->is_late)
		return false;
	if (pthread_timedjoin_np(scrape->thread, NULL, deadline)) {
		scrape->is_late = true;
		return false;
	}
	bool is_up = !scrape->rc;

	if (is_up)
		exposition_join(exposition, &scrape->exposition);
	free_scrape(dataplane);
	return is_up;
}

void fleet_scrape(struct fleet *fleet, double seconds, struct exposition *exposition)
{
	struct dataplane *end = fleet->dataplanes + fleet->count;
	struct timespec now;

	for (struct dataplane *dataplane = fleet->dataplanes; dataplane < end; dataplane++)
		start(dataplane, PATIENCE * seconds);
	clock_gettime(CLOCK_REALTIME, &now);
	double whole, fraction = modf((double)now.tv_nsec / 1e9 + seconds, &whole);
	struct timespec deadline = { now.tv_sec + (time_t)whole, (long)(fraction * 1e9) };

	for (struct dataplane *dataplane = fleet->dataplanes; dataplane < end; dataplane++) {
		if (dataplane->detached_at > 0)
			continue;
		bool is_up = finish(dataplane, &deadline, exposition);
		struct perfmon_buffer labels = { 0 };

		add_labels(&labels, dataplane);
		exposition_sample(exposition, FAMILY_UP, perfmon_buffer_text(&labels),
				  perfmon_flag(is_up));
		exposition_sample(exposition, FAMILY_EXITED, perfmon_buffer_text(&labels),
				  perfmon_flag(dataplane->exited_at > 0));
		if (dataplane->restarted_at)
			exposition_sample(exposition, FAMILY_RESTARTED,
					  perfmon_buffer_text(&labels),
					  perfmon_integer((uint64_t)dataplane->restarted_at));
		perfmon_buffer_free(&labels);
	}
}
