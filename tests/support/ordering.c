#include "support/ordering.h"

#include "support/random.h"

enum {
    DOWNLOAD,
    UPLOAD,
    SUM,
    SUM_ON_CPU,
    JOBS
};

static void run_job(const owner *o, int kind, ferry_options options, unsigned char byte, bool late)
{
    unsigned char *host = allocate(o->bytes);
    ferry_stats stats = { .struct_size = sizeof stats };
    pattern_fill(host, byte, o->bytes);
    options.device = kind == SUM_ON_CPU ? "cpu" : NULL;
    if (late)
        o->fill_late(o->user, byte);
    if (kind == DOWNLOAD)
        CHECK_OK(ferry_download(host, o->array, 0, o->bytes, &options, &why));
    else if (kind == UPLOAD)
        CHECK_OK(ferry_upload(o->array, 0, host, o->bytes, &options, &why));
    else
        CHECK_OK(ferry_reduce(o->array, FERRY_SUM, &stats, &options, &why));
    if (options.async)
        CHECK_OK(ferry_job_wait(*options.async, &why));

    if (late && kind == DOWNLOAD)
        CHECK(host[0] == byte && memcmp(host, host + 1, o->bytes - 1) == 0);
    if (late && kind >= SUM)
        CHECK(stats.sum.integer.low == byte * o->bytes);
    memset(host, 0, o->bytes);
    o->read(o->user, host);
    if (kind == UPLOAD)
        check_pattern(host, byte, o->bytes);
    free(host);
}

void check_ordering(const owner *o)
{
    unsigned char byte = 0;
    ferry_job *job = NULL;
    const ferry_options ways[] = { *FERRY_OPTIONS(.route = FERRY_ROUTE_AUTO),
                                   *FERRY_OPTIONS(.route = FERRY_ROUTE_STAGED),
                                   *FERRY_OPTIONS(.async = &job) };
    for (size_t way = 0; way < COUNT(ways); way++) {
        for (int kind = 0; kind < JOBS; kind++) {
            describe("job %d in way %zu, %zu bytes", kind, way, o->bytes);
            /* Compiling and allocating take long enough to hide a missing wait, so do them first.
             */
            run_job(o, kind, ways[way], ++byte, false);
            run_job(o, kind, ways[way], ++byte, true);
        }
    }
}
