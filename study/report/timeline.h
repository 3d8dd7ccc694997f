/* A plan's timeline, for Perfetto or Chrome. */
#ifndef STUDY_REPORT_TIMELINE_H
#define STUDY_REPORT_TIMELINE_H

#include "study/report/table.h"

/* Its source is an analysis. */
content_writer timeline_write;

#endif
