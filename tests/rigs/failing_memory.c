/*
 * Preloaded, this makes one allocation of the plugin's threads fail. $FAILING_MEMORY names a file
 * of 8 bytes: each allocation counts it down, and the one that takes it to 0 fails.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): these are glibc's names for its own allocator. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

static int64_t *dial;

static bool fails(void)
{
	char name[16];

	if (!dial || *dial <= 0 || prctl(PR_GET_NAME, name) ||
	    strncmp(name, "perfmon-serve", sizeof(name)) != 0 ||
	    __atomic_sub_fetch(dial, 1, __ATOMIC_RELAXED))
		return false;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return fails() ? NULL : __libc_realloc(old, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return fails() ? NULL : __libc_memalign(alignment, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return fails() ? MAP_FAILED
		       : (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

int mprotect(void *address, size_t size, int protection)
{
	return fails() ? -1 : (int)syscall(SYS_mprotect, address, size, protection);
}

__attribute__((constructor)) static void map_dial(void)
{
	int fd = open(getenv("FAILING_MEMORY") ?: "", O_RDWR | O_CLOEXEC);

	dial = fd < 0 ? NULL : mmap(NULL, sizeof(*dial), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}
