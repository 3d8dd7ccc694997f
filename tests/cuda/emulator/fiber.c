/* Switches stacks: in a few instructions on x86-64, and elsewhere by swapcontext, which makes a system call.
 * AddressSanitizer is told of every switch. */
#include "tests/cuda/emulator/fiber.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "tests/cuda/emulator/internal.h"

#define STACK_BYTES (64 * 1024 + 320) /* not a power of two, or the tops would share a few cache sets */

#if defined(__x86_64__)

typedef void *machine_state; /* the stack pointer; the registers that a call preserves are pushed below it */

void switch_machine(machine_state *from, const machine_state *to);
__asm__(".pushsection .text\n"
        ".hidden switch_machine\n"
        ".globl switch_machine\n"
        "switch_machine:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    pop %rax; jmp *%rax\n"
        ".popsection\n");

static void prepare_machine(machine_state *machine, char *stack, void (*entry)(void))
{
    /* Six registers, where to go, and a return address of 0, as if the entry had been called. */
    uintptr_t *frame = (uintptr_t *)(stack + STACK_BYTES) - 8;
    memset(frame, 0, 8 * sizeof *frame);
    frame[6] = (uintptr_t)entry;
    *machine = frame;
}

#else

typedef ucontext_t machine_state;

static void switch_machine(machine_state *from, const machine_state *to)
{
    swapcontext(from, to);
}

static void prepare_machine(machine_state *machine, char *stack, void (*entry)(void))
{
    getcontext(machine);
    machine->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(machine, entry, 0);
}

#endif

struct fiber {
    machine_state machine;
    void (*body)(void);
    const void *stack;
    size_t stack_bytes;
    void *sanitizer_state;
};

static fiber thread_itself;
static fiber *running;

/* `caller` learns the bounds of the stack that was left. */
static void arrive(const fiber *self, fiber *caller)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(self->sanitizer_state, &caller->stack, &caller->stack_bytes);
#else
    (void)self;
    (void)caller;
#endif
}

static void switch_fibers(fiber *from, fiber *to)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&from->sanitizer_state, to->stack, to->stack_bytes);
#endif
    switch_machine(&from->machine, &to->machine);
    arrive(from, to);
}

static void enter(void)
{
    arrive(running, &thread_itself);
    running->body();
    abort();
}

fiber *fiber_create(void (*body)(void))
{
    /* The fiber's record lies above its stack. */
    char *stack = must_allocate(1, STACK_BYTES + sizeof(fiber));
    fiber *self = (fiber *)(stack + STACK_BYTES);
    *self = (fiber){.body = body, .stack = stack, .stack_bytes = STACK_BYTES};
    prepare_machine(&self->machine, stack, enter);
    return self;
}

void fiber_destroy(fiber *self)
{
    if (self != NULL) {
        ASAN_UNPOISON_MEMORY_REGION(self->stack, STACK_BYTES);
        free((void *)self->stack);
    }
}

void fiber_resume(fiber *self)
{
    running = self;
    switch_fibers(&thread_itself, self);
}

void fiber_yield(void)
{
    switch_fibers(running, &thread_itself);
}
