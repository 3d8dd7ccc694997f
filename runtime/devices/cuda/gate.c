/* The module that libtrainrt.so loads. It passes on to the back end beside it once it has seen a GPU.
 *
 * Merely to load cuBLAS takes more than a hundred MiB, which a machine that then trains on its processor must
 * not lose from its budget. */
#include <dlfcn.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/devices/cuda/driver.h"
#include "runtime/devices/device.h"

TRAINRT_API device_opener trainrt_cuda_open;

static const char back_end[] = BACK_END;

trainrt_status trainrt_cuda_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                                 trainrt_error *error)
{
    int driver_version = 0;
    TRY(cuda_find_gpu(ordinal, &driver_version, error));

    Dl_info self = {0};
    const char *own_path = dladdr(back_end, &self) != 0 ? self.dli_fname : "";
    const char *slash = strrchr(own_path, '/');
    char *path = text_format("%.*s%s", slash != NULL ? (int)(slash + 1 - own_path) : 0, own_path, back_end);
    if (path == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    memory_free(path);
    void *symbol = library != NULL ? dlsym(library, "trainrt_cuda_open") : NULL;
    if (symbol == NULL) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "there is a GPU, but the CUDA back end does not load (%s); install cuBLAS and cuDNN 9, or "
            "name their folders in LD_LIBRARY_PATH",
            dlerror());
    }
    device_opener *opener;
    memcpy(&opener, &symbol, sizeof opener);
    return opener(options, ordinal, opened, error);
}
