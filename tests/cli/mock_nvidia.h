/* What stands in for libcuda.so.1 and libnvidia-ml.so.1. */
#ifndef TESTS_CLI_MOCK_NVIDIA_H
#define TESTS_CLI_MOCK_NVIDIA_H

#define EXPORTED __attribute__((visibility("default")))

enum { MOCK_CARDS = 2 };

typedef struct {
    const char *bus;
    unsigned long long millijoules;
    int status; /* of reading the counter */
} mock_card;

/* By CUDA's numbers. */
extern EXPORTED mock_card mock_cards[MOCK_CARDS];
extern EXPORTED int mock_open_sessions;

EXPORTED int cuInit(unsigned flags);
EXPORTED int cuDeviceGet(int *device, int ordinal);
EXPORTED int cuDeviceGetPCIBusId(char *bus, int capacity, int device);
EXPORTED int nvmlInit_v2(void);
EXPORTED int nvmlShutdown(void);
EXPORTED int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **card);
EXPORTED int nvmlDeviceGetTotalEnergyConsumption(void *card, unsigned long long *millijoules);

#endif
