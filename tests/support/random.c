#include "support/random.h"

static uint64_t position;

/* A bijection in which every bit of the input reaches every bit of the output. */
static uint64_t scramble(uint64_t x)
{
    for (int round = 0; round < 3; round++) {
        x = (x + 1) * UINT64_C(0x9e3779b97f4a7c15);
        x ^= x >> 29;
    }
    return x;
}

uint64_t random_seed(void)
{
    const char *text = getenv("FERRY_TEST_SEED");
    return text && *text ? strtoull(text, NULL, 0) : 1;
}

void random_restart(uint64_t salt)
{
    position = scramble(scramble(random_seed()) ^ salt);
}

uint64_t random_bits(void)
{
    return scramble(position++);
}

uint64_t random_below(uint64_t bound)
{
    return random_bits() % bound;
}

static unsigned char pattern_byte(uint64_t offset)
{
    uint64_t word = scramble(offset / 8);
    return ((const unsigned char *)&word)[offset % 8];
}

void pattern_fill(void *data, uint64_t offset, size_t bytes)
{
    unsigned char *to = data;
    size_t i = 0;
    for (; i < bytes && (offset + i) % 8; i++)
        to[i] = pattern_byte(offset + i);
    for (; bytes - i >= 8; i += 8) {
        uint64_t word = scramble((offset + i) / 8);
        memcpy(to + i, &word, 8);
    }
    for (; i < bytes; i++)
        to[i] = pattern_byte(offset + i);
}

size_t pattern_mismatch(const void *data, uint64_t offset, size_t bytes)
{
    const unsigned char *got = data;
    unsigned char want[4096];
    for (size_t done = 0; done < bytes; done += sizeof want) {
        size_t piece = bytes - done < sizeof want ? bytes - done : sizeof want;
        pattern_fill(want, offset + done, piece);
        if (memcmp(got + done, want, piece) == 0)
            continue;
        for (size_t i = 0; i < piece; i++)
            if (got[done + i] != want[i])
                return done + i;
    }
    return bytes;
}

void check_pattern(const void *data, uint64_t offset, size_t bytes)
{
    size_t at = pattern_mismatch(data, offset, bytes);
    CHECK_MSG(at == bytes, "byte %zu of %zu is wrong", at, bytes);
}
