#include "fuzz.h"

/* The input is messages, each after a byte with its length, so that the framing mostly holds. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perfmon_buffer stream = { 0 };

	converse(&perfmon_api_protocol, data, size);
	perfmon_frame_add(&stream, PERFMON_MSG_SOCKCLNT_CREATE, 1, 0);
	for (size_t at = 0; at + 2 < size; at += 2 + data[at + 1]) {
		enum perfmon_message kind = data[at] % PERFMON_MESSAGES;
		size_t given = PERFMON_MIN(data[at + 1], size - at - 2);
		char *message = perfmon_frame_add(&stream, kind, 0, given);

		memcpy(message + sizeof(uint16_t), data + at + 2, given);
	}
	converse(&perfmon_api_protocol, (const uint8_t *)stream.bytes, stream.length);
	perfmon_buffer_free(&stream);
	return 0;
}
