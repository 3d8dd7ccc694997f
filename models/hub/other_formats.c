/* The other formats in which people have weights, by the names and the first bytes of their files. */
#include "models/hub/other_formats.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "models/hub/folder.h"

#define LONGEST_SIGNATURE 16

#define FETCH_SAFETENSORS "name the folder of the model's safetensors and config.json instead"
#define SAVE_AGAIN "load the model in transformers and call save_pretrained, which writes safetensors"
#define FINISH_RUN "name the folder that its run was exported to; the run's command with --resume finishes it"

static const struct {
    const char *signature; /* the first bytes; may be NULL */
    const char *names;
    const char *what;
    const char *cure;
} formats[] = {
    {"TRTCKPT\n", "step-*.ckpt", "a checkpoint, which has a run's state and no configuration", FINISH_RUN},
    {"GGUF", "*.gguf", "a GGUF file, which trainrt does not read", FETCH_SAFETENSORS},
    {NULL, "adapter_model.bin", "an adapter as a pickle",
     "load it in PEFT and call save_pretrained, which writes safetensors"},
    {"PK\x03\x04", "@(pytorch_model*.bin|*.pt|*.pth|*.ckpt)",
     "a zip archive or a pickle, as torch.save writes", SAVE_AGAIN},
    {NULL, "@(tf_model*.h5|flax_model*.msgpack)", "a file of TensorFlow's or Flax's weights", SAVE_AGAIN},
    {NULL, "*.onnx", "an ONNX file, which trainrt does not read", FETCH_SAFETENSORS},
};

/* Gives a string. A pipe is left alone, since what is read from it is gone. */
static void read_signature(const char *path, char start[LONGEST_SIGNATURE + 1])
{
    int descriptor = path_is_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t bytes = descriptor >= 0 ? read(descriptor, start, LONGEST_SIGNATURE) : 0;
    start[bytes > 0 ? bytes : 0] = '\0';
    if (descriptor >= 0) {
        close(descriptor);
    }
}

static trainrt_status refuse(const char *path, size_t format, trainrt_error *error)
{
    return FAIL(error, TRAINRT_INVALID, "%s is %s; %s", path, formats[format].what, formats[format].cure);
}

trainrt_status other_formats_check_file(const char *path, trainrt_error *error)
{
    const char *name = path_base_name(path);
    if (fnmatch("*.@(safetensors|bin)", name, FNM_EXTMATCH) == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s holds only weights; name its folder, %s", path,
                    path_parent(path).text);
    }
    if (fnmatch("@(adapter_config.json|*.index.json)", name, FNM_EXTMATCH) == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s is only a part of a model; name its folder, %s", path,
                    path_parent(path).text);
    }
    char start[LONGEST_SIGNATURE + 1];
    read_signature(path, start);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i].signature && strncmp(start, formats[i].signature, strlen(formats[i].signature)) == 0) {
            return refuse(path, i, error);
        }
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (fnmatch(formats[i].names, name, FNM_EXTMATCH) == 0) {
            return refuse(path, i, error);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status refuse_visited(const char *path, void *format, trainrt_error *error)
{
    return refuse(path, *(size_t *)format, error);
}

trainrt_status other_formats_check_folder(const char *folder, trainrt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        TRY(folder_visit_matches(folder, formats[i].names, refuse_visited, &i, error));
    }
    if (folder_has_match(path_join(folder, "checkpoints").text, formats[0].names)) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has a run's checkpoints but no exported model; the run's command with --resume "
                    "finishes it",
                    folder);
    }
    return TRAINRT_OK;
}
