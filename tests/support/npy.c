#include "support/npy.h"

void write_npy_header(int fd, int version, size_t bytes, const char *descr, bool fortran,
                      const char *shape)
{
    size_t start = version == 1 ? 10 : 12;
    uint32_t length = (uint32_t)(bytes - start);
    char *header = allocate(bytes);
    snprintf(header, bytes, "\x93NUMPY%c", version);
    memcpy(header + 8, &length, start - 8);
    int used = snprintf(header + start, length, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }",
                        descr, fortran ? "True" : "False", shape);
    CHECK(used > 0 && (uint32_t)used < length);
    memset(header + start + used, ' ', length - (uint32_t)used);
    header[bytes - 1] = '\n';
    write_at(fd, 0, header, bytes);
    free(header);
}
