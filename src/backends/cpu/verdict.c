#include "backends/cpu/verdict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/common/diagnostics.h"

#define MARK "FERRY_HOT_LOOP"
#define CLANG_NOTE "could not determine the original source location for "

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* After #line, clang puts a remark on the function, and its true position in the last of the notes
 * that follow. */
static void correct_position(ferry_lines lines, ferry_position *position)
{
    ferry_remark note;
    while (ferry_lines_next(&lines) && ferry_remark_read(&lines, &note) &&
           starts_with(note.text, CLANG_NOTE)) {
        const char *name = note.text + strlen(CLANG_NOTE), *end = note.text + note.length;
        for (int numbers = 0; numbers < 2 && end; numbers++)
            end = memrchr(name, ':', (size_t)(end - name));
        if (!end)
            return;
        (void)snprintf(position->name, sizeof position->name, "%.*s", (int)(end - name), name);
        position->line = (unsigned)strtoul(end + 1, NULL, 10);
    }
}

static bool next_remark(ferry_lines *lines, ferry_remark *remark)
{
    while (ferry_lines_next(lines)) {
        if (ferry_remark_read(lines, remark) && strcmp(remark->kind, "note") != 0) {
            correct_position(*lines, &remark->position);
            return true;
        }
    }
    return false;
}

static void word(ferry_verdict *verdict, int vectorised, const char *compiler,
                 const ferry_remark *remark)
{
    const char *option = memmem(remark->text, (size_t)remark->length, " [-R", 4);
    int length = option ? (int)(option - remark->text) : remark->length;
    length -= length && remark->text[length - 1] == '.';
    const ferry_position *at = &remark->position;
    char where[sizeof verdict->text / 2] = "";
    if (at->name[0] != '<')
        (void)snprintf(where, sizeof where, "%.100s:%u: ", at->name, at->line);
    verdict->vectorised = vectorised;
    (void)snprintf(verdict->text, sizeof verdict->text, "%s: %s%.*s", compiler, where, length,
                   remark->text);
}

/* gcc gives the reason in the remark after its refusal, and clang in the one before. */
static void judge_loop(const char *compiler, const char *remarks, const ferry_position *loop,
                       ferry_verdict *verdict)
{
    ferry_remark remark, reason = { 0 };
    for (ferry_lines lines = { .rest = remarks };
         verdict->vectorised != 0 && next_remark(&lines, &remark);) {
        const bool here =
            remark.position.line == loop->line && strcmp(remark.position.name, loop->name) == 0;
        const char *text = remark.text;
        if (starts_with(text, "loop not vectorized: ") && strcmp(remark.kind, "remark") == 0) {
            if (!reason.text)
                reason = remark;
            continue;
        }
        if (here && (starts_with(text, "loop vectorized") || starts_with(text, "vectorized loop")))
            word(verdict, 1, compiler, &remark);
        else if (here && starts_with(text, "couldn't vectorize loop"))
            word(verdict, 0, compiler, next_remark(&lines, &reason) ? &reason : &remark);
        else if (here && starts_with(text, "loop not vectorized"))
            word(verdict, 0, compiler, reason.text ? &reason : &remark);
        reason.text = NULL;
    }
}

void ferry_verdict_read(const char *compiler, const char *remarks, const char *unit,
                        ferry_verdict *verdict)
{
    *verdict = (ferry_verdict){ .vectorised = -1 };
    (void)snprintf(verdict->text, sizeof verdict->text, "%s says nothing about the loop", compiler);
    for (ferry_unit_lines cursor = { .lines.rest = unit }; ferry_unit_next(&cursor);)
        if (starts_with(cursor.lines.text + strspn(cursor.lines.text, " \t"), MARK))
            judge_loop(compiler, remarks, &cursor.position, verdict);
}
