#include "backends/common/nvml.h"

#include <pthread.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/dynlib.h"
#include "base/system.h"

typedef struct nvml_device_st *nvml_device;

typedef struct nvml_memory {
    unsigned long long total, free, used;
} nvml_memory;

/* Each returns 0 for success. */
typedef struct nvml_api {
    int (*init)(void);
    int (*find_by_uuid)(const char *uuid, nvml_device *device);
    int (*find_by_pci_address)(const char *address, nvml_device *device);
    int (*get_memory)(nvml_device device, nvml_memory *memory);
} nvml_api;

static nvml_api nvml;
static unsigned started_in; /* the fork generation; 0 if it did not start */

static void start(void)
{
    static const char *const name = "libnvidia-ml.so.1";
    static const ferry_symbol list[] = {
        { "nvmlInit_v2", offsetof(nvml_api, init) },
        { "nvmlDeviceGetHandleByUUID", offsetof(nvml_api, find_by_uuid) },
        { "nvmlDeviceGetHandleByPciBusId_v2", offsetof(nvml_api, find_by_pci_address) },
        { "nvmlDeviceGetMemoryInfo", offsetof(nvml_api, get_memory) },
    };
    const ferry_symbols symbols = { list, FERRY_COUNT_OF(list) };
    if (ferry_dynlib_load(&name, 1, symbols, &nvml, NULL) == FERRY_OK && nvml.init() == 0)
        started_in = ferry_fork_generation();
}

static bool find_by_uuid(const char *kind, const char *digits, nvml_device *device)
{
    char uuid[48];
    (void)snprintf(uuid, sizeof uuid, "%s-%.8s-%.4s-%.4s-%.4s-%.12s", kind, digits, digits + 8,
                   digits + 12, digits + 16, digits + 20);
    return nvml.find_by_uuid(uuid, device) == 0;
}

/* The partitions of one GPU share its PCI address, so a UUID is never second-guessed. */
static bool find(const ferry_facts *facts, nvml_device *device)
{
    if (facts->uuid[0])
        return find_by_uuid("GPU", facts->uuid, device) || find_by_uuid("MIG", facts->uuid, device);
    return facts->pci_address[0] && nvml.find_by_pci_address(facts->pci_address, device) == 0;
}

uint64_t ferry_nvml_memory_free(const ferry_facts *facts)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    nvml_device device;
    nvml_memory memory;
    if (started_in != ferry_fork_generation() || !find(facts, &device) ||
        nvml.get_memory(device, &memory) != 0)
        return FERRY_UNKNOWN;
    return ferry_min(memory.free, facts->memory_total);
}
