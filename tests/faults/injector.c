/* Decides which calls fail, and notes the paths by which they came. */
#include "tests/faults/injector.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/random.h"

#define HANG_SECONDS 120
#define STACK_FRAMES 24
#define MOST_TARGETS 16

static fault_board *_Atomic board;
static pid_t main_thread;

typedef struct {
    uintptr_t begin;
    uintptr_t end;
    bool is_ours;
} code_range;

/* The program and the libraries whose calls may fail. */
static code_range targets[MOST_TARGETS];
static int target_count;

static int note_target(struct dl_phdr_info *object, size_t bytes, void *context)
{
    (void)bytes;
    (void)context;
    static const char *const names[] = {"/libz.",    "/libjansson.", "/libxxhash.",  "/libpng",
                                        "/libjpeg.", "/libpcre2",    "/libutf8proc."};
    bool is_ours = object->dlpi_name[0] == '\0' || strstr(object->dlpi_name, "/libtrainrt.") ||
                   strstr(object->dlpi_name, "/libtrainrt-cuda");
    bool is_target = is_ours;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        is_target |= strstr(object->dlpi_name, names[i]) != NULL;
    }
    for (int i = 0; is_target && i < object->dlpi_phnum && target_count < MOST_TARGETS; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            uintptr_t begin = object->dlpi_addr + segment->p_vaddr;
            targets[target_count++] = (code_range){begin, begin + segment->p_memsz, is_ours};
        }
    }
    return 0;
}

static const code_range *find_target(const void *caller)
{
    for (int i = 0; i < target_count; i++) {
        if ((uintptr_t)caller >= targets[i].begin && (uintptr_t)caller < targets[i].end) {
            return &targets[i];
        }
    }
    return NULL;
}

void injector_use(fault_board *chosen)
{
    if (target_count == 0) {
        dl_iterate_phdr(note_target, NULL);
        main_thread = gettid();
    }
    alarm(chosen ? HANG_SECONDS : 0);
    board = chosen;
}

/* The shell that starts the program is given the injector too, and is left alone. */
__attribute__((constructor)) static void find_board(void)
{
    const char *path = getenv(BOARD_VARIABLE);
    if (path && strcmp(program_invocation_short_name, "trainrt") == 0) {
        int descriptor = open(path, O_RDWR | O_CLOEXEC);
        void *shared = mmap(NULL, sizeof(fault_board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        if (shared == MAP_FAILED) {
            abort();
        }
        close(descriptor);
        /* The emulated GPU would be loaded too late to be among the targets. */
        const char *module = getenv("TRAINRT_CUDA_MODULE");
        if (module && !dlopen(module, RTLD_NOW | RTLD_LOCAL)) {
            abort();
        }
        injector_use(shared);
    }
}

void *injector_find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

/* Of the innermost frames: so many of ours, and as many of other libraries. */
static uint64_t hash_path(const void *caller, int depth)
{
    void *frames[STACK_FRAMES];
    int count = backtrace(frames, STACK_FRAMES);
    int frame = 0;
    while (frame < count && frames[frame] != caller) {
        frame++;
    }
    uint64_t hash = 0;
    for (int ours = 0, others = 0; frame < count && ours < depth; frame++) {
        const code_range *code = find_target(frames[frame]);
        if (code && (code->is_ours ? ++ours : ++others) <= depth) {
            hash = random_at(hash, (uintptr_t)frames[frame]);
        }
    }
    return hash;
}

static void note_path(fault_board *self, call_place place, const void *caller)
{
    bool allocates = place.kind == CALL_ALLOCATE;
    uint64_t hash =
        random_at(hash_path(caller, allocates ? self->allocation_depth : STACK_FRAMES), place.kind);
    for (uint64_t probe = 0; probe < MOST_PATHS; probe++) {
        size_t slot = (hash + probe) % MOST_PATHS;
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&self->path_hashes[slot], &found, hash)) {
            self->paths[slot] = place;
        }
        if (found == 0 || found == hash) {
            return;
        }
    }
}

static void note_stack(fault_board *self)
{
    void *frames[STACK_FRAMES];
    int count = backtrace(frames, STACK_FRAMES);
    for (int i = 0; i < count; i++) {
        Dl_info object;
        size_t length = strlen(self->struck_stack);
        if (find_target(frames[i]) && dladdr(frames[i], &object)) {
            snprintf(self->struck_stack + length, sizeof self->struck_stack - length, " %s+%#zx",
                     basename(object.dli_fname), (size_t)((char *)frames[i] - (char *)object.dli_fbase) - 1);
        }
    }
}

static bool is_struck(const fault_board *self, call_place place)
{
    const fault *wanted = &self->wanted;
    if (wanted->effect == FAULT_LASTING && self->strikes > 0) {
        return call_describe(place.kind).family == call_describe(wanted->place.kind).family;
    }
    if (place.kind != wanted->place.kind || place.is_in_background != wanted->place.is_in_background) {
        return false;
    }
    return wanted->effect == FAULT_CORRUPTING ? place.ordinal >= wanted->place.ordinal
                                              : place.ordinal == wanted->place.ordinal;
}

bool injector_strikes(call_kind kind, const void *caller)
{
    fault_board *self = board;
    if (!self || self->is_over || !find_target(caller)) {
        return false;
    }
    static _Thread_local pid_t thread;
    thread = thread ? thread : gettid();
    call_place place = {.kind = kind, .is_in_background = thread != main_thread};
    place.ordinal = ++self->counts[kind][place.is_in_background];
    if (self->allocation_depth > 0) {
        note_path(self, place, caller);
    }
    if (!is_struck(self, place)) {
        return false;
    }
    if (self->strikes++ == 0) {
        note_stack(self);
    }
    if (self->wanted.effect == FAULT_KILL) {
        raise(SIGKILL);
    }
    errno = self->wanted.cause ? self->wanted.cause : call_describe(kind).cause;
    return true;
}

fault_effect injector_effect(const void *caller)
{
    const fault_board *self = board;
    return self && find_target(caller) ? self->wanted.effect : FAULT_ABSENT;
}

int64_t injector_free_disk_bytes(void)
{
    const fault_board *self = board;
    return self ? self->free_disk_bytes : 0;
}

void injector_count_strike(void)
{
    board->strikes++;
}

void injector_count_blocks(int change)
{
    fault_board *self = board;
    if (self) {
        self->live_blocks += change;
    }
}
