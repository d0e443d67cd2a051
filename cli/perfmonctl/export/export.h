/* The exporter's view of a machine. It remembers each dataplane, so that one that dies is missed.
 */
#pragma once

#include "cli/perfmonctl/process/process.h"
#include "cli/perfmonctl/render/render.h"

#include <limits.h>

struct dataplane {
	char socket[PATH_MAX], name[64];
	bool is_named_by_user; /* it is then never forgotten */
	struct process_id process;
	uint32_t command_line; /* a hash, by which its restart is known */
	double exited_at;      /* as perfmon_seconds() counts, or 0 */
	double detached_at;    /* likewise: since when it has lived without our threads */
	time_t restarted_at;
	struct scrape *scrape; /* while its thread has not been joined */
};

struct fleet {
	struct dataplane *dataplanes;
	size_t count;
	bool searches;	  /* for more dataplanes than the user has named */
	const char *only; /* patterns of the programs' names, or NULL */
};

/* fleet.c */
bool fleet_add_socket(struct fleet *fleet, const char *socket);

/* Finds the dataplanes that have started, ended or detached since the last time. */
void fleet_refresh(struct fleet *fleet);
void fleet_free(struct fleet *fleet);

/* scrape.c: asks all at once, and waits no longer than `seconds` for any. */
void fleet_scrape(struct fleet *fleet, double seconds, struct exposition *exposition);

/* False while a thread is still waiting for that dataplane. */
bool scrape_discard(struct dataplane *dataplane);
