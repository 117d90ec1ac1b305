//! Formatted and plain output to the standard streams and to strings, and `getchar`.

use super::format::format;
use super::{Context, Routine};
use crate::base::Result;
use crate::interp::convention::{Cursor, VaList};
use crate::interp::fault::{Step, invalid};

const STANDARD_OUTPUT: usize = 1;
const END_OF_FILE: u64 = u64::MAX;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"printf" => |context, [template, ..]| {
            let text = format_arguments(context, template, 1)?;
            put(context, STANDARD_OUTPUT, &text)
        },
        b"fprintf" => |context, [stream, template, ..]| {
            let text = format_arguments(context, template, 2)?;
            put(context, descriptor(context, stream)?, &text)
        },
        b"sprintf" => |context, [to, template, ..]| {
            let text = format_arguments(context, template, 2)?;
            store(context, to, u64::MAX, text)
        },
        b"snprintf" => |context, [to, room, template, ..]| {
            let text = format_arguments(context, template, 3)?;
            store(context, to, room, text)
        },
        b"vprintf" => {
            |context, [template, list, ..]| put(context, STANDARD_OUTPUT, &format_list(context, template, list)?)
        }
        b"vfprintf" => |context, [stream, template, list, ..]| {
            put(context, descriptor(context, stream)?, &format_list(context, template, list)?)
        },
        b"vsprintf" => {
            |context, [to, template, list, ..]| store(context, to, u64::MAX, format_list(context, template, list)?)
        }
        b"vsnprintf" => {
            |context, [to, room, template, list, ..]| store(context, to, room, format_list(context, template, list)?)
        }
        b"puts" => |context, [text, ..]| put(context, STANDARD_OUTPUT, &[context.memory.string(text)?, b"\n"].concat()),
        b"fputs" => |context, [text, stream, ..]| {
            let text = context.memory.string(text)?.to_vec();
            put(context, descriptor(context, stream)?, &text).map(|_| 1)
        },
        b"putchar" => |context, [byte, ..]| put(context, STANDARD_OUTPUT, &[byte as u8]).map(|_| byte & 0xff),
        b"fputc" | b"putc" => {
            |context, [byte, stream, ..]| put(context, descriptor(context, stream)?, &[byte as u8]).map(|_| byte & 0xff)
        }
        b"fwrite" => |context, [bytes, size, count, stream, ..]| {
            let bytes = context.memory.bytes(bytes, size.saturating_mul(count))?.to_vec();
            Ok(put(context, descriptor(context, stream)?, &bytes)?.checked_div(size).unwrap_or(0))
        },
        b"fflush" => |context, _| Ok(context.kernel.flush().map(|()| 0)?),
        b"getchar" => |context, _| Ok(context.kernel.read_byte()?.map_or(END_OF_FILE, u64::from)),
        _ => return None,
    })
}

fn descriptor(context: &Context<'_>, stream: u64) -> Result<usize> {
    let found = context.library.streams.iter().position(|&known| known == stream);
    found.ok_or_else(|| invalid("the stream is not `stdin`, `stdout` or `stderr`"))
}

fn put(context: &mut Context<'_>, descriptor: usize, bytes: &[u8]) -> Step<u64> {
    context.kernel.write_buffered(descriptor, bytes)?;
    Ok(bytes.len() as u64)
}

fn store(context: &mut Context<'_>, to: u64, room: u64, mut text: Vec<u8>) -> Step<u64> {
    let length = text.len() as u64;
    if room > 0 {
        text.truncate(room as usize - 1);
        text.push(0);
        context.memory.write(to, &text)?;
    }
    Ok(length)
}

/// Formats the arguments that follow the `named` ones.
fn format_arguments(context: &mut Context<'_>, template: u64, named: usize) -> Result<Vec<u8>> {
    let arguments = context.registers.spill(Cursor::after_integers(named), context.memory, context.position)?;
    let text = format(context.memory, template, arguments)?;
    arguments.objects().into_iter().for_each(|object| _ = context.memory.release(object));
    Ok(text)
}

fn format_list(context: &Context<'_>, template: u64, list: u64) -> Result<Vec<u8>> {
    format(context.memory, template, VaList::load(context.memory, list)?)
}
