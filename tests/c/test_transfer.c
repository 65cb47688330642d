/* Uploads, downloads and copies, on every route and in every size class. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "support/holder.h"
#include "support/random.h"
#include "support/rig.h"

/* Bytes of an array that lie on each side of a transfer, and must survive it. */
enum {
    MARGIN = 100
};

static const size_t skews[] = { 0, 1, 16, 63 };
static const uint32_t routes[] = { FERRY_ROUTE_AUTO, FERRY_ROUTE_STAGED, FERRY_ROUTE_DRIVER };

/* Nothing, less than a cache line, a page, a staging slot, and more than a ring of slots. */
static const size_t sizes[] = { 0,       1,           63,           4 * KIB,      64 * KIB + 1,
                                MIB - 1, 2 * MIB + 1, 9 * MIB + 77, 131 * MIB + 5 };

static size_t size_count(void)
{
    return COUNT(sizes) - (rig.effort == EFFORT_GPU ? 0 : rig.effort == EFFORT_SIMULATOR ? 4 : 1);
}

/* One transfer. Its bytes come from a stretch of the pattern that no other trial uses. */
typedef struct trial {
    size_t bytes, offset, skew;
    uint64_t stretch;
    ferry_options options;
} trial;

/* An array with room for the trial, whose byte i is the pattern's `start + i`. */
static holder *patterned(place where, size_t bytes, uint64_t start)
{
    void *contents = allocate(bytes);
    pattern_fill(contents, start, bytes);
    holder *h =
        holder_input(rig.context, where, FERRY_VECTOR(FERRY_UINT8, bytes), contents, bytes, 0);
    free(contents);
    return h;
}

static size_t room(const trial *t)
{
    return t->offset + t->bytes + MARGIN;
}

static holder *new_source(const trial *t, place where)
{
    return patterned(where, room(t), t->stretch - t->offset);
}

static void check_only_the_range_changed(const trial *t, const unsigned char *all)
{
    check_pattern(all, 0, t->offset);
    check_pattern(all + t->offset, t->stretch, t->bytes);
    check_pattern(all + t->offset + t->bytes, t->offset + t->bytes, MARGIN);
}

/* Reads it back by the driver's own copy, so that two faults of the engine cannot cancel. */
static void check_and_free_target(const trial *t, holder *target)
{
    unsigned char *all = allocate(room(t));
    CHECK_OK(ferry_download(all, target->array, 0, room(t),
                            FERRY_OPTIONS(.route = FERRY_ROUTE_DRIVER), &why));
    check_only_the_range_changed(t, all);
    free(all);
    holder_free(target);
}

static void check_route(const trial *t, bool pinned)
{
    if (!t->bytes || rig.is_cpu)
        return;
    ferry_report_device device = report_device(t->options.report, rig.info.id);
    CHECK(device.bytes == t->bytes && report_info(t->options.report).bytes == t->bytes);
    uint64_t expected = t->options.route;
    if (!expected && rig.effort == EFFORT_GPU && rig.info.shared_memory != 1 && t->bytes > 64 * MIB)
        expected = pinned ? FERRY_ROUTE_DIRECT : FERRY_ROUTE_STAGED;
    CHECK_MSG(!expected || device.routes == expected, "the routes were %#" PRIx64, device.routes);
}

static void there_and_back(const trial *t, bool pinned)
{
    holder *array = patterned(PLACE_RESIDENT, room(t), 0);
    guarded host = guarded_new(t->bytes, t->skew, pinned ? rig.device : NULL);
    pattern_fill(host.data, t->stretch, t->bytes);
    CHECK_OK(ferry_upload(array->array, t->offset, host.data, t->bytes, &t->options, &why));
    /* The memory is the caller's again at once. */
    memset(host.data, 0, t->bytes);
    check_route(t, pinned);

    CHECK_OK(ferry_download(host.data, array->array, t->offset, t->bytes, &t->options, &why));
    check_pattern(host.data, t->stretch, t->bytes);
    check_route(t, pinned);
    guarded_free(&host);
    check_and_free_target(t, array);
}

