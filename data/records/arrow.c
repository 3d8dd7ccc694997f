/* Records in Parquet and Arrow files, which pyarrow reads for us. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "data/files/folder.h"
#include "data/python/program.h"
#include "data/records/record.h"

/* The last is how a stream of Arrow begins, as `datasets` saves it. Text may begin with "PAR1" too. */
static trainrt_status recognize_arrow(const data_origin *origin, bool *is_arrow, trainrt_error *error)
{
    (void)error;
    static const text_span magics[] = {{"PAR1", 4}, {"ARROW1\0", 7}, {"\xff\xff\xff\xff", 4}};
    *is_arrow = path_has_extension(origin->path, ".parquet") || path_has_extension(origin->path, ".arrow") ||
                path_has_extension(origin->path, ".feather");
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        *is_arrow |= !origin->is_text && span_begins_with(origin->head, magics[i]);
    }
    return TRAINRT_OK;
}

/* By its descriptor, since what came through gzip or a pipe has no name. */
static trainrt_status open_file(const data_origin *origin, trainrt_error *error)
{
    python_program **reader = &origin->context->arrow_reader;
    TRY(*reader ? TRAINRT_OK : python_program_create(PYTHON_ARROW, reader, error));
    char request[80];
    snprintf(request, sizeof request, "{\"open\": \"/proc/%d/fd/%d\"}", (int)getpid(),
             origin->file->descriptor);
    const json_t *reply;
    return python_program_ask(*reader, span_of_text(request), &reply, error);
}

static trainrt_status visit_arrow(const data_origin *origin, record_visitor *visit, void *context,
                                  trainrt_error *error)
{
    trainrt_status status = open_file(origin, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", origin->path);
        return status;
    }
    python_program *reader = origin->context->arrow_reader;
    for (int64_t row = 1;; row++) {
        const json_t *rows;
        status = python_program_ask(reader, span_of_text("{}"), &rows, error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s:%" PRId64, origin->path, row);
            return status;
        }
        if (json_array_size(rows) == 0) {
            return TRAINRT_OK;
        }
        text_span list = python_program_reply_text(reader);
        data_record record = {json_array_get(rows, 0), span_between(list, 1, list.bytes - 1), .line = row};
        TRY(visit(&record, context, error));
    }
}

const record_format arrow_records = {recognize_arrow, visit_arrow};
