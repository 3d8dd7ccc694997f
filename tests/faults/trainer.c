/* Fails each call in the whole life of a trainer that swaps. A stage that fails must say why. Then either it
 * can be tried again, or the trainer refuses all work and a new one goes on from the checkpoint. Both ways
 * must end with the bits of a life without faults. */
#include <dirent.h>

#include "tests/faults/life.h"
#include "tests/faults/sweep.h"

typedef struct {
    const char *device;
    life_result right;
} trial;

static int count_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    require(listing, "cannot list the descriptors");
    int count = 0;
    while (readdir(listing)) {
        count++;
    }
    closedir(listing);
    return count;
}

static void try_life(void *context, fault_board *board, complaint *wrong)
{
    trial *self = context;
    int descriptors = count_descriptors();
    life lived = life_begin(self->device);
    trainrt_error error = {0};
    injector_use(board);
    trainrt_status status = life_run(&lived, &error);
    board->is_over = true;
    if (status != TRAINRT_OK) {
        bool is_of_memory = call_describe(board->wanted.place.kind).family == USES_MEMORY;
        if (status != (is_of_memory ? TRAINRT_OUT_OF_MEMORY : TRAINRT_IO_ERROR) ||
            !names_the_cause(error.message, board->wanted)) {
            COMPLAIN(wrong, "status %d: %s. ", status, error.message);
        }
        life_finish_after_failure(&lived);
    }
    life_end(&lived);
    injector_use(NULL);
    if (board->wanted.effect == FAULT_NONE) {
        require(lived.has_replanned, "the life lacks a change of plan");
        require(lived.has_spilled == (lived.host_budget_bytes > 0), "the life lacks its third tier");
        self->right = lived.result;
    }
    if (!life_results_equal(&lived.result, &self->right)) {
        COMPLAIN(wrong, "the bits differ. ");
    }
    if (board->live_blocks != 0 || count_descriptors() != descriptors) {
        COMPLAIN(wrong, "memory or a descriptor leaks. ");
    }
}

static void sweep_life(const char *device_name, int memory_samples, int file_samples)
{
    sweep((sweep_options){try_life, &(trial){.device = device_name}, memory_samples, file_samples,
                          .can_be_killed = false});
}

static void a_trainer_on_ref_survives(void **state)
{
    (void)state;
    sweep_life("ref", 14, 12);
}

#ifdef TRAINRT_WITH_CPU
static void a_trainer_on_cpu_survives(void **state)
{
    (void)state;
    sweep_life("cpu", 4, 18);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trainer_on_ref_survives),
#ifdef TRAINRT_WITH_CPU
        cmocka_unit_test(a_trainer_on_cpu_survives),
#endif
    };
    sweep_choose_jobs();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
