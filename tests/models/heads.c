/* Tests of image models with weights: what becomes of a classifier on other data, and ViT's two spellings. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/names.h"
#include "models/safetensors/header.h"
#include "tests/models/support.h"

#define SIDE 8
#define WIDTH 16
#define CLASSES(...)                                                                                         \
    (const char *const[]){__VA_ARGS__}, (int64_t)COUNT_OF(((const char *const[]){__VA_ARGS__}))

/* A ViT whose classes are cat, dog and eel. */
typedef struct {
    trainrt_trainer *trainer;
    test_path folder;
} fixture;

static int make_fixture(void **state)
{
    fixture *base = NEW(fixture);
    require(base, "out of memory");
    model network = open_model("vit-base", TINY_VIT);
    assert_ok(model_fit_classes(&network, CLASSES("cat", "dog", "eel"), &error));
    base->trainer = trainer_of(&network);
    train(base->trainer, 1);
    base->folder = export_of(&network, base->trainer, (model_export_options){0});
    model_close(&network);
    *state = base;
    return 0;
}

static int destroy_fixture(void **state)
{
    trainrt_trainer_destroy(((fixture *)*state)->trainer);
    memory_free(*state);
    return 0;
}

/* `rows` has a digit for each class: its row in the stored head, or '-' for a new one. */
static void assert_head(const fixture *base, const char *const *names, int64_t count, const char *rows,
                        const char *labels)
{
    model network = open_model(base->folder.text, "");
    assert_ok(model_fit_images(&network, SIDE, SIDE, 3, count, &error));
    if (names) {
        assert_ok(model_fit_classes(&network, names, count, &error));
    }
    trainrt_trainer *trainer = trainer_of(&network);
    assert_true(is_same_tensor(trainer, base->trainer, "layers.1.mlp.fc1.weight"));
    assert_int_equal(test_contains(logged(), "gets a new head"), rows[0] == '-');
    for (int64_t i = 0; i < count; i++) {
        float weight = element_of(trainer, "classifier.weight", i * WIDTH + 1);
        float bias = element_of(trainer, "classifier.bias", i);
        if (rows[i] == '-') {
            assert_true(weight != 0 && bias == 0);
        } else {
            assert_true(weight ==
                        element_of(base->trainer, "classifier.weight", (rows[i] - '0') * WIDTH + 1));
            assert_true(bias == element_of(base->trainer, "classifier.bias", rows[i] - '0'));
        }
    }
    json_t *config =
        read_json(path_in(export_of(&network, trainer, (model_export_options){0}), "config.json"));
    assert_json(config, labels[0] == '{' ? "id2label" : "num_labels", labels);
    json_decref(config);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void known_classes_keep_their_rows(void **state)
{
    const char *stored_labels = "{'0': 'cat', '1': 'dog', '2': 'eel'}";
    assert_head(*state, CLASSES("cat", "dog", "eel"), "012", stored_labels);
    assert_head(*state, CLASSES("eel", "cat", "dog"), "201", "{'0': 'eel', '1': 'cat', '2': 'dog'}");
    assert_head(*state, CLASSES("dog", "eel"), "12", "{'0': 'dog', '1': 'eel'}");
    assert_head(*state, CLASSES("0", "1", "2"), "012", stored_labels);
    assert_head(*state, NULL, 3, "012", stored_labels);
}

static void other_classes_get_a_new_head(void **state)
{
    assert_head(*state, CLASSES("ant", "bee", "cat"), "---", "{'0': 'ant', '1': 'bee', '2': 'cat'}");
    assert_head(*state, CLASSES("ant", "b\xe9"), "--", "{'0': 'ant', '1': 'LABEL_1'}");
    assert_head(*state, NULL, 4, "----", "4");
}

static void weights_fix_the_channels_and_some_the_size(void **state)
{
    model network = open_model(((fixture *)*state)->folder.text, "");
    assert_true(model_describe(&network).fixes_image_size);
    assert_fails(model_fit_images(&network, SIDE, 12, 3, 3, &error), TRAINRT_INVALID, "images of 8 x 8");
    model_close(&network);
    test_path resnet = saved_model("resnet18", "blocks=1 width=2 image=64 classes=5");
    network = open_model(resnet.text, "");
    assert_ok(model_fit_images(&network, 40, 50, 3, 5, &error));
    assert_fails(model_fit_images(&network, 40, 50, 1, 5, &error), TRAINRT_INVALID, "of 3 channels");
    model_close(&network);
}

/* As transformers 5 names a ViT without a classifier. The new header is shorter, so spaces pad it. */
static void respell(test_path path)
{
    static const char *const rules[][2] = {
        {"vit.", ""},
        {"encoder.layer.", "layers."},
        {"attention.query", "q_proj"},
        {"attention.key", "k_proj"},
        {"attention.value", "v_proj"},
        {"attention.output.dense", "attention.o_proj"},
        {"intermediate.dense", "mlp.fc1"},
        {"output.dense", "mlp.fc2"},
        {"classifier", "pooler.dense"},
    };
    safetensors_header header;
    assert_ok(safetensors_read_header(path.text, &header, &error));
    json_t *respelt = json_object();
    for (void *at = json_object_iter(header.entries); at; at = json_object_iter_next(header.entries, at)) {
        tensor_name name = name_from(json_object_iter_key(at));
        for (size_t i = 0; i < COUNT_OF(rules); i++) {
            name = name_replace(name, rules[i][0], rules[i][1]);
        }
        json_object_set(respelt, name.text, json_object_iter_value(at));
    }
    char *text = json_dumps(respelt, JSON_COMPACT);
    FILE *file = fopen(path.text, "r+b");
    require(text && file && fseek(file, HEADER_LENGTH_BYTES, SEEK_SET) == 0, "cannot change %s", path.text);
    fprintf(file, "%-*s", (int)header.data_offset_bytes - HEADER_LENGTH_BYTES, text);
    assert_int_equal(fclose(file), 0);
    free(text);
    json_decref(respelt);
    json_decref(header.entries);
}

static void a_vit_loads_in_its_newer_spelling_and_without_a_head(void **state)
{
    const fixture *base = *state;
    respell(path_in(base->folder, "model.safetensors"));
    assert_head(base, CLASSES("cat", "dog"), "--", "{'0': 'cat', '1': 'dog'}");
    assert_contains(logged(), "has no classifier");
    assert_false(test_contains(logged(), "no place"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(known_classes_keep_their_rows, make_fixture, destroy_fixture),
        cmocka_unit_test_setup_teardown(other_classes_get_a_new_head, make_fixture, destroy_fixture),
        cmocka_unit_test_setup_teardown(weights_fix_the_channels_and_some_the_size, make_fixture,
                                        destroy_fixture),
        cmocka_unit_test_setup_teardown(a_vit_loads_in_its_newer_spelling_and_without_a_head, make_fixture,
                                        destroy_fixture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
