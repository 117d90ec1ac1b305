/* The C interface of elfsmith. It is generated from capi/src/lib.rs: `UPDATE_HEADER=1 cargo test -p elfsmith-c`. */

#ifndef ELFSMITH_H
#define ELFSMITH_H

#include <stddef.h>
#include <stdint.h>

// What a diagnostic is about.
typedef enum ElfsmithKind {
    // It did not stop the build.
    ELFSMITH_KIND_WARNING,
    // An input is not well formed.
    ELFSMITH_KIND_SYNTAX,
    // An input breaks a rule, or the flags or the arguments are wrong.
    ELFSMITH_KIND_INVALID,
    // An input uses something that elfsmith does not implement.
    ELFSMITH_KIND_UNSUPPORTED,
    // An input exceeds a stated limit.
    ELFSMITH_KIND_LIMIT,
    // A symbol is undefined or defined twice, or a reference cannot reach it.
    ELFSMITH_KIND_LINK,
    // A file could not be read.
    ELFSMITH_KIND_IO,
    // elfsmith itself is at fault.
    ELFSMITH_KIND_INTERNAL,
} ElfsmithKind;

// An error or a warning. Its texts are UTF-8.
typedef struct ElfsmithDiagnostic {
    enum ElfsmithKind kind;
    // One line, without the place.
    const char *message;
    // All of it, as the command would show it.
    const char *rendered;
    // Null if it has no place.
    const char *file;
    // From 1, or 0 if it is not known.
    uint32_t line;
    // From 1, in bytes, or 0 if it is not known.
    uint32_t column;
} ElfsmithDiagnostic;

// What a build gave. All that it points to lasts until `elfsmith_free`.
typedef struct ElfsmithResult {
    // The whole output file, or null if the build failed.
    const uint8_t *bytes;
    size_t size;
    // The errors of a build that failed, or the warnings of one that did not.
    const struct ElfsmithDiagnostic *diagnostics;
    size_t diagnostic_count;
} ElfsmithResult;

// What a file of this name would hold: IL, LLVM IR, an object, an archive or a shared library.
typedef struct ElfsmithInput {
    const char *name;
    const uint8_t *bytes;
    size_t size;
} ElfsmithInput;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Compiles and links the inputs. The flags are those of `elfsmith build`, such as "-O2", "-c" and "-lm", without "-o".
// They may name further input files. The result is never null.
//
// It writes no file, and may run on several threads at once.
//
// # Safety
//
// Each pointer leads to as many items as its count says, or is null with a count of 0. Names and flags end in a zero.
struct ElfsmithResult *elfsmith_compile(const struct ElfsmithInput *inputs,
                                        size_t input_count,
                                        const char *const *flags,
                                        size_t flag_count);

// Frees a result and all that it points to. Null is ignored.
//
// # Safety
//
// It comes from `elfsmith_compile`, and is not used again.
void elfsmith_free(struct ElfsmithResult *result);

// The library's version, as in "0.1.0".
const char *elfsmith_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ELFSMITH_H */
