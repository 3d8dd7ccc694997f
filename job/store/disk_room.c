/* Sizes a checkpoint and an export, and asks the file system for its room. */
#include "job/store/disk_room.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "job/files/out_folder.h"
#include "runtime/checkpoint/checkpoint.h"

/* For a checkpoint's note or an export's configuration, and for each tensor's entry in a header. */
#define FILE_HEADER_BYTES (8 * KIB)
#define TENSOR_HEADER_BYTES 160

/* An adapter holds the low-rank updates and whatever else is trained, which the optimizer has state for. */
static bool is_in_adapter(const trainrt_trainer *trainer, const char *name)
{
    static const char *const endings[] = {".exp_avg", ".momentum_buffer"};
    bool is_trained = strstr(name, "lora_") != NULL;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char state_name[512] = "";
        text_append(state_name, sizeof state_name, "%s%s", name, endings[i]);
        trainrt_tensor_report state = {.size = sizeof state};
        is_trained |= trainrt_trainer_find(trainer, state_name, &state, NULL) == TRAINRT_OK;
    }
    return is_trained;
}

trainrt_status disk_room_measure(const job_state *job, disk_needs *needs, trainrt_error *error)
{
    const job_options *options = job->options;
    model_report report = model_describe(&job->network);
    const char *tokenizer_folder = options->tokenizer_folder ? options->tokenizer_folder : report.folder;
    files_tally tokenizer = {0};
    TRY(tokenizer_folder ? files_measure(tokenizer_folder, TOKENIZER_FILES, &tokenizer, error) : TRAINRT_OK);
    *needs = (disk_needs){FILE_HEADER_BYTES + checkpoint_estimate_bytes(job->trainer),
                          FILE_HEADER_BYTES + tokenizer.bytes};
    bool exports_adapter = report.lora_rank > 0 && report.has_weights && !options->merges_lora;
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(job->trainer); index++) {
        trainrt_tensor_report tensor = {.size = sizeof tensor};
        TRY(trainrt_trainer_tensor(job->trainer, index, &tensor, error));
        bool is_weight = tensor.kind == TRAINRT_PARAMETER || tensor.kind == TRAINRT_BUFFER;
        if (is_weight && (!exports_adapter || is_in_adapter(job->trainer, tensor.name))) {
            int64_t elements = dtype_stored_elements(tensor.dtype, tensor.bytes);
            needs->export_bytes += TENSOR_HEADER_BYTES + dtype_storage_bytes(options->saved_dtype, elements);
        }
    }
    return TRAINRT_OK;
}

int64_t disk_room_free_bytes(const char *folder)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0) {
        return TRAINRT_UNLIMITED;
    }
    int64_t bytes;
    return size_multiply((int64_t)disk.f_bavail, (int64_t)disk.f_frsize, &bytes) ? bytes : TRAINRT_UNLIMITED;
}

trainrt_status disk_room_try(const char *folder, int64_t bytes, trainrt_error *error)
{
    int descriptor = file_open_scratch(folder);
    int cause = descriptor < 0 || fallocate(descriptor, 0, 0, bytes) != 0 ? errno : 0;
    if (descriptor >= 0) {
        close(descriptor);
    }
    /* Not every file system can reserve room. */
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG
               ? FAIL(error, TRAINRT_IO_ERROR,
                      "%s cannot take a checkpoint of %s: %s; make room, or choose another --out", folder,
                      size_format(bytes).text, strerror(cause))
               : TRAINRT_OK;
}
