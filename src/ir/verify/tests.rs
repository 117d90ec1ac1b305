//! Each check can fail: a valid module is broken in one way at a time.

use super::dominance::Dominance;
use crate::base::{ErrorKind, Position, Sources};
use crate::ir::*;

const TEXT: &str = r#"
function w $f(w %a, l %p) {
@start
    %slot =l alloc8 8
    %sum =w add %a, 1
    %x, %y =(w, d) call $g(w %sum, l %slot)
    %byte =w loadsb thread $local
    jnz %a, @left, @right
@left
    %one_side =w copy %a
    switchw %a, @join, 1 @right, 2 @right
@right
    jmp @join
@join
    %merged =w phi @left %one_side, @right %byte
    dbgloc 1
    ret %merged
@dead
    %never =w copy 0
    ret
}
data $d = { l $f }
thread data $local = { w 0 }
alias $other = $d
export data $e = { z 1 }
type :t = { w }
"#;
const ENTRY: Block = Block::ENTRY;
const LEFT: Block = Block::new(1);
const RIGHT: Block = Block::new(2);
const JOIN: Block = Block::new(3);
const DEAD: Block = Block::new(4);
const F: SymbolId = SymbolId::new(0);
const D: SymbolId = SymbolId::new(1);
const LOCAL: SymbolId = SymbolId::new(2);
const OTHER: SymbolId = SymbolId::new(3);
const E: SymbolId = SymbolId::new(4);
const G: SymbolId = SymbolId::new(5);
const NO_SYMBOL: SymbolId = SymbolId::new(99);

fn valid() -> Module {
    let module =
        crate::read::qbe::read(&Sources::default().add("a.ssa".into(), TEXT).unwrap(), Default::default()).unwrap();
    super::module(&module).unwrap();
    module
}

#[track_caller]
fn refuses_module(fault: &str, damage: impl FnOnce(&mut Module)) {
    let mut module = valid();
    damage(&mut module);
    let error = super::module(&module).expect_err(fault);
    assert!(error.kind == ErrorKind::Internal && error.message.contains(fault), "{fault}: {error}");
}

#[track_caller]
fn refuses(fault: &str, damage: impl FnOnce(&mut Function)) {
    let module = valid();
    let mut function = module.symbols[F].function().unwrap().clone();
    damage(&mut function);
    let error = super::function(&module, &function).expect_err(fault);
    assert!(error.kind == ErrorKind::Internal && error.message.contains(fault), "{fault}: {error}");
}

/// The instruction goes at the end of `@right`. `make` gets the parameters: an `I32` and an `I64`.
#[track_caller]
fn refuses_inst(fault: &str, make: impl FnOnce(&mut Function, Value, Value) -> Inst) {
    refuses(fault, |function| {
        let inst = make(function, function[ENTRY].params[0], function[ENTRY].params[1]);
        function.append(RIGHT, inst, Position::NONE);
    });
}

#[track_caller]
fn refuses_operand(fault: &str, make: impl FnOnce(&mut Function) -> Value) {
    refuses_inst(fault, |function, _, _| Inst::Unary { op: UnaryOp::Negate, ty: Type::I32, arg: make(function) });
}

fn switch(function: &mut Function) -> &mut Switch {
    let Terminator::Switch(switch) = &mut function[LEFT].terminator else { panic!("it is no switch") };
    switch
}

fn data(module: &mut Module) -> &mut Data {
    let Definition::Data(data) = &mut module.symbols[D].definition else { panic!("it is no data") };
    data
}

#[test]
fn each_value_has_one_place() {
    refuses("no entry block", |f| f.blocks.as_vec_mut().clear());
    refuses("lists no value", |f| f[RIGHT].insts.push(Value::new(999)));
    refuses("in two places", |f| f[RIGHT].insts = f[LEFT].insts.clone());
    refuses("among the parameters", |f| f[RIGHT].params = std::mem::take(&mut f[LEFT].insts));
    refuses_inst("among the instructions", |_, _, _| Inst::Param { ty: Type::I32 });
    refuses("a leaf is in a block", |f| f[RIGHT].insts = [f.constant(Type::I32, 1)][..].into());
    refuses("not the signature's", |f| f[ENTRY].params.reverse());
}

#[test]
fn a_use_sees_its_definition() {
    refuses_operand("is no value", |_| Value::new(999));
    refuses_operand("in no reachable block", |f| f[DEAD].insts[0]);
    refuses_operand("does not dominate", |f| f[LEFT].insts[0]);
    refuses_operand("does not dominate", |f| f[JOIN].params[0]);
    refuses_operand("does not dominate", |f| Value::new(f.value_count()));
    refuses("does not dominate", |f| f[ENTRY].insts.rotate_left(1));
    refuses("does not dominate", |f| {
        let (list, value) = (f[RIGHT].terminator.edges()[0].args, f[LEFT].insts[0]);
        f[list][0] = value;
    });
}

