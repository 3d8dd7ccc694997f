/* Trace and plan files, the checker and the simulator. Each case is one example with a piece
 * of its text replaced. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/random.h"
#include "base/size.h"
#include "planner/verify/byte_owners.h"
#include "tests/planner/traces.h"

/* Single quotes stand for double ones. */
static const char example_trace[] =
    "{'format': 'trainrt-trace', 'version': 1, 'name': 'example', 'alignment': 100,\n"
    " 'link': {'out_bytes_per_s': 100, 'in_bytes_per_s': 200, 'latency_s': 0.25},\n"
    " 'tensors': [{'name': 'x', 'bytes': 200, 'kind': 'input'}, {'name': 'w', 'bytes': 100, 'kind': "
    "'parameter'},\n"
    "             {'name': 'y', 'bytes': 200, 'kind': 'activation'}, {'name': 'z', 'bytes': 200, 'kind': "
    "'output'}],\n"
    " 'ops': [{'name': 'linear', 'seconds': 1, 'reads': [0, 1], 'writes': [2], 'workspace': 100},\n"
    "         {'name': 'relu', 'seconds': 0.5, 'reads': [2], 'writes': [3], 'inplace': [[3, 2]]},\n"
    "         {'name': 'update', 'seconds': 2, 'reads': [2], 'updates': [1], 'replayable': false}]}";

static const char example_plan[] =
    "{'format': 'trainrt-plan', 'version': 1, 'budget': 600, 'host_budget': 400,\n"
    " 'resident': [{'tensor': 1, 'at': 0}], 'hosted': [{'tensor': 0, 'at': 0}],\n"
    " 'steps': [{'do': 'in', 'tensor': 0, 'at': 100}, {'do': 'run', 'op': 0, 'at': [300], 'workspace': "
    "500},\n"
    "           {'do': 'out', 'tensor': 2, 'at': 200}, {'do': 'run', 'op': 1, 'at': [300]},\n"
    "           {'do': 'in', 'tensor': 2, 'at': 100}, {'do': 'run', 'op': 2}]}";

/* The frozen weight f lies in its own file, and the moment m on the disk. The weight w has places on the host
 * and on the disk, and lends the first to m. */
static const char disk_trace[] =
    "{'format': 'trainrt-trace', 'version': 1, 'alignment': 100,\n"
    " 'link': {'out_bytes_per_s': 100, 'in_bytes_per_s': 100, 'disk_read_bytes_per_s': 50,"
    " 'disk_write_bytes_per_s': 25},\n"
    " 'tensors': [{'name': 'f', 'bytes': 100, 'kind': 'parameter', 'constant': true, 'in_file': true},\n"
    "  {'name': 'w', 'bytes': 100, 'kind': 'parameter'}, {'name': 'm', 'bytes': 100, 'kind': 'optimizer'},\n"
    "  {'name': 'unused', 'bytes': 100, 'kind': 'buffer', 'constant': true, 'in_file': true}],\n"
    " 'ops': [{'name': 'update', 'seconds': 1, 'reads': [0], 'updates': [1, 2]}]}";

static const char disk_plan[] =
    "{'format': 'trainrt-plan', 'version': 2, 'budget': 300, 'host_budget': 200, 'disk_budget': 300,\n"
    " 'hosted': [{'tensor': 1, 'at': 0}],\n"
    " 'on_disk': [{'tensor': 1, 'at': 0}, {'tensor': 2, 'at': 100}, {'tensor': 0, 'at': 200}],\n"
    " 'steps': [{'do': 'in', 'tensor': 1, 'at': 100},\n"
    "  {'do': 'read', 'tensor': 0, 'at': 100}, {'do': 'in', 'tensor': 0, 'at': 0},\n"
    "  {'do': 'read', 'tensor': 2, 'at': 0}, {'do': 'in', 'tensor': 2, 'at': 200}, {'do': 'run', 'op': 0},\n"
    "  {'do': 'out', 'tensor': 2, 'at': 0}, {'do': 'write', 'tensor': 2, 'at': 100},\n"
    "  {'do': 'out', 'tensor': 1, 'at': 0}, {'do': 'write', 'tensor': 1, 'at': 0}]}";

