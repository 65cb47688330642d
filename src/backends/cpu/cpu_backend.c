#include "backends/cpu/cpu_backend.h"

#include <stdio.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "backends/cpu/native.h"
#include "base/processor.h"

static void read_name(char *name, size_t capacity)
{
    unsigned words[13] = { 0 };
#if defined(__x86_64__)
    for (unsigned leaf = 0, *at = words; leaf < 3; leaf++, at += 4)
        __cpuid(0x80000002U + leaf, at[0], at[1], at[2], at[3]);
#endif
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int length = (int)strlen(brand);
    while (length && brand[length - 1] == ' ')
        length--;
    (void)snprintf(name, capacity, "%.*s", length ? length : 3, length ? brand : "CPU");
}

/* Memory and thread counts take system calls to learn, so they wait until somebody asks. */
static ferry_status discover(const ferry_settings *settings, ferry_found_fn found, void *user,
                             ferry_error *error)
{
    ferry_isa isa;
    FERRY_TRY(ferry_isa_choose(settings->isa, &isa, error));
    ferry_facts facts;
    ferry_facts_init(&facts);
    (void)snprintf(facts.id, sizeof facts.id, "cpu");
    read_name(facts.name, sizeof facts.name);
    facts.isa = ferry_isa_name(isa);
    facts.kind = FERRY_KIND_CPU;
    facts.unified_addressing = 1;
    facts.doubles = facts.shared_memory = true;
    return found(user, &facts, NULL, NULL, error);
}

const ferry_backend ferry_backend_cpu = {
    .name = "cpu",
    .discover = discover,
    .build_native = ferry_native_build,
    .destroy_native = ferry_native_destroy,
};
