/* Writes pages. All that comes from a user is in one block of JSON, in which "<" is always escaped, and the
 * script only ever puts it into text nodes. */
#include "study/report/page.h"

#include "base/error.h"

/* The build makes these from the files in page/. */
extern const unsigned char page_style[];
extern const unsigned char page_script[];

static const char opening[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n<title>trainrt</title>\n";

static trainrt_status write_page(FILE *stream, const void *source, trainrt_error *error)
{
    const page *self = source;
    fprintf(stream, "%s<style>\n%s</style>\n</head>\n<body>\n", opening, (const char *)page_style);
    fputs("<noscript>This page is drawn by its script, which needs no network.</noscript>\n", stream);
    fputs("<script id=\"data\" type=\"application/json\">", stream);
    json_writer writer = {.stream = stream};
    json_write_open(&writer, NULL, '{');
    json_write_open(&writer, "facts", '{');
    fields_write_json(&writer, self->facts, TABLE_DIGITS);
    json_write_close(&writer, '}');
    for (size_t i = 0; i < self->table_count; i++) {
        json_write_break(&writer);
        TRY(table_write_json(&writer, &self->tables[i], error));
    }
    json_write_close(&writer, '}');
    fprintf(stream, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", (const char *)page_script);
    return TRAINRT_OK;
}

trainrt_status page_save(const page *self, const char *path, trainrt_error *error)
{
    return save_content(path, write_page, self, error);
}
