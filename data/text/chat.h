/* Chats, laid out by the model's own template. The loss is on what the assistant says. */
#ifndef DATA_TEXT_CHAT_H
#define DATA_TEXT_CHAT_H

#include "data/records/form.h"
#include "data/text/rows.h"

#define LARGEST_TEMPLATE_BYTES (256 * KIB)
#define LARGEST_TEMPLATE_COUNT 64

/* Gives the context's writer, which is made on the first call. Python starts only with the first chat. */
trainrt_status chat_writer_of(data_context *context, chat_writer **writer, trainrt_error *error);
void chat_writer_destroy(chat_writer *writer);
bool chat_writer_has_template(const chat_writer *writer);

/* Fills an empty row from a record of messages, of an instruction, or of a pair with lists. It may stop once
 * the row is longer than the sequence, and leaves it empty if no message is to be learnt. */
trainrt_status chat_write(chat_writer *writer, const data_record *record, const record_form *form,
                          token_row *row, trainrt_error *error);

#endif
