/* Small things that every driver-based back end needs. */
#ifndef FERRY_BACKENDS_COMMON_SUPPORT_H
#define FERRY_BACKENDS_COMMON_SUPPORT_H

#include <stdatomic.h>

#include "device/backend.h"

#define FERRY_UUID_BYTES 16

/* An all-zero UUID, which some drivers give for every device, stays unknown. */
void ferry_facts_set_uuid(ferry_facts *facts, const unsigned char uuid[FERRY_UUID_BYTES]);

/* Call before starting a driver. `owner` starts at 0 and remembers the first process to ask; in a
 * child of that process, where the driver's threads are gone, this fails. */
ferry_status ferry_driver_claim(atomic_uint *owner, const char *driver, ferry_error *error);

/* Bytes from `memory` to the next page boundary; 0 if it is on one. */
size_t ferry_page_gap(const void *memory);

#endif
