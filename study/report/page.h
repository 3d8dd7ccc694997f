/* A page that needs nothing but itself: its data, and the style and script from page/. */
#ifndef STUDY_REPORT_PAGE_H
#define STUDY_REPORT_PAGE_H

#include "study/report/table.h"

/* The script draws by the field "page" of `facts`, which is "report" or "sweep". */
typedef struct {
    const trainrt_fields *facts;
    const data_table *tables;
    size_t table_count;
} page;

trainrt_status page_save(const page *self, const char *path, trainrt_error *error);

#endif
