/* Runs the Python program of this folder, which the build embeds, and talks to it in lines of JSON.
 * __main__.py describes the conversation. One thread at a time may use a program. */
#ifndef DATA_PYTHON_PROGRAM_H
#define DATA_PYTHON_PROGRAM_H

#include <jansson.h>

#include "base/span.h"

typedef struct python_program python_program;

typedef enum { PYTHON_CHATS, PYTHON_ARROW } python_service;

/* The interpreter is $TRAINRT_PYTHON, or else the first of python3 and /usr/bin/python3 that has the
 * service's package. If none has, the message says how to get it. */
trainrt_status python_program_create(python_service service, python_program **program, trainrt_error *error);
/* Ends the process and waits for it. */
void python_program_destroy(python_program *program);

/* The request is JSON in one line, with no line break. The reply lasts until the next call. A refusal is
 * TRAINRT_INVALID, with the program's message. */
trainrt_status python_program_ask(python_program *program, text_span request, const json_t **reply,
                                  trainrt_error *error);
trainrt_status python_program_ask_json(python_program *program, const json_t *request, const json_t **reply,
                                       trainrt_error *error);
/* The two halves of asking, between which the caller can work. A reply outlasts the next request. */
trainrt_status python_program_send(python_program *program, text_span request, trainrt_error *error);
trainrt_status python_program_receive(python_program *program, const json_t **reply, trainrt_error *error);
/* The latest reply as the program wrote it, until the next request. */
text_span python_program_reply_text(const python_program *program);

#endif
