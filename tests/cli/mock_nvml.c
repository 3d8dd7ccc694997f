/* The calls of NVML that the energy meter makes. */
#include "tests/cli/mock_nvidia.h"

#include <string.h>

enum { NOT_FOUND = 6 };

mock_card mock_cards[MOCK_CARDS] = {{.bus = "0000:81:00.0"}, {.bus = "0000:01:00.0"}};
int mock_open_sessions;

int nvmlInit_v2(void)
{
    mock_open_sessions++;
    return 0;
}

int nvmlShutdown(void)
{
    mock_open_sessions--;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **card)
{
    for (int i = 0; i < MOCK_CARDS; i++) {
        if (strcmp(bus, mock_cards[i].bus) == 0) {
            *card = &mock_cards[i];
            return 0;
        }
    }
    return NOT_FOUND;
}

int nvmlDeviceGetTotalEnergyConsumption(void *card, unsigned long long *millijoules)
{
    *millijoules = ((const mock_card *)card)->millijoules;
    return ((const mock_card *)card)->status;
}
