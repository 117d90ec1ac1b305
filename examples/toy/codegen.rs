//! What Toy's operations are made of. Every Toy value is an `I64`: a number, or the address of an array or a record.

use elfsmith::{Binary, Comparison, Conversion, FunctionBuilder, Signature, Type, Value};

const WORD: Value = Value::i64(8);

pub fn signature(param_count: usize) -> Signature {
    Signature::new(&vec![Type::I64; param_count], Some(Type::I64))
}

/// The prefix keeps a program's names apart from those of the runtime and of libc.
pub fn symbol(name: &str) -> String {
    format!("toy.{name}")
}

pub fn call(code: &mut FunctionBuilder, symbol: &str, arguments: &[Value]) -> Value {
    let callee = code.address(symbol);
    code.call(callee, &signature(arguments.len()), arguments).expect("the signature has a result")
}

/// The process's `main`, which exits with what Toy's gives.
pub fn entry() -> FunctionBuilder {
    let mut code = FunctionBuilder::new(&Signature::new(&[], Some(Type::I32)));
    let result = call(&mut code, &symbol("main"), &[]);
    let status = code.convert(Conversion::Signed, result, Type::I32);
    code.ret(Some(status));
    code
}

pub fn operator(code: &mut FunctionBuilder, spelling: &str, lhs: Value, rhs: Value) -> Value {
    let comparison = match spelling {
        "+" => return code.binary(Binary::Add, lhs, rhs),
        "-" => return code.binary(Binary::Sub, lhs, rhs),
        "*" => return code.binary(Binary::Mul, lhs, rhs),
        "/" => return code.binary(Binary::Div, lhs, rhs),
        "%" => return code.binary(Binary::Rem, lhs, rhs),
        "==" => Comparison::Equal,
        "!=" => Comparison::NotEqual,
        "<" => Comparison::Less,
        "<=" => Comparison::LessEqual,
        ">" => Comparison::Greater,
        ">=" => Comparison::GreaterEqual,
        _ => unreachable!("the parser knows no other operator"),
    };
    let holds = code.compare(comparison, lhs, rhs);
    code.convert(Conversion::Unsigned, holds, Type::I64)
}

pub fn print_number(code: &mut FunctionBuilder, number: Value) {
    let print = code.address("rtl_print_int");
    code.call(print, &Signature::new(&[Type::I64], None), &[number]);
}

/// Writes the first `length` bytes of the data `symbol`.
pub fn print_text(code: &mut FunctionBuilder, symbol: &str, length: usize) {
    let (write, text) = (code.address("rtl_write"), code.address(symbol));
    let signature = Signature::new(&[Type::I32, Type::I64, Type::I64], Some(Type::I64));
    code.call(write, &signature, &[Value::i32(1), text, Value::i64(length as i64)]);
}

/// Memory that is never freed.
fn allocate(code: &mut FunctionBuilder, size: Value) -> Value {
    let memory = call(code, "rtl_alloc", &[size]);
    let (out_of_memory, allocated) = (code.block(), code.block());
    let has_failed = code.compare(Comparison::Less, memory, Value::i64(0));
    code.branch(has_failed, out_of_memory, allocated);
    code.start(out_of_memory);
    code.trap();
    code.start(allocated);
    memory
}

/// A record is its fields, in order.
pub fn new_record(code: &mut FunctionBuilder, fields: &[Value]) -> Value {
    let record = allocate(code, Value::i64(8 * fields.len() as i64));
    for (index, &value) in fields.iter().enumerate() {
        let address = field(code, record, index);
        code.store(Type::I64, address, value);
    }
    record
}

/// The address of a field.
pub fn field(code: &mut FunctionBuilder, record: Value, index: usize) -> Value {
    code.binary(Binary::Add, record, Value::i64(8 * index as i64))
}

/// An array is its length and then its elements, which start as zero.
pub fn new_array(code: &mut FunctionBuilder, length: Value) -> Value {
    // This traps on a length that is negative, or whose size in bytes would wrap.
    code.check(length, Value::i64(0), Value::i64(1 << 56));
    let words = code.binary(Binary::Add, length, Value::i64(1));
    let size = code.binary(Binary::Mul, words, WORD);
    let array = allocate(code, size);
    let memset = code.address("memset");
    code.call(memset, &Signature::new(&[Type::I64, Type::I32, Type::I64], None), &[array, Value::i32(0), size]);
    code.store(Type::I64, array, length);
    array
}

pub fn length(code: &mut FunctionBuilder, array: Value) -> Value {
    code.load(Type::I64, array)
}

/// The address of an element. An index out of bounds traps.
pub fn element(code: &mut FunctionBuilder, array: Value, index: Value) -> Value {
    let length = length(code, array);
    code.check(index, Value::i64(1), length);
    let (first, offset) = (code.binary(Binary::Add, array, WORD), code.binary(Binary::Mul, index, WORD));
    code.binary(Binary::Add, first, offset)
}
