/* Tensors cross by DLPack, with any strides. */
#include <string.h>

#include "tests/runtime/support.h"
#include "trainrt_dlpack.h"

/* The weight is larger than the buffer that a strided tensor passes through, and that buffer ends in the
 * middle of a row. */
enum { ROWS = 750, COLUMNS = 751 };

static trainrt_trainer *new_model(void)
{
    trainrt_graph *g = new_graph();
    trainrt_value ids = trainrt_graph_input(g, "ids", TRAINRT_I32, SHAPE(2));
    trainrt_value table = trainrt_graph_parameter(g, "table", SHAPE(ROWS, COLUMNS), NULL);
    trainrt_graph_loss(g, classify(g, APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS)));
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.optimizer = "sgd"}});
    trainrt_graph_destroy(g);
    return trainer;
}

static DLTensor view_of(void *data, uint8_t code, int32_t rank, int64_t *shape, int64_t *strides)
{
    return (DLTensor){.data = data,
                      .device = {kDLCPU, 0},
                      .ndim = rank,
                      .dtype = {code, 32, 1},
                      .shape = shape,
                      .strides = strides};
}

static void strides_are_followed_both_ways(void **state)
{
    (void)state;
    trainrt_trainer *trainer = new_model();
    const int64_t count = (int64_t)ROWS * COLUMNS;
    float *theirs = malloc((size_t)count * sizeof *theirs);
    for (int64_t i = 0; i < count; i++) {
        theirs[i] = (float)i;
    }
    int64_t shape[] = {ROWS, COLUMNS};
    DLTensor transposed = view_of(theirs, kDLFloat, 2, shape, (int64_t[]){1, ROWS});
    assert_ok(trainrt_trainer_write_dlpack(trainer, "table", &transposed, &error));
    floats ours = read_floats(trainer, "table");
    for (int64_t i = 0; i < count; i++) {
        int64_t origin = i % COLUMNS * ROWS + i / COLUMNS;
        require(ours.values[i] == (float)origin, "element %d was not transposed", (int)i);
    }

    DLTensor reversed = view_of(theirs, kDLFloat, 2, shape, (int64_t[]){-COLUMNS, -1});
    reversed.byte_offset = (uint64_t)(count - 1) * sizeof *theirs;
    assert_ok(trainrt_trainer_read_dlpack(trainer, "table", &reversed, &error));
    for (int64_t i = 0; i < count; i++) {
        require(theirs[count - 1 - i] == ours.values[i], "element %d was not reversed", (int)i);
    }
    DLTensor dense = view_of(theirs, kDLFloat, 2, shape, NULL);
    assert_ok(trainrt_trainer_read_dlpack(trainer, "table", &dense, &error));
    assert_memory_equal(theirs, ours.values, (size_t)count * sizeof *theirs);

    feed(trainer, 0);
    double loss = step(trainer);
    DLTensor scalar = view_of(theirs, kDLFloat, 0, NULL, NULL);
    assert_ok(trainrt_trainer_read_dlpack(trainer, "loss", &scalar, &error));
    assert_true(theirs[0] == (float)loss);
    free(ours.values);
    free(theirs);
    trainrt_trainer_destroy(trainer);
}

#define EXPECT_REFUSED(change, words)                                                                        \
    do {                                                                                                     \
        DLTensor t = view_of((int32_t[]){5, 0, ROWS}, kDLInt, 1, (int64_t[]){2}, NULL);                      \
        change;                                                                                              \
        assert_fails(trainrt_trainer_write_dlpack(trainer, "ids", &t, &error), TRAINRT_INVALID, words);      \
    } while (0)

static void a_tensor_that_does_not_suit_changes_nothing(void **state)
{
    (void)state;
    trainrt_trainer *trainer = new_model();
    int32_t ids[] = {1, 2};
    assert_ok(trainrt_trainer_write(trainer, "ids", 0, ids, sizeof ids, &error));
    EXPECT_REFUSED(t.dtype.bits = 64,
                   "the array for \"ids\": it must be i32 [2], but its elements are int64");
    EXPECT_REFUSED(t.dtype.code = 200, "other32");
    EXPECT_REFUSED(t.shape[0] = 3, "must be i32 [2], not i32 [3]");
    EXPECT_REFUSED(t.ndim = 7, "has 7 axes");
    EXPECT_REFUSED(t.data = NULL, "NULL");
    EXPECT_REFUSED(t.shape = NULL, "NULL");
    EXPECT_REFUSED(t.device.device_type = kDLCUDA, "copy it to the host");
    EXPECT_REFUSED(t.strides = &(int64_t){2}, "element 1 of \"ids\" is 750");
    assert_fails(trainrt_trainer_read_dlpack(trainer, "ids", NULL, &error), TRAINRT_INVALID, "NULL");
    assert_fails(trainrt_trainer_read_dlpack(trainer, "id", &(DLTensor){0}, &error), TRAINRT_INVALID,
                 "no tensor");
    assert_ok(trainrt_trainer_read(trainer, "ids", 0, ids, sizeof ids, &error));
    assert_true(ids[0] == 1 && ids[1] == 2);
    trainrt_trainer_destroy(trainer);
}

static void an_operand_is_viewed_where_it_lies(void **state)
{
    (void)state;
    uint8_t data[6];
    trainrt_operand bytes = {data, TRAINRT_U8, *SHAPE(2, 3)};
    DLTensor view;
    assert_ok(trainrt_operand_dlpack(&(trainrt_op_call){.gpu = 1}, &bytes, &view, &error));
    assert_true(view.data == data && view.ndim == 2 && view.shape[1] == 3);
    trainrt_operand cube = {data, TRAINRT_U8, *SHAPE(1, 3, 2)};
    DLTensor other;
    assert_ok(trainrt_operand_dlpack(&(trainrt_op_call){.gpu = -1}, &cube, &other, &error));
    require(view.strides != NULL && other.strides != NULL, "DLPack 1.2 forbids NULL strides");
    assert_memory_equal(view.strides, ((int64_t[]){3, 1}), 2 * sizeof(int64_t));
    assert_memory_equal(other.strides, ((int64_t[]){6, 2, 1}), 3 * sizeof(int64_t));
    DLTensor again;
    assert_ok(trainrt_operand_dlpack(&(trainrt_op_call){.gpu = -1}, &bytes, &again, &error));
    assert_ptr_equal(again.strides, view.strides); /* so a step that repeats takes no more memory */
    assert_true(view.device.device_type == kDLCUDA && view.device.device_id == 1);
    assert_true(view.dtype.code == kDLUInt && view.dtype.bits == 8);
    bytes.data = NULL;
    assert_fails(trainrt_operand_dlpack(&(trainrt_op_call){0}, &bytes, &view, &error), TRAINRT_INVALID,
                 "kernel");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strides_are_followed_both_ways),
        cmocka_unit_test(a_tensor_that_does_not_suit_changes_nothing),
        cmocka_unit_test(an_operand_is_viewed_where_it_lies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
