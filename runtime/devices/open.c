/* Chooses a device by name, and loads the CUDA module when it is wanted. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/processors.h"
#include "base/text.h"
#include "runtime/devices/builtin.h"

enum { MOST_GPUS = 1024 };

static const char CUDA_MODULE[] = "libtrainrt-cuda.so";

/* The module lies beside the file that holds this code. */
static void find_cuda_module(char *path, size_t capacity)
{
    const char *chosen = secure_getenv("TRAINRT_CUDA_MODULE");
    if (chosen != NULL && chosen[0] != '\0') {
        snprintf(path, capacity, "%s", chosen);
        return;
    }
    Dl_info self = {0};
    const char *slash = dladdr(CUDA_MODULE, &self) != 0 ? strrchr(self.dli_fname, '/') : NULL;
    int folder_length = slash != NULL ? (int)(slash + 1 - self.dli_fname) : 0;
    snprintf(path, capacity, "%.*s%s", folder_length, slash != NULL ? self.dli_fname : "", CUDA_MODULE);
}

/* The module is never unloaded: the CUDA runtime has handlers that run when the process exits. */
static trainrt_status open_cuda(const trainrt_device_options *options, int32_t ordinal, device **opened,
                                trainrt_error *error)
{
    char path[PATH_MAX];
    find_cuda_module(path, sizeof path);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = module != NULL ? dlsym(module, "trainrt_cuda_open") : NULL;
    if (symbol == NULL) {
        return FAIL(error, TRAINRT_DEVICE_ERROR,
                    "cannot load the CUDA module (%s); it is built where the CUDA Toolkit and cuDNN are "
                    "installed, and needs their libraries to run",
                    dlerror());
    }
    device_opener *opener;
    memcpy(&opener, &symbol, sizeof opener);
    return opener(options, ordinal, opened, error);
}

static trainrt_status open_cpu(const trainrt_device_options *options, int32_t ordinal, device **opened,
                               trainrt_error *error)
{
#ifdef TRAINRT_WITH_CPU
    return cpu_device_open(options, ordinal, opened, error);
#else
    (void)options;
    (void)ordinal;
    (void)opened;
    return FAIL(error, TRAINRT_DEVICE_ERROR, "this build lacks the cpu device; build with -DTRAINRT_CPU=ON");
#endif
}

static trainrt_status open_best(const trainrt_device_options *options, int32_t ordinal, device **opened,
                                trainrt_error *error)
{
    trainrt_error no_gpu = {0};
    if (open_cuda(options, ordinal, opened, &no_gpu) == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    TRY(open_cpu(options, ordinal, opened, error));
    device_log(options, TRAINRT_NOTE,
               "chose the cpu, since no GPU can be used; ask for the device cuda to see why");
    return TRAINRT_OK;
}

static const struct {
    const char *name;
    device_opener *open;
} DEVICES[] = {{"auto", open_best}, {"cuda", open_cuda}, {"cpu", open_cpu}, {"ref", ref_device_open}};

/* The N of "cuda:N", or -1. */
static int32_t gpu_ordinal(const char *name)
{
    const char prefix[] = "cuda:";
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return -1;
    }
    const char *digits = name + strlen(prefix);
    bool is_number = digits[0] != '\0' && digits[strspn(digits, "0123456789")] == '\0';
    long ordinal = is_number ? strtol(digits, NULL, 10) : -1;
    return ordinal < MOST_GPUS ? (int32_t)ordinal : -1;
}

static trainrt_status open_by_name(const trainrt_device_options *options, device **opened,
                                   trainrt_error *error)
{
    const char *name = options->name != NULL ? options->name : "auto";
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++) {
        if (text_equal(name, DEVICES[i].name)) {
            return DEVICES[i].open(options, 0, opened, error);
        }
    }
    if (gpu_ordinal(name) >= 0) {
        return open_cuda(options, gpu_ordinal(name), opened, error);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no device \"%s\"; choose auto, cuda, cuda:N, cpu or ref",
                name);
}

trainrt_status device_open(const trainrt_device_options *options, device **opened, trainrt_error *error)
{
    if (options->threads < 0 || options->threads > MOST_THREADS) {
        return FAIL(error, TRAINRT_INVALID, "cannot use %d threads: the most is %d", options->threads,
                    MOST_THREADS);
    }
    if (options->link_bytes_per_s != 0 && !(options->link_bytes_per_s >= 1)) {
        return FAIL(error, TRAINRT_INVALID, "the link's speed must be at least one byte a second");
    }
    TRY(open_by_name(options, opened, error));
    if (options->link_bytes_per_s > 0 && !text_equal((*opened)->facts.name, "cpu")) {
        device_log(options, TRAINRT_WARNING,
                   "the link runs at its full speed: only the cpu device can cap it");
    }
    return TRAINRT_OK;
}

void device_destroy(device *self)
{
    if (self != NULL) {
        file_tensors_destroy(self->files);
        self->methods->destroy(self);
    }
}
