/* The program is a zip archive in memory, which Python runs as it would a folder. So there is no file to
 * install or to find, and the working folder, which may be a stranger's, is not on Python's path. */
#include "data/python/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/files/json_files.h"

extern const unsigned char python_archive[];
extern const unsigned long python_archive_bytes;

typedef struct {
    const char *argument;
    const char *purpose;
    const char *cure;
    int64_t largest_reply_bytes;
} service_facts;

static const service_facts services[] = {
    [PYTHON_CHATS] = {"chats", "a chat template is run by Python 3 with Jinja2",
                      "`apt install python3-jinja2` or `pip install jinja2`", 128 * MIB},
    [PYTHON_ARROW] = {"arrow", "Parquet and Arrow are read by Python 3 with pyarrow", "`pip install pyarrow`",
                      LARGEST_RECORD_BYTES},
};

/* A descriptor is -1 while it is closed. */
struct python_program {
    const service_facts *service;
    pid_t process; /* 0 if there is none */
    int connection;
    int output; /* a file in memory, with all that the process prints */
    byte_list line;
    json_t *reply;
};

static void close_descriptor(int *descriptor)
{
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    *descriptor = -1;
}

/* Gives the process's status, as waitpid has it. */
static int wait_for_end(python_program *program)
{
    int status = 0;
    while (program->process > 0 && waitpid(program->process, &status, 0) < 0 && errno == EINTR) {
    }
    program->process = 0;
    return status;
}

static void stop(python_program *program)
{
    if (program->process > 0) {
        kill(program->process, SIGKILL);
    }
    wait_for_end(program);
    close_descriptor(&program->connection);
    close_descriptor(&program->output);
}

static trainrt_status explain_end(python_program *program, trainrt_error *error)
{
    int status = wait_for_end(program);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) {
        return FAIL(error, TRAINRT_INVALID,
                    "the chat template was stopped at the limit of 5 seconds for one chat; does it loop?");
    }
    if (WIFSIGNALED(status)) {
        return FAIL(error, WTERMSIG(status) == SIGKILL ? TRAINRT_IO_ERROR : TRAINRT_INVALID,
                    "Python was ended by a signal: %s", strsignal(WTERMSIG(status)));
    }
    char tail[256] = "";
    off_t first = size_max(lseek(program->output, 0, SEEK_END) - (off_t)sizeof tail, 0);
    text_span text = {tail, size_max(pread(program->output, tail, sizeof tail, first), 0)};
    while (text.bytes > 0 && tail[text.bytes - 1] == '\n') {
        text.bytes--;
    }
    const char *line_break = memrchr(tail, '\n', (size_t)text.bytes);
    text = span_from(text, line_break ? line_break + 1 - tail : 0);
    return FAIL(error, TRAINRT_INVALID, "Python ended with the status %d%s%.*s", WEXITSTATUS(status),
                text.bytes > 0 ? ": " : "", (int)text.bytes, text.start);
}

static trainrt_status explain_broken_connection(python_program *program, int cause, trainrt_error *error)
{
    return cause == EPIPE || cause == ECONNRESET
               ? explain_end(program, error)
               : FAIL(error, TRAINRT_IO_ERROR, "cannot talk to Python: %s", strerror(cause));
}

static trainrt_status send_text(python_program *program, text_span text, trainrt_error *error)
{
    while (text.bytes > 0) {
        ssize_t sent = send(program->connection, text.start, (size_t)text.bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) {
            return explain_broken_connection(program, errno, error);
        }
        text = span_from(text, size_max(sent, 0));
    }
    return TRAINRT_OK;
}

/* The program says one line and then waits, so nothing follows the line break. */
static trainrt_status receive_reply(python_program *program, trainrt_error *error)
{
    byte_list *line = &program->line;
    line->count = 0;
    while (line->count == 0 || line->items[line->count - 1] != '\n') {
        char chunk[DATA_CHUNK_BYTES];
        ssize_t bytes = recv(program->connection, chunk, sizeof chunk, 0);
        if (bytes == 0 || (bytes < 0 && errno != EINTR)) {
            return explain_broken_connection(program, bytes == 0 ? EPIPE : errno, error);
        }
        if (line->count + bytes > program->service->largest_reply_bytes) {
            return FAIL(error, TRAINRT_INVALID, "it is larger than the limit of %s",
                        size_format(program->service->largest_reply_bytes).text);
        }
        TRY(byte_list_append(line, (text_span){chunk, size_max(bytes, 0)}, error));
    }
    json_decref(program->reply);
    TRY(data_json_parse(python_program_reply_text(program), &program->reply, error));
    const json_t *refusal = json_object_get(program->reply, "error");
    return refusal ? FAIL(error, TRAINRT_INVALID, "%s", span_of_json(refusal).start) : TRAINRT_OK;
}

