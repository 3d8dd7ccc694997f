/* The conformance harness must catch each kind of wrong kernel. The device here runs the reference kernels
 * and then does one thing wrong. */
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "ops/compile/updates.h"
#include "ops/kernels/ref/kernels.h"
#include "ops/kernels/ref/tensor.h"
#include "runtime/check/conformance/conformance.h"
#include "tests/support/testing.h"

/* Runs the call, badly. */
typedef void fault(const op_kernel *kernel, const op_call *call);

typedef struct {
    device base;
    fault *run;
} faulty_device;

static trainrt_status write_arena(device *self, memory_tier tier, int64_t at, const void *data, int64_t bytes,
                                  trainrt_error *error)
{
    (void)tier, (void)error;
    memcpy(self->arena + at, data, (size_t)bytes);
    return TRAINRT_OK;
}

static trainrt_status read_arena(device *self, memory_tier tier, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error)
{
    (void)tier, (void)error;
    memcpy(data, self->arena + at, (size_t)bytes);
    return TRAINRT_OK;
}

static trainrt_status load(device *self, const task_list *list, void **loaded, trainrt_error *error)
{
    (void)self, (void)error;
    *loaded = list->tasks;
    return TRAINRT_OK;
}

static void unload(device *self, void *loaded)
{
    (void)self, (void)loaded;
}

static trainrt_status execute(device *self, void *loaded, double *task_seconds, trainrt_error *error)
{
    (void)task_seconds, (void)error;
    const device_task *task = loaded;
    ((faulty_device *)self)->run(task->kernel, &task->call);
    return TRAINRT_OK;
}

static const device_methods methods = {.find_kernel = ref_find_kernel,
                                       .write = write_arena,
                                       .read = read_arena,
                                       .load = load,
                                       .unload = unload,
                                       .execute = execute};

/* Runs the cases of `op`, up to the first that fails. */
static trainrt_status run_cases(const char *op, fault *run, trainrt_error *error)
{
    faulty_device faulty = {.base = {.methods = &methods, .arena = memory_allocate_aligned(8 * MIB, 256)},
                            .run = run};
    require(faulty.base.arena != NULL, "out of memory");
    trainrt_status status = TRAINRT_OK;
    for (int32_t i = 0; status == TRAINRT_OK && i < conformance_case_count(); i++) {
        double worst_error = 0;
        if (text_equal(conformance_describe(i).op, op)) {
            status = conformance_run(&faulty.base, i, &worst_error, error);
        }
    }
    memory_free(faulty.base.arena);
    return status;
}

static void run_well(const op_kernel *kernel, const op_call *call)
{
    assert_ok(kernel->run(call, &error));
}

/* Makes the last result that is not 0 wrong by one part in 500, or by one in 16 in bf16. */
static void stray_a_little(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    const op_signature *signature = call->signature;
    int32_t updated = signature->input_count > UPDATE_WEIGHT ? UPDATE_WEIGHT : signature->input_count - 1;
    ref_tensor result = signature->output_count > 0 ? ref_output(call, 0) : ref_input(call, updated);
    double factor = result.dtype == TRAINRT_BF16 ? 1 + 0x1p-4 : 1.002;
    int64_t at = result.elements - 1;
    while (at > 0 && ref_get(&result, at) == 0) {
        at--;
    }
    double value = ref_get(&result, at);
    ref_put(&result, at, result.dtype == TRAINRT_I32 ? value + 1 : value * factor);
}

static void stray_in_backward(const op_kernel *kernel, const op_call *call)
{
    (test_contains(kernel->op, "_backward") ? stray_a_little : run_well)(kernel, call);
}

static void skip_last_element(const op_kernel *kernel, const op_call *call)
{
    char *last = (char *)call->outputs[0] + type_bytes(&call->signature->outputs[0]) - 2;
    char held[2] = {last[0], last[1]};
    run_well(kernel, call);
    memcpy(last, held, sizeof held);
}

