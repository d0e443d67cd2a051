/* The typed table: what every command returns, and all that any renderer knows. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

enum perfmon_cell_kind {
	PERFMON_CELL_ABSENT,
	PERFMON_CELL_INTEGER,
	PERFMON_CELL_REAL,
	PERFMON_CELL_TEXT,
	PERFMON_CELL_FLAG,
};

struct perfmon_cell {
	enum perfmon_cell_kind kind;
	union {
		uint64_t integer; /* also a flag's 0 or 1 */
		double real;	  /* always finite */
		const char *text; /* valid UTF-8, owned by the table */
	};
};

enum perfmon_role {
	PERFMON_ROLE_FIELD,
	PERFMON_ROLE_COUNT,	    /* an event's count; always followed by the next two */
	PERFMON_ROLE_COUNT_PACKETS, /* the packets that the count was measured over */
	PERFMON_ROLE_COUNT_CALLS,   /* and the calls */
	PERFMON_ROLE_METRIC,	    /* a formula's value; always followed by its error */
	PERFMON_ROLE_ERROR,	    /* half the width of the 95% confidence interval */
	PERFMON_ROLE_COVERAGE,	    /* the measured share behind one bundle's figures */
	PERFMON_ROLE_DISPLAY,	    /* repeats another column, for text only */
};

struct perfmon_column {
	const char *key;    /* unique among the columns of its role */
	const char *header; /* NULL: left out of text */
	const char *unit, *help;
	enum perfmon_role role;
	uint8_t part;
	uint8_t decimals;
	bool cost;    /* more is worse, and regression gates judge it */
	bool stacked; /* one of a set of shares that add up to a whole */
};

/* Text shows one table for each part. In statistics, a part is a bundle. */
struct perfmon_part {
	const char *name, *title, *legend;
	bool shows_remainder;
};

enum perfmon_layout {
	PERFMON_LAYOUT_LIST,	/* a header line, then a line a row */
	PERFMON_LAYOUT_DETAIL,	/* "header: value" lines */
	PERFMON_LAYOUT_THREADS, /* VPP's: nodes beneath their thread */
};

/* The first columns of every table in the threads layout. */
enum perfmon_thread_column {
	PERFMON_COLUMN_THREAD,
	PERFMON_COLUMN_THREAD_INDEX,
	PERFMON_COLUMN_NODE,
	PERFMON_COLUMN_KIND,
	PERFMON_COLUMN_CALLS,
	PERFMON_COLUMN_PACKETS,
	PERFMON_COLUMN_COVERAGE,
	PERFMON_COLUMN_THIN,
	PERFMON_COLUMN_PROBLEM,
};

/* Fewer measured batches than this make a row thin. */
enum {
	PERFMON_THIN_BATCHES = 30
};

/* The values of the kind column, in the order of the API's enum. */
enum perfmon_row_kind {
	PERFMON_ROW_NODE,
	PERFMON_ROW_REGION,
	PERFMON_ROW_EMPTY_POLLS,
	PERFMON_ROW_OUTSIDE,
	PERFMON_ROW_THREAD,
	PERFMON_ROW_UNIT,
	PERFMON_ROW_KINDS,
};

extern const char *const perfmon_row_kind_names[PERFMON_ROW_KINDS];

struct perfmon_property {
	const char *key;
	struct perfmon_cell value;
};

struct perfmon_table;

/* A large table comes in pages, so that the dataplane never holds all of it. */
enum {
	PERFMON_PAGE_CELLS = 512 << 10
};

/* Whatever makes the pages after the first. Both calls take the engine's lock. */
struct perfmon_table_source {
	/* Adds rows, and sets the table's `rest` again unless they are the last. */
	int (*add_page)(struct perfmon_table_source *source, struct perfmon_table *table,
			struct perfmon_error *err);
	void (*free)(struct perfmon_table_source *source);
};

/* Start with { 0 }. Add all columns before the first row; check perfmon_table_failed() last. */
struct perfmon_table {
	enum perfmon_layout layout;
	struct perfmon_part *parts;
	struct perfmon_column *columns;
	struct perfmon_cell *cells;
	struct perfmon_property *properties; /* facts about the whole, left out of text */
	const char **notes;
	size_t part_count, column_count, row_count, property_count, note_count;
	struct perfmon_arena arena;
	struct perfmon_table_source
		*rest; /* NULL on the last page, which alone has all the notes */
};

void perfmon_table_add_part(struct perfmon_table *table, struct perfmon_part part);
void perfmon_table_add_column(struct perfmon_table *table, struct perfmon_column column);
void perfmon_table_add_field(struct perfmon_table *table, const char *key, const char *header);
/* A new row of absent cells, valid until the next one is added; NULL if memory ran out. */
struct perfmon_cell *perfmon_table_add_row(struct perfmon_table *table);
/* Adds a row from one cell for each column. */
void perfmon_table_add_cells(struct perfmon_table *table, const struct perfmon_cell *cells);
#define PERFMON_ADD_ROW(table, ...)                                                                \
	perfmon_table_add_cells(table, (struct perfmon_cell[]){ __VA_ARGS__ })
