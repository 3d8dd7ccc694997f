/* The real cuDNN, told that it has an H100, must find a deterministic engine for the full-sized models.
 * Nothing is computed here. */
#include <inttypes.h>

#include "models/models.h"
#include "ops/layers/attention.h"
#include "runtime/check/conformance/recipes.h"
#include "tests/cuda/support.h"

/* Creating a trainer prepares every kernel, and fails for a convolution that has no engine. Returns the
 * number of plans that cuDNN made. */
static int64_t prepare_model(model network, int64_t batch, int64_t sequence, trainrt_trainer_options how,
                             bool allows_tf32)
{
    emulator_settings settings = emulator_defaults();
    settings.compiles_kernels = true;
    use_emulator(settings);
    message_log log = {0};
    trainrt_device_options gpu = gpu_options(&log);
    gpu.allow_tf32 = allows_tf32;
    how.size = sizeof how;
    how.device = &gpu;
    how.planning =
        &(trainrt_plan_options){.size = sizeof(trainrt_plan_options), .budget_bytes = TRAINRT_UNLIMITED};

    int64_t plans_before = emulator_look().cudnn_plans;
    trainrt_graph *g = NULL;
    assert_ok(model_build(&network, batch, sequence, &g, &error));
    trainrt_trainer *trainer = NULL;
    assert_ok(trainrt_trainer_create(g, &how, &trainer, &error));
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    assert_string_equal(log.last, "");
    assert_emulator_clean();
    return emulator_look().cudnn_plans - plans_before;
}

static void every_convolution_at_batch_256_has_an_engine(void **state)
{
    (void)state;
    const struct {
        const char *name;
        int64_t shapes; /* of convolution; each has a forward pass and a gradient or two */
    } networks[] = {{"resnet50", 23}, {"vgg16", 9}};
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        for (int variant = 0; variant < 6; variant++) {
            trainrt_trainer_options how = {.dtype = variant % 3 == 2 ? TRAINRT_BF16 : TRAINRT_F32,
                                           .slice_limit_bytes = variant < 3 ? 0 : TRAINRT_UNLIMITED};
            int64_t plans = prepare_model(*model_find(networks[i].name), 256, 0, how, variant % 3 == 1);
            print_message("%s, %s, %s: %" PRId64 " plans\n", networks[i].name,
                          (const char *[]){"f32", "TF32", "bf16"}[variant % 3],
                          variant < 3 ? "sliced" : "whole", plans);
            assert_true(plans >= 2 * networks[i].shapes);
        }
    }
}

/* The forward and the backward pass each need one cuDNN plan for their self-check and one for the model. If
 * any were missing, the log would have a note. */
static void attention_has_fused_engines_that_compile(void **state)
{
    (void)state;
    const char *const names[] = {"gpt2", "llama-1b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        model network = *model_find(names[i]);
        assert_ok(model_set(&network, "layers=1", &error));
        assert_int_equal(
            prepare_model(network, 8, 1024, (trainrt_trainer_options){.dtype = TRAINRT_BF16}, false), 4);
    }
}

/* Tiles of a long sample of an 8B Llama, with the masks that a whole sample never needs: a causal edge that
 * is shifted, a window with and without it, and lengths that are odd. */
static void tiles_of_attention_have_fused_engines(void **state)
{
    (void)state;
    const struct {
        int64_t offset;
        int64_t window;
    } masks[] = {{8192, 0}, {8192, 4096}, {32768, 4096}};
    for (size_t i = 0; i < 2 * COUNT_OF(masks); i++) {
        emulator_settings card = emulator_defaults();
        card.compiles_kernels = true;
        use_emulator(card);
        message_log log = {0};
        device *gpu = open_gpu(gpu_options(&log));
        attention_settings settings = {.heads = 32,
                                       .key_heads = 8,
                                       .causal = 1,
                                       .sliding_window = masks[i / 2].window,
                                       .offset = masks[i / 2].offset};
        case_row row = {.dims = {1, 8192, 128, 32768}, .settings = {&settings, sizeof settings}};
        experiment e = {.row = &row, .dtype = TRAINRT_BF16, .tensor_count = 1};
        attention_tile_recipes[i % 2](&e);
        owned_signature tile;
        experiment_signature(&e, experiment_subject(&e), &tile);

        const op_kernel *kernel = gpu->methods->find_kernel(tile.signature.op);
        int64_t plans_before = emulator_look().cudnn_plans;
        void *prepared = NULL;
        int64_t workspace_bytes = 0;
        assert_ok(kernel->prepare(gpu->kernel_context, &tile.signature, &prepared, &workspace_bytes, &error));
        kernel->release(prepared);
        int64_t plans = emulator_look().cudnn_plans - plans_before;
        print_message("%s, offset %" PRId64 ", window %" PRId64 ": %" PRId64 " plans, %" PRId64 " MiB\n",
                      tile.signature.op, settings.offset, settings.sliding_window, plans,
                      workspace_bytes / MIB);
        assert_true(plans >= 2);
        assert_in_range(workspace_bytes, MIB, 256 * MIB);
        assert_string_equal(log.last, "");
        close_gpu(gpu);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_convolution_at_batch_256_has_an_engine),
        cmocka_unit_test(attention_has_fused_engines_that_compile),
        cmocka_unit_test(tiles_of_attention_have_fused_engines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
