/* Stacks that take turns on one thread. */
#ifndef TESTS_CUDA_EMULATOR_FIBER_H
#define TESTS_CUDA_EMULATOR_FIBER_H

typedef struct fiber fiber;

/* The body must never return. */
fiber *fiber_create(void (*body)(void));
void fiber_destroy(fiber *self);
/* Runs the fiber until it yields. Only the thread's own stack may call this. */
void fiber_resume(fiber *self);
void fiber_yield(void);

#endif
