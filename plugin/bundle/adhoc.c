/* "perfmon start events A,B": the events become a bundle file, and take the usual road. */
#include "base/text.h"
#include "bundle/bundle.h"

#include <ctype.h>
#include <string.h>

/* Room is left for the "_per_packet" that the key's metric gets. */
enum {
	KEY_LENGTH = PERFMON_MAX_KEY - sizeof("_per_packet") + 1
};

/* Commas between the slashes of "pmu/a=1,b=2/" belong to the event. */
static size_t event_length(const char *events)
{
	bool in_terms = false;
	size_t length = 0;

	for (; events[length] && (in_terms || events[length] != ','); length++)
		in_terms ^= events[length] == '/';
	return length;
}

static void make_key(char key[KEY_LENGTH + 1], const char *event)
{
	const char *table_end = strstr(event, "::");
	size_t length = 0;

	event = table_end ? table_end + 2 : event;
	/* Names of one family differ at the end. */
	if (strlen(event) >= KEY_LENGTH)
		event += strlen(event) - KEY_LENGTH + 1;
	if (!isalpha((unsigned char)*event))
		key[length++] = '_';
	for (; *event; event++)
		key[length++] = isalnum((unsigned char)*event) && isascii(*event) ? *event : '_';
	key[length] = '\0';
}

struct perfmon_bundle *perfmon_bundle_of_events(const char *events, struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = NULL;
	struct perfmon_buffer text = { 0 };

	if (!perfmon_is_plain_ascii(events)) {
		perfmon_fail(err, -EINVAL,
			     "event names are plain ASCII; `show perfmon events` lists them");
		return NULL;
	}
	perfmon_buffer_printf(&text, "[bundle]\nname = events\nsummary = events %s\n[events]\n",
			      events);
	for (const char *rest = events; *rest; rest += *rest == ',') {
		size_t length = event_length(rest);
		char copy[256], key[KEY_LENGTH + 1];

		perfmon_copy_text(copy, PERFMON_MIN(sizeof(copy), length + 1), rest);
		const char *event = perfmon_trim(copy);

		make_key(key, event);
		if (*event)
			perfmon_buffer_printf(&text, "%s = %s\n", key, event);
		rest += length;
	}
	if (text.failed)
		perfmon_fail_memory(err);
	else
		bundle = perfmon_bundle_parse("events", text.bytes, text.length, err);
	if (bundle)
		bundle->strict = true;
	perfmon_buffer_free(&text);
	return bundle;
}
