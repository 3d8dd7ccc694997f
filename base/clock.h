/* A monotonic clock. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

/* Seconds since some fixed moment. */
double clock_seconds(void);
/* The processor time that the calling thread has used. */
double clock_thread_seconds(void);
/* Sleeps until clock_seconds() reaches `moment`. */
void clock_sleep_until(double moment);

#endif
