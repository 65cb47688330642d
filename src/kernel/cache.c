/* An entry is one file, named by the hash of its key: the payload, the key, then a trailer. */
#include "kernel/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"

#define ENTRY_SUFFIX ".bin"
#define TEMPORARY_SUFFIX ".tmp"
#define MAGIC UINT64_C(0x31304b5952524546) /* "FERRYK01" */

enum {
    HASH_DIGITS = 16,
    ABANDONED_SECONDS = 3600 /* no writer that is still alive has a temporary this old */
};

typedef struct trailer {
    uint64_t payload_bytes, key_bytes, checksum, magic;
} trailer;

typedef struct file_name {
    char text[64];
} file_name;

typedef struct entry {
    file_name name;
    uint64_t bytes;
    struct timespec used;
} entry;

static uint64_t limit_of(ferry_cache cache)
{
    return cache.limit ? cache.limit : 256 * FERRY_MIB;
}

static const char *shelf_of(ferry_cache cache)
{
    return cache.shelf ? cache.shelf : "kernels";
}

static file_name name_of(const char *key)
{
    file_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ENTRY_SUFFIX,
                   ferry_hash(0, key, strlen(key)));
    return name;
}

static trailer trailer_of(const char *key, const void *payload, size_t bytes)
{
    return (trailer){ bytes, strlen(key), ferry_hash(0, payload, bytes), MAGIC };
}

/* Opens `name` only if it is this user's and has none of the `forbidden` permissions. */
static int open_trusted(int at, const char *name, int flags, mode_t forbidden, struct stat *status)
{
    const int fd = openat(at, name, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -1;
    if (fstat(fd, status) == 0 && status->st_uid == geteuid() && !(status->st_mode & forbidden))
        return fd;
    close(fd);
    return -1;
}

static void make_folders(const char *dir)
{
    char path[PATH_MAX];
    if ((size_t)snprintf(path, sizeof path, "%s/", dir) >= sizeof path)
        return;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
}

typedef enum purpose {
    TO_READ,
    TO_WRITE
} purpose;

/* The outer folder may be group-writable, as a common umask leaves it, because entries are reached
 * through the inner one's descriptor. */
static int open_folder(ferry_cache cache, purpose why)
{
    if (!cache.dir)
        return -1;
    if (why == TO_WRITE)
        make_folders(cache.dir);
    struct stat status;
    const int outer = open_trusted(AT_FDCWD, cache.dir, O_DIRECTORY, S_IWOTH, &status);
    if (outer < 0)
        return -1;
    if (why == TO_WRITE)
        (void)mkdirat(outer, shelf_of(cache), 0700);
    const int inner =
        open_trusted(outer, shelf_of(cache), O_DIRECTORY | O_NOFOLLOW, S_IWGRP | S_IWOTH, &status);
    close(outer);
    return inner;
}

static bool read_all(int fd, char *to, size_t bytes)
{
    while (bytes) {
        const ssize_t got = read(fd, to, bytes);
        if (got > 0) {
            to += got;
            bytes -= (size_t)got;
        } else if (got == 0 || errno != EINTR) {
            return false;
        }
    }
    return true;
}

static bool write_all(int fd, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = write(fd, (const char *)from + done, bytes - done);
        if (put > 0)
            done += (size_t)put;
        else if (put == 0 || errno != EINTR)
            return false;
    }
    return true;
}

static bool read_entry(int fd, size_t file_bytes, const char *key, ferry_blob *payload)
{
    const size_t key_bytes = strlen(key);
    if (file_bytes < key_bytes + sizeof(trailer))
        return false;
    const size_t bytes = file_bytes - key_bytes - sizeof(trailer);
    char *data = malloc(file_bytes);
    if (data && read_all(fd, data, file_bytes) && memcmp(data + bytes, key, key_bytes) == 0) {
        const trailer expected = trailer_of(key, data, bytes);
        if (memcmp(data + bytes + key_bytes, &expected, sizeof expected) == 0) {
            *payload = (ferry_blob){ data, bytes };
            return true;
        }
    }
    free(data);
    return false;
}

