/* Tests of how files are written: their permissions, the page cache, and where scratch files go. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "tests/cli/program.h"

#define JOB "train " TINY_GPT " --set layers=1 --device ref --data rows.jsonl --batch 2 "
#define COPIED_BYTES MIB
#define SMALLEST_PAGE_BYTES 4096

static bool is_in_ram(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

static void assert_modes(const char *paths, const char *mode)
{
    assert_shell("test \"$(stat -c %%a %s | sort -u)\" = %s", paths, mode);
}

static void a_replaced_file_keeps_its_mode(void **state)
{
    (void)state;
    assert_shell("echo a >private && echo a >shared && chmod 600 private && chmod 664 shared");
    scratch_text("private", "b");
    scratch_text("shared", "b");
    assert_shell("grep -q b private && grep -q b shared");
    assert_modes("private", "600");
    assert_modes("shared", "664");
}

static void a_run_keeps_the_modes_of_what_it_replaces(void **state)
{
    (void)state;
    const char *weights = "run/*.safetensors run/metrics.jsonl run/checkpoints/*.ckpt";
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "1/1", JOB "--steps 1 --out run");
    assert_shell("cp -r run base && chmod 600 %s && chmod 640 run/config.json", weights);
    assert_exits(0, "2/2", JOB "--steps 2 --out run --resume");
    assert_modes(weights, "600");
    assert_exits(0, "1/1", JOB "--steps 1 --out run --overwrite");
    assert_modes(weights, "600");
    assert_modes("run/config.json", "640");
    assert_exits(
        0, "1/1",
        "train --model base --lora 2 --device ref --data rows.jsonl --steps 1 --out run --overwrite");
    assert_modes(weights, "600");
}

static int count_cached_pages(const char *name)
{
    static unsigned char is_cached[COPIED_BYTES / SMALLEST_PAGE_BYTES];
    int descriptor = open(scratch_path(name).text, O_RDONLY | O_CLOEXEC);
    void *map = mmap(NULL, COPIED_BYTES, PROT_READ, MAP_SHARED, descriptor, 0);
    require(map != MAP_FAILED && mincore(map, COPIED_BYTES, is_cached) == 0, "cannot map %s", name);
    munmap(map, COPIED_BYTES);
    close(descriptor);
    int count = 0;
    for (long page = 0; page < COPIED_BYTES / sysconf(_SC_PAGESIZE); page++) {
        count += is_cached[page] & 1;
    }
    return count;
}

static void a_copy_leaves_nothing_in_the_page_cache(void **state)
{
    (void)state;
    /* Some file systems, such as tmpfs, cannot drop pages. */
    assert_shell(
        "head -c 1M /dev/urandom >source && sync source && dd if=source iflag=nocache count=0 status=none");
    if (count_cached_pages("source") > 0) {
        skip();
    }
    assert_ok(file_copy(scratch_path("source").text, scratch_path("copy").text, &error));
    assert_int_equal(count_cached_pages("source"), 0);
    assert_int_equal(count_cached_pages("copy"), 0);
    assert_shell("cmp source copy");
}

static void scratch_files_pass_over_a_folder_in_ram(void **state)
{
    (void)state;
    test_path own = scratch_path("");
    if (!is_in_ram("/dev/shm") || is_in_ram("/var/tmp") || is_in_ram(own.text)) {
        skip();
    }
    assert_int_equal(setenv("TMPDIR", "/dev/shm", 1), 0);
    assert_string_equal(file_scratch_folder(), "/var/tmp");
    assert_int_equal(setenv("TMPDIR", own.text, 1), 0);
    assert_string_equal(file_scratch_folder(), own.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replaced_file_keeps_its_mode),
        cmocka_unit_test(a_run_keeps_the_modes_of_what_it_replaces),
        cmocka_unit_test(a_copy_leaves_nothing_in_the_page_cache),
        cmocka_unit_test(scratch_files_pass_over_a_folder_in_ram),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
