#include "support/pattern.h"

#include "support/fail.h"
#include "support/team.h"

#include <inttypes.h>
#include <string.h>

enum {
    BLOCK_WORDS = 512,
    BLOCK_BYTES = BLOCK_WORDS * 8
};

typedef struct pass {
    unsigned char *fill;        /* either this is written */
    const unsigned char *check; /* or this is compared */
    uint64_t first;
    const char *what;
} pass;

static void compare(const pass *p, size_t at, const unsigned char *want, size_t bytes)
{
    if (!memcmp(p->check + at, want, bytes))
        return;
    size_t i = 0;
    while (p->check[at + i] == want[i])
        i++;
    bench_fail("%s: byte %" PRIu64 " of the pattern is 0x%02x, not 0x%02x", p->what,
               p->first + at + i, p->check[at + i], want[i]);
}

static void walk(void *state, bench_share share)
{
    const pass *p = state;
    uint64_t words[BLOCK_WORDS + 1]; /* a block may start inside a word */
    for (size_t at = share.begin; at < share.end; at += BLOCK_BYTES) {
        uint64_t position = p->first + at;
        for (size_t i = 0; i <= BLOCK_WORDS; i++)
            words[i] = bench_hash(position / 8 + i);
        const unsigned char *block = (const unsigned char *)words + position % 8;
        size_t bytes = share.end - at < BLOCK_BYTES ? share.end - at : BLOCK_BYTES;
        if (p->fill)
            memcpy(p->fill + at, block, bytes);
        else
            compare(p, at, block, bytes);
    }
}

void bench_pattern_fill(void *data, size_t bytes, uint64_t first)
{
    bench_team_run(bytes, walk, &(pass){ .fill = data, .first = first });
}

void bench_pattern_check(const void *data, size_t bytes, uint64_t first, const char *what)
{
    bench_team_run(bytes, walk, &(pass){ .check = data, .first = first, .what = what });
}

static void poison_share(void *data, bench_share share)
{
    memset((char *)data + share.begin, 0xff, share.end - share.begin);
}

void bench_poison(void *data, size_t bytes)
{
    bench_team_run(bytes, poison_share, data);
}
