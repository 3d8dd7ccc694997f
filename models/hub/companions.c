/* Lists and copies the files that go with a model's weights. */
#include "models/hub/companions.h"

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

static const char *const companions[] = {
    "added_tokens.json", "chat_template.jinja",      "chat_template.json",    "generation_config.json",
    "merges.txt",        "preprocessor_config.json", "processor_config.json", "special_tokens_map.json",
    "tokenizer.json",    "tokenizer.model",          "tokenizer_config.json", "vocab.json",
    "vocab.txt",
};

trainrt_status companions_visit(const char *folder, model_file_visitor *visitor, void *context,
                                trainrt_error *error)
{
    for (size_t i = 0; folder && i < COUNT_OF(companions); i++) {
        path_text path = path_join(folder, companions[i]);
        if (path_is_file(path.text)) {
            TRY(visitor(path.text, context, error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status copy_into(const char *path, void *folder, trainrt_error *error)
{
    return file_copy(path, path_join(folder, path_base_name(path)).text, error);
}

trainrt_status companions_copy(const char *source_folder, const char *folder, trainrt_error *error)
{
    return companions_visit(source_folder, copy_into, (void *)folder, error);
}
