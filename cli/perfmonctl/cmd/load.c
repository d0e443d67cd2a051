/* perfmonctl load. The file is read here: the plugin opens nothing that a client names. */
#include "base/capacity.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/perfmonctl/cmd/cmd.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

static void take_name(void *name, enum perfmon_message kind, const void *message)
{
	if (kind == PERFMON_MSG_LOAD_BUNDLE_REPLY)
		perfmon_copy_text(name, PERFMON_MAX_BUNDLE_NAME + 1,
				  ((const struct perfmon_msg_load_bundle_reply *)message)->name);
}

static int send_file(struct ctl *ctl, const char *path, char *name, struct perfmon_error *err)
{
	struct perfmon_buffer text = { 0 }, request = { 0 };
	struct perfmon_msg_load_bundle heading = { 0 };
	int rc = perfmon_read_file(strcmp(path, "-") ? path : "/dev/stdin",
				   PERFMON_MAX_BUNDLE_BYTES, &text, err);

	if (!rc)
		rc = ctl_connect(ctl, err);

	perfmon_copy_text(heading.file, sizeof(heading.file),
			  strlen(path) < sizeof(heading.file) ? path : basename(path));
	heading.text_length = htobe32((uint32_t)text.length);
	perfmon_buffer_add(&request, &heading, sizeof(heading));
	perfmon_buffer_add(&request, text.bytes, text.length);
	if (!rc && request.failed)
		rc = perfmon_fail_memory(err);
	if (!rc)
		rc = perfmon_client_call(ctl->client, PERFMON_MSG_LOAD_BUNDLE, request.bytes,
					 request.length, take_name, name, err);
	perfmon_buffer_free(&text);
	perfmon_buffer_free(&request);
	return rc;
}

int load_bundles(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_table loaded = { 0 }, about;
	int status = EXIT_SUCCESS;

	perfmon_table_add_field(&loaded, "name", NULL);
	perfmon_table_add_field(&loaded, "reason", NULL);
	for (int i = 0; i < given->operand_count; i++) {
		char name[PERFMON_MAX_BUNDLE_NAME + 1] = "";
		struct perfmon_error err;

		about = (struct perfmon_table){ 0 };
		if (send_file(ctl, given->operands[i], name, &err) ||
		    ctl_ask(ctl, &about, &err, "show perfmon bundle %s", name) ||
		    !about.row_count) {
			status = ctl_complain(&err);
		} else {
			const char *reason =
				perfmon_cell_text(perfmon_table_field(&about, 0, "reason"));

			PERFMON_ADD_ROW(&loaded, perfmon_text_cell(&loaded, name),
					perfmon_text_cell(&loaded, *reason ? reason : NULL));
			perfmon_table_note(&loaded, "Loaded %s%s%s.", name,
					   *reason ? ", but it cannot run here: " : "", reason);
		}
		perfmon_table_free(&about);
	}
	status |= ctl_print(ctl, &loaded);
	perfmon_table_free(&loaded);
	return status;
}
