//! The attributes that the reader may ignore. Each only promises, hints, or speaks to a pass that has already run.

/// Of an argument or a result.
pub fn of_parameter(name: &[u8]) -> bool {
    matches!(
        name,
        // What holds of the value.
        b"noundef" | b"nonnull" | b"align" | b"dereferenceable" | b"dereferenceable_or_null" | b"range" | b"nofpclass"
        | b"immarg" | b"returned" | b"elementtype" | b"noext" | b"byref"
        // What the function does with the memory.
        | b"nocapture" | b"captures" | b"nofree" | b"readnone" | b"readonly" | b"writeonly" | b"writable"
        | b"initializes" | b"dead_on_unwind" | b"dead_on_return" | b"allocalign" | b"allocptr"
    )
}

/// Of a function, a call or a variable. `text` is the value of one that is a string.
pub fn of_function(name: &[u8], text: &[u8]) -> bool {
    match name {
        // Promises.
        b"mustprogress" | b"willreturn" | b"norecurse" | b"nosync" | b"nofree" | b"nocallback" | b"speculatable"
        | b"nocreateundeforpoison" | b"inaccessiblememonly" | b"inaccessiblemem_or_argmemonly" | b"allocsize"
        | b"allockind" | b"alloc-family" | b"alloc-variant-zeroed" | b"modular-format" | b"vscale_range" | b"memprof"
        | b"coro_only_destroy_when_complete" | b"coro_elide_safe"
        // What the program would accept of its floats.
        | b"approx-func-fp-math" | b"less-precise-fpmad" | b"no-infs-fp-math" | b"no-nans-fp-math"
        | b"no-signed-zeros-fp-math" | b"no-trapping-math" | b"unsafe-fp-math" | b"reciprocal-estimates"
        | b"denormal-fp-math" | b"denormal-fp-math-f32" | b"denormal_fpenv"
        // How hard to try, and for what.
        | b"hot" | b"optsize" | b"minsize" | b"optdebug" | b"optforfuzzing" | b"nomerge" | b"nooutline"
        | b"nonlazybind" | b"tune-cpu" | b"target-cpu" | b"min-legal-vector-width" | b"prefer-vector-width"
        | b"vector-function-abi-variant" | b"no-inline-line-tables" | b"thunk"
        | b"function-inline-cost" | b"function-inline-cost-multiplier" | b"function-inline-threshold"
        | b"call-inline-cost" | b"call-threshold-bonus" | b"inline-remark"
        // For instrumentation, which is in the code by now, and for profiles.
        | b"noprofile" | b"skipprofile" | b"disable_sanitizer_instrumentation" | b"nosanitize_bounds"
        | b"nosanitize_coverage" | b"nocf_check" | b"use-sample-profile" | b"profile-sample-accurate"
        | b"sample-profile-suffix-elision-policy"
        // For diagnostics.
        | b"warn-stack-size" | b"dontcall-warn" | b"dontcall-error"
        // For other targets.
        | b"convergent" | b"nodivergencesource" | b"uniform-work-group-size" | b"no-stack-arg-probe"
        // All of elfsmith's code has unwind tables, leaves the red zone alone, and assumes nothing from an access.
        | b"uwtable" | b"noredzone" | b"null_pointer_is_valid" => true,
        // It also touches each page of a large frame.
        b"probe-stack" => matches!(text, b"inline-asm" | b"__rust_probestack"),
        b"use-soft-float" | b"no-jump-tables" => text == b"false",
        b"zero-call-used-regs" => text == b"skip",
        b"patchable-function-entry" | b"patchable-function-prefix" => text == b"0",
        b"function-instrument" => text == b"xray-never",
        // The second kind names a function's vector variants.
        _ => name.starts_with(b"sanitize_") || name.starts_with(b"_ZGV"),
    }
}

/// Of the module, in `!llvm.module.flags`. These have no fixed list, so only those that change code are known.
pub fn of_module(name: &[u8], text: &[u8], number: i128) -> bool {
    match name {
        b"cf-protection-branch" | b"cf-protection-return" | b"kcfi" => number == 0,
        b"stack-protector-guard" => text == b"tls",
        b"stack-protector-guard-reg" => text == b"fs",
        b"stack-protector-guard-offset" => number == 40,
        b"stack-protector-guard-symbol" => false,
        b"override-stack-alignment" => number == 16,
        _ => true,
    }
}