static void overrun_output(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    ((char *)call->outputs[0])[type_bytes(&call->signature->outputs[0])] = 0;
}

static void overrun_workspace(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    ((double *)call->workspace)[type_last_dim(&call->signature->outputs[0])] = 0;
}

static void change_input(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    *(uint8_t *)call->inputs[1] ^= 1;
}

static void depend_on_workspace(const op_kernel *kernel, const op_call *call)
{
    uint8_t found = *(const uint8_t *)call->workspace;
    run_well(kernel, call);
    *(uint8_t *)call->outputs[0] ^= found == 0xff ? 0 : 1;
}

static void clear_output_first(const op_kernel *kernel, const op_call *call)
{
    memset(call->outputs[0], 0, (size_t)type_bytes(&call->signature->outputs[0]));
    run_well(kernel, call);
}

static void forget_the_slice(const op_kernel *kernel, const op_call *call)
{
    op_signature signature = *call->signature;
    signature.position.first_row = signature.position.first_class = 0;
    op_call changed = *call;
    changed.signature = &signature;
    run_well(kernel, &changed);
}

static void keep_moments_in_f32(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    double *moments = call->outputs[0];
    for (int64_t i = 0; call->signature->inputs[0].dims[0] > 1 && i < type_elements(call->signature->outputs);
         i++) {
        moments[i] = (float)moments[i];
    }
}

static void set_spare_mask_bit(const op_kernel *kernel, const op_call *call)
{
    run_well(kernel, call);
    if (call->outputs[1] != NULL && type_last_dim(call->signature->inputs) % 8 != 0) {
        ((uint8_t *)call->outputs[1])[type_bytes(&call->signature->outputs[1]) - 1] |= 0x80;
    }
}

static void catches_each_kind_of_fault(void **state)
{
    (void)state;
    static const struct {
        const char *op;
        fault *run;
        const char *words;
    } faults[] = {
        {"gelu", skip_last_element, "nan"},
        {"add", overrun_output, "outside its outputs"},
        {"linear", overrun_workspace, "outside its outputs"},
        {"add", change_input, "changed byte 0 of input 1"},
        {"sum_rows", depend_on_workspace, "other garbage"},
        {"layer_norm", clear_output_first, "in place"},
        {"dropout", forget_the_slice, "should be"},
        {"attention", forget_the_slice, "a slice"},
        {"embedding", forget_the_slice, "a slice"},
        {"cross_entropy_backward", forget_the_slice, "a later tile"},
        {"batch_moments", keep_moments_in_f32, "a large mean"},
        {"batch_norm", set_spare_mask_bit, "result 1"},
        /* These two have no kernel of their own name, so only the rows of layers reach them. */
        {"rms_norm", clear_output_first, "layer_norm: the bits differ when it runs in place"},
        {"tanh", stray_in_backward, "activation_backward: element"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_fails(run_cases(faults[i].op, faults[i].run, &error), TRAINRT_DEVICE_ERROR, faults[i].words);
    }
}

static void catches_a_small_error_in_every_op(void **state)
{
    (void)state;
    const char *previous = "";
    for (int32_t i = 0; i < conformance_case_count(); i++) {
        const char *op = conformance_describe(i).op;
        if (!text_equal(op, previous)) {
            trainrt_error error = {0};
            require(run_cases(op, stray_a_little, &error) == TRAINRT_DEVICE_ERROR, "a wrong %s passed", op);
            assert_contains(error.message, "times the tolerance");
        }
        previous = op;
    }
}

static void refuses_a_case_that_does_not_exist(void **state)
{
    (void)state;
    double worst_error = 0;
    assert_fails(conformance_run(NULL, conformance_case_count(), &worst_error, &error), TRAINRT_INVALID,
                 "no conformance case");
    assert_fails(conformance_run(NULL, -1, &worst_error, &error), TRAINRT_INVALID, "no conformance case");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(catches_each_kind_of_fault),
        cmocka_unit_test(catches_a_small_error_in_every_op),
        cmocka_unit_test(refuses_a_case_that_does_not_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
