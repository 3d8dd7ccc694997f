/* The files of a folder of text data: shards of records or tokens, a hub data set's layout, or documents. */
#ifndef DATA_TEXT_SHARDS_H
#define DATA_TEXT_SHARDS_H

#include "data/files/folder.h"
#include "data/samples/format.h"
#include "data/text/split_names.h"

#define DEEPEST_DATA_FOLDER 8

typedef enum { SHARD_RECORDS, SHARD_TOKENS, SHARD_DOCUMENTS, SHARD_KIND_COUNT } shard_kind;

/* Which of a folder's files are its data. */
typedef struct {
    const char *folder;
    shard_kind kind;
    bool ignores_names;     /* among documents, "test" and "training" may be just words */
    bool needs_plain_names; /* without files for training, code_eval.jsonl is just data */
    bool has_card;          /* README.md describes the data, and is none of it */
    shard_name names[DATA_SPLIT_COUNT];
    int64_t counts[DATA_SPLIT_COUNT];
    int64_t missing_shards; /* for training, by the count in their names */
} shard_survey;

/* Refuses a folder with no data, or with several data sets. */
trainrt_status shards_survey(const char *folder, shard_survey *survey, trainrt_error *error);
/* Visits a split's files in the order of their paths. Those that belong to no split are counted in `report`,
 * unless that is NULL. */
trainrt_status shards_visit(const shard_survey *survey, data_split split, dataset_report *report,
                            folder_visitor *visit, void *context, trainrt_error *error);

#endif
