/* Tests of what a run records: its history, and energy from a mock of NVML or a folder like the kernel's. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/run/meter.h"
#include "study/report/plan_tables.h"
#include "tests/cli/mock_nvidia.h"
#include "tests/support/testing.h"

/* In place and in one write, as a reader sees the kernel change it. */
static void write_in_zone(const char *zone, const char *name, const char *text)
{
    char path[128];
    mkdir(scratch_path(zone).text, 0700);
    snprintf(path, sizeof path, "%s/%s", zone, name);
    int file = open(scratch_path(path).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(file >= 0 && dprintf(file, "%-15s\n", text) > 0, "cannot write %s", path);
    close(file);
}

static void rapl_adds_packages_and_memory_across_a_wrap(void **state)
{
    (void)state;
    static const char *const zones[][4] = {{"intel-rapl:0", "package-0", "9000000", "3000000"},
                                           {"intel-rapl:0:0", "core", "0", "7000000"},
                                           {"intel-rapl:0:1", "dram", "1000000", "3000000"},
                                           {"intel-rapl:1", "psys", "0", "9000000"},
                                           {"intel-rapl-mmio:0", "package-0", "0", "9000000"}};
    energy_meter meter;
    meter_open(&meter, "cpu", scratch_path("").text);
    assert_string_equal(meter.name, "none");
    assert_contains(meter.note, "no RAPL");
    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        write_in_zone(zones[i][0], "name", zones[i][1]);
        write_in_zone(zones[i][0], "max_energy_range_uj", "10000000");
    }
    meter_open(&meter, "cpu", scratch_path("").text);
    assert_contains(meter.note, "cannot be read");

    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        write_in_zone(zones[i][0], "energy_uj", zones[i][2]);
    }
    meter_open(&meter, "cpu", scratch_path("").text);
    meter_run(&meter);
    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        write_in_zone(zones[i][0], "energy_uj", zones[i][3]);
    }
    meter_count_step(&meter);
    meter_count_step(&meter);
    meter_pause(&meter);
    meter_close(&meter);
    assert_string_equal(meter.name, "rapl");
    assert_true(fabs(meter_joules_per_step(&meter) - 3) < 1e-9);
}

/* Wakes the meter's thread in place of its clock, and waits until it has read the new value. */
static void let_counter_reach(energy_meter *meter, int joules)
{
    char microjoules[16];
    snprintf(microjoules, sizeof microjoules, "%d000000", joules);
    pthread_mutex_lock(&meter->rapl.lock);
    write_in_zone("long/intel-rapl:0", "energy_uj", microjoules);
    sem_post(&meter->rapl.wake);
    while (fabs(meter->rapl.zones[0].joules - joules) > 1e-9) {
        pthread_mutex_unlock(&meter->rapl.lock);
        usleep(1000);
        pthread_mutex_lock(&meter->rapl.lock);
    }
    pthread_mutex_unlock(&meter->rapl.lock);
}

static void rapl_counts_every_wrap_within_one_step(void **state)
{
    (void)state;
    mkdir(scratch_path("long").text, 0700);
    write_in_zone("long/intel-rapl:0", "name", "package-0");
    write_in_zone("long/intel-rapl:0", "max_energy_range_uj", "10000000");
    write_in_zone("long/intel-rapl:0", "energy_uj", "5000000");
    energy_meter meter;
    meter_open(&meter, "cpu", scratch_path("long").text);
    let_counter_reach(&meter, 1);
    meter_run(&meter);
    static const int readings[] = {8, 4, 9, 3, 2};
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        let_counter_reach(&meter, readings[i]);
    }
    meter_count_step(&meter);
    meter_pause(&meter);
    let_counter_reach(&meter, 7);
    meter_close(&meter);
    assert_true(fabs(meter_joules_per_step(&meter) - 31) < 1e-9);
}

static void nvml_counts_one_card_and_only_while_it_runs(void **state)
{
    (void)state;
    energy_meter meter;
    meter_open(&meter, "cuda:1", "");
    assert_string_equal(meter.name, "nvml");
    for (int step = 0; step < 2; step++) {
        mock_cards[1].millijoules += 70000;
        meter_count_step(&meter);
        meter_run(&meter);
        mock_cards[0].millijoules += 900000;
        mock_cards[1].millijoules += 2500;
        meter_count_step(&meter);
        meter_pause(&meter);
    }
    assert_true(fabs(meter_joules_per_step(&meter) - 2.5) < 1e-9);

    mock_cards[1].status = 3;
    meter_run(&meter);
    assert_string_equal(meter.name, "none");
    assert_true(isnan(meter_joules_per_step(&meter)));
    meter_close(&meter);
    meter_open(&meter, "cuda:1", "");
    assert_contains(meter.note, "no energy counter");
    assert_int_equal(mock_open_sessions, 0);
}

static void a_long_history_keeps_even_means(void **state)
{
    (void)state;
    static history steps;
    for (int64_t step = 1; step <= 3 * HISTORY_ENTRIES; step++) {
        history_add(&steps, &(trainrt_step_report){.step = step, .loss = (double)step}, 0);
    }
    data_table means = history_table(&steps);
    assert_int_equal(means.count, 3 * HISTORY_ENTRIES / 4);
    for (int64_t index = 0; index < means.count; index++) {
        trainrt_fields made = {.count = 0};
        assert_ok(means.make(means.source, index, &made, &error));
        assert_int_equal(made.items[0].integer, 4 * index + 4);
        assert_true(made.items[2].number == 4 * (double)index + 2.5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rapl_adds_packages_and_memory_across_a_wrap),
        cmocka_unit_test(rapl_counts_every_wrap_within_one_step),
        cmocka_unit_test(nvml_counts_one_card_and_only_while_it_runs),
        cmocka_unit_test(a_long_history_keeps_even_means),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
