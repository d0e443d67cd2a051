/* Users' text and figures inside HTML and SVG. */
#pragma once

#include "base/buffer.h"

/* Safe in an element and in a quoted attribute. */
void add_markup_text(struct perfmon_buffer *out, const char *text);

/* <tag>text</tag> */
void add_element(struct perfmon_buffer *out, const char *tag, const char *text);