/* Large sizes get one pair of offsets each time, and small ones all four. */
static void for_each_size(uint32_t route, void (*run)(const trial *))
{
    ferry_report *report = report_new();
    for (size_t i = 0; i < size_count(); i++) {
        for (size_t j = sizes[i] < MIB ? 0 : COUNT(skews) - 1; j < COUNT(skews); j++) {
            trial t = { .bytes = sizes[i], .options = *FERRY_OPTIONS(.route = route) };
            t.offset = sizes[i] < MIB ? skews[j] : PICK(skews);
            t.skew = PICK(skews);
            t.stretch = (random_bits() >> 8) + 4 * GIB;
            t.options.report = report;
            t.options.threads = (uint32_t)random_below(4);
            describe("%zu bytes at offset %zu, host skew %zu, route %u, threads %u", t.bytes,
                     t.offset, t.skew, route, t.options.threads);
            run(&t);
        }
    }
    ferry_report_free(report);
}

static void with_ordinary_memory(const trial *t)
{
    there_and_back(t, false);
}

static void with_pinned_memory(const trial *t)
{
    there_and_back(t, true);
}

static void ordinary_memory_on_every_route(void **state)
{
    (void)state;
    random_restart(1);
    for (size_t i = 0; i < COUNT(routes); i++)
        for_each_size(routes[i], with_ordinary_memory);
}

static void pinned_memory(void **state)
{
    (void)state;
    random_restart(2);
    for_each_size(FERRY_ROUTE_AUTO, with_pinned_memory);
}

static void with_files(const trial *t)
{
    int fd = scratch_file();
    unsigned char *all = allocate(room(t));
    pattern_fill(all, t->stretch, t->bytes);
    CHECK(ftruncate(fd, (off_t)t->skew) == 0);
    write_at(fd, t->skew, all, t->bytes);
    CHECK(lseek(fd, 5, SEEK_SET) == 5);
    holder *array = patterned(PLACE_RESIDENT, room(t), 0);
    CHECK_OK(ferry_upload_file(array->array, t->offset, fd, t->skew, t->bytes, &t->options, &why));

    pattern_fill(all, 0, room(t));
    write_at(fd, 0, all, room(t));
    CHECK_OK(
        ferry_download_file(fd, t->offset, array->array, t->offset, t->bytes, &t->options, &why));
    CHECK(lseek(fd, 0, SEEK_CUR) == 5 && lseek(fd, 0, SEEK_END) == (off_t)room(t));
    read_at(fd, 0, all, room(t));
    check_only_the_range_changed(t, all);
    free(all);
    close(fd);
    check_and_free_target(t, array);
}

static void files(void **state)
{
    (void)state;
    random_restart(3);
    for_each_size(FERRY_ROUTE_AUTO, with_files);
}

static void file_offsets_past_4_gib(void **state)
{
    (void)state;
    const uint64_t far = 4 * GIB + 63;
    const trial t = { .bytes = 70001, .offset = 1, .stretch = far };
    int fd = scratch_file();
    holder *source = new_source(&t, PLACE_RESIDENT),
           *target = patterned(PLACE_RESIDENT, room(&t), 0);
    CHECK_OK(ferry_download_file(fd, far, source->array, t.offset, t.bytes, NULL, &why));
    CHECK(lseek(fd, 0, SEEK_END) == (off_t)(far + t.bytes));
    CHECK_OK(ferry_upload_file(target->array, t.offset, fd, far, t.bytes, NULL, &why));
    check_and_free_target(&t, target);
    holder_free(source);
    close(fd);
}

