/* An allocator for Jansson that fails on demand. */
#include "tests/base/jansson_faults.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

/* The allocation that takes this to 0 is refused. */
static int64_t countdown;
static bool refuses_later_ones;

static void *allocate_or_refuse(size_t bytes)
{
    if (--countdown == 0 || (countdown < 0 && refuses_later_ones)) {
        errno = ENOMEM;
        return NULL;
    }
    return malloc(bytes);
}

void jansson_refuse(int64_t ordinal, bool is_lasting)
{
    countdown = ordinal;
    refuses_later_ones = is_lasting;
    json_set_alloc_funcs(allocate_or_refuse, free);
}

bool jansson_allow(void)
{
    json_set_alloc_funcs(malloc, free);
    return countdown <= 0;
}
