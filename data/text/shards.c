/* Goes through a folder twice: to count its files by kind and by the split that their paths name, and then to
 * read those of one split. It keeps no list of them. */
#include "data/text/shards.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/size.h"
#include "base/text.h"

/* Of files that differ only in their ending, such as a CSV and the Parquet made from it, only the one that
 * comes first in this table is read. */
static const struct {
    const char *text;
    shard_kind kind;
} endings[] = {
    {".jsonl", SHARD_RECORDS},      {".json", SHARD_RECORDS},  {".bin", SHARD_TOKENS},
    {".npy", SHARD_TOKENS},         {".txt", SHARD_DOCUMENTS}, {".ndjson", SHARD_RECORDS},
    {".parquet", SHARD_RECORDS},    {".arrow", SHARD_RECORDS}, {".feather", SHARD_RECORDS},
    {".csv", SHARD_RECORDS},        {".tsv", SHARD_RECORDS},   {".md", SHARD_DOCUMENTS},
    {".markdown", SHARD_DOCUMENTS}, {".rst", SHARD_DOCUMENTS},
};

/* What the hub, the `datasets` package, editors and our own runs leave beside the data. */
#define NO_DATA                                                                                              \
    "@(dataset_info?(s).json|dataset_dict.json|state.json|meta?(data).json|config.json|tokenizer?(_config)." \
    "json|"                                                                                                  \
    "cache-*.arrow|licen[cs]e?(.txt|.md)|~$*|__macosx|__pycache__|trainrt-runs|thumbs.db|desktop.ini)"
/* Documents are the data only if they outnumber the other files so far. Else they describe it. */
#define DOCUMENTS_PER_OTHER_FILE 5

typedef struct {
    const char *path;
    const char *inner_path; /* from the folder on */
    size_t ending;          /* in `endings`, or past them */
    size_t stem_bytes;      /* of the path, without the ending */
    split_naming split;
} shard;

typedef trainrt_status shard_visitor(const shard *file, void *context, trainrt_error *error);

typedef struct {
    size_t folder_bytes;
    int depth;
    shard_visitor *visit;
    void *context;
} folder_walk;

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static trainrt_status walk_entry(const char *path, void *context, trainrt_error *error)
{
    folder_walk walk = *(folder_walk *)context;
    if (matches(NO_DATA, path_base_name(path)) || folder_has(path, "checkpoints/trainrt.lock")) {
        return TRAINRT_OK;
    }
    if (path_is_folder(path)) {
        walk.depth++;
        return walk.depth <= DEEPEST_DATA_FOLDER
                   ? folder_visit(path, walk_entry, &walk, error)
                   : FAIL(error, TRAINRT_INVALID,
                          "%s is deeper than the limit of %d folders; is a link a loop?", path,
                          DEEPEST_DATA_FOLDER);
    }
    shard file = {path, path + walk.folder_bytes + strspn(path + walk.folder_bytes, "/"),
                  .stem_bytes = strlen(path)};
    while (file.ending < COUNT_OF(endings) && !path_has_extension(path, endings[file.ending].text)) {
        file.ending++;
    }
    if (file.ending < COUNT_OF(endings)) {
        file.stem_bytes -=
            strlen(endings[file.ending].text) + (text_ends_with(path, ".gz") ? strlen(".gz") : 0);
    }
    file.split =
        split_named_by((text_span){file.inner_path, (int64_t)file.stem_bytes - (file.inner_path - path)});
    return walk.visit(&file, walk.context, error);
}

static trainrt_status walk_folder(const char *folder, shard_visitor *visit, void *context,
                                  trainrt_error *error)
{
    return folder_visit(folder, walk_entry, &(folder_walk){strlen(folder), 0, visit, context}, error);
}

static bool is_copy(const shard *file)
{
    for (size_t i = 0; i <= file->ending; i++) {
        path_text twin = {""};
        text_append(twin.text, sizeof twin.text, "%.*s%s", (int)file->stem_bytes, file->path,
                    endings[i].text);
        bool is_alike = endings[i].kind == endings[file->ending].kind &&
                        (i == file->ending || endings[i].kind != SHARD_DOCUMENTS);
        if (is_alike && (i < file->ending || text_ends_with(file->path, ".gz")) && path_is_file(twin.text)) {
            return true;
        }
    }
    return false;
}

