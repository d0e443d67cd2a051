/* "perfmon start events A,{B,C}:k": the events become a bundle file, and take the usual road. */
#include "base/text.h"
#include "bundle/bundle.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Room is left for the "_per_packet" that the key's metric gets. */
enum {
	KEY_LENGTH = PERFMON_MAX_KEY - sizeof("_per_packet") + 1,
	EVENT_SIZE = 256
};

struct event_list {
	size_t count, brace_count;
	char events[PERFMON_MAX_BUNDLE_EVENTS][EVENT_SIZE];
	uint32_t braces[PERFMON_MAX_BUNDLE_EVENTS];
};

/* Up to the next comma that is neither in braces nor between the slashes of "pmu/a=1,b=2/". */
static size_t item_length(const char *list)
{
	bool in_terms = false, in_braces = false;
	size_t length = 0;

	for (; list[length] && (in_terms || in_braces || list[length] != ','); length++) {
		in_terms ^= list[length] == '/';
		in_braces = list[length] == '{' || (in_braces && list[length] != '}');
	}
	return length;
}

/* Cuts the next item off a list, like strsep(). */
static char *next_item(char **rest)
{
	char *item = *rest, *end = item + item_length(item);

	*rest = *end ? end + 1 : NULL;
	*end = '\0';
	return perfmon_trim(item);
}

/* An event that is given twice, as in two pairs of braces, is counted once. Returns its index. */
static int add_event(struct event_list *list, const char *name, const char *modifiers,
		     struct perfmon_error *err)
{
	bool after_slash = strchr(name, '/');
	char event[EVENT_SIZE];
	size_t index = 0;

	snprintf(event, sizeof(event), "%s%s", name,
		 modifiers + (after_slash && *modifiers == ':'));
	while (index < list->count && strcasecmp(list->events[index], event) != 0)
		index++;
	if (index == PERFMON_MAX_BUNDLE_EVENTS)
		return perfmon_fail(err, -E2BIG, "more than %d events; give fewer",
				    PERFMON_MAX_BUNDLE_EVENTS);
	if (index == list->count)
		memcpy(list->events[list->count++], event, sizeof(event));
	return (int)index;
}

static int add_item(struct event_list *list, char *item, struct perfmon_error *err)
{
	char *open = strchr(item, '{'), *close = strchr(item, '}');
	uint32_t together = 0;

	if (!open && !close)
		return *item ? add_event(list, item, "", err) : 0;
	if (open != item || !close || strpbrk(close + 1, "{}") || strchr(open + 1, '{') ||
	    (close[1] && close[1] != ':'))
		return perfmon_fail(err, -EINVAL,
				    "cannot read '%.60s'; write a group as {A,B} or {A,B}:u", item);
	*close = '\0';
	for (char *rest = open + 1; rest;) {
		const char *name = next_item(&rest);
		int index = *name ? add_event(list, name, close + 1, err) : 0;

		if (index < 0)
			return index;
		together |= *name ? 1U << index : 0;
	}
	if (list->brace_count < PERFMON_COUNT_OF(list->braces))
		list->braces[list->brace_count++] = together;
	return 0;
}

static void make_key(char key[KEY_LENGTH + 1], const char *event)
{
	const char *table_end = strstr(event, "::"),
		   *label = strchr(event, '/') ? strstr(event, "name=") : NULL;
	size_t length = 0;

	event = label ? label + strlen("name=") : table_end ? table_end + 2 : event;
	const char *end = event + (label ? strcspn(event, ",/") : strlen(event));

	/* Lists of terms differ at the start, and the names of one family at the end. */
	if (end - event >= KEY_LENGTH && memchr(event, '=', (size_t)(end - event)) &&
	    strchr(event, '/'))
		end = event + KEY_LENGTH - 1;
	else if (end - event >= KEY_LENGTH)
		event = end - KEY_LENGTH + 1;
	if (!isalpha((unsigned char)*event))
		key[length++] = '_';
	for (; event < end; event++)
		key[length++] = isalnum((unsigned char)*event) && isascii(*event) ? *event : '_';
	key[length] = '\0';
}

static int read_list(struct event_list *list, const char *events, struct perfmon_error *err)
{
	struct perfmon_buffer copy = { 0 };
	int rc = 0;

	if (!perfmon_is_plain_ascii(events))
		return perfmon_fail(
			err, -EINVAL,
			"event names are plain ASCII; `show perfmon events` lists them");
	perfmon_buffer_add_text(&copy, events);
	if (copy.failed)
		rc = perfmon_fail_memory(err);
	for (char *rest = copy.bytes; rest && rc >= 0;)
		rc = add_item(list, next_item(&rest), err);
	perfmon_buffer_free(&copy);
	return PERFMON_MIN(rc, 0);
}

struct perfmon_bundle *perfmon_bundle_of_events(const char *events, struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = NULL;
	struct perfmon_buffer text = { 0 };
	struct event_list list = { 0 };

	if (read_list(&list, events, err))
		return NULL;
	perfmon_buffer_printf(&text, "[bundle]\nname = events\nsummary = events %s\n[events]\n",
			      events);
	for (size_t i = 0; i < list.count; i++) {
		char key[KEY_LENGTH + 1];

		make_key(key, list.events[i]);
		perfmon_buffer_printf(&text, "%s = %s\n", key, list.events[i]);
	}
	if (text.failed)
		perfmon_fail_memory(err);
	else
		bundle = perfmon_bundle_parse("events", text.bytes, text.length, err);
	if (bundle) {
		bundle->strict = true;
		bundle->brace_count = list.brace_count;
		memcpy(bundle->braces, list.braces, sizeof(list.braces));
	}
	perfmon_buffer_free(&text);
	return bundle;
}
