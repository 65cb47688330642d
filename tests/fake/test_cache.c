/* The disk cache of compiled programs: damage, trust, eviction and races. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "fake/scratch.h"
#include "kernel/cache.h"
#include "support/random.h"

#define PAYLOAD 10000
#define NOBODY 65534

static path root, outer, inner;
static ferry_cache cache;

static int setup(void **state)
{
    (void)state;
    root = folder_new();
    outer = path_in(root.text, "not/yet/there");
    inner = path_in(outer.text, "kernels");
    cache = (ferry_cache){ .dir = outer.text };
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    folder_remove(root.text);
    return 0;
}

/* A key's payload is the pattern from its first character on. */
static void store(const char *key)
{
    unsigned char payload[PAYLOAD];
    pattern_fill(payload, (unsigned char)*key, PAYLOAD);
    ferry_cache_store(cache, key, payload, PAYLOAD);
}

/* Fails the test if a hit has the wrong payload. */
static bool has(const char *key)
{
    ferry_blob payload;
    if (!ferry_cache_load(cache, key, &payload))
        return false;
    CHECK(payload.bytes == PAYLOAD);
    check_pattern(payload.data, (unsigned char)*key, PAYLOAD);
    free(payload.data);
    return true;
}

static path stored(const char *key)
{
    store(key);
    char name[32];
    snprintf(name, sizeof name, "%016" PRIx64 ".bin", ferry_hash(0, key, strlen(key)));
    const path file = path_in(inner.text, name);
    CHECK(has(key) && access(file.text, F_OK) == 0);
    return file;
}

static struct stat status_of(const char *name)
{
    struct stat status;
    CHECK(stat(name, &status) == 0);
    return status;
}

static void age(const char *name, time_t seconds)
{
    const struct timespec then = { time(NULL) - seconds, 0 };
    CHECK(utimensat(AT_FDCWD, name, (struct timespec[]){ then, then }, 0) == 0);
}

static path touch(const char *folder, const char *name)
{
    const path file = path_in(folder, name);
    const int fd = open(file.text, O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0 && close(fd) == 0);
    return file;
}

static void an_entry_is_private_and_starts_with_its_payload(void **state)
{
    (void)state;
    CHECK(!has("a"));
    const mode_t mask = umask(0);
    const path file = stored("a");
    umask(mask);
    CHECK(has("a") && !has("b") && !has("aa"));
    CHECK((status_of(outer.text).st_mode & 0777) == 0700);
    CHECK((status_of(inner.text).st_mode & 0777) == 0700);
    CHECK((status_of(file.text).st_mode & 0777) == 0600);

    unsigned char start[PAYLOAD];
    const int fd = open(file.text, O_RDONLY);
    read_at(fd, 0, start, PAYLOAD);
    close(fd);
    check_pattern(start, 'a', PAYLOAD);
}

static void any_damage_is_a_miss_and_is_repaired(void **state)
{
    (void)state;
    const char *key = "a key of several words";
    const path file = stored(key);
    const off_t size = status_of(file.text).st_size;
    const int fd = open(file.text, O_RDWR);
    for (off_t at = 0; at < size; at += at < PAYLOAD - 997 ? 997 : 1) {
        unsigned char byte;
        read_at(fd, (uint64_t)at, &byte, 1);
        write_at(fd, (uint64_t)at, &(unsigned char){ byte ^ 0x10 }, 1);
        CHECK_MSG(!has(key), "byte %ld is unchecked", (long)at);
        write_at(fd, (uint64_t)at, &byte, 1);
    }
    close(fd);
    const off_t lengths[] = { size + 1, size - 1, PAYLOAD, 8, 0 };
    for (size_t i = 0; i < COUNT(lengths); i++) {
        CHECK(has(key) && truncate(file.text, lengths[i]) == 0 && !has(key));
        store(key);
    }
    CHECK(has(key) && folder_inventory(root.text).files == 1);
}

static void only_a_regular_file_with_the_same_key_is_an_entry(void **state)
{
    (void)state;
    const path a = stored("a"), b = stored("b"), aside = path_in(root.text, "aside");
    CHECK(rename(b.text, aside.text) == 0 && symlink(aside.text, b.text) == 0 && !has("b"));
    CHECK(rename(a.text, b.text) == 0 && !has("b")); /* as if their hashes collided */
    CHECK(mkfifo(a.text, 0600) == 0 && !has("a"));
    store("a");
    CHECK(has("a"));
}

