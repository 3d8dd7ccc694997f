/* oneDNN 3.4 and later promise the same bits from run to run only for primitives that ask for it. */
#include "ops/kernels/cpu/onednn.h"

#include "ops/kernels/cpu/onednn_internal.h"
#include "tests/runtime/support.h"

#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= 304

static int count_deterministic_steps(const onednn_product *product)
{
    int count = 0;
    for (int i = 0; i < product->step_count; i++) {
        const_dnnl_primitive_attr_t attributes;
        int is_deterministic = 0;
        assert_int_equal(dnnl_primitive_desc_get_attr(product->steps[i].description, &attributes),
                         dnnl_success);
        assert_int_equal(dnnl_primitive_attr_get_deterministic(attributes, &is_deterministic), dnnl_success);
        count += is_deterministic != 0;
    }
    return count;
}

static void every_primitive_is_deterministic(void **state)
{
    (void)state;
    onednn_engine *engine;
    assert_ok(onednn_engine_create(2, &engine, &error));
    int products = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        trainrt_graph *g = random_network(seed);
        trainrt_trainer *trainer = new_trainer(g, (recipe){0});
        const step_graph *nodes = trainer->training.compiled.graph;
        for (int32_t i = 0; i < nodes->node_count; i++) {
            onednn_product *product;
            assert_ok(onednn_product_create(engine, &nodes->nodes[i]->signature, false, &product, &error));
            products += product != NULL;
            assert_true(product == NULL || count_deterministic_steps(product) == product->step_count);
            onednn_product_destroy(product);
        }
        trainrt_trainer_destroy(trainer);
        trainrt_graph_destroy(g);
    }
    assert_true(products > 0);
    onednn_engine_destroy(engine);
}

#else

static void every_primitive_is_deterministic(void **state)
{
    (void)state;
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_primitive_is_deterministic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