bool ferry_cache_load(ferry_cache cache, const char *key, ferry_blob *payload)
{
    const int folder = open_folder(cache, TO_READ);
    if (folder < 0)
        return false;
    struct stat status;
    const int fd = open_trusted(folder, name_of(key).text, O_NOFOLLOW, S_IWGRP | S_IWOTH, &status);
    close(folder);
    if (fd < 0)
        return false;
    const bool hit = S_ISREG(status.st_mode) && (uint64_t)status.st_size <= limit_of(cache) &&
                     read_entry(fd, (size_t)status.st_size, key, payload);
    if (hit)
        (void)futimens(fd, NULL); /* many mounts keep no access times */
    close(fd);
    return hit;
}

/* Files that this module did not name are never touched. */
static bool is_named(const char *name, const char *suffix)
{
    return strspn(name, "0123456789abcdef") == HASH_DIGITS && strlen(name) < sizeof(file_name) &&
           name[HASH_DIGITS] == '.' && strcmp(strrchr(name, '.'), suffix) == 0;
}

static int oldest_first(const void *left, const void *right)
{
    const struct timespec a = ((const entry *)left)->used, b = ((const entry *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Removes abandoned temporaries, appends every entry but `spared` to `list`, and returns the size
 * of all entries. */
static uint64_t survey(DIR *folder, const char *spared, ferry_text *list)
{
    const time_t now = time(NULL);
    uint64_t total = 0;
    for (const struct dirent *item; (item = readdir(folder));) {
        const char *name = item->d_name;
        struct stat status;
        if (fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (is_named(name, TEMPORARY_SUFFIX) && now - status.st_mtime > ABANDONED_SECONDS)
            (void)unlinkat(dirfd(folder), name, 0);
        if (!is_named(name, ENTRY_SUFFIX))
            continue;
        entry found = { .bytes = (uint64_t)status.st_size, .used = status.st_mtim };
        memcpy(found.name.text, name, strlen(name) + 1);
        total += found.bytes;
        if (strcmp(name, spared) != 0)
            ferry_text_append(list, (const char *)&found, sizeof found);
    }
    return total;
}

static void evict(DIR *folder, uint64_t limit, const char *spared)
{
    ferry_text list = { 0 };
    uint64_t total = survey(folder, spared, &list);
    entry *entries = (entry *)(void *)list.data;
    const size_t count = list.length / sizeof(entry);
    if (total > limit && count)
        qsort(entries, count, sizeof(entry), oldest_first);
    for (size_t i = 0; i < count && total > limit; i++) {
        (void)unlinkat(dirfd(folder), entries[i].name.text, 0);
        total -= entries[i].bytes;
    }
    ferry_text_free(&list);
}

/* There is no fsync: whatever a crash leaves behind fails its checksum. */
static bool publish(int folder, const char *name, const char *key, const void *payload,
                    size_t bytes)
{
    static atomic_uint serial;
    file_name temporary;
    (void)snprintf(temporary.text, sizeof temporary.text, "%.*s.%d.%u" TEMPORARY_SUFFIX,
                   HASH_DIGITS, name, (int)getpid(), atomic_fetch_add(&serial, 1));
    const int fd = openat(folder, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    const trailer end = trailer_of(key, payload, bytes);
    const bool written = write_all(fd, payload, bytes) && write_all(fd, key, end.key_bytes) &&
                         write_all(fd, &end, sizeof end);
    if (close(fd) == 0 && written && renameat(folder, temporary.text, folder, name) == 0)
        return true;
    (void)unlinkat(folder, temporary.text, 0);
    return false;
}

/* Writing past the process's limit on file size would raise a fatal signal. */
static bool fits(ferry_cache cache, uint64_t file_bytes)
{
    struct rlimit allowed;
    return file_bytes <= limit_of(cache) && getrlimit(RLIMIT_FSIZE, &allowed) == 0 &&
           file_bytes <= allowed.rlim_cur;
}

bool ferry_cache_store(ferry_cache cache, const char *key, const void *payload, size_t bytes)
{
    if (!fits(cache, bytes + strlen(key) + sizeof(trailer)))
        return false;
    const int fd = open_folder(cache, TO_WRITE);
    if (fd < 0)
        return false;
    const file_name name = name_of(key);
    const bool stored = publish(fd, name.text, key, payload, bytes);
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return stored;
    }
    evict(folder, limit_of(cache), name.text);
    closedir(folder);
    return stored;
}
