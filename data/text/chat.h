/* Conversations, laid out as the model's chat template does. The loss is on what the assistant says. */
#ifndef DATA_TEXT_CHAT_H
#define DATA_TEXT_CHAT_H

#include <jansson.h>

#include "data/text/encoder.h"
#include "data/text/rows.h"

typedef struct chat_writer chat_writer;

/* Refuses a template that is neither ChatML nor Llama 3's. The encoder must outlive the writer. */
trainrt_status chat_writer_create(text_encoder *encoder, chat_writer **writer, trainrt_error *error);
void chat_writer_destroy(chat_writer *writer);

/* Fills an empty row, and may stop once it has more than `enough` tokens. Messages before the one at
 * `first_counted` give no loss. */
trainrt_status chat_write(chat_writer *writer, const json_t *messages, size_t first_counted, int64_t enough,
                          token_row *row, trainrt_error *error);

#endif
