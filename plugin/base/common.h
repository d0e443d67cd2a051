/* Small macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERFMON_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PERFMON_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PERFMON_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For qsort(). */
static inline int perfmon_compare_reals(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}
#define PERFMON_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PERFMON_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PERFMON_INLINE static inline __attribute__((__always_inline__))
#define PERFMON_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define PERFMON_CACHE_LINE 64

/*
 * Words that one thread writes and another reads. The relaxed forms are volatile accesses, like the
 * kernel's READ_ONCE(), because gcc gives an atomic one an extra instruction on arm64.
 */
#ifdef __SANITIZE_THREAD__
#define PERFMON_LOAD(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define PERFMON_STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELAXED)
#else
#define PERFMON_LOAD(word) (*(const volatile __typeof__(word) *)&(word))
#define PERFMON_STORE(word, value) (*(volatile __typeof__(word) *)&(word) = (value))
#endif
#define PERFMON_ACQUIRE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define PERFMON_RELEASE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define PERFMON_COMPILER_BARRIER() __atomic_signal_fence(__ATOMIC_SEQ_CST)
/* Keeps a value in one register. The compiler would otherwise keep the parts that it was made of.
 */
#define PERFMON_OPAQUE(value) __asm__("" : "+r"(value))
/* For a word with a single writer: no locked instruction. */
#define PERFMON_ADD(word, amount) PERFMON_STORE(word, (word) + (amount))

/* FNV-1a. */
static inline uint32_t perfmon_hash(const void *bytes, size_t size)
{
	uint32_t hash = 2166136261U;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * 16777619U;
	return hash;
}