void perfmon_table_set(struct perfmon_table *table, const char *key, struct perfmon_cell value);
PERFMON_PRINTF(2) void perfmon_table_note(struct perfmon_table *table, const char *format, ...);
void perfmon_table_free(struct perfmon_table *table);

/* Replaces the rows with those of the next page. There must be one. */
int perfmon_table_next_page(struct perfmon_table *table, struct perfmon_error *err);

/* A copy of `text` that the table owns; absent for NULL. */
struct perfmon_cell perfmon_text_cell(struct perfmon_table *table, const char *text);
/* The same for a text that was built in a buffer, which this frees. */
struct perfmon_cell perfmon_buffer_cell(struct perfmon_table *table, struct perfmon_buffer *text);

struct perfmon_cell perfmon_table_get(const struct perfmon_table *table, const char *property);
/* The index of a column, or -1. */
int perfmon_table_find(const struct perfmon_table *table, enum perfmon_role role, const char *key);
/* The cell of a field column; absent if there is no such column. */
struct perfmon_cell perfmon_table_field(const struct perfmon_table *table, size_t row,
					const char *key);
enum perfmon_row_kind perfmon_row_kind(const struct perfmon_cell *row);
/* Whether a row is empty polls or another part of a worker's time that is no node's. */
bool perfmon_row_is_remainder(const struct perfmon_cell *row);

/* Sorts rows first..first+count by a column: numbers falling, text rising, absent last. */
void perfmon_table_sort(struct perfmon_table *table, size_t first, size_t count, size_t column);

/* table_text.c. An absent value is "-". */
void perfmon_cell_format(struct perfmon_buffer *out, struct perfmon_cell cell, unsigned decimals);
void perfmon_table_format(struct perfmon_buffer *out, const struct perfmon_table *table);
/* The same for all pages, up to PERFMON_MAX_TEXT_BYTES. */
int perfmon_table_format_all(struct perfmon_buffer *out, struct perfmon_table *table,
			     struct perfmon_error *err);
void perfmon_format_error(struct perfmon_buffer *out, const struct perfmon_error *err);

/* table_wire.c: how a table travels to perfmonctl. */
void perfmon_table_encode(struct perfmon_buffer *out, const struct perfmon_table *table);
/* Adds a page to `table`. Returns 1 if another follows, 0, or an error. */
int perfmon_table_decode(struct perfmon_table *table, const void *bytes, size_t size,
			 struct perfmon_error *err);

static inline bool perfmon_table_failed(const struct perfmon_table *table)
{
	return table->arena.failed;
}

static inline struct perfmon_cell *perfmon_table_row(const struct perfmon_table *table, size_t row)
{
	return table->cells + row * table->column_count;
}

static inline struct perfmon_cell perfmon_absent(void)
{
	return (struct perfmon_cell){ .kind = PERFMON_CELL_ABSENT };
}

static inline struct perfmon_cell perfmon_integer(uint64_t value)
{
	return (struct perfmon_cell){ .kind = PERFMON_CELL_INTEGER, .integer = value };
}

static inline struct perfmon_cell perfmon_flag(bool value)
{
	return (struct perfmon_cell){ .kind = PERFMON_CELL_FLAG, .integer = value };
}

/* Absent for NaN and the infinities. */
static inline struct perfmon_cell perfmon_real(double value)
{
	if (!__builtin_isfinite(value))
		return perfmon_absent();
	return (struct perfmon_cell){ .kind = PERFMON_CELL_REAL, .real = value };
}

/* For plain text that outlives the table. */
static inline struct perfmon_cell perfmon_literal(const char *text)
{
	return (struct perfmon_cell){ .kind = PERFMON_CELL_TEXT, .text = text };
}

/* NaN unless the cell is a number. */
static inline double perfmon_cell_number(struct perfmon_cell cell)
{
	if (cell.kind == PERFMON_CELL_INTEGER)
		return (double)cell.integer;
	return cell.kind == PERFMON_CELL_REAL ? cell.real : __builtin_nan("");
}

/* 0 unless the cell is an integer or a flag. */
static inline uint64_t perfmon_cell_integer(struct perfmon_cell cell)
{
	return cell.kind == PERFMON_CELL_INTEGER || cell.kind == PERFMON_CELL_FLAG ? cell.integer
										   : 0;
}

/* "" unless the cell is text. */
static inline const char *perfmon_cell_text(struct perfmon_cell cell)
{
	return cell.kind == PERFMON_CELL_TEXT ? cell.text : "";
}
