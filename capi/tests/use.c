/* Compiles one module to an object, links that from memory with another, and writes the program to argv[1]. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "elfsmith.h"

static ElfsmithInput text(const char *name, const char *contents) {
    return (ElfsmithInput){name, (const uint8_t *)contents, strlen(contents)};
}

static void refused(ElfsmithResult *result, ElfsmithKind kind, const char *words) {
    assert(!result->bytes && result->diagnostic_count == 1);
    assert(result->diagnostics[0].kind == kind && strstr(result->diagnostics[0].message, words));
    elfsmith_free(result);
}

int main(int count, char **arguments) {
    assert(count == 2 && strchr(elfsmith_version(), '.'));
    ElfsmithInput answer = text("answer.ll", "define i32 @answer() {\n  ret i32 42\n}\n");
    ElfsmithResult *object = elfsmith_compile(&answer, 1, (const char *[]){"-c", "-O2"}, 2);
    assert(object->bytes && object->diagnostic_count == 0);

    ElfsmithInput both[] = {
        text("main.ssa", "export function w $main() {\n@start\n\t%r =w call $answer()\n\tret %r\n}\n"),
        {"answer.o", object->bytes, object->size},
    };
    ElfsmithResult *program = elfsmith_compile(both, 2, NULL, 0);
    FILE *file = fopen(arguments[1], "wb");
    assert(program->bytes && fwrite(program->bytes, program->size, 1, file) == 1 && fclose(file) == 0);
    elfsmith_free(program);

    ElfsmithInput bad = text("bad.ssa", "function $f() {\n@start\n\tjmp @nowhere\n}\nfunction $g() {\n@start\n\tfly\n}\n");
    ElfsmithResult *failed = elfsmith_compile(&bad, 1, NULL, 0);
    assert(!failed->bytes && failed->diagnostic_count == 2);
    const ElfsmithDiagnostic *first = &failed->diagnostics[0], *second = &failed->diagnostics[1];
    assert(!strcmp(first->file, "bad.ssa") && first->line == 3 && first->column == 6);
    assert(strstr(first->rendered, "jmp @nowhere") && !strstr(first->rendered, "fly"));
    assert(second->kind == ELFSMITH_KIND_SYNTAX && second->line == 7);
    elfsmith_free(failed);

    refused(elfsmith_compile(both, 1, NULL, 0), ELFSMITH_KIND_LINK, "answer");
    refused(elfsmith_compile(both, 2, (const char *[]){"-O7"}, 1), ELFSMITH_KIND_INVALID, "7");
    refused(elfsmith_compile(both, 2, (const char *[]){"--help"}, 1), ELFSMITH_KIND_INVALID, "--help");
    refused(elfsmith_compile(both, 2, (const char *[]){NULL}, 1), ELFSMITH_KIND_INVALID, "null");
    refused(elfsmith_compile(NULL, 1, NULL, 0), ELFSMITH_KIND_INVALID, "null");
    elfsmith_free(object);
    elfsmith_free(NULL);
    return 0;
}