#[test]
fn types_are_exact() {
    refuses_operand("wrong type", |f| f[ENTRY].params[1]);
    refuses_operand("wrong type", |f| f.append(RIGHT, Inst::Fence { kind: FenceKind::Pause }, Position::NONE));
    refuses_inst("wrong type", |_, _, p| Inst::binary(BinaryOp::ShiftLeft, Type::I64, p, p));
    refuses_inst("wrong type", |f, a, _| Inst::Syscall { route: Route::Raw, args: f.add_list(&[a]) });
    for block in [ENTRY, LEFT, RIGHT, JOIN] {
        refuses("wrong type", |f| {
            let wide = f[ENTRY].params[1];
            f.map_terminator_operands(block, |_| wide);
        });
    }
    let fault = "does not exist for its type";
    refuses_inst(fault, |_, a, _| Inst::Unary { op: UnaryOp::Sqrt, ty: Type::I32, arg: a });
    refuses_inst(fault, |_, a, _| Inst::binary(BinaryOp::Xor, Type::F32, a, a));
    refuses_inst(fault, |_, a, _| Inst::Compare { condition: Condition::Ordered, ty: Type::I32, lhs: a, rhs: a });
    refuses_inst(fault, |_, a, p| Inst::Atomic { op: AtomicOp::Add, cell: Cell::F32, value: a, address: p });
    for (ty, cell) in [(Type::I32, Cell::I32), (Type::I32, Cell::I64), (Type::F64, Cell::F32), (Type::I64, Cell::F32)] {
        let (extension, ordering) = (Extension::Sign, Ordering::Plain);
        refuses_inst("a load's", |_, _, address| Inst::Load { ty, cell, extension, ordering, address, offset: 0 });
    }
}

#[test]
fn instructions_keep_their_own_rules() {
    refuses_inst("blit is too large", |_, _, p| Inst::Blit { from: p, to: p, size: u32::MAX });
    refuses_inst("alignment", |_, _, size| Inst::Alloc { size, align: 3 });
    refuses_inst("not variadic", |_, _, list| Inst::VaStart { list });
    refuses_inst("a syscall needs", |_, _, _| Inst::Syscall { route: Route::Raw, args: List::EMPTY });
    refuses_inst("a syscall needs", |f, _, p| Inst::Syscall { route: Route::Raw, args: f.add_list(&[p; 8]) });
}

#[test]
fn leaves_are_interned_and_name_what_exists() {
    let overwrite = |f: &mut Function, value: Value, bits| {
        f[value] = Inst::Const { ty: Type::I32, bits };
        value
    };
    refuses_operand("not interned", |f| overwrite(f, f[DEAD].insts[0], 5));
    refuses_operand("a leaf was changed", |f| {
        let leaf = f.constant(Type::I32, 5);
        overwrite(f, leaf, 1)
    });
    refuses_operand("above its width", |f| f.leaf(Inst::Const { ty: Type::I32, bits: 1 << 32 }));
    refuses_operand("names no symbol", |f| f.leaf(Inst::Address { symbol: NO_SYMBOL, offset: 0 }));
    refuses_operand("thread-local", |f| f.leaf(Inst::Address { symbol: LOCAL, offset: 0 }));
    refuses_operand("thread-local", |f| f.leaf(Inst::ThreadAddress { symbol: D, offset: 0 }));
    refuses_operand("names no slot", |f| f.leaf(Inst::SlotAddress { slot: SlotId::new(9), offset: 0 }));
    refuses("alignment", |f| f.slots[SlotId::new(0)].align = 0);
}

#[test]
fn calls_match_their_signatures() {
    let call = |fault, params: &[AbiType], results: &[AbiType], variadic_after| {
        let signature =
            Signature { params: params.into(), results: results.into(), variadic_after, ..Signature::default() };
        refuses_inst(fault, |f, _, p| Inst::Call {
            ty: None,
            callee: p,
            args: f.add_list(&[p]),
            signature: f.add_signature(signature),
        });
    };
    let (long, environment) = (AbiType::Scalar(Type::I64), AbiType::Environment);
    call("do not match", &[], &[], None);
    call("wrong type", &[AbiType::Scalar(Type::F64)], &[], None);
    call("not its first result's", &[long], &[long], None);
    call("not narrow", &[AbiType::Narrow(Cell::I32, Extension::Zero)], &[], None);
    call("names no aggregate", &[AbiType::Aggregate(AggregateId::new(1))], &[], None);
    call("not the first parameter", &[long, environment], &[], None);
    call("that have registers", &[long], &[long; 4], None);
    call("after the end", &[long], &[], Some(2));
    call("has an environment", &[environment], &[], Some(1));
    refuses("last parameter", |f| f.signature.variadic_after = Some(1));
}

