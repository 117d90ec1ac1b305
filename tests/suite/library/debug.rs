//! Descriptions for a debugger that the toy language has no use for.

use elfsmith::{Data, DebugEntry, DebugPlace, FunctionBuilder, Linkage, ModuleBuilder, Signature, Type, Value};

#[test]
fn the_builder_says_what_the_il_does() -> Result<(), elfsmith::Error> {
    let mut module = ModuleBuilder::new();
    let unit = module.describe(DebugEntry::unit("a.toy").text("language", "Rust"))?;
    let int = module.describe(DebugEntry::base_type("int", "signed", 8).inside(unit))?;
    let choice = module.describe(DebugEntry::new("variant_part").inside(unit))?;
    let tag = module.describe(DebugEntry::member("tag", int, 0).flag("artificial").inside(choice))?;
    module.describe_reference(choice, "discr", tag)?;
    let total = module.describe(DebugEntry::variable("total", int).declared_at("b.toy", 2).inside(unit))?;
    module.define_data("total", Linkage::Export, Data::new(8).zeros(8))?;
    module.describe_data("total", total)?;
    let callee = module.describe(DebugEntry::function("callee").inside(unit))?;
    let n = module.describe(DebugEntry::parameter("n", int).inside(callee))?;
    let caller = module.describe(DebugEntry::function("caller").inside(unit))?;

    let mut code = FunctionBuilder::new(&Signature::new(&[Type::I64], Some(Type::I64)));
    code.set_location("a.toy", 5, 0);
    let (call, param) = (code.describe_inlined_call(caller), code.param(0));
    code.set_scope(call.of(callee));
    code.describe_value(call.of(n), Some(DebugPlace::sum(param, -1).part(0, 4)));
    code.set_location("a.toy", 1, 0);
    code.ret(Some(param));
    module.define_function("f", Linkage::Export, code)?;

    let il = module.finish().to_il();
    let said = ["language Rust", "variant_part { discr !3 }", "decl_file \"b.toy\"", "dbgvar !4, $total", "dbgloc 5\n"];
    for text in said.into_iter().chain(["dbgcall 1, !7\n\tdbgscope !5 in 1\n", "dbgvalue !6 in 1, %v0 + -1, 0, 4\n"]) {
        assert!(il.contains(text), "{text} in {il}");
    }
    elfsmith::Module::parse("f.ssa", il).map(drop)
}

#[test]
fn a_wrong_description_is_an_error() -> Result<(), elfsmith::Error> {
    let (mut module, mut other) = (ModuleBuilder::new(), ModuleBuilder::new());
    let (unit, foreign) = (module.describe(DebugEntry::unit("a.toy"))?, other.describe(DebugEntry::unit("b.toy"))?);
    for (entry, message) in [
        (DebugEntry::block(), "in no `compile_unit`"),
        (DebugEntry::block().inside(foreign), "another module"),
        (DebugEntry::pointer(foreign).inside(unit), "another module"),
        (DebugEntry::base_type("int", "whole", 8).inside(unit), "DW_ATE_whole"),
        (DebugEntry::function("f").number("name", 1).inside(unit), "cannot have this value"),
    ] {
        let error = module.describe(entry).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
    assert!(module.describe_data("missing", unit).is_err());
    for (has_location, scope, message) in
        [(false, unit, "no location"), (true, unit, "a subprogram"), (true, foreign, "another module")]
    {
        let mut code = FunctionBuilder::new(&Signature::new(&[], Some(Type::I32)));
        has_location.then(|| code.set_location("a.toy", 1, 1));
        code.set_scope(scope);
        code.ret(Some(Value::i32(0)));
        let error = module.define_function("f", Linkage::Export, code).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
    Ok(())
}
