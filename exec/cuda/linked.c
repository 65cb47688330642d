/* Objects that are linked to the driver call it through slots of their own, which the loader fills.
 * This puts the wrappers there. An object that is missed just goes straight to the driver. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exec/common/dlsym.h"
#include "exec/cuda/driver.h"
#include "exec/cuda/listing.h"

#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define ADDRESS_SLOT R_X86_64_GLOB_DAT
#else
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define ADDRESS_SLOT R_AARCH64_GLOB_DAT
#endif

typedef struct object {
    struct object *next;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t sealed_from, sealed_to; /* the pages that the loader has made read-only */
    char name[];
} object;

typedef struct survey {
    unsigned long long known, loads; /* how many objects had been loaded, at the last one and now */
    size_t count, place;
    object *found;
} survey;

static pthread_mutex_t filling = PTHREAD_MUTEX_INITIALIZER; /* lest two threads share a page */

static void in_child(void)
{
    filling = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, in_child);
}

static uintptr_t value_of(const Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic->d_un.d_val;
    return 0;
}

/* The loader has added the base to these, unless the section is read-only. */
static const void *table_of(const object *o, Elf64_Sxword tag)
{
    const uintptr_t address = value_of(o->dynamic, tag);
    return (const void *)(address && address < o->base ? o->base + address : address);
}

static bool needs_driver(const object *o)
{
    for (const Elf64_Dyn *entry = o->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strcmp((const char *)table_of(o, DT_STRTAB) + entry->d_un.d_val, CU_LIBRARY) == 0)
            return true;
    return false;
}

static int count_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    survey *s = argument;
    s->loads = info->dlpi_adds;
    s->count++;
    return s->loads == s->known;
}

/* New objects are at the end of the list. */
static int note_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    survey *s = argument;
    if (s->place++ + (s->loads - s->known) < s->count)
        return 0;
    const uintptr_t page = (uintptr_t)getpagesize();
    object o = { .next = s->found, .base = info->dlpi_addr };
    for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        if (p->p_type == PT_DYNAMIC)
            o.dynamic = (const Elf64_Dyn *)(o.base + p->p_vaddr);
        if (p->p_type == PT_GNU_RELRO) {
            o.sealed_from = (o.base + p->p_vaddr) / page * page;
            o.sealed_to = (o.base + p->p_vaddr + p->p_memsz) / page * page;
        }
    }
    const size_t name_bytes = strlen(info->dlpi_name) + 1;
    object *kept = needs_driver(&o) ? malloc(sizeof o + name_bytes) : NULL;
    if (kept) {
        *kept = o;
        memcpy(kept->name, info->dlpi_name, name_bytes);
        s->found = kept;
    }
    return 0;
}

static void fill(const object *o, void **slot, void *function)
{
    const uintptr_t at = (uintptr_t)slot, page = (uintptr_t)getpagesize();
    const bool sealed = o->sealed_from <= at && at < o->sealed_to;
    void *start = (void *)(at / page * page);
    pthread_mutex_lock(&filling);
    if (!sealed || mprotect(start, page, PROT_READ | PROT_WRITE) == 0) {
        __atomic_store_n(slot, function, __ATOMIC_RELEASE);
        if (sealed)
            (void)mprotect(start, page, PROT_READ);
    }
    pthread_mutex_unlock(&filling);
}

/* A call may be bound only when it is first made, and until then its slot points back into the
 * object. The loader would look in the global scope, and then in the object's own. */
static void *bound_to(const object *o, void *handle, void *present, const char *name)
{
    Dl_info where;
    struct link_map *holder;
    if (!dladdr1(present, &where, (void **)&holder, RTLD_DL_LINKMAP) || holder->l_ld != o->dynamic)
        return present;
    void *global = exec_dlsym(RTLD_DEFAULT, name);
    return global ? global : exec_dlsym(handle, name);
}

static void rebind_table(const object *o, void *handle, Elf64_Sxword table, Elf64_Sxword size)
{
    const Elf64_Rela *relocations = table_of(o, table);
    const Elf64_Sym *symbols = table_of(o, DT_SYMTAB);
    const char *names = table_of(o, DT_STRTAB);
    const size_t count = relocations ? value_of(o->dynamic, size) / sizeof *relocations : 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
        if (type != CALL_SLOT && type != ADDRESS_SLOT)
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = names + symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF || !cuda_wraps(name))
            continue;
        void **slot = (void **)(o->base + relocations[i].r_offset);
        void *function = bound_to(o, handle, __atomic_load_n(slot, __ATOMIC_RELAXED), name);
        void *wrapper = cuda_wrap(function);
        if (wrapper != function)
            fill(o, slot, wrapper);
    }
}

/* Opening the object waits for a thread that is still loading it, and keeps it from going away. */
static void rebind(const object *o)
{
    void *handle = dlopen(*o->name ? o->name : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) == 0 && map->l_ld == o->dynamic) {
        rebind_table(o, handle, DT_JMPREL, DT_PLTRELSZ);
        rebind_table(o, handle, DT_RELA, DT_RELASZ);
    }
    if (handle)
        dlclose(handle);
    (void)dlerror();
}

/* What is passed over because of a fork is found the next time. */
void cuda_rebind_linked(void *handle)
{
    if (!cuda_listing_begin(handle))
        return;
    static atomic_ullong known;
    survey s = { .known = known };
    if (!dl_iterate_phdr(count_object, &s)) {
        known = s.loads;
        dl_iterate_phdr(note_object, &s);
    }
    cuda_listing_end();
    for (object *next; s.found; s.found = next) {
        next = s.found->next;
        rebind(s.found);
        free(s.found);
    }
}
