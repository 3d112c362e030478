/* C's long double, which Rust has no type for. Each is 16 bytes at any address. */
#include <float.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif

_Static_assert(sizeof(long double) == 16 && sizeof(quad) == 16, "a long double takes 16 bytes");

static long double load(const void *from) {
    long double value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* The x87 format has 10 bytes. The others are cleared, so that equal numbers have equal bytes. */
static void store(void *into, long double value) {
    memset(into, 0, sizeof value);
    memcpy(into, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
}

void long_double_add(const void *a, const void *b, void *result) { store(result, load(a) + load(b)); }

void long_double_subtract(const void *a, const void *b, void *result) { store(result, load(a) - load(b)); }

void long_double_multiply(const void *a, const void *b, void *result) { store(result, load(a) * load(b)); }

int long_double_is_less(const void *a, const void *b) { return load(a) < load(b); }

void long_double_to_quad(const void *from, void *result) {
    const quad value = load(from);
    memcpy(result, &value, sizeof value);
}

void long_double_from_quad(const void *from, void *result) {
    quad value;
    memcpy(&value, from, sizeof value);
    store(result, (long double)value);
}
