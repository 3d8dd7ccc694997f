/* Lists a job's calls, chooses among them, and tries each. */
#include "tests/faults/sweep.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

/* Two may be helpers, such as text_format and memory_allocate. */
#define SITE_FRAMES 3

test_path board_path(void)
{
    return scratch_path("board");
}

fault_board *board_prepare(fault wanted)
{
    static fault_board *board;
    if (!board) {
        int descriptor = open(board_path().text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        require(descriptor >= 0 && ftruncate(descriptor, sizeof *board) == 0, "cannot make the board");
        board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        require(board != MAP_FAILED, "cannot map the board");
        close(descriptor);
    }
    memset(board, 0, board->allocation_depth ? sizeof *board : offsetof(fault_board, path_hashes));
    board->wanted = wanted;
    return board;
}

typedef struct {
    fault *items;
    int32_t count;
    int32_t capacity;
} fault_list;

static void add_faults(fault_list *list, call_place place, bool kills)
{
    call_family family = call_describe(place.kind).family;
    require(RESERVE(list->items, list->capacity, list->count + 3), "out of memory");
    list->items[list->count++] = (fault){.effect = FAULT_ONCE, .place = place};
    list->items[list->count++] = (fault){.effect = FAULT_LASTING, .place = place};
    if (kills && (family == WRITES_FILES || family == REMOVES_FILES)) {
        list->items[list->count++] = (fault){.effect = FAULT_KILL, .place = place};
    }
}

static int compare_faults(const void *left, const void *right)
{
    const fault *a = left;
    const fault *b = right;
    const int64_t differences[] = {(int)a->place.kind - (int)b->place.kind,
                                   a->place.is_in_background - b->place.is_in_background,
                                   a->place.ordinal - b->place.ordinal, (int)a->effect - (int)b->effect};
    for (size_t i = 0; i < COUNT_OF(differences); i++) {
        if (differences[i] != 0) {
            return differences[i] < 0 ? -1 : 1;
        }
    }
    return 0;
}

/* Sorted, since the hashes of paths vary with the addresses of a run. */
static fault_list list_faults(const fault_board *board, bool takes_every_call, bool kills)
{
    fault_list list = {0};
    for (int slot = 0; !takes_every_call && slot < MOST_PATHS; slot++) {
        if (board->path_hashes[slot] != 0) {
            add_faults(&list, board->paths[slot], kills);
        }
    }
    for (int index = 0; takes_every_call && index < 2 * CALL_COUNT; index++) {
        call_place place = {(call_kind)(index / 2), index % 2 == 1, 1};
        for (; place.ordinal <= board->counts[place.kind][place.is_in_background]; place.ordinal++) {
            add_faults(&list, place, kills);
        }
    }
    require(list.count > 0, "the injector saw no call");
    qsort(list.items, (size_t)list.count, sizeof *list.items, compare_faults);
    return list;
}

/* Shuffles the list, and keeps the first few of each sort. */
static void take_sample(fault_list *list, int memory_samples, int file_samples)
{
    random_stream random = random_start(1);
    int32_t kept = 0;
    for (int32_t next = 0; next < list->count; next++) {
        fault *chosen = &list->items[next + random_below(&random, list->count - next)];
        fault taken = *chosen;
        *chosen = list->items[next];
        int *room = call_describe(taken.place.kind).family == USES_MEMORY ? &memory_samples : &file_samples;
        if (*room > 0) {
            --*room;
            list->items[kept++] = taken;
        }
    }
    list->count = kept;
}

static void print_complaint(const fault_board *board, const complaint *wrong)
{
    static const char *const effects[] = {
        [FAULT_ONCE] = "fails once", [FAULT_LASTING] = "fails for good", [FAULT_KILL] = "is killed"};
    call_place place = board->wanted.place;
    fprintf(stderr, "%s %" PRId64 "%s %s: %s\n    at%s\n", call_describe(place.kind).name, place.ordinal,
            place.is_in_background ? " in the background" : "", effects[board->wanted.effect], wrong->text,
            board->struck_stack);
}

void sweep(sweep_options options)
{
    const char *depth = getenv("TRAINRT_FAULTS");
    require(!depth || fnmatch("@(files|sites|paths|all)", depth, FNM_EXTMATCH) == 0,
            "TRAINRT_FAULTS is files, sites, paths or all");
    complaint wrong = {""};
    fault_board *board = board_prepare((fault){.effect = FAULT_NONE});
    board->allocation_depth = depth && text_equal(depth, "paths") ? INT_MAX : SITE_FRAMES;
    options.run(options.context, board, &wrong);
    require(!wrong.text[0], "without a fault: %s", wrong.text);

    fault_list list = list_faults(board, depth && text_equal(depth, "all"), options.can_be_killed);
    int32_t listed = list.count;
    if (!depth) {
        take_sample(&list, options.memory_samples, options.file_samples);
    } else if (text_equal(depth, "files")) {
        take_sample(&list, 0, INT_MAX);
    }
    int complaints = 0;
    int struck = 0;
    for (int32_t i = 0; i < list.count; i++) {
        wrong.text[0] = '\0';
        options.run(options.context, board_prepare(list.items[i]), &wrong);
        struck += board->strikes > 0;
        if (wrong.text[0]) {
            print_complaint(board, &wrong);
            complaints++;
        }
    }
    memory_free(list.items);
    print_message("%d of %d faults were tried, and %d struck\n", list.count, listed, struck);
    assert_int_equal(complaints, 0);
    /* How far a background thread gets varies, so a few may not be reached. */
    assert_true(2 * struck > list.count);
}

void sweep_choose_jobs(void)
{
    cmocka_set_test_filter(getenv("TRAINRT_FAULTS_JOBS"));
}

bool names_the_cause(const char *message, fault wanted)
{
    call_family family = call_describe(wanted.place.kind).family;
    bool is_named = family == USES_MEMORY && test_contains(message, "out of host memory");
    for (int kind = 0; kind < CALL_COUNT; kind++) {
        call_facts facts = call_describe((call_kind)kind);
        if (kind == (int)wanted.place.kind || (wanted.effect == FAULT_LASTING && facts.family == family)) {
            is_named |= test_contains(message, strerror(wanted.cause ? wanted.cause : facts.cause));
        }
    }
    return is_named;
}