#[test]
fn a_further_result_is_one_that_its_instruction_has_given() {
    refuses("does not dominate", |f| f[ENTRY].insts.swap(1, 2));
    refuses_inst("no such result", |f, _, _| Inst::Result {
        ty: Type::I64,
        of: f.append(RIGHT, Inst::StackSave, Position::NONE),
        index: 1,
    });
    refuses("no such result", |f| {
        let (of, second) = (f[ENTRY].insts[1], f[ENTRY].insts[2]);
        f[second] = Inst::Result { ty: Type::F32, of, index: 1 };
    });
}

#[test]
fn edges_and_returns_fit_their_ends() {
    refuses("to the entry block", |f| f[RIGHT].terminator = Terminator::Jump(Edge::to(ENTRY)));
    refuses("to no block", |f| f[RIGHT].terminator = Terminator::Jump(Edge::to(Block::new(99))));
    refuses("number of arguments", |f| f[RIGHT].terminator = Terminator::Jump(Edge::to(JOIN)));
    refuses("two owners", |f| switch(f).edges[2] = f[RIGHT].terminator.edges()[0]);
    refuses("number of values", |f| {
        let a = f[ENTRY].params[0];
        f[JOIN].terminator = Terminator::Return(f.add_list(&[a, a]));
    });
    refuses("on a float", |f| switch(f).ty = Type::F32);
    refuses("one edge for each key", |f| switch(f).keys.push(3));
    refuses("do not increase", |f| switch(f).keys[1] = 1);
    refuses("above its width", |f| switch(f).keys[1] = 1 << 32);
}

#[test]
fn symbols_and_tables_are_consistent() {
    let address = |cell, symbol| DataItem::Address { cell, symbol, offset: 0 };
    refuses_module("share a name", |m| m.symbols[E].name = "g".into());
    let section = |name: &str| Some(Section { name: name.into(), flags: None });
    refuses_module("zero byte", |m| m.symbols[E].name = "a\0".into());
    refuses_module("zero byte", |m| m.symbols[E].section = section(""));
    refuses_module("a section is thread-local", |m| m.symbols[E].section = section(".tbss"));
    refuses_module("used but not defined", |m| m.symbols[G].binding = Binding::Local);
    refuses_module("used but not defined", |m| m.symbols[F].definition = Definition::Undefined);
    refuses_module("names no symbol", |m| m.symbols[G].definition = Definition::Stub(Stub::Entry { start: NO_SYMBOL }));
    refuses_module("a function is thread-local", |m| m.symbols[F].is_thread_local = true);
    refuses_module("neither a function", |m| m.symbols[OTHER].definition = Definition::Alias { target: G, offset: 0 });
    refuses_module("its target disagree", |m| m.symbols[OTHER].is_thread_local = true);
    refuses_module("alignment", |m| data(m).align = 0);
    refuses_module("not all zeros", |m| data(m).is_common = true);
    refuses_module("kind of cell", |m| data(m).items.push(address(Cell::F64, F)));
    refuses_module("kind of cell", |m| data(m).items.push(DataItem::Relative { cell: Cell::I8, symbol: F, offset: 0 }));
    refuses_module("address of a thread-local", |m| data(m).items.push(address(Cell::I64, LOCAL)));
    refuses_module("out of order", |m| m.line_marks.reverse());
    refuses_module("names no file", |m| m.debug_files.as_vec_mut().clear());

    let first = AggregateId::new(0);
    refuses_module("layout", |m| m.aggregates[first].size = 8);
    refuses_module("alignment", |m| m.aggregates[first].align = 12);
    let itself = Shape::Variants(vec![vec![Field { ty: FieldType::Aggregate(first), count: 1 }]]);
    refuses_module("not an earlier aggregate", |m| m.aggregates[first].shape = itself);
}

#[test]
fn an_unreachable_block_may_hold_anything() {
    let module = valid();
    let mut function = module.symbols[F].function().unwrap().clone();
    function[DEAD].insts = function[ENTRY].insts.clone();
    function[DEAD].terminator = Terminator::Jump(Edge::to(ENTRY));
    super::function(&module, &function).unwrap();
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in (2..14).cycle().take(1000) {
        let mut function = Function::new(Signature::default(), Position::NONE);
        (1..count).for_each(|_| _ = function.add_block());
        let condition = function.constant(Type::I32, 0);
        for block in function.blocks.iter_mut() {
            let edges = [(); 2].map(|()| Edge::to(Block::new(random.usize(1..count))));
            block.terminator = Terminator::branch(condition, edges);
        }
        let dominance = Dominance::new(&function);
        for &dominator in &dominance.blocks {
            let mut cut = function.clone();
            cut[dominator].terminator = Terminator::Trap;
            let reached = cut.reverse_postorder();
            for &block in &dominance.blocks {
                assert_eq!(dominance.dominates(dominator, block), block == dominator || !reached.contains(&block));
            }
        }
    }
}