static void copy_between(place to, place from, size_t bytes)
{
    /* A pipe is copied whole, and the test's output files are written whole. */
    size_t to_offset = to >= PLACE_FILE ? 0 : PICK(skews);
    size_t from_offset = from == PLACE_PIPE ? 0 : PICK(skews);
    trial t = { .bytes = bytes, .offset = to_offset, .stretch = random_bits() >> 8 };
    describe("%zu bytes from %s+%zu to %s+%zu", bytes, place_name(from), from_offset,
             place_name(to), to_offset);
    holder *source = patterned(from, from_offset + bytes, t.stretch - from_offset);
    holder *target = to >= PLACE_FILE
                         ? holder_output(rig.context, to, FERRY_VECTOR(FERRY_UINT8, bytes), 0)
                         : patterned(to, room(&t), 0);
    CHECK_OK(ferry_copy(target->array, to_offset, source->array, from_offset, bytes,
                        FERRY_OPTIONS(.chunk_bytes = random_below(2) * bytes / 9), &why));
    holder_free(source);
    if (to >= PLACE_FILE)
        check_pattern(holder_collect(target), t.stretch, bytes);
    else
        check_only_the_range_changed(&t, holder_collect(target));
    holder_free(target);
}

static void copies_between_any_two_places(void **state)
{
    (void)state;
    random_restart(4);
    for (place to = 0; to < PLACE_COUNT; to++) {
        for (place from = 0; from < PLACE_COUNT; from++) {
            copy_between(to, from, 777);
            copy_between(to, from, 2 * rig_bulk());
        }
    }
}

static void copies_within_one_array(void **state)
{
    (void)state;
    const size_t half = 3 * rig_bulk();
    holder *h = patterned(PLACE_RESIDENT, 2 * half, 0);
    CHECK(ferry_copy(h->array, half - 1, h->array, 0, half, NULL, &why) < 0);
    CHECK(ferry_copy(h->array, 0, h->array, 1, 2, NULL, &why) < 0);
    CHECK_OK(ferry_copy(h->array, half, h->array, 0, half, NULL, &why));
    const unsigned char *all = holder_collect(h);
    check_pattern(all, 0, half);
    check_pattern(all + half, 0, half);
    holder_free(h);
}

static void to_device_keeps_the_layout(void **state)
{
    (void)state;
    const ferry_layout *layout = FERRY_LAYOUT(.dtype = FERRY_INT16, .rank = 2, .shape = { 300, 7 },
                                              .flags = FERRY_FORTRAN_ORDER | FERRY_BYTE_SWAPPED);
    unsigned char data[300 * 7 * 2];
    for (place from = 0; from < PLACE_COUNT; from++) {
        pattern_fill(data, from, sizeof data);
        holder *source = holder_input(rig.context, from, layout, data, sizeof data, 1);
        ferry_array *array = NULL;
        CHECK_OK(ferry_array_to_device(rig.device, source->array, &array, NULL, &why));
        holder_free(source);

        ferry_layout got = { .struct_size = sizeof got };
        ferry_array_info info = { .struct_size = sizeof info };
        CHECK_OK(ferry_array_get_layout(array, &got, &why));
        CHECK_OK(ferry_array_get_info(array, &info, &why));
        CHECK(memcmp(&got, layout, sizeof got) == 0);
        CHECK(info.device == rig.device && info.bytes == sizeof data && info.segments == 1);
        CHECK(info.handle && info.format == FERRY_FORMAT_NONE && !info.sequential);
        memset(data, 0, sizeof data);
        CHECK_OK(ferry_download(data, array, 0, sizeof data, NULL, &why));
        check_pattern(data, from, sizeof data);
        ferry_array_free(array);
    }
}

static void staging_stays_within_its_budget(void **state)
{
    (void)state;
    ferry_report *report = report_new();
    trial t = { .bytes = 300 * KIB + 9 * rig_bulk(),
                .offset = 63,
                .skew = 1,
                .stretch = 5 * GIB,
                .options = *FERRY_OPTIONS(.route = FERRY_ROUTE_STAGED, .host_memory = 256 * KIB,
                                          .threads = 8, .report = report) };
    there_and_back(&t, false);
    CHECK(report_info(report).peak_host_memory <= t.options.host_memory);
    ferry_report_free(report);
}

