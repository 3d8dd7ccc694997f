/* Unpacks a bundle, and mends the lengths and checksums of its files. */
#include "tests/fuzz/bundle.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "tests/fuzz/targets.h"

#define SAFETENSORS_DATA_BYTES (64 * KIB)
#define PNG_SIGNATURE_BYTES 8
#define PNG_WORD_BYTES 4

/* As in docs/checkpoints.md. */
typedef struct {
    uint64_t magic, version, steps, note_bytes, index_bytes, data_bytes, text_checksum, checksum;
} checkpoint_header;

static void put(int descriptor, const void *data, int64_t bytes, int64_t offset)
{
    PROMISE(file_write_at(descriptor, data, bytes, offset) == 0);
}

/* A chunk is a length, a type, the data, and the CRC of the last two. */
static void mend_png(int descriptor, text_span file)
{
    for (int64_t at = PNG_SIGNATURE_BYTES; at + 3 * PNG_WORD_BYTES <= file.bytes;) {
        uint32_t word;
        memcpy(&word, file.start + at, sizeof word);
        int64_t checked_bytes = PNG_WORD_BYTES + (int64_t)ntohl(word);
        at += PNG_WORD_BYTES;
        if (at + checked_bytes + PNG_WORD_BYTES <= file.bytes) {
            word = htonl((uint32_t)crc32(0, (const Bytef *)file.start + at, (uInt)checked_bytes));
            put(descriptor, &word, sizeof word, at + checked_bytes);
        }
        at += checked_bytes + PNG_WORD_BYTES;
    }
}

/* The data is what lies between the index and the last checksum. */
static void mend_checkpoint(int descriptor, text_span file)
{
    checkpoint_header header;
    uint64_t checksum;
    if ((size_t)file.bytes < sizeof header + sizeof checksum) {
        return;
    }
    memcpy(&header, file.start, sizeof header);
    uint64_t room = (size_t)file.bytes - sizeof header - sizeof checksum;
    if (header.note_bytes <= room && header.index_bytes <= room - header.note_bytes) {
        const char *note = file.start + sizeof header;
        const char *index = note + header.note_bytes;
        header.data_bytes = room - header.note_bytes - header.index_bytes;
        header.text_checksum =
            XXH3_64bits_withSeed(index, header.index_bytes, XXH3_64bits(note, header.note_bytes));
        checksum = XXH3_64bits(index + header.index_bytes, header.data_bytes);
        put(descriptor, &checksum, sizeof checksum, file.bytes - (int64_t)sizeof checksum);
    }
    header.checksum = XXH3_64bits(&header, offsetof(checkpoint_header, checksum));
    put(descriptor, &header, sizeof header, 0);
}

static void write_content(int descriptor, const char *name, text_span content)
{
    if (text_ends_with(name, ".safetensors") && span_begins_with(content, span_of_text("{"))) {
        int64_t header_bytes = (int64_t)strnlen(content.start, (size_t)content.bytes);
        put(descriptor, &header_bytes, sizeof header_bytes, 0);
        put(descriptor, content.start, header_bytes, sizeof header_bytes);
        if (header_bytes < content.bytes) {
            put(descriptor, content.start + header_bytes + 1, content.bytes - header_bytes - 1,
                (int64_t)sizeof header_bytes + header_bytes);
        }
        put(descriptor, "", 1, content.bytes + SAFETENSORS_DATA_BYTES);
        return;
    }
    put(descriptor, content.start, content.bytes, 0);
    if (span_begins_with(content, span_of_text("\x89PNG"))) {
        mend_png(descriptor, content);
    } else if (text_ends_with(name, ".checkpoint")) {
        mend_checkpoint(descriptor, content);
    }
}

static void write_member(char *name, text_span content)
{
    for (char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(name, 0700);
        *slash = '/';
    }
    int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0) {
        write_content(descriptor, name, content);
        close(descriptor);
    }
}

/* Copies the first line, or as much of it as fits, and gives what follows it. */
static text_span take_line(text_span text, char line[BUNDLE_NAME_BYTES])
{
    int64_t end = span_find(text, span_of_text("\n"));
    end = end < 0 ? text.bytes : end;
    size_t kept = (size_t)size_min(end, BUNDLE_NAME_BYTES - 1);
    memcpy(line, text.start, kept);
    line[kept] = '\0';
    return span_from(text, size_min(end + 1, text.bytes));
}

static bool stays_in_folder(const char *name)
{
    return name[0] != '\0' && name[0] != '/' && !strstr(name, "..");
}

bundle bundle_unpack(text_span input)
{
    const text_span mark = span_of_text(BUNDLE_MARK);
    bundle files = {0};
    take_line(input, files.options);
    for (int64_t at = span_find(input, mark); at >= 0 && files.count < BUNDLE_MOST_FILES;) {
        char name[BUNDLE_NAME_BYTES];
        input = take_line(span_from(input, at + mark.bytes), name);
        at = span_find(input, mark);
        if (stays_in_folder(name)) {
            files.contents[files.count] = span_between(input, 0, at < 0 ? input.bytes : at);
            memcpy(files.names[files.count], name, sizeof name);
            write_member(name, files.contents[files.count++]);
        }
    }
    return files;
}

void bundle_remove(const bundle *files)
{
    for (int i = 0; i < files->count; i++) {
        char name[BUNDLE_NAME_BYTES];
        memcpy(name, files->names[i], sizeof name);
        remove(name);
        for (char *slash = strrchr(name, '/'); slash; slash = strrchr(name, '/')) {
            *slash = '\0';
            rmdir(name);
        }
    }
}

bool bundle_has_option(const bundle *files, const char *word)
{
    return strstr(files->options, word) != NULL;
}