typedef struct {
    const char *from;
    const char *to;
    const char *words;
} spoiled_case;

static test_path write_changed(const char *name, const char *text, const char *from, const char *to)
{
    char changed[2048];
    const char *found = strstr(text, from);
    require(found, "the example lacks %s", from);
    (void)snprintf(changed, sizeof changed, "%.*s%s%s", (int)(found - text), text, to, found + strlen(from));
    for (char *quote = changed; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    return scratch_text(name, changed);
}

static trainrt_trace *load_trace(const char *name, const char *from, const char *to)
{
    trainrt_trace *trace;
    assert_ok(trace_load(write_changed(name, example_trace, from, to).text, &trace, &error));
    return trace;
}

static trainrt_status load_and_time(const trainrt_trace *trace, test_path path, plan_cost *cost,
                                    trainrt_error *error)
{
    trainrt_plan *plan;
    TRY(plan_load(path.text, &plan, error));
    trainrt_status status = plan_check(trace, plan, error);
    status = status == TRAINRT_OK ? plan_simulate(trace, plan, cost, error) : status;
    plan_destroy(plan);
    return status;
}

/* In 1.25 s, linear 1 s, out 2.25 s; then relu, which waits to write over what goes out, beside in, 1.25 s;
 * then update 2 s. With a place of its own relu need not wait, which shows when it is slow. */
static void the_example_takes_the_time_worked_out_by_hand(void **state)
{
    (void)state;
    trainrt_trace *trace = load_trace("trace.json.gz", "{", "\xef\xbb\xbf{'unknown': [],");
    test_path path = write_changed("plan.json", example_plan, "", "");
    plan_cost cost = {0};
    assert_ok(load_and_time(trace, path, &cost, &error));
    assert_true(cost.seconds == 7.75);
    assert_true(cost.peak_bytes[TIER_DEVICE] == 600 && cost.peak_bytes[TIER_HOST] == 400);
    assert_true(cost.copied_bytes[TASK_OUT] == 200 && cost.copied_bytes[TASK_IN] == 400 && cost.replays == 0);
    trace->ops[1].seconds = 4;
    assert_ok(load_and_time(trace, path, &cost, &error));
    assert_true(cost.seconds == 10.5);
    path = write_changed("plan.json", example_plan,
                         "'at': [300]},\n           {'do': 'in', 'tensor': 2, 'at': 100}", "'at': [100]}");
    assert_ok(load_and_time(trace, path, &cost, &error));
    assert_true(cost.seconds == 8.25);
    trace_destroy(trace);
}

/* The second copy of x has nothing to wait for but the queue. */
static void a_link_that_is_not_duplex_has_one_queue(void **state)
{
    (void)state;
    test_path path = write_changed(
        "plan.json", example_plan,
        "{'do': 'run', 'op': 1, 'at': [300]},\n           {'do': 'in', 'tensor': 2, 'at': 100}, {'do': "
        "'run', 'op': 2}",
        "{'do': 'in', 'tensor': 0, 'at': 100}, {'do': 'run', 'op': 0, 'at': [300], 'workspace': 500},"
        "{'do': 'run', 'op': 2}, {'do': 'run', 'op': 1, 'at': [300]}");
    for (int duplex = 0; duplex < 2; duplex++) {
        trainrt_trace *trace =
            load_trace("trace.json", "'latency_s'", duplex ? "'latency_s'" : "'duplex': false, 'latency_s'");
        plan_cost cost = {0};
        assert_ok(load_and_time(trace, path, &cost, &error));
        assert_true(cost.seconds == (duplex ? 8 : 9.25));
        assert_int_equal(cost.replays, 1);
        trace_destroy(trace);
    }
}

static void a_bad_trace_is_refused_with_the_place(void **state)
{
    (void)state;
    static const spoiled_case cases[] = {
        {"'reads': [0, 1]", "'reads': [0, 9]", "op 0 (linear): reads tensor 9, but there are 4"},
        {"'reads': [0, 1]", "'reads': [-1]", "ops[0]: \"reads\" holds -1"},
        {"'reads': [0, 1]", "'reads': [3]", "op 0 (linear): reads tensor 3 (z) before it is written"},
        {"'writes': [3]", "'writes': [2]", "op 1 (relu): writes tensor 2 (y), which is already written"},
        {"'writes': [3]", "'writes': [1]", "state and inputs can only be updated"},
        {"[[3, 2]]", "[[3, 1]]", "op 1 (relu): inplace pair [3, 1]"},
        {"'bytes': 100", "'bytes': -100", "tensor 1 (w): bytes is -100"},
        {"'bytes': 100", "'bytes': 9e18", "tensor 1 (w): bytes is 9000000000000000000"},
        {"'bytes': 100", "'bytes': 1e30", "tensors[1]: \"bytes\" holds 1e+30"},
        {"'bytes': 100", "'bytes': 100000000000000000000", "line 3"},
        {"'bytes': 100", "'bytes': '100'", "tensors[1]: \"bytes\" needs a whole number"},
        {"'parameter'", "'weight'", "tensors[1]: \"kind\" is \"weight\", not one of parameter"},
        {"'parameter'", "'parameter', 'constant': true",
         "op 2 (update): updates tensor 1 (w), which is constant"},
        {"'seconds': 2", "'seconds': -2", "op 2 (update): seconds is -2"},
        {"'seconds': 2,", "", "ops[2]: \"seconds\" is missing"},
        {"'in_bytes_per_s': 200", "'in_bytes_per_s': 0", "link: both speeds"},
        {"'latency_s'", "'disk_read_bytes_per_s': 5, 'latency_s'", "a disk needs both of its speeds"},
        {"'latency_s'", "'disk_write_bytes_per_s': 5, 'latency_s'", "a disk needs both of its speeds"},
        {"'latency_s'",
         "'disk_read_bytes_per_s': 5, 'disk_write_bytes_per_s': 5, 'host_is_disk': true, 'latency_s'",
         "has no disk below it"},
        {"'latency_s'", "'compute_seconds_per_byte': -1, 'latency_s'", "compute_seconds_per_byte is -1"},
        {"'parameter'", "'parameter', 'in_file': true", "tensor 1 (w): only constant state can be in_file"},
        {"'alignment': 100", "'alignment': 0", "alignment: 0"},
        {"'version': 1", "'version': 2", "only 1 is known"},
        {"-trace", "-plan", "not \"trainrt-trace\""},
        {"false}]}", "fal", "line 7"},
        {"false}]}", "false}]} {}", "line 7, column 96: something follows"},
        {"'bytes': 100", "'\xc3\xa9' 100", "line 3, column 80: ':' expected"},
        {"'ops': [", "'tensors': [], 'ops': [", "it has \"tensors\" twice"},
        {"'ops': [", "'ops': [5, ", "ops[0]: it is not an object"},
        {"'ops': [", "'ops': {}, 'other': [", "\"ops\" needs a list"},
        {"'ops'", "'steps'", "\"ops\" is missing"},
        {"{", "\xff\xfe{", "UTF-16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path path = write_changed("bad.json", example_trace, cases[i].from, cases[i].to);
        trainrt_trace *trace;
        assert_fails(trace_load(path.text, &trace, &error), TRAINRT_INVALID, cases[i].words);
    }
}

static void a_wrong_plan_is_refused_with_the_task(void **state)
{
    (void)state;
    static const spoiled_case cases[] = {
        {"'do': 'out'", "'do': 'free'", "steps[2]: \"do\" is \"free\""},
        {"'at': 100", "'at': -100", "steps[0]: \"at\" holds -100"},
        {"'op': 2}]}", "'op'", "line 5"},
        {"'steps'", "'decisions': [{'tensor': 4, 'decision': 'keep', 'reason': ''}], 'steps'",
         "decisions: there is no tensor 4"},
        {"'op': 2", "'op': 3", "steps[5]: there is no op 3"},
        {"'in', 'tensor': 0", "'in', 'tensor': 4", "steps[0]: there is no tensor 4"},
        {"'budget': 600", "'budget': 599",
         "steps[1]: op 0 (linear): 100 bytes at 500 are outside the device budget"},
        {"'host_budget': 400", "'host_budget': 300",
         "steps[2]: 200 bytes at 200 are outside the host budget"},
        {"'at': 100", "'at': 9223372036854775800", "outside the device budget"},
        {"'at': 100", "'at': 150", "steps[0]: device offset 150 is not a multiple of 100"},
        {"'at': 100", "'at': 0", "steps[1]: op 0 (linear): tensor 1 (w) is not on the device"},
        {"'workspace': 500", "'workspace': 200", "tensor 0 (x) overlaps another operand"},
        {", 'workspace': 500", "", "\"workspace\" is missing"},
        {"'op': 1, 'at': [300]", "'op': 1, 'at': [400]", "steps[3]: op 1 (relu): tensor 2 (y) overlaps"},
        {"'op': 1, 'at': [300]", "'op': 1", "needs one offset for each"},
        {"{'do': 'out', 'tensor': 2, 'at': 200},", "", "steps[3]: tensor 2 (y) has no host copy"},
        {"{'do': 'in', 'tensor': 2, 'at': 100},", "", "tensor 2 (y) is not on the device"},
        {"'tensor': 2, 'at': 100", "'tensor': 2, 'at': 400", "tensor 3 (z) is an output, but is lost"},
        {"'op': 2}", "'op': 2}, {'do': 'run', 'op': 2}", "steps[6]: op 2 (update): it may run only once"},
        {"'op': 2}",
         "'op': 2}, {'do': 'in', 'tensor': 0, 'at': 100}, {'do': 'run', 'op': 0, 'at': [300], 'workspace': "
         "500}",
         "tensor 1 (w) is at version 1, not 0"},
        {"'op': 2}", "'op': 2}, {'do': 'in', 'tensor': 0, 'at': 0}",
         "tensor 1 (w) does not end up to date where it began"},
        {", {'do': 'run', 'op': 2}", "", "op 2 (update) never runs"},
        {"'resident': [{'tensor': 1", "'resident': [{'tensor': 2", "resident[0]: tensor 2 (y) is not state"},
        {"'hosted': [", "'hosted': [{'tensor': 1, 'at': 200}, ",
         "tensor 1 (w) does not end up to date at its place on the host"},
    };
    trainrt_trace *trace = load_trace("trace.json", "", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path path = write_changed("bad.json", example_plan, cases[i].from, cases[i].to);
        plan_cost cost;
        assert_fails(load_and_time(trace, path, &cost, &error), TRAINRT_INVALID, cases[i].words);
    }
    trace_destroy(trace);
}

static trainrt_trace *load_disk_trace(const char *from, const char *to)
{
    trainrt_trace *trace;
    assert_ok(trace_load(write_changed("trace.json", disk_trace, from, to).text, &trace, &error));
    return trace;
}

/* Two reads of 2 s, in 1 s, the update 1 s, out 1 s and a write of 4 s. Only then has w its place on the host
 * back, for 1 s out and 4 s more of the disk. Both files are saved and loaded again first. */
static void three_tiers_take_the_time_worked_out_by_hand(void **state)
{
    (void)state;
    trainrt_trace *trace = load_disk_trace("", "");
    trainrt_plan *plan;
    assert_ok(plan_load(write_changed("plan.json", disk_plan, "", "").text, &plan, &error));
    assert_ok(plan_save(plan, scratch_path("saved-plan.json").text, &error));
    assert_ok(trace_save(trace, scratch_path("saved-trace.json").text, &error));
    plan_destroy(plan);
    trace_destroy(trace);
    assert_ok(trace_load(scratch_path("saved-trace.json").text, &trace, &error));
    plan_cost cost = {0};
    assert_ok(load_and_time(trace, scratch_path("saved-plan.json"), &cost, &error));
    assert_true(cost.seconds == 16);
    assert_true(cost.peak_bytes[TIER_HOST] == 200 && cost.peak_bytes[TIER_DISK] == 200);
    assert_true(cost.copied_bytes[TASK_READ] == 200 && plan_written_bytes(&trace->link, &cost) == 200);
    trace_destroy(trace);
}

static void a_wrong_use_of_the_disk_is_refused(void **state)
{
    (void)state;
    static const spoiled_case cases[] = {
        {"'version': 2", "'version': 1", "it uses the disk, which needs \"version\" 2"},
        {"'version': 2", "'version': 3", "only 1 to 2 is known"},
        {", 'disk_budget': 300", "", "\"disk_budget\" is missing"},
        {", 'host_budget': 200", "", "\"host_budget\" is missing"},
        {"'disk_budget': 300", "'disk_budget': 200",
         "on_disk[2]: 100 bytes at 200 are outside the disk budget"},
        {"'read', 'tensor': 0, 'at': 100", "'read', 'tensor': 0", "steps[1]: \"at\" is missing"},
        {"{'tensor': 2, 'at': 100}", "{'tensor': 2, 'at': 0}", "on_disk[1]: tensor 2 (m) overlaps"},
        {", {'tensor': 0, 'at': 200}", "", "steps[1]: tensor 0 (f) has no disk copy"},
        {"{'do': 'read', 'tensor': 0, 'at': 100},", "", "tensor 0 (f) has no host copy"},
        {"'write', 'tensor': 2, 'at': 100", "'write', 'tensor': 2, 'at': 200",
         "steps[7]: tensor 0 (f) lies in its own file, so nothing may take its place"},
        {"'write', 'tensor': 2, 'at': 100", "'write', 'tensor': 0, 'at': 200",
         "nothing may copy it to the disk"},
        {", {'do': 'write', 'tensor': 1, 'at': 0}", "",
         "tensor 1 (w) does not end up to date at its place on the disk"},
        {"'out', 'tensor': 1, 'at': 0", "'out', 'tensor': 1, 'at': 100",
         "tensor 1 (w) does not end up to date at its place on the host"},
        {"{'do': 'out', 'tensor': 2, 'at': 0},", "",
         "tensor 2 (m) does not end up to date at its place on the disk"},
    };
    trainrt_trace *trace = load_disk_trace("", "");
    plan_cost cost;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path path = write_changed("bad.json", disk_plan, cases[i].from, cases[i].to);
        assert_fails(load_and_time(trace, path, &cost, &error), TRAINRT_INVALID, cases[i].words);
    }
    trace->link.bytes_per_s[TASK_READ] = trace->link.bytes_per_s[TASK_WRITE] = 0;
    assert_fails(load_and_time(trace, write_changed("plan.json", disk_plan, "", ""), &cost, &error),
                 TRAINRT_INVALID, "on_disk[0]: the trace has no disk");
    trace_destroy(trace);
}

/* In 1 s, the update 1 s. The copy then takes 3 s of compute too, which it has while the update would wait.
 */
static void without_a_disk_a_file_takes_no_room_on_the_host_and_copies_take_compute(void **state)
{
    (void)state;
    static const char plan[] =
        "{'format': 'trainrt-plan', 'version': 1, 'budget': 300, 'host_budget': 100,"
        " 'resident': [{'tensor': 1, 'at': 0}, {'tensor': 2, 'at': 100}], 'hosted': [{'tensor': 0, 'at': 0}],"
        " 'steps': [{'do': 'in', 'tensor': 0, 'at': 200}, {'do': 'run', 'op': 0}]}";
    for (int charged = 0; charged < 2; charged++) {
        trainrt_trace *trace = load_disk_trace(
            "'disk_read_bytes_per_s': 50, 'disk_write_bytes_per_s': 25",
            charged ? "'host_is_disk': true, 'compute_seconds_per_byte': 0.03" : "'host_is_disk': true");
        plan_cost cost = {0};
        assert_ok(load_and_time(trace, write_changed("plan.json", plan, "", ""), &cost, &error));
        assert_true(cost.seconds == (charged ? 4 : 2) && cost.peak_bytes[TIER_HOST] == 0);
        test_path path =
            write_changed("plan.json", plan, "0}]}", "0}, {'do': 'out', 'tensor': 1, 'at': 0}]}");
        assert_fails(load_and_time(trace, path, &cost, &error), TRAINRT_INVALID,
                     "nothing may take its place");
        trace_destroy(trace);
    }
}

/* Against an owner for each byte, with enough stretches for many pages and some claims that span several. */
static void a_claim_displaces_just_the_last_owners_of_its_bytes(void **state)
{
    (void)state;
    enum { BYTES = 4000, CLAIMS = 20000 };
    static int32_t owner_of[BYTES];
    static int32_t displaced_by[CLAIMS + 1];
    random_stream random = random_start(1);
    byte_owners owners = {0};
    int32_t most_pages = 0;
    for (int32_t owner = 1; owner <= CLAIMS; owner++) {
        int64_t start = random_below(&random, BYTES);
        int64_t end = size_min(BYTES, start + 1 + random_below(&random, owner % 200 ? 6 : 1500));
        assert_true(byte_owners_claim(&owners, start, end, owner));
        int32_t unmatched = 0;
        for (int32_t i = 0; i < owners.displaced_count; i++) {
            unmatched += displaced_by[owners.displaced[i]] != owner;
            displaced_by[owners.displaced[i]] = owner;
        }
        for (int64_t at = start; at < end; at++) {
            int32_t lost = owner_of[at];
            assert_true(lost == 0 || abs(displaced_by[lost]) == owner);
            unmatched -= displaced_by[lost] == owner;
            displaced_by[lost] = -owner;
            owner_of[at] = owner;
        }
        assert_int_equal(unmatched, 0);
        most_pages = (int32_t)size_max(most_pages, owners.page_count);
    }
    assert_true(most_pages > 10);
    byte_owners_release(&owners);
}

/* As Python's sort_keys leaves them, or any other way. */
static void fields_may_come_in_any_order(void **state)
{
    (void)state;
    static const char backward_plan[] =
        "{'decisions': [7, {'tensor': 0, 'decision': 'swap', 'step': 0, 'reason': 'a'},"
        " {'tensor': 0, 'decision': 'swap', 'step': 1, 'reason': 'b'}], 'steps': [{'do': 'out', 'tensor': "
        "0}],"
        " 'budget': 0, 'version': 1, 'format': 'trainrt-plan'}";
    trainrt_plan *plan;
    assert_ok(plan_load(write_changed("plan.json", backward_plan, "", "").text, &plan, &error));
    assert_true(plan->choice_count == 2 && plan->choices[0].task == 0 && plan->choices[1].task == -1);
    plan_destroy(plan);
    test_path path = write_changed("plan.json", backward_plan, "'budget'", "'host_budget': 0, 'budget'");
    assert_fails(plan_load(path.text, &plan, &error), TRAINRT_INVALID, "steps[0]: \"at\" is missing");
    trainrt_trace *trace = load_trace("trace.json", "false}]}", "false}], 'alignment': 50, 'name': 'late'}");
    assert_true(trace->alignment == 50 && trace->op_count == 3);
    assert_string_equal(trace->name, "late");
    trace_destroy(trace);
}

/* Files with this many records take seconds to read, so the counts are set. */
static void counts_have_limits(void **state)
{
    (void)state;
    trainrt_trace full = {.tensor_count = LARGEST_TRACE_COUNT, .op_count = LARGEST_TRACE_COUNT};
    assert_fails(trace_add_tensor(&full, &(trace_tensor){0}, &error), TRAINRT_INVALID, "4194304 tensors");
    assert_fails(trace_add_op(&full, &(trace_op){0}, &error), TRAINRT_INVALID, "4194304 ops");
    int64_t operands = LARGEST_OPERAND_COUNT;
    assert_fails(trace_count_operands(&(trace_op){.inplace_count = 1}, &operands, &error), TRAINRT_INVALID,
                 "16777216 operands");
}

static void a_trace_of_several_mebibytes_comes_back_whole(void **state)
{
    (void)state;
    trainrt_trace *traces[2] = {training_trace(1, 2000)};
    test_path path = scratch_path("long.json");
    assert_ok(trace_save(traces[0], path.text, &error));
    assert_ok(trace_load(path.text, &traces[1], &error));
    struct stat file;
    assert_true(stat(path.text, &file) == 0 && file.st_size > 3 * MIB);
    assert_int_equal(traces[1]->op_count, traces[0]->op_count);
    for (int32_t i = 0; i < traces[0]->op_count; i++) {
        assert_true(traces[1]->ops[i].seconds == traces[0]->ops[i].seconds);
    }
    trace_destroy(traces[0]);
    trace_destroy(traces[1]);
}

static void saved_traces_and_plans_come_back_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 6; seed++) {
        trainrt_trace *trace = seed ? random_trace(seed, 20) : training_trace(seed, 3);
        planner_request request = request_for("auto", needs_of(trace).largest_op_bytes * 3 / 2);
        trainrt_plan *plan = plan_for(trace, request);
        test_path trace_path = scratch_path(seed % 2 ? "saved-trace.json" : "saved-trace.json.gz");
        test_path plan_path = scratch_path(seed % 2 ? "saved-plan.json.gz" : "saved-plan.json");
        assert_ok(trace_save(trace, trace_path.text, &error));
        assert_ok(plan_save(plan, plan_path.text, &error));
        trace_destroy(trace);
        assert_ok(trace_load(trace_path.text, &trace, &error));
        plan_cost cost = {0};
        assert_ok(load_and_time(trace, plan_path, &cost, &error));
        assert_true(cost.seconds == plan->cost.seconds &&
                    cost.copied_bytes[TASK_IN] == plan->cost.copied_bytes[TASK_IN]);

        /* The same request on the same trace gives the same plan, reasons and all. */
        trainrt_plan *loaded;
        trainrt_plan *again = plan_for(trace, request);
        assert_ok(plan_load(plan_path.text, &loaded, &error));
        assert_int_equal(again->task_count, loaded->task_count);
        assert_int_equal(again->choice_count, loaded->choice_count);
        for (int32_t i = 0; i < again->task_count; i++) {
            assert_true(again->tasks[i].index == loaded->tasks[i].index &&
                        again->tasks[i].at == loaded->tasks[i].at);
        }
        for (int32_t i = 0; i < again->choice_count; i++) {
            assert_string_equal(plan_choice_reason(again, i), plan_choice_reason(loaded, i));
        }
        plan_destroy(again);
        plan_destroy(loaded);
        plan_destroy(plan);
        trace_destroy(trace);
    }
}

