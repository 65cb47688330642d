/* How many steps each number's Collatz sequence takes to reach 1, and how high it climbs.
 *
 *     ferry run collatz.c numbers.npy -o steps.npy -o peaks.npy */
static uint64_t next(uint64_t n)
{
    return n % 2 ? 3 * n + 1 : n / 2;
}

FERRY_ELEMENT(uint32_t start, uint32_t *steps, uint64_t *peak)
{
    *peak = start;
    for (uint64_t n = start; n > 1; n = next(n)) {
        *steps += 1;
        if (n > *peak)
            *peak = n;
    }
}