/* In a group of its own, so that Ctrl-C reaches only us. Returns 0 or an errno value. */
static int spawn(python_program *program, const char *interpreter, int archive, int connection)
{
    char archive_path[32];
    char connection_number[16];
    snprintf(archive_path, sizeof archive_path, "/proc/self/fd/%d", archive);
    snprintf(connection_number, sizeof connection_number, "%d", connection);
    const char *arguments[] = {interpreter, archive_path, program->service->argument, connection_number,
                               NULL};
    sigset_t none;
    sigset_t timer;
    sigemptyset(&none);
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &timer);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* Duplicating a descriptor onto itself keeps it open across the exec. */
    const int copies[][2] = {{archive, archive},
                             {connection, connection},
                             {program->output, STDOUT_FILENO},
                             {program->output, STDERR_FILENO}};
    int cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (size_t i = 0; i < COUNT_OF(copies) && cause == 0; i++) {
        cause = posix_spawn_file_actions_adddup2(&actions, copies[i][0], copies[i][1]);
    }
    if (cause == 0) {
        cause = posix_spawnp(&program->process, interpreter, &actions, &attributes, (char *const *)arguments,
                             environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static trainrt_status start(python_program *program, const char *interpreter, trainrt_error *error)
{
    int ends[2] = {-1, -1};
    int archive = memfd_create("trainrt.zip", MFD_CLOEXEC);
    program->output = memfd_create("output", MFD_CLOEXEC);
    bool is_open =
        archive >= 0 && program->output >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    program->connection = ends[0];
    int cause = is_open ? file_write_at(archive, python_archive, (int64_t)python_archive_bytes, 0) : errno;
    cause = cause == 0 ? spawn(program, interpreter, archive, ends[1]) : cause;
    close_descriptor(&archive);
    close_descriptor(&ends[1]);
    if (cause != 0) {
        return FAIL(error, cause == EAGAIN ? TRAINRT_OUT_OF_MEMORY : file_status_of(cause),
                    "cannot start it: %s", strerror(cause));
    }
    return receive_reply(program, error);
}

/* The python3 of a virtual environment comes first on the path, but does not see the system's packages. */
static trainrt_status start_first_that_works(python_program *program, trainrt_error *error)
{
    const char *chosen = getenv("TRAINRT_PYTHON");
    bool is_chosen = chosen && chosen[0];
    const char *interpreter = is_chosen ? chosen : "python3";
    trainrt_error fault;
    trainrt_status status = start(program, interpreter, &fault);
    if (status == TRAINRT_INVALID && !is_chosen) {
        stop(program);
        trainrt_error later_fault;
        status = start(program, "/usr/bin/python3", &later_fault);
        fault = status == TRAINRT_OK || status == TRAINRT_INVALID ? fault : later_fault;
    }
    if (status != TRAINRT_INVALID) {
        return status == TRAINRT_OK ? status : FAIL(error, status, "%s: %s", interpreter, fault.message);
    }
    return FAIL(error, status,
                "%s, and %s%s does not serve (%s); run %s, or set TRAINRT_PYTHON to a Python that has it",
                program->service->purpose, is_chosen ? "TRAINRT_PYTHON=" : "", interpreter, fault.message,
                program->service->cure);
}

trainrt_status python_program_create(python_service service, python_program **program, trainrt_error *error)
{
    *program = NEW(python_program);
    if (!*program) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **program = (python_program){.service = &services[service], .connection = -1, .output = -1};
    trainrt_status status = start_first_that_works(*program, error);
    if (status != TRAINRT_OK) {
        python_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

void python_program_destroy(python_program *program)
{
    if (!program) {
        return;
    }
    stop(program);
    json_decref(program->reply);
    memory_free(program->line.items);
    memory_free(program);
}

trainrt_status python_program_send(python_program *program, text_span request, trainrt_error *error)
{
    program->line.count = 0;
    TRY(byte_list_append(&program->line, request, error));
    TRY(byte_list_append(&program->line, span_of_text("\n"), error));
    return send_text(program, span_of_list(&program->line), error);
}

trainrt_status python_program_receive(python_program *program, const json_t **reply, trainrt_error *error)
{
    TRY(receive_reply(program, error));
    *reply = program->reply;
    return TRAINRT_OK;
}

trainrt_status python_program_ask(python_program *program, text_span request, const json_t **reply,
                                  trainrt_error *error)
{
    TRY(python_program_send(program, request, error));
    return python_program_receive(program, reply, error);
}

trainrt_status python_program_ask_json(python_program *program, const json_t *request, const json_t **reply,
                                       trainrt_error *error)
{
    byte_list text = {0};
    trainrt_status status = json_write_tree(&text, request, 0, error);
    status = status == TRAINRT_OK ? python_program_ask(program, span_of_list(&text), reply, error) : status;
    memory_free(text.items);
    return status;
}

text_span python_program_reply_text(const python_program *program)
{
    return (text_span){program->line.items, program->line.count - 1};
}
