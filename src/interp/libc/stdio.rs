//! Formatted and plain output to the standard streams and to strings, and `getchar`.

use super::Routine;
use super::format::format;
use crate::base::Result;
use crate::interp::convention::{Cursor, VaList};
use crate::interp::fault::{Step, invalid};
use crate::interp::machine::Machine;

const STANDARD_OUTPUT: usize = 1;
const END_OF_FILE: u64 = u64::MAX;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"printf" => |machine, [template, ..]| {
            let text = format_arguments(machine, template, 1)?;
            put(machine, STANDARD_OUTPUT, &text)
        },
        b"fprintf" => |machine, [stream, template, ..]| {
            let text = format_arguments(machine, template, 2)?;
            put(machine, descriptor(machine, stream)?, &text)
        },
        b"sprintf" => |machine, [to, template, ..]| {
            let text = format_arguments(machine, template, 2)?;
            store(machine, to, u64::MAX, text)
        },
        b"snprintf" => |machine, [to, room, template, ..]| {
            let text = format_arguments(machine, template, 3)?;
            store(machine, to, room, text)
        },
        b"vprintf" => {
            |machine, [template, list, ..]| put(machine, STANDARD_OUTPUT, &format_list(machine, template, list)?)
        }
        b"vfprintf" => |machine, [stream, template, list, ..]| {
            put(machine, descriptor(machine, stream)?, &format_list(machine, template, list)?)
        },
        b"vsprintf" => {
            |machine, [to, template, list, ..]| store(machine, to, u64::MAX, format_list(machine, template, list)?)
        }
        b"vsnprintf" => {
            |machine, [to, room, template, list, ..]| store(machine, to, room, format_list(machine, template, list)?)
        }
        b"puts" => |machine, [text, ..]| put(machine, STANDARD_OUTPUT, &[machine.memory.string(text)?, b"\n"].concat()),
        b"fputs" => |machine, [text, stream, ..]| {
            let text = machine.memory.string(text)?.to_vec();
            put(machine, descriptor(machine, stream)?, &text).map(|_| 1)
        },
        b"putchar" => |machine, [byte, ..]| put(machine, STANDARD_OUTPUT, &[byte as u8]).map(|_| byte & 0xff),
        b"fputc" | b"putc" => {
            |machine, [byte, stream, ..]| put(machine, descriptor(machine, stream)?, &[byte as u8]).map(|_| byte & 0xff)
        }
        b"fwrite" => |machine, [bytes, size, count, stream, ..]| {
            let bytes = machine.memory.bytes(bytes, size.saturating_mul(count))?.to_vec();
            Ok(put(machine, descriptor(machine, stream)?, &bytes)?.checked_div(size).unwrap_or(0))
        },
        b"fflush" => |machine, _| Ok(machine.kernel.flush().map(|()| 0)?),
        b"getchar" => |machine, _| Ok(machine.kernel.read_byte()?.map_or(END_OF_FILE, u64::from)),
        _ => return None,
    })
}

fn descriptor(machine: &Machine<'_>, stream: u64) -> Result<usize> {
    let found = machine.library.streams.iter().position(|&known| known == stream);
    found.ok_or_else(|| invalid("the stream is not `stdin`, `stdout` or `stderr`"))
}

fn put(machine: &mut Machine<'_>, descriptor: usize, bytes: &[u8]) -> Step<u64> {
    machine.kernel.write_buffered(descriptor, bytes)?;
    Ok(bytes.len() as u64)
}

fn store(machine: &mut Machine<'_>, to: u64, room: u64, mut text: Vec<u8>) -> Step<u64> {
    let length = text.len() as u64;
    if room > 0 {
        text.truncate(room as usize - 1);
        text.push(0);
        machine.memory.write(to, &text)?;
    }
    Ok(length)
}

/// Formats the arguments that follow the `named` ones.
fn format_arguments(machine: &mut Machine<'_>, template: u64, named: usize) -> Result<Vec<u8>> {
    let kept = machine.stack_objects.len();
    let arguments = machine.spill_arguments(Cursor::after_integers(named), machine.position())?;
    let text = format(&machine.memory, template, arguments)?;
    machine.release_objects(kept);
    Ok(text)
}

fn format_list(machine: &Machine<'_>, template: u64, list: u64) -> Result<Vec<u8>> {
    format(&machine.memory, template, VaList::load(&machine.memory, list)?)
}
