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

/* A chat goes through these three in turn. The next may be sent before one is encoded, so that Python lays it
 * out meanwhile. The record has messages, an instruction, or a pair with lists. */
trainrt_status chat_send(chat_writer *writer, const data_record *record, const record_form *form,
                         trainrt_error *error);
trainrt_status chat_receive(chat_writer *writer, trainrt_error *error);
/* Fills an empty row. It may stop once the row is longer than the sequence, and leaves it empty if no message
 * is to be learnt. */
trainrt_status chat_encode(chat_writer *writer, token_row *row, trainrt_error *error);

#endif
