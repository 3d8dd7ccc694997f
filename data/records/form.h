/* Decides what a record is, from its keys or from the columns that the user named. Where a key may change
 * what should be learnt and its meaning is not certain, the record is refused. The message
 * names the flags that settle it. */
#ifndef DATA_RECORDS_FORM_H
#define DATA_RECORDS_FORM_H

#include "data/files/json_files.h"
#include "data/records/keys.h"

/* What data/python/chat_records.py gives a chat template, beside the messages. */
#define SYSTEM_KEYS "system system_prompt system_message system_instruction"
#define TEMPLATE_KEYS "history chat_history tools functions documents reasoning reasoning_content thinking"

typedef enum {
    FORM_TEXT,        /* running text */
    FORM_IDS,         /* tokens, with masks beside them */
    FORM_PAIR,        /* a prompt and a completion: two texts to be joined, or two lists of messages */
    FORM_INSTRUCTION, /* a user's words and the assistant's answer, as in Alpaca */
    FORM_MESSAGES,
} form_kind;

/* The keys are the record's own, as it spells them. */
typedef struct {
    form_kind kind;
    const char *given[DATA_LARGEST_COLUMN_COUNT]; /* the prompt, or the parts of the instruction */
    int32_t given_count;
    const char *learnt;
    const char *reason_to_skip; /* NULL, or words for notice_skipped */
} record_form;

trainrt_status form_of_record(const data_record *record, const dataset_options *options, record_form *form,
                              trainrt_error *error);
/* For a file's first record, if no columns are named: lists the keys that are not read, and refuses one that
 * holds more prose than the question does. Returns their count in `*count`. */
trainrt_status form_check_other_keys(const data_record *record, const record_form *form, key_list *keys,
                                     int32_t *count, trainrt_error *error);
/* Refuses flags that name half of a form, or two forms. */
trainrt_status form_check_columns(const data_columns *columns, trainrt_error *error);
bool form_names_columns(const data_columns *columns);
/* Whether a column of that name has a meaning. */
bool form_knows_column(const data_columns *columns, text_span name);

#endif
