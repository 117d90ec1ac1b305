//! What only a pass or a merge can make, and no IL can say directly. The suite runs printed programs.

use crate::base::{Position, Sources};
use crate::ir::{
    Aggregate, Binding, Block, Definition, Function, Inst, Module, Shape, Stub, Symbol, SymbolId, Terminator, Type,
    verify,
};

fn read(text: impl Into<Vec<u8>>) -> Module {
    crate::read::qbe::read(&Sources::default().add("a.ssa".into(), text.into()).unwrap(), Default::default()).unwrap()
}

/// The text, which must read back as a valid module.
fn printed(module: &Module) -> String {
    verify::module(module).unwrap();
    let text = super::module(module);
    verify::module(&read(text.clone())).unwrap();
    String::from_utf8(text).unwrap()
}

fn first_function(module: &mut Module) -> &mut Function {
    match &mut module.symbols[SymbolId::new(0)].definition {
        Definition::Function(function) => function,
        _ => panic!("it is no function"),
    }
}

#[test]
fn its_own_text_prints_unchanged() {
    let text = r#"type :inner = { w, b 0 }
type :outer = align 32 { { :inner 2 } { d } }
type :opaque = align 4 { 6 }

common export data $tentative = align 8 { z 4 }
export thread section ".tdata.a" "awT" data $"a \"b\"\377" = align 1 { b "text\n", b 0 }
weak hidden data $table = align 8 { w 1 -2, l $table + -8, w relative $f, b 1 2 3 }
alias $inside = $table + 4
weak declare $optional

dbgfile "a.c"
hidden function (w, d) $f(env %v0, :outer %v1, uh %v2, ...) {
@start
	dbgloc 3
	%v3 =l volatile loadsb extern thread $errno
	dbgfile "b.h"
	dbgloc 3, 1
	%v4 =w call $setjmp(..., s s_-0.0, d d_1e300, d -4503599627370495)
	%v5 =:opaque returns_twice call %v3(l extern $"0")
	%v6, %v6.1 =(w, d) call $f()
	ret %v6, %v6.1
}
"#;
    assert_eq!(printed(&read(text)), text);
}

#[test]
fn edges_to_one_block_with_other_arguments_take_a_detour() {
    let mut module = read("function w $f(w %k) {\n@s\nswitchw %k, @a, 1 @a, 2 @a\n@a\nret\n}");
    let function = first_function(&mut module);
    let target = Block::new(1);
    let param = function.add_param(target, Type::I32);
    function[target].terminator = Terminator::Return(function.add_list(&[param]));
    for (edge, bits) in [10, 20, 10].into_iter().enumerate() {
        let argument = function.constant(Type::I32, bits);
        function[Block::ENTRY].terminator.edges_mut()[edge].args = function.add_list(&[argument]);
    }
    insta::assert_snapshot!(printed(&module), @r"
    function w $f(w %v0) {
    @start
    	switchw %v0, @b1, 1 @b1, 2 @start.1
    @start.1
    	jmp @b1
    @b1
    	%v1 =w phi @start 10, @start.1 20
    	ret %v1
    }
    ");
}

#[test]
fn offsets_and_slots_get_temporaries() {
    let mut module = read("function $f() {\n@s\n%a =l alloc4 4\n%b =l alloc8 16\nstorel $f, %b\nret\n@dead\nhlt\n}");
    let function = first_function(&mut module);
    let store = function[Block::ENTRY].insts[0];
    let Inst::Store { cell, ordering, address, .. } = function[store] else { panic!("it is no store") };
    let Inst::SlotAddress { slot, .. } = function[address] else { panic!("it is no slot") };
    let value = function.leaf(Inst::Address { symbol: SymbolId::new(0), offset: 3 });
    let [above, below] = [8, -8].map(|offset| function.leaf(Inst::SlotAddress { slot, offset }));
    function[store] = Inst::Store { cell, ordering, value, address: below, offset: 16 };
    function.append(Block::ENTRY, Inst::Blit { from: address, to: above, size: 8 }, Position::NONE);
    let size = function.constant(Type::I64, 1 << 40);
    function.append(Block::ENTRY, Inst::Alloc { size, align: 16 }, Position::NONE);
    insta::assert_snapshot!(printed(&module), @r"
    function $f() {
    @start
    	%s0 =l alloc8 16
    	%a0 =l add $f, 3
    	%a1 =l add %s0, -8
    	%s0.8 =l add %s0, 8
    	%t0 =l add %a1, 16
    	storel %a0, %t0
    	blit %s0, %s0.8, 8
    	%t1 =l copy 1099511627776
    	%v0 =l alloc16 %t1
    	ret
    }
    ");
}

#[test]
fn names_that_collide_are_numbered_unless_others_may_use_them() {
    let mut module =
        read("data $a = { l $b $c $d }\ndata $b = { }\ndata $a.1 = { }\nexport data $c = { }\ndata $d = { }");
    for (index, name) in [(1, "a"), (3, "a"), (4, "")] {
        module.symbols[SymbolId::new(index)].name = name.into();
    }
    let stub = Symbol { definition: Definition::Stub(Stub::Clone), ..Symbol::undefined("stub".into(), Position::NONE) };
    module.symbols.push(Symbol { binding: Binding::Local, ..stub });
    for name in ["core::Option<T>", "core__Option_T_"] {
        let aggregate = Aggregate::new(name.into(), Shape::Variants(Vec::new()), None, &module.aggregates);
        module.aggregates.push(aggregate.unwrap());
    }
    insta::assert_snapshot!(printed(&module), @r"
    type :core__Option_T_ = { }
    type :core__Option_T_.1 = { }

    data $a.2 = align 8 { l $a.3, l $a, l $.1 }
    data $a.3 = align 8 { }
    data $a.1 = align 8 { }
    export data $a = align 8 { }
    data $.1 = align 8 { }
    # The backend writes $stub.
    ");
}
