/* The split that a file's path names, as in data/train-00000-of-00002.parquet, valid/a.txt or TestSet.csv. */
#ifndef DATA_TEXT_SPLIT_NAMES_H
#define DATA_TEXT_SPLIT_NAMES_H

#include "base/span.h"

typedef enum { SHARD_UNNAMED, SHARD_TRAINING, SHARD_VALIDATION, SHARD_TEST, SHARD_NAME_COUNT } shard_name;

typedef struct {
    shard_name name;
    bool is_plain;        /* no other word stands beside the split's, as one does in code_eval.jsonl */
    int64_t subset_bytes; /* how much of the path tells this data set from others with such a split */
    int64_t shard_count;  /* from a name such as -00000-of-00002, or 0 */
} split_naming;

/* `path` leads from the data's folder to the file, without its ending. The outermost part that names a split
 * decides, so that train/unit_test.jsonl is for training. */
split_naming split_named_by(text_span path);

#endif
