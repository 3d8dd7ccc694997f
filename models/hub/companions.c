/* Lists and copies the files that go with a model's weights. */
#include "models/hub/companions.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "models/hub/file_names.h"
#include "models/hub/folder.h"

#define TEMPLATE_FOLDER "additional_chat_templates"
#define TEMPLATE_FILES "*.jinja"

static const char *const patterns[] = {
    [COMPANIONS_OF_TOKENIZER] = "@(tokenizer.json|tokenizer.[0-9]*.json|tokenizer_config.json|"
                                "special_tokens_map.json|added_tokens.json|tokenizer.model?(.*)|"
                                "tiktoken.model|tekken.json|vocab.json|vocab.txt|merges.txt|"
                                "chat_template.jinja|chat_template.json)",
    [COMPANIONS_OF_PROCESSOR] = "@(?(video_)preprocessor_config.json|processor_config.json|"
                                "audio_tokenizer_config.json)",
};

trainrt_status companions_visit(const char *source_folder, model_file_visitor *visitor, void *context,
                                trainrt_error *error)
{
    if (!source_folder) {
        return TRAINRT_OK;
    }
    for (size_t kind = 0; kind < COUNT_OF(patterns); kind++) {
        TRY(folder_visit_matches(source_folder, patterns[kind], visitor, context, error));
    }
    TRY(folder_visit_matches(source_folder, GENERATION_FILE, visitor, context, error));
    path_text templates = path_join(source_folder, TEMPLATE_FOLDER);
    return folder_visit_matches(templates.text, TEMPLATE_FILES, visitor, context, error);
}

static trainrt_status copy_into(const char *path, void *folder, trainrt_error *error)
{
    return file_copy(path, path_join(folder, path_base_name(path)).text, error);
}

static trainrt_status copy_templates(const char *source_folder, const char *folder, trainrt_error *error)
{
    path_text source = path_join(source_folder, TEMPLATE_FOLDER);
    path_text destination = path_join(folder, TEMPLATE_FOLDER);
    if (!path_is_folder(source.text)) {
        return TRAINRT_OK;
    }
    if (mkdir(destination.text, 0777) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot make %s: %s", destination.text, strerror(errno));
    }
    return folder_visit_matches(source.text, TEMPLATE_FILES, copy_into, destination.text, error);
}

trainrt_status companions_copy(const char *source_folder, companion_kind kind, const char *folder,
                               trainrt_error *error)
{
    if (!source_folder) {
        return TRAINRT_OK;
    }
    TRY(folder_visit_matches(source_folder, patterns[kind], copy_into, (void *)folder, error));
    return kind == COMPANIONS_OF_TOKENIZER ? copy_templates(source_folder, folder, error) : TRAINRT_OK;
}
