#include "support/rig.h"

#include "support/sample.h"

test_rig rig;

static ferry_device_info info_of(ferry_device *device)
{
    ferry_device_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_device_get_info(device, &info, &why));
    return info;
}

bool rig_open(void)
{
    if (rig.context)
        return true;
    setvbuf(stdout, NULL, _IOLBF, 0);
    ferry_status status = ferry_context_create(NULL, &rig.context, &why);
    if (status == FERRY_E_UNSUPPORTED) {
        printf("skipped: %s\n", why.message);
        return false;
    }
    CHECK_MSG(status == FERRY_OK, "%s", why.message);
    CHECK_OK(ferry_context_create(FERRY_CONTEXT_OPTIONS(.isa = "baseline"), &rig.baseline, &why));
    return true;
}

typedef struct device_list {
    ferry_device *items[64];
    size_t count;
} device_list;

static void add(device_list *list, ferry_device *device)
{
    const char *copy_only = info_of(device).copy_only;
    if (copy_only)
        printf("skipped: %s\n", copy_only);
    else if (list->count < COUNT(list->items))
        list->items[list->count++] = device;
}

static void add_gpus(device_list *list, const char *backend)
{
    size_t before = list->count;
    for (size_t i = 0; i < COUNT(list->items); i++) {
        char id[64];
        ferry_device *device;
        snprintf(id, sizeof id, "%s:%zu", backend, i);
        if (ferry_device_find(rig.context, id, &device, NULL) != FERRY_OK)
            break;
        if (info_of(device).kind == FERRY_KIND_GPU)
            add(list, device);
    }
    if (list->count == before)
        printf("skipped: no usable GPU through %s\n", backend);
}

static void add_named(device_list *list, const char *names)
{
    char copy[1024], *rest = copy;
    snprintf(copy, sizeof copy, "%s", names);
    for (const char *name; (name = strsep(&rest, ","));) {
        if (strncmp(name, "gpu@", 4) == 0) {
            add_gpus(list, name + 4);
            continue;
        }
        ferry_device *device;
        ferry_status status = ferry_device_find(rig.context, name, &device, &why);
        CHECK_MSG(status == FERRY_OK || status == FERRY_E_NO_DEVICE, "%s", why.message);
        if (status == FERRY_OK)
            add(list, device);
        else
            printf("skipped: %s\n", why.message);
    }
}

static void use(ferry_device *device)
{
    rig.device = device;
    rig.info = info_of(device);
    rig.is_cpu = strcmp(rig.info.backend, "cpu") == 0;
    if (rig.is_cpu)
        rig.effort = EFFORT_CPU;
    else if (strstr(rig.info.name, "Oclgrind") || strstr(rig.info.name, "llvmpipe"))
        rig.effort = EFFORT_SIMULATOR;
    else
        rig.effort = rig.info.kind == FERRY_KIND_GPU ? EFFORT_GPU : EFFORT_EMULATOR;
    printf("On %s, %s\n", rig.info.id, rig.is_cpu ? rig.info.isa : rig.info.name);
}

int rig_run(const struct CMUnitTest *tests, size_t count, const char *devices)
{
    if (!rig_open())
        return EXIT_SKIPPED;
    if (!devices)
        devices = getenv("FERRY_TEST_DEVICES");
    device_list list = { 0 };
    if (devices && *devices)
        add_named(&list, devices);
    else
        for (size_t i = 0; i < ferry_device_count(rig.context); i++)
            add(&list, ferry_device_at(rig.context, i));

    const char *filter = getenv("FERRY_TEST_FILTER");
    if (filter && *filter)
        cmocka_set_test_filter(filter);
    int failed = 0;
    for (size_t i = 0; i < list.count; i++) {
        use(list.items[i]);
        failed += _cmocka_run_group_tests(rig.info.id, tests, count, NULL, NULL);
    }
    /* A failed test leaves its arrays and jobs behind. */
    if (failed)
        return EXIT_FAILURE;
    ferry_context_free(rig.context);
    ferry_context_free(rig.baseline);
    rig = (test_rig){ 0 };
    return list.count ? EXIT_SUCCESS : EXIT_SKIPPED;
}

ferry_device *rig_cpu(void)
{
    ferry_device *cpu = NULL;
    CHECK_OK(ferry_device_find(rig.context, "cpu", &cpu, &why));
    return cpu;
}

ferry_device *rig_peer(void)
{
    for (size_t i = 1; !rig.is_cpu && i < ferry_device_count(rig.context); i++) {
        ferry_device *other = ferry_device_at(rig.context, i);
        ferry_device_info info = info_of(other);
        if (other != rig.device && info.kind == rig.info.kind && !info.copy_only &&
            info.doubles >= rig.info.doubles)
            return other;
    }
    return rig_cpu();
}

uint32_t rig_possible(ferry_dtype dtype, uint32_t stats)
{
    if (rig.info.doubles == 1)
        return stats;
    return stats &
           ~(uint32_t)(FERRY_VAR | FERRY_STD | (is_float(dtype) ? FERRY_SUM | FERRY_MEAN : 0));
}

uint64_t rig_bulk(void)
{
    static const uint64_t elements[] = { [EFFORT_SIMULATOR] = 5003,
                                         [EFFORT_EMULATOR] = 300007,
                                         [EFFORT_GPU] = 2500009,
                                         [EFFORT_CPU] = 300007 };
    return elements[rig.effort];
}

ferry_report *report_new(void)
{
    ferry_report *report = NULL;
    CHECK_OK(ferry_report_create(&report, &why));
    return report;
}

ferry_report_info report_info(const ferry_report *report)
{
    ferry_report_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_report_get_info(report, &info, &why));
    return info;
}

ferry_report_device report_device(const ferry_report *report, const char *id)
{
    for (size_t i = 0; i < report_info(report).device_count; i++) {
        ferry_report_device device = { .struct_size = sizeof device };
        CHECK_OK(ferry_report_get_device(report, i, &device, &why));
        if (strcmp(device.id, id) == 0)
            return device;
    }
    return (ferry_report_device){ 0 };
}
