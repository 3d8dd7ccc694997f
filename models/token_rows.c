/* Keeps what the data teaches about special tokens. */
#include "base/memory.h"
#include "models/extras.h"

trainrt_status model_fit_tokens(model *self, const model_taught_tokens *taught, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->extras, error);
    model_extras *extras = self->extras;
    memory_free(extras->stop_tokens);
    extras->stop_tokens = memory_duplicate(taught->stop_tokens, taught->stop_token_count, sizeof(int32_t));
    extras->stop_token_count = extras->stop_tokens ? taught->stop_token_count : 0;
    return extras->stop_tokens ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}