static void needs_count_an_inplace_pair_once_only_for_the_largest_op(void **state)
{
    (void)state;
    trainrt_trace *trace =
        load_trace("trace.json", "'bytes': 200, 'kind': 'output'", "'bytes': 650, 'kind': 'output'");
    trace_needs needs = needs_of(trace);
    assert_int_equal(needs.unconstrained_bytes, 100 + 200 + 650);
    assert_int_equal(needs.bytes_at_peak[TRAINRT_OUTPUT], 650);
    assert_int_equal(needs.largest_op, 1);
    assert_int_equal(needs.largest_op_bytes, 700);
    assert_true(needs.compute_seconds == 3.5);
    plan_destroy(plan_for(trace, request_for("auto", 700)));
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_takes_the_time_worked_out_by_hand),
        cmocka_unit_test(a_link_that_is_not_duplex_has_one_queue),
        cmocka_unit_test(a_bad_trace_is_refused_with_the_place),
        cmocka_unit_test(a_wrong_plan_is_refused_with_the_task),
        cmocka_unit_test(three_tiers_take_the_time_worked_out_by_hand),
        cmocka_unit_test(a_wrong_use_of_the_disk_is_refused),
        cmocka_unit_test(without_a_disk_a_file_takes_no_room_on_the_host_and_copies_take_compute),
        cmocka_unit_test(a_claim_displaces_just_the_last_owners_of_its_bytes),
        cmocka_unit_test(fields_may_come_in_any_order),
        cmocka_unit_test(counts_have_limits),
        cmocka_unit_test(a_trace_of_several_mebibytes_comes_back_whole),
        cmocka_unit_test(saved_traces_and_plans_come_back_the_same),
        cmocka_unit_test(needs_count_an_inplace_pair_once_only_for_the_largest_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
