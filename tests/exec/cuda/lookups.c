/* A plugin that asks the loader questions whose answers depend on who asks. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Loaders of the driver keep its functions in variables of the same names. */
void *cuMemcpyDtoH_v2;
extern char cuGetProcAddress __attribute__((weak));

static void show(const char *question, void *answer)
{
    const char *error = dlerror();
    Dl_info where = { 0 };
    if (answer)
        dladdr(answer, &where);
    printf("%s: %s; %s\n", question, where.dli_fname ? where.dli_fname : "none",
           error ? error : "no error");
}

#define SHOW(answer) show(#answer, answer)

void look_up(void)
{
    cuMemcpyDtoH_v2 = (void *)&cuMemcpyDtoH_v2;
    SHOW(&cuGetProcAddress);
    SHOW(dlsym(RTLD_DEFAULT, "cuGetProcAddress_v2"));
    SHOW(dlsym(RTLD_DEFAULT, "cuMemcpyDtoH_v2"));
    SHOW(dlsym(RTLD_DEFAULT, "look_up"));
    SHOW(dlsym(RTLD_NEXT, "look_up"));
    SHOW(dlsym(RTLD_NEXT, "puts"));
    SHOW(dlsym(dlopen(NULL, RTLD_LAZY), "cuMemcpyHtoD_v2"));
    SHOW(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    fflush(stdout);
}

static void *keep_looking(void *over)
{
    while (!*(atomic_bool *)over)
        (void)dlsym(RTLD_DEFAULT, "puts");
    return NULL;
}

/* Forks while another thread looks things up. Prints how the first child to fail ended, or 0. */
void fork_and_look_up(void)
{
    atomic_bool over = 0;
    pthread_t thread;
    int status = pthread_create(&thread, NULL, keep_looking, &over);
    for (int i = 0; i < 200 && !status; i++) {
        const pid_t child = fork();
        if (!child) {
            alarm(10);
            _exit(!dlsym(RTLD_DEFAULT, "puts"));
        }
        waitpid(child, &status, 0);
    }
    over = 1;
    pthread_join(thread, NULL);
    printf("%d\n", status);
    fflush(stdout);
}

static int stay_in_the_list(struct dl_phdr_info *info, size_t size, void *barrier)
{
    (void)info, (void)size;
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return 1;
}

static void *list_objects(void *barrier)
{
    dl_iterate_phdr(stay_in_the_list, barrier);
    return NULL;
}

/* Forks while another thread has the lock on the loader's list. Prints how the child ended. */
void fork_beside_a_lister(void)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW),
         *apart = dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
    pthread_barrier_t barrier;
    pthread_t thread;
    int status = -1;
    pthread_barrier_init(&barrier, NULL, 2);
    if (pthread_create(&thread, NULL, list_objects, &barrier))
        return;
    pthread_barrier_wait(&barrier);
    const pid_t child = fork();
    if (!child) {
        alarm(10);
        _exit(!dlsym(RTLD_DEFAULT, "puts") || !dlsym(libc, "puts") || !dlsym(apart, "cos"));
    }
    waitpid(child, &status, 0);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    printf("%d\n", status);
    fflush(stdout);
}
