/* The stages of a life, and the way back into it. */
#include "tests/faults/life.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"

enum { ROWS = 8, WIDTH = 32, CLASSES = 4, LAYERS = 3, HOST_BYTES = 32 * 1024 };

static trainrt_status build(life *self, trainrt_error *error)
{
    trainrt_graph_destroy(self->graph);
    self->graph = NULL;
    TRY(trainrt_graph_create(&self->graph, error));
    trainrt_graph *g = self->graph;
    trainrt_value x = trainrt_graph_input(g, "x", TRAINRT_F32, SHAPE(ROWS, WIDTH));
    trainrt_value targets = trainrt_graph_input(g, "targets", TRAINRT_I32, SHAPE(ROWS));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(WIDTH, WIDTH), 0.2)), NO_SETTINGS);
        x = APPLY(g, "dropout", VALUES(APPLY(g, "gelu", VALUES(x), NO_SETTINGS)),
                  SETTINGS({"probability", 0.1}));
    }
    trainrt_graph_loss(g, APPLY(g, "cross_entropy", VALUES(x, targets), NO_SETTINGS));
    return trainrt_graph_status(g, error);
}

/* Only the first plan must swap all that it can, so on any machine a better one replaces it. */
static trainrt_status create(life *self, trainrt_error *error)
{
    trainrt_override swap_all = {"*", TRAINRT_SWAP};
    recipe how = {.trainer = {.accumulates = 1, .evaluates = 1, .measures_link = 1},
                  .device = {.name = self->device, .threads = 1, .swap_folder = self->folder.text},
                  .planning = {.budget_share = 0.6,
                               .host_budget_bytes = self->host_budget_bytes,
                               .disk_budget_bytes = MIB,
                               .overrides = &swap_all,
                               .override_count = 1}};
    TRY(try_trainer(self->graph, how, &self->trainer, error));
    self->trainer->planning.request.override_count = 0;
    return TRAINRT_OK;
}

static trainrt_status write_inputs(life *self, trainrt_error *error)
{
    float x[ROWS * WIDTH];
    int32_t targets[ROWS];
    random_stream random =
        random_start((uint64_t)(2 * self->trainer->steps + self->trainer->micro_batches.count));
    for (int i = 0; i < ROWS * WIDTH; i++) {
        x[i] = (float)random_unit(&random);
        targets[i % ROWS] = (int32_t)random_below(&random, CLASSES);
    }
    TRY(trainrt_trainer_write(self->trainer, "x", 0, x, sizeof x, error));
    return trainrt_trainer_write(self->trainer, "targets", 0, targets, sizeof targets, error);
}

static trainrt_status accumulate(life *self, trainrt_error *error)
{
    TRY(write_inputs(self, error));
    return trainrt_trainer_accumulate(self->trainer, 0.5, error);
}

static trainrt_status update(life *self, trainrt_error *error)
{
    trainrt_step_report report = {.size = sizeof report};
    TRY(write_inputs(self, error));
    TRY(trainrt_trainer_step(self->trainer, &report, error));
    self->result.losses[report.step - 1] = report.loss;
    self->has_replanned |= report.replanned;
    self->has_spilled |= self->trainer->training.plan->cost.copied_bytes[TASK_WRITE] > 0;
    return TRAINRT_OK;
}

static trainrt_status evaluate(life *self, trainrt_error *error)
{
    TRY(write_inputs(self, error));
    TRY(trainrt_trainer_evaluate(self->trainer, error));
    return trainrt_trainer_read(self->trainer, "loss", 0, &self->result.evaluated_loss, sizeof(float), error);
}

/* One row of each weight, so that writes which cover a block only in part are among them. */
static trainrt_status rewrite_weights(life *self, trainrt_error *error)
{
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(self->trainer); index++) {
        trainrt_tensor_report tensor = tensor_at(self->trainer, index);
        float row[WIDTH];
        if (tensor.kind == TRAINRT_PARAMETER) {
            TRY(trainrt_trainer_read(self->trainer, tensor.name, 0, row, sizeof row, error));
            TRY(trainrt_trainer_write(self->trainer, tensor.name, sizeof row, row, sizeof row, error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status save(life *self, trainrt_error *error)
{
    return trainrt_trainer_save(self->trainer, self->checkpoint.text, NULL, error);
}

static trainrt_status load(life *self, trainrt_error *error)
{
    return trainrt_trainer_load(self->trainer, self->checkpoint.text, error);
}

static trainrt_status hash(life *self, trainrt_error *error)
{
    return trainrt_trainer_state_hash(self->trainer, self->result.hash, error);
}

static trainrt_status (*const STAGES[])(life *, trainrt_error *) = {
    build, create, accumulate, update, rewrite_weights, update,     accumulate, update,
    save,  update, load,       update, evaluate,        accumulate, update,     hash};

life life_begin(const char *device_name)
{
    life self = {.device = device_name,
                 .host_budget_bytes = text_equal(device_name, "cpu") ? 0 : HOST_BYTES,
                 .folder = scratch_path("life"),
                 .checkpoint = scratch_path("life/state.ckpt")};
    assert_int_equal(mkdir(self.folder.text, 0700), 0);
    return self;
}

trainrt_status life_run(life *self, trainrt_error *error)
{
    return life_run_to(self, COUNT_OF(STAGES), error);
}

trainrt_status life_run_to(life *self, size_t stage, trainrt_error *error)
{
    for (; self->stage < stage; self->stage++) {
        TRY(STAGES[self->stage](self, error));
    }
    return TRAINRT_OK;
}

bool life_is_broken(life *self)
{
    if (!self->trainer || self->trainer->failure.status == TRAINRT_OK) {
        return false;
    }
    for (size_t stage = FIRST_WORK; stage < COUNT_OF(STAGES); stage++) {
        require(STAGES[stage](self, NULL) != TRAINRT_OK, "a broken trainer takes stage %zu", stage);
    }
    assert_fails(trainrt_trainer_step(self->trainer, NULL, &error), self->trainer->failure.status,
                 "failed earlier");
    return true;
}

void life_destroy_trainer(life *self)
{
    if (self->trainer) {
        self->trainer->planning.request.override_count = 1; /* so that its pattern is freed */
    }
    trainrt_trainer_destroy(self->trainer);
    self->trainer = NULL;
}

void life_finish_after_failure(life *self)
{
    if (life_is_broken(self)) {
        life_destroy_trainer(self);
    }
    if (!self->trainer && self->stage >= FIRST_WORK) {
        assert_ok(create(self, &error));
        self->stage = self->stage < AFTER_SAVE ? FIRST_WORK : AFTER_SAVE;
        if (self->stage == AFTER_SAVE) {
            assert_ok(load(self, &error));
        }
    }
    assert_ok(life_run(self, &error));
}

void life_end(life *self)
{
    life_destroy_trainer(self);
    trainrt_graph_destroy(self->graph);
    require(unlink(self->checkpoint.text) == 0, "there is no checkpoint");
    require(rmdir(self->folder.text) == 0, "a file was left behind");
}

bool life_results_equal(const life_result *a, const life_result *b)
{
    bool are_equal = text_equal(a->hash, b->hash) && a->evaluated_loss == b->evaluated_loss;
    for (size_t i = 0; i < COUNT_OF(a->losses); i++) {
        are_equal &= a->losses[i] == b->losses[i];
    }
    return are_equal;
}
