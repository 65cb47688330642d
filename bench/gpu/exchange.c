#include "gpu/exchange.h"

#include "support/pattern.h"

static void run(void *state)
{
    const bench_exchange *e = state;
    e->gpu->api->exchange(e->down.memory, e->up.memory, e->bytes);
}

static void poison(void *state)
{
    const bench_exchange *e = state;
    bench_gpu_poison(e->gpu, e->bytes);
    bench_poison(e->down.memory, e->bytes);
}

static void check(void *state)
{
    const bench_exchange *e = state;
    bench_gpu_check(e->gpu, e->bytes, 0, "the two-way copy, going up");
    bench_pattern_check(e->down.memory, e->bytes, e->bytes, "the two-way copy, coming down");
}

bench_contender bench_exchange_open(bench_exchange *exchange, const bench_gpu *gpu, size_t bytes)
{
    *exchange = (bench_exchange){
        .gpu = gpu, .bytes = bytes, .up = gpu->api->pin(bytes), .down = gpu->api->pin(bytes)
    };
    bench_pattern_fill(exchange->up.memory, bytes, 0);
    bench_pattern_fill(exchange->down.memory, bytes, bytes);
    gpu->api->stock(exchange->down.memory, bytes);
    return (bench_contender){ .state = exchange, .run = run, .poison = poison, .check = check };
}

void bench_exchange_close(bench_exchange *exchange)
{
    exchange->gpu->api->unpin(exchange->up);
    exchange->gpu->api->unpin(exchange->down);
}