static bool is_card(const shard *file)
{
    return matches("readme.@(md|txt)", file->inner_path);
}

/* Of the files of one kind. */
typedef struct {
    int64_t counts[SHARD_NAME_COUNT];
    int64_t plain_counts[SHARD_NAME_COUNT];
    int64_t files;
    int64_t bytes;
    int64_t stated_shards;
    size_t training_ending; /* the first in `endings` that a training file has */
    bool has_markdown;
    char subsets[2][128]; /* the first two that have training files */
} kind_tally;

typedef struct {
    kind_tally kinds[SHARD_KIND_COUNT];
    bool has_card;
    char stranger[128]; /* the first file of no kind */
    char packed[128];   /* the first that is data, packed in a way that is not read */
} folder_tally;

/* On the hub, a data set's subsets are folders, and its splits are what stands before a shard's number. */
static void note_subset(kind_tally *tally, const shard *file)
{
    char subset[sizeof tally->subsets[0]] = "";
    text_append(subset, sizeof subset, "%.*s*", (int)file->split.subset_bytes, file->inner_path);
    char *free_place = tally->subsets[tally->subsets[0][0] != '\0'];
    if (!text_equal(subset, tally->subsets[0]) && !free_place[0]) {
        memcpy(free_place, subset, sizeof subset);
    }
}

static trainrt_status count_file(const shard *file, void *context, trainrt_error *error)
{
    (void)error;
    folder_tally *all = context;
    if (file->ending == COUNT_OF(endings)) {
        text_append(all->stranger, sizeof all->stranger, "%s", all->stranger[0] ? "" : file->inner_path);
        if (!all->packed[0] && matches("*.@(jsonl|json|csv|tsv|txt).@(zst|xz|bz2|zip)", file->path)) {
            text_append(all->packed, sizeof all->packed, "%s", file->inner_path);
        }
        return TRAINRT_OK;
    }
    all->has_card |= is_card(file);
    if (is_card(file) || is_copy(file)) {
        return TRAINRT_OK;
    }
    kind_tally *tally = &all->kinds[endings[file->ending].kind];
    struct stat facts;
    tally->bytes += 1 + (stat(file->path, &facts) == 0 ? facts.st_size : 0);
    tally->has_markdown |= !path_has_extension(file->path, ".txt");
    shard_name name = file->split.name;
    if (name == SHARD_TRAINING) {
        bool is_first = tally->counts[name] == 0 || file->ending < tally->training_ending;
        tally->training_ending = is_first ? file->ending : tally->training_ending;
        tally->stated_shards = size_max(tally->stated_shards, file->split.shard_count);
        note_subset(tally, file);
    }
    tally->files++;
    tally->counts[name]++;
    tally->plain_counts[name] += file->split.is_plain;
    return TRAINRT_OK;
}

/* Among many files without a split's name, "how_to_train" is just a name. So is "training" among documents.
 */
static bool has_training_files(const kind_tally *tally, shard_kind kind)
{
    return (tally->counts[SHARD_TRAINING] > 0 && 2 * tally->counts[SHARD_UNNAMED] <= tally->files) ||
           (tally->plain_counts[SHARD_TRAINING] > 0 && kind != SHARD_DOCUMENTS);
}

/* The kind that has files named for training. Or else records or tokens, whichever has more bytes. */
static shard_kind choose_kind(const folder_tally *all)
{
    const kind_tally *kinds = all->kinds;
    shard_kind best = kinds[SHARD_TOKENS].bytes > kinds[SHARD_RECORDS].bytes ? SHARD_TOKENS : SHARD_RECORDS;
    best =
        kinds[SHARD_DOCUMENTS].files >= DOCUMENTS_PER_OTHER_FILE * kinds[best].files ? SHARD_DOCUMENTS : best;
    for (shard_kind kind = SHARD_RECORDS; kind < SHARD_KIND_COUNT; kind++) {
        if (has_training_files(&kinds[kind], kind) &&
            (!has_training_files(&kinds[best], best) ||
             kinds[kind].training_ending < kinds[best].training_ending)) {
            best = kind;
        }
    }
    return best;
}

