#include "backends/common/support.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"

void ferry_facts_set_uuid(ferry_facts *facts, const unsigned char uuid[FERRY_UUID_BYTES])
{
    static const unsigned char none[FERRY_UUID_BYTES];
    if (memcmp(uuid, none, sizeof none) == 0)
        return;
    for (size_t i = 0; i < FERRY_UUID_BYTES; i++)
        (void)snprintf(facts->uuid + 2 * i, 3, "%02x", uuid[i]);
}

ferry_status ferry_driver_claim(atomic_uint *owner, const char *driver, ferry_error *error)
{
    const unsigned self = ferry_fork_generation();
    unsigned first = 0;
    if (atomic_compare_exchange_strong(owner, &first, self) || first == self)
        return FERRY_OK;
    return ferry_fail(error, FERRY_E_DEVICE,
                      "%s cannot be used in a process that was forked after the driver started; "
                      "fork before the first use of a device, or spawn a new process",
                      driver);
}

size_t ferry_page_gap(const void *memory)
{
    return (FERRY_PAGE - (uintptr_t)memory % FERRY_PAGE) % FERRY_PAGE;
}
