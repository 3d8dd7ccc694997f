/* Sizes a checkpoint and an export, and asks the file system for its room. */
#include "job/store/disk_room.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "job/files/out_folder.h"
#include "job/store/export.h"
#include "runtime/checkpoint/checkpoint.h"

/* For a checkpoint's note or an export's configuration. */
#define FILE_HEADER_BYTES (8 * KIB)

trainrt_status disk_room_measure(const job_state *job, disk_needs *needs, trainrt_error *error)
{
    const job_options *options = job->options;
    model_report report = model_describe(&job->network);
    const char *tokenizer_folder = options->tokenizer_folder ? options->tokenizer_folder : report.folder;
    files_tally tokenizer = {0};
    TRY(tokenizer_folder ? files_measure(tokenizer_folder, TOKENIZER_FILES, &tokenizer, error) : TRAINRT_OK);
    int64_t weight_bytes;
    TRY(model_export_bytes(&job->network, job->trainer, export_options(options), &weight_bytes, error));
    *needs = (disk_needs){FILE_HEADER_BYTES + checkpoint_estimate_bytes(job->trainer),
                          FILE_HEADER_BYTES + tokenizer.bytes + weight_bytes};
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
