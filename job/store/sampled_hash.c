/* Hashes samples of a model's files, exactly as release 0.1 did. */
#include "job/store/sampled_hash.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/file.h"
#include "base/size.h"
#include "job/files/files.h"

#define FINGERPRINTED_FILES "@(config.json|adapter_config.json|*.safetensors)"
#define SAMPLES_OF_A_FILE 16
#define SAMPLE_BYTES (16 * KIB)

static int hash_samples(int descriptor, uint64_t *hash)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0) {
        return errno;
    }
    char sample[SAMPLE_BYTES];
    int64_t stride_bytes = size_max(file.st_size / SAMPLES_OF_A_FILE, SAMPLE_BYTES);
    for (int64_t offset = 0; offset < file.st_size; offset += stride_bytes) {
        int64_t bytes = size_min(file.st_size - offset, SAMPLE_BYTES);
        int cause = file_read_at(descriptor, sample, bytes, offset);
        if (cause != 0) {
            return cause;
        }
        *hash = XXH3_64bits_withSeed(sample, (size_t)bytes, *hash);
    }
    return 0;
}

static trainrt_status hash_file(const char *path, const char *name, void *hash, trainrt_error *error)
{
    (void)name;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int cause = descriptor < 0 ? errno : hash_samples(descriptor, hash);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return cause == 0 ? TRAINRT_OK
                      : FAIL(error, file_status_of(cause), "cannot read %s: %s", path, strerror(cause));
}

trainrt_status sampled_hash_of_model(const char *name, const model *network, uint64_t *hash,
                                     trainrt_error *error)
{
    model_report report = model_describe(network);
    *hash = 0;
    return report.has_weights ? files_visit(path_exists(name) ? name : report.folder, FINGERPRINTED_FILES,
                                            hash_file, hash, error)
                              : hash_file(name, name, hash, error);
}
