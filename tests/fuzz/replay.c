/* Runs the fuzz targets on their seeds, which must be accepted, so that fuzzing starts deep in each reader.
 *
 * usage: test_fuzz_replay [FOLDER]; the folder gets a copy of all seeds, for scripts/fuzz. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "data/files/folder.h"
#include "tests/data/files.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"

static const char *corpus_folder;

typedef struct {
    const fuzz_target *target;
    int count;
} replay;

static trainrt_status replay_seed(const char *path, void *context, trainrt_error *error)
{
    replay *run = context;
    byte_list input = read_whole_file(path);
    trainrt_status status = fuzz_run(run->target, (const uint8_t *)input.items, (size_t)input.count, error);
    memory_free(input.items);
    require(status == TRAINRT_OK, "%s is refused: %s", path, error->message);
    run->count++;
    if (!corpus_folder) {
        return TRAINRT_OK;
    }
    char copy[PATH_MAX] = "";
    text_append(copy, sizeof copy, "%s/%s", corpus_folder, run->target->name);
    mkdir(copy, 0777);
    text_append(copy, sizeof copy, "/%s", path_base_name(path));
    return file_copy(path, copy, error);
}

static void every_target_accepts_its_seeds(void **state)
{
    (void)state;
    write_seeds();
    test_path made = scratch_path("seeds");
    const char *const folders[] = {FUZZ_FOLDER "/seeds", made.text};
    assert_int_equal(chdir(make_folders("working/").text), 0);
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        replay run = {target, 0};
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            char path[PATH_MAX] = "";
            text_append(path, sizeof path, "%s/%s", folders[i], target->name);
            assert_ok(path_is_folder(path) ? folder_visit(path, replay_seed, &run, &error) : TRAINRT_OK);
        }
        require(run.count > 0, "%s has no seeds", target->name);
    }
}

int main(int count, char **arguments)
{
    corpus_folder = count > 1 ? arguments[1] : NULL;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_target_accepts_its_seeds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
