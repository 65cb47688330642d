/* Stores of an archive's data: one member, or all of them as they lie once loaded. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "io/archive/formats.h"
#include "io/archive/inflater.h"
#include "io/decoded.h"
#include "io/file.h"

/* zlib copies up to 32 KiB of history for each call, so a call should yield much more. */
#define INFLATED_ROW (256 * FERRY_KIB)
/* A CRC takes longer than the read, and jobs read a stored member in any order, or only in part. So
 * it is checked in a pass of its own, and only where that takes under a millisecond. */
#define MOST_CHECKED FERRY_MIB

typedef struct deflated_source {
    ferry_decoded decoded;
    uint64_t header_bytes;
    uint32_t crc;
} deflated_source;

static ferry_status inflate_rows(const deflated_source *source, ferry_inflater *inflater,
                                 ferry_rows *rows, ferry_error *error)
{
    FERRY_TRY(ferry_inflater_skip(inflater, source->header_bytes, error));
    for (uint64_t left = source->decoded.store.bytes, bytes; left; left -= bytes) {
        uint8_t *row = ferry_rows_next(rows);
        if (!row)
            return ferry_fail(error, FERRY_E_CANCELLED, "the job has stopped");
        bytes = ferry_min(left, rows->row_bytes);
        FERRY_TRY(ferry_inflater_read(inflater, row, bytes, error));
        ferry_rows_trim(rows, rows->row_bytes - bytes);
    }
    return ferry_inflater_check_end(inflater, source->crc, error);
}

static ferry_status decode(ferry_decoded *decoded, ferry_rows *rows, ferry_error *error)
{
    ferry_inflater *inflater;
    FERRY_TRY(ferry_inflater_open(decoded->file, &rows->stopped, &inflater, error));
    const ferry_status status = inflate_rows((deflated_source *)decoded, inflater, rows, error);
    ferry_inflater_close(inflater);
    return status;
}

/* Takes over the stream, even if it fails. */
static ferry_status open_deflated(const ferry_member *member, ferry_store *stream,
                                  ferry_store **store, ferry_error *error)
{
    deflated_source *source = malloc(sizeof *source);
    if (!source) {
        ferry_store_destroy(stream);
        return ferry_fail_memory(error);
    }
    *source = (deflated_source){
        .decoded = { .file = stream,
                     .row_bytes = ferry_clamp(member->bytes, 1, INFLATED_ROW),
                     .kind = "a compressed member",
                     .decode = decode },
        .header_bytes = member->size - member->bytes,
        .crc = member->crc,
    };
    *store = ferry_decoded_init(&source->decoded, member->bytes, "deflate");
    return FERRY_OK;
}

static ferry_status check_stored(const ferry_file *file, const ferry_member *member,
                                 const char *title, ferry_error *error)
{
    const uint64_t header_bytes = member->size - member->bytes;
    ferry_file stream;
    ferry_file_init(&stream, file->fd, title, file->start + member->start - header_bytes,
                    member->size);
    return ferry_stored_check(&stream.store, member->crc, error);
}

ferry_layout ferry_member_layout(const ferry_member *member)
{
    return member->layout.dtype ? member->layout : *FERRY_VECTOR(FERRY_UINT8, member->bytes);
}

ferry_status ferry_member_open(const ferry_catalog *catalog, const ferry_member *member,
                               uint64_t open_flags, ferry_data *data, ferry_error *error)
{
    const ferry_file *file = (ferry_file *)catalog->file;
    const ferry_member_title title = ferry_member_title_of(catalog, member);
    if (catalog->format == FERRY_FORMAT_NPZ && !member->deflated && member->bytes <= MOST_CHECKED)
        FERRY_TRY(check_stored(file, member, title.text, error));
    const int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 3);
    if (fd < 0)
        return ferry_fail(error, FERRY_E_IO, "cannot open %s: %s", title.text,
                          ferry_errno(errno).text);
    ferry_store *store;
    const ferry_status status =
        ferry_file_source(fd, title.text, file->start + member->start,
                          member->deflated ? member->packed : member->bytes, &store, error);
    if (status != FERRY_OK) {
        close(fd);
        return status;
    }
    if (member->deflated)
        FERRY_TRY(open_deflated(member, store, &store, error));
    else
        ferry_file_advise(store, open_flags);
    data->store = store;
    data->layout = ferry_member_layout(member);
    return FERRY_OK;
}

/* The first member that ends after `offset`. */
static const ferry_member *member_from(const ferry_catalog *catalog, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = catalog->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (catalog->members[middle].loaded_offset + catalog->members[middle].bytes <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return &catalog->members[low];
}

static ferry_status read_loaded(ferry_store *store, uint64_t offset, void *to, size_t bytes,
                                ferry_error *error)
{
    const ferry_catalog *catalog = ((ferry_loaded_form *)store)->catalog;
    const ferry_member *past = catalog->members + catalog->count;
    const uint64_t end = offset + bytes;
    uint64_t at = offset;
    for (const ferry_member *member = member_from(catalog, offset);
         member < past && member->loaded_offset < end; member++) {
        if (member->deflated)
            continue;
        const uint64_t first = ferry_max(at, member->loaded_offset);
        memset((char *)to + (at - offset), 0, first - at);
        at = ferry_min(end, member->loaded_offset + member->bytes);
        FERRY_TRY(catalog->file->ops->read(catalog->file,
                                           member->start + (first - member->loaded_offset),
                                           (char *)to + (first - offset), at - first, error));
    }
    memset((char *)to + (at - offset), 0, end - at);
    return FERRY_OK;
}

static void rest_loaded(ferry_store *store)
{
    ferry_store *file = ((ferry_loaded_form *)store)->catalog->file;
    file->ops->rest(file);
}

void ferry_loaded_form_init(ferry_loaded_form *form, const ferry_catalog *catalog)
{
    static const ferry_store_ops ops = { .read = read_loaded, .rest = rest_loaded };
    *form = (ferry_loaded_form){ .store = { .ops = &ops,
                                            .name = catalog->file->name,
                                            .bytes = catalog->loaded_bytes,
                                            .medium = catalog->file->medium,
                                            .readable = true },
                                 .catalog = catalog };
}
