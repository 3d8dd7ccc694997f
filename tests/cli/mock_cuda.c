/* The calls of the CUDA driver by which the energy meter finds a card's bus. */
#include <stdio.h>

#include "tests/cli/mock_nvidia.h"

int cuInit(unsigned flags)
{
    return flags != 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= MOCK_CARDS;
}

int cuDeviceGetPCIBusId(char *bus, int capacity, int device)
{
    return snprintf(bus, (size_t)capacity, "%s", mock_cards[device].bus) >= capacity;
}