static void what_others_can_write_is_not_trusted(void **state)
{
    (void)state;
    const path file = stored("a");
    const struct {
        const char *name;
        mode_t permission;
    } openings[] = { { file.text, S_IWGRP },
                     { file.text, S_IWOTH },
                     { inner.text, S_IWGRP },
                     { inner.text, S_IWOTH },
                     { outer.text, S_IWOTH } };
    for (size_t i = 0; i < COUNT(openings); i++) {
        CHECK(chmod(openings[i].name, 0700 | openings[i].permission) == 0 && !has("a"));
        CHECK(chmod(openings[i].name, 0700) == 0 && has("a"));
    }
    CHECK(chmod(outer.text, 0770) == 0 && has("a"));
    CHECK(chmod(inner.text, 0777) == 0);
    store("b");
    CHECK(folder_inventory(root.text).files == 1);
}

static void what_others_own_is_not_trusted(void **state)
{
    (void)state;
    const path file = stored("a");
    const char *const names[] = { file.text, inner.text, outer.text };
    for (size_t i = 0; i < COUNT(names); i++) {
        if (chown(names[i], NOBODY, (gid_t)-1) != 0)
            skip_because("only root can give a file away");
        CHECK(!has("a"));
        CHECK(chown(names[i], geteuid(), (gid_t)-1) == 0 && has("a"));
    }
}

static void the_least_recently_used_goes_first(void **state)
{
    (void)state;
    cache.limit = 7 * PAYLOAD / 2;
    age(stored("a").text, 300);
    age(stored("b").text, 200);
    age(stored("c").text, 100);
    CHECK(has("a"));
    store("d");
    CHECK(!has("b") && has("a") && has("c") && has("d"));

    void *huge = allocate(cache.limit);
    ferry_cache_store(cache, "too large to keep", huge, cache.limit);
    free(huge);
    const inventory left = folder_inventory(root.text);
    CHECK(left.files == 3 && left.bytes <= cache.limit);
}

static void only_abandoned_temporaries_are_swept(void **state)
{
    (void)state;
    store("a");
    const path abandoned = touch(inner.text, "0123456789abcdef.1.0.tmp");
    const path in_use = touch(inner.text, "0123456789abcdef.2.0.tmp");
    const path foreign = touch(inner.text, "notes.tmp");
    age(abandoned.text, 100000);
    age(foreign.text, 100000);
    store("b");
    CHECK(access(abandoned.text, F_OK) != 0);
    CHECK(access(in_use.text, F_OK) == 0 && access(foreign.text, F_OK) == 0);
}

static void store_and_load(void)
{
    static const char *const keys[] = { "a", "b", "c", "d", "e" };
    random_restart((uint64_t)getpid());
    unsigned hits = 0;
    for (int round = 0; round < 200; round++) {
        store(PICK(keys));
        hits += has(PICK(keys));
    }
    CHECK(hits > 0);
}

static void processes_share_it_while_evicting(void **state)
{
    (void)state;
    cache.limit = 7 * PAYLOAD / 2;
    pid_t children[4];
    for (size_t i = 0; i < COUNT(children); i++)
        children[i] = child_start(store_and_load);
    for (size_t i = 0; i < COUNT(children); i++)
        child_join(children[i]);
    store("f");
    CHECK(has("f") && folder_inventory(root.text).bytes <= cache.limit);
}

static void store_past_the_file_size_limit(void)
{
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ PAYLOAD, PAYLOAD }) == 0);
    store("a");
    CHECK(!has("a"));
}

static void store_in_a_read_only_folder(void)
{
    if (geteuid() == 0 && (chown(root.text, NOBODY, (gid_t)-1) != 0 || setuid(NOBODY) != 0))
        return; /* permissions do not bind this root, and it cannot become anyone else */
    CHECK(chmod(root.text, 0500) == 0);
    store("a");
    CHECK(!has("a") && chmod(root.text, 0700) == 0);
}

static void an_unusable_folder_keeps_nothing(void **state)
{
    (void)state;
    child_join(child_start(store_past_the_file_size_limit));
    const path file = touch(root.text, "file"), below = path_in(file.text, "below");
    const char *const folders[] = { NULL, file.text, below.text };
    child_join(child_start(store_in_a_read_only_folder));
    for (size_t i = 0; i < COUNT(folders); i++) {
        cache.dir = folders[i];
        store("a");
        CHECK(!has("a"));
    }
    CHECK(folder_inventory(root.text).bytes == 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_entry_is_private_and_starts_with_its_payload),
        TEST(any_damage_is_a_miss_and_is_repaired),
        TEST(only_a_regular_file_with_the_same_key_is_an_entry),
        TEST(what_others_can_write_is_not_trusted),
        TEST(what_others_own_is_not_trusted),
        TEST(the_least_recently_used_goes_first),
        TEST(only_abandoned_temporaries_are_swept),
        TEST(processes_share_it_while_evicting),
        TEST(an_unusable_folder_keeps_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