static void the_pinned_allocator(void **state)
{
    (void)state;
    unsigned char *blocks[5];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        void *block = NULL;
        CHECK_OK(ferry_pinned_alloc(rig.device, sizes[i + 1], &block, &why));
        CHECK(block && (uintptr_t)block % (uintptr_t)sysconf(_SC_PAGESIZE) == 0);
        blocks[i] = block;
        pattern_fill(block, i, sizes[i + 1]);
    }
    int local = 0;
    ferry_pinned_free(rig.device, NULL);
    ferry_pinned_free(rig.device, &local);
    ferry_pinned_free(rig.device, blocks[3] + 1);
    ferry_context_trim(rig.context);
    for (size_t i = 0; i < COUNT(blocks); i++)
        check_pattern(blocks[i], i, sizes[i + 1]);
    /* The first is left for the context to free. */
    for (size_t i = 1; i < COUNT(blocks); i++)
        ferry_pinned_free(rig.device, blocks[i]);
    ferry_pinned_free(rig.device, blocks[1]);
}

static void bad_ranges_touch_nothing(void **state)
{
    (void)state;
    static const uint64_t ranges[][2] = {
        { 0, 1001 }, { 1000, 1 }, { 1001, 0 }, { UINT64_MAX, 2 }, { 2, UINT64_MAX - 1 }
    };
    holder *h = patterned(PLACE_RESIDENT, 1000, 0), *other = patterned(PLACE_MEMORY, 2000, 1);
    int fd = scratch_file();
    write_at(fd, 0, other->memory.data, 2000);
    for (size_t i = 0; i < COUNT(ranges); i++) {
        uint64_t at = ranges[i][0], n = ranges[i][1];
        describe("%" PRIu64 " bytes at %" PRIu64, n, at);
        CHECK_FAILS(ferry_upload(h->array, at, other->memory.data, n, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_download(other->memory.data, h->array, at, n, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_copy(h->array, at, other->array, 0, n, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_copy(other->array, 0, h->array, at, n, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_upload_file(h->array, at, fd, 0, n, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_download_file(fd, 0, h->array, at, n, NULL, &why), FERRY_E_RANGE);
    }
    check_pattern(holder_collect(h), 0, 1000);
    check_pattern(other->memory.data, 1, 2000);

    CHECK_MSG(ferry_upload_file(h->array, 0, fd, 1500, 1000, NULL, &why) < 0, "read past the end");
    close(fd);
    CHECK(ferry_upload_file(h->array, 0, -1, 0, 1000, NULL, &why) < 0);
    fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    CHECK(ferry_download_file(fd, 0, h->array, 0, 1000, NULL, &why) < 0);
    close(fd);
    holder_free(other);
    holder_free(h);
}

static void the_pattern_catches_swapped_chunks(void **state)
{
    (void)state;
    unsigned char chunks[2][4096];
    pattern_fill(chunks[1], 0, sizeof chunks[1]);
    pattern_fill(chunks[0], sizeof chunks[1], sizeof chunks[0]);
    CHECK(pattern_mismatch(chunks, 0, sizeof chunks) < 8);
    CHECK(pattern_mismatch(chunks[1], 4 * GIB, sizeof chunks[1]) < 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_memory_on_every_route),
        cmocka_unit_test(pinned_memory),
        cmocka_unit_test(files),
        cmocka_unit_test(file_offsets_past_4_gib),
        cmocka_unit_test(copies_between_any_two_places),
        cmocka_unit_test(copies_within_one_array),
        cmocka_unit_test(to_device_keeps_the_layout),
        cmocka_unit_test(staging_stays_within_its_budget),
        cmocka_unit_test(the_pinned_allocator),
        cmocka_unit_test(bad_ranges_touch_nothing),
        cmocka_unit_test(the_pattern_catches_swapped_chunks),
    };
    return RUN_ON_DEVICES(tests);
}
