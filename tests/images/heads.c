/* Tests of the program on class folders: which head a model keeps, what it exports, and what eval refuses. */
#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "tests/cli/program.h"
#include "tests/data/files.h"

#define MONTH_COUNT 12
#define SIDE 4
#define TRAIN "train --device ref --no-augment --batch 12 "

static const char *const months[MONTH_COUNT] = {"jan", "feb", "mar", "apr", "may", "jun",
                                                "jul", "aug", "sep", "oct", "nov", "dec"};

static void write_class(const char *folder, const char *name, int lit_pixel)
{
    unsigned char levels[SIDE * SIDE] = {0};
    levels[lit_pixel] = UINT8_MAX;
    write_image(path_join(path_join(folder, name).text, "a.png").text,
                (image_sample){.height = SIDE, .width = SIDE, .channels = 1, .levels = levels});
}

static void set_labels(const char *model, const char *const *names)
{
    path_text path = path_join(scratch_path(model).text, "config.json");
    json_t *config = json_load_file(path.text, 0, NULL);
    for (int id = 0; id < MONTH_COUNT; id++) {
        char key[16];
        snprintf(key, sizeof key, "%d", id);
        assert_int_equal(
            json_object_set_new(json_object_get(config, "id2label"), key, json_string(names[id])), 0);
    }
    assert_int_equal(json_dump_file(config, path.text, 0), 0);
    json_decref(config);
}

static void assert_label(const char *model, const char *id, const char *expected)
{
    json_t *config = json_load_file(path_join(scratch_path(model).text, "config.json").text, 0, NULL);
    assert_string_equal(text_in(json_object_get(config, "id2label"), id), expected);
    json_decref(config);
}

static void assert_knows(const char *model, const char *data)
{
    program test = program_run_well("eval --device ref --model %s --data %s", model, data);
    assert_true(summary_number(&test, "accuracy") == 1);
    program_release(&test);
}

/* Trains the model "calendar", whose class N is month N and knows the image with pixel N lit. */
static int train_calendar(void **state)
{
    (void)state;
    for (int id = 0; id < MONTH_COUNT; id++) {
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        write_class("numbers", number, id);
        write_class("months", months[id], id);
        write_class("mixed", id == MONTH_COUNT - 1 ? "other" : number, id);
    }
    assert_exits(0, "",
                 TRAIN "--model mlp --set layers=1 --set width=32 --set image=4 --set channels=1 --data "
                       "numbers --steps 60 --lr 1e-2 --out calendar");
    assert_label("calendar", "10", "10");
    set_labels("calendar", months);
    return 0;
}

static void numbered_folders_keep_the_head_and_its_labels(void **state)
{
    (void)state;
    assert_knows("calendar", "numbers");
    assert_shell("mkdir few && cp -r numbers/2 numbers/10 few");
    assert_knows("calendar", "few");
    assert_exits(0, "", TRAIN "--model calendar --data numbers --steps 1 --lr 1e-6 --out tuned");
    assert_label("tuned", "2", "mar");
    assert_knows("tuned", "months");
}

static void names_that_match_nothing_get_a_new_head(void **state)
{
    (void)state;
    assert_exits(2, "its class 0 is 'jan', where the data has '0'",
                 "eval --device ref --model calendar --data mixed");
    assert_exits(0, "gets a new head", TRAIN "--model calendar --data mixed --steps 1 --out renamed");
    assert_label("renamed", "2", "10");
    assert_label("renamed", "11", "other");
}

/* As transformers' imagefolder numbers them. */
static void a_model_whose_labels_are_numbers_in_another_order_keeps_its_head(void **state)
{
    (void)state;
    assert_shell("cp -r calendar shifted && mkdir from1 && for n in $(seq 12); do cp -r numbers/$((n - 1)) "
                 "from1/$n; done");
    set_labels("shifted",
               (const char *const[]){"1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"});
    assert_knows("shifted", "from1");
    assert_exits(0, "", TRAIN "--model shifted --data from1 --steps 1 --lr 1e-6 --out kept");
    assert_knows("kept", "from1");
}

static void several_paths_train_one_head(void **state)
{
    (void)state;
    assert_shell("mkdir late early && cp -r months/dec months/jan late && cp -r months/jan months/feb early");
    assert_exits(0, "4 images in 3 classes",
                 TRAIN "--model calendar --data late --data early --steps 1 --lr 1e-6 --out winter");
    assert_knows("winter", "early --data late");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbered_folders_keep_the_head_and_its_labels),
        cmocka_unit_test(names_that_match_nothing_get_a_new_head),
        cmocka_unit_test(a_model_whose_labels_are_numbers_in_another_order_keeps_its_head),
        cmocka_unit_test(several_paths_train_one_head),
    };
    return cmocka_run_group_tests(tests, train_calendar, NULL);
}
