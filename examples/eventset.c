/* Count events around a piece of code.  cc eventset.c $(pkg-config --cflags --libs perfmon) */
#include <inttypes.h>
#include <perfmon/eventset.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	PAGES = 1000,
	PAGE_BYTES = 4096,
	EVENTS = 3
};

int main(void)
{
	static const char *const wanted[EVENTS] = { "ticks", "page-faults", "instructions" };
	static volatile char memory[PAGES][PAGE_BYTES];
	struct perfmon_eventset *set = perfmon_eventset_create();
	struct perfmon_error err;
	uint64_t counts[EVENTS];

	for (int i = 0; i < EVENTS; i++)
		if (perfmon_event_query(wanted[i], &err) ||
		    perfmon_eventset_add(set, wanted[i], &err))
			printf("%s: not counted: %s\n", wanted[i], err.text);
	if (perfmon_eventset_start(set, &err)) {
		fprintf(stderr, "%s\n", err.text);
		return EXIT_FAILURE;
	}
	for (int page = 0; page < PAGES; page++)
		memory[page][0]++;
	int read = perfmon_eventset_read(set, counts, EVENTS);

	for (int i = 0; i < read; i++)
		printf("%s: %" PRIu64 "\n", perfmon_eventset_event(set, (size_t)i), counts[i]);
	perfmon_eventset_destroy(set);
	return read < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
