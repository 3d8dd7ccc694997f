/* Fine-tunes a Hugging Face model with LoRA in 1 GiB, as `trainrt train` would. It resumes after Ctrl-C. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <trainrt_job.h>

static trainrt_job *_Atomic running_job;

static void stop(int signal_number)
{
    (void)signal_number;
    trainrt_job_stop(running_job); /* NOLINT(bugprone-signal-handler): it is safe there. */
}

static trainrt_status print_event(void *context, const trainrt_event *event, trainrt_error *error)
{
    (void)context, (void)error;
    if (strcmp(event->name, "step") == 0) {
        printf("loss %.4f\n", trainrt_fields_number(event->fields, "loss"));
    }
    return TRAINRT_OK;
}

int main(int count, char **arguments)
{
    if (count != 4) {
        fputs("usage: finetune MODEL DATA OUT\n", stderr);
        return 2;
    }
    const char *const options[][2] = {{"model", arguments[1]}, {"data", arguments[2]}, {"out", arguments[3]},
                                      {"lora", "16"},          {"budget", "1GiB"},     {"resume", NULL}};
    trainrt_job *job;
    trainrt_error error;
    trainrt_status status = trainrt_job_create("train", print_event, NULL, &job, &error);
    for (size_t i = 0; i < sizeof options / sizeof options[0] && status == TRAINRT_OK; i++) {
        status = trainrt_job_set(job, options[i][0], options[i][1], &error);
    }
    running_job = job;
    signal(SIGINT, stop);
    status = status == TRAINRT_OK ? trainrt_job_run(job, &error) : status;
    running_job = NULL;
    const char *state_hash = trainrt_fields_text(trainrt_job_result(job), "state_hash");
    if (status != TRAINRT_OK) {
        fprintf(stderr, "%s\n", error.message);
    } else if (state_hash) {
        printf("state %s\n", state_hash);
    }
    trainrt_job_destroy(job);
    return status != TRAINRT_OK;
}