trainrt_status shards_survey(const char *folder, shard_survey *survey, trainrt_error *error)
{
    folder_tally all = {0};
    TRY(walk_folder(folder, count_file, &all, error));
    *survey = (shard_survey){folder, .kind = choose_kind(&all)};
    const kind_tally *tally = &all.kinds[survey->kind];
    if (tally->bytes == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "the folder %s has no .jsonl, .json, .parquet, .arrow, .csv, .tsv, .txt, .md, .bin or "
                    ".npy file%s%s",
                    folder, all.stranger[0] ? ", but others such as " : "", all.stranger);
    }
    bool trains = has_training_files(tally, survey->kind);
    if (!trains && all.packed[0]) {
        return FAIL(error, TRAINRT_INVALID,
                    "the folder %s holds packed data, such as %s; unpack it, or use gzip", folder,
                    all.packed);
    }
    if (trains && tally->subsets[1][0]) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the folder %s holds more than one data set, such as %s and %s; name one's folder or files, or "
            "repeat --data for each",
            folder, tally->subsets[0], tally->subsets[1]);
    }
    survey->ignores_names = survey->kind == SHARD_DOCUMENTS && !trains;
    survey->has_card = !survey->ignores_names || !tally->has_markdown;
    survey->needs_plain_names = !trains;
    const int64_t *counts = trains ? tally->counts : tally->plain_counts;
    int64_t held_out = survey->ignores_names ? 0 : counts[SHARD_VALIDATION] + counts[SHARD_TEST];
    survey->names[DATA_TRAINING] = trains ? SHARD_TRAINING : SHARD_UNNAMED;
    survey->names[DATA_TEST] = counts[SHARD_VALIDATION] > 0 ? SHARD_VALIDATION : SHARD_TEST;
    survey->counts[DATA_TRAINING] =
        trains ? counts[SHARD_TRAINING] : tally->files - held_out + (all.has_card && !survey->has_card);
    survey->counts[DATA_TEST] = held_out > 0 ? counts[survey->names[DATA_TEST]] : 0;
    survey->missing_shards = trains ? size_max(tally->stated_shards - counts[SHARD_TRAINING], 0) : 0;
    return TRAINRT_OK;
}

typedef struct {
    const shard_survey *survey;
    data_split split;
    dataset_report *report;
    folder_visitor *visit;
    void *context;
} shard_reading;

static trainrt_status read_file(const shard *file, void *context, trainrt_error *error)
{
    const shard_reading *reading = context;
    const shard_survey *survey = reading->survey;
    if (is_card(file) && survey->has_card) {
        return TRAINRT_OK;
    }
    bool is_named = !survey->ignores_names && (file->split.is_plain || !survey->needs_plain_names);
    shard_name name = is_named ? file->split.name : SHARD_UNNAMED;
    const char *reason = NULL;
    if (file->ending == COUNT_OF(endings)) {
        reason = "they are of no kind that holds data";
    } else if (endings[file->ending].kind != survey->kind) {
        reason = "they are of another kind than the folder's data; name them with --data";
    } else if (is_copy(file)) {
        reason = "a file of the same name and another format is read";
    } else if (name == survey->names[reading->split]) {
        return reading->visit(file->path, reading->context, error);
    } else if (name == SHARD_UNNAMED && survey->names[DATA_TRAINING] != SHARD_UNNAMED) {
        reason = "other files are named for training, and they are not; name them with --data";
    } else if (name == SHARD_TEST && survey->names[DATA_TEST] != SHARD_TEST) {
        reason = "they are named for tests, and others for validation";
    }
    if (reason && reading->report) {
        notice_unread(reading->report, reason, file->path);
    }
    return TRAINRT_OK;
}

trainrt_status shards_visit(const shard_survey *survey, data_split split, dataset_report *report,
                            folder_visitor *visit, void *context, trainrt_error *error)
{
    if (report && split == DATA_TRAINING && survey->missing_shards > 0) {
        notice_missing_shards(report, survey->missing_shards, survey->folder);
    }
    return walk_folder(survey->folder, read_file, &(shard_reading){survey, split, report, visit, context},
                       error);
}
