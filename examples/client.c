/* Measure for a second through the binary API.  cc client.c $(pkg-config --cflags --libs
 * perfmon-client) */
#include <endian.h>
#include <perfmon/client.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_row(void *context, enum perfmon_message kind, const void *message)
{
	const struct perfmon_msg_stats_details *row = message;

	(void)context;
	if (kind != PERFMON_MSG_STATS_DETAILS || row->kind != PERFMON_API_ROW_NODE)
		return;
	for (int i = 0; i < be16toh(row->n_values); i++)
		if (row->values[i].valid && !strcmp(row->values[i].key, "clocks_per_packet"))
			printf("%s %s %.2f\n", row->thread, row->node, row->values[i].value);
}

int main(int argc, char **argv)
{
	struct perfmon_msg_start start = { .bundle = "clocks", .duration = 1, .wait = 1 };
	struct perfmon_msg_stats_dump dump = { 0 };
	struct perfmon_error err;
	struct perfmon_client *client = perfmon_client_open(argc > 1 ? argv[1] : NULL, 5, &err);
	int failed = !client ||
		     perfmon_client_call(client, PERFMON_MSG_START, &start, sizeof(start), NULL,
					 NULL, &err) ||
		     perfmon_client_call(client, PERFMON_MSG_STATS_DUMP, &dump, sizeof(dump),
					 print_row, NULL, &err);

	if (failed)
		fprintf(stderr, "%s\n", err.text);
	perfmon_client_close(client);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
