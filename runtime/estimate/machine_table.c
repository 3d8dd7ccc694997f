/* The built-in machines. Speeds are the makers' dense peaks, and none was measured by this project. */
#include <stdio.h>
#include <strings.h>

#include "base/size.h"
#include "runtime/estimate/machine.h"

/* What pinned copies reach in one direction of 16 lanes, in GB/s. */
enum { PCIE_3 = 12, PCIE_4 = 25, PCIE_5 = 55 };

typedef struct {
    const char *name;
    const char *description;
    int64_t memory_gib;
    double memory_gb_per_s;
    double f32_tflops;
    double tf32_tflops;
    double bf16_tflops;
    double link_gb_per_s;
    double clock_mhz;
    double watts;
} card;

static const card CARDS[] = {
    {"titanx", "NVIDIA Titan X (Maxwell)", 12, 336, 6.7, 0, 0, PCIE_3, 1075, 250},
    {"p100", "NVIDIA P100 SXM2", 16, 732, 10.6, 0, 0, PCIE_3, 1480, 300},
    {"v100", "NVIDIA V100 SXM2", 16, 900, 15.7, 0, 0, PCIE_3, 1530, 300},
    {"v100-32gb", "NVIDIA V100 SXM2", 32, 900, 15.7, 0, 0, PCIE_3, 1530, 300},
    {"a100", "NVIDIA A100 SXM", 40, 1555, 19.5, 156, 312, PCIE_4, 1410, 400},
    {"a100-80gb", "NVIDIA A100 SXM", 80, 2039, 19.5, 156, 312, PCIE_4, 1410, 400},
    {"h100", "NVIDIA H100 SXM", 80, 3350, 66.9, 495, 989, PCIE_5, 1980, 700},
    {"rtx3060", "NVIDIA GeForce RTX 3060", 12, 360, 12.7, 12.7, 25.5, PCIE_4, 1777, 170},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 24, 1008, 82.6, 82.6, 165, PCIE_4, 2520, 450},
};

const char *trainrt_machine_name(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(CARDS) ? CARDS[index].name : NULL;
}

static void describe_card(const card *row, trainrt_machine *machine)
{
    *machine = (trainrt_machine){.memory_bytes = row->memory_gib * GIB,
                                 .f32_flops_per_s = 1e12 * row->f32_tflops,
                                 .tf32_flops_per_s = 1e12 * row->tf32_tflops,
                                 .bf16_flops_per_s = 1e12 * row->bf16_tflops,
                                 .memory_bytes_per_s = 1e9 * row->memory_gb_per_s,
                                 .compute_efficiency = USUAL_COMPUTE_EFFICIENCY,
                                 .memory_efficiency = USUAL_MEMORY_EFFICIENCY,
                                 .launch_seconds = USUAL_LAUNCH_SECONDS,
                                 .link = {.present = true,
                                          .duplex = true,
                                          .bytes_per_s[TASK_OUT] = 1e9 * row->link_gb_per_s,
                                          .bytes_per_s[TASK_IN] = 1e9 * row->link_gb_per_s,
                                          .latency_s = USUAL_LINK_LATENCY_SECONDS},
                                 .clock_hz = 1e6 * row->clock_mhz,
                                 .clock_share = 1,
                                 .idle_watts = USUAL_IDLE_SHARE * row->watts,
                                 .busy_watts = row->watts};
    snprintf(machine->name, sizeof machine->name, "%s", row->name);
    snprintf(machine->description, sizeof machine->description, "%s", row->description);
}

bool machine_find(const char *name, trainrt_machine *machine)
{
    for (size_t i = 0; i < COUNT_OF(CARDS); i++) {
        if (strcasecmp(name, CARDS[i].name) == 0) {
            describe_card(&CARDS[i], machine);
            return true;
        }
    }
    return false;
}
