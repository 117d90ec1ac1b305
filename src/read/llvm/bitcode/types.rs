//! Reads the table of types. One that cannot be compiled is an error only where something uses it.

use super::codes::{block, ty};
use super::outline::Outline;
use super::stream::{Fields, Record};
use super::{damaged, unknown};
use crate::base::{Diagnostic, Result};
use crate::read::llvm::attributes::address_space;
use crate::read::llvm::errors::{LINK_AN_OBJECT, unsupported};
use crate::read::llvm::types::{Composite, Scalar, Soft, Ty, Types};

enum Entry {
    Plain(Ty),
    /// An argument of this type is the number of some metadata, and not of a value.
    Metadata,
    Function(Box<FunctionType>),
    Refused(Diagnostic),
}

pub struct FunctionType {
    pub result: Ty,
    /// `None` is `metadata`.
    pub params: Vec<Option<Ty>>,
    pub is_variadic: bool,
}

impl FunctionType {
    pub fn variadic_after(&self) -> Option<u32> {
        self.is_variadic.then_some(self.params.len() as u32)
    }
}

#[derive(Default)]
pub struct TypeTable(Vec<Entry>);

impl TypeTable {
    pub fn read(outline: &Outline, types: &mut Types) -> Result<Self> {
        let mut table = Self::default();
        outline.for_each_in(block::TYPES, |record| {
            if !matches!(record.code, ty::COUNT | ty::STRUCT_NAME) {
                table.0.push(table.entry(record, types).unwrap_or_else(Entry::Refused));
            }
            Ok(())
        })?;
        Ok(table)
    }

    fn entry(&self, record: &Record, types: &mut Types) -> Result<Entry> {
        let mut fields = Fields(&record.fields);
        let soft = |soft| Ty::Scalar(Scalar::Soft(soft));
        let foreign = |name| Err(unsupported(format_args!("the type `{name}`"), LINK_AN_OBJECT));
        Ok(Entry::Plain(match record.code {
            ty::VOID => Ty::Void,
            ty::LABEL | ty::OPAQUE | ty::TOKEN => Ty::Unsized,
            ty::METADATA => return Ok(Entry::Metadata),
            ty::INTEGER => Ty::integer(fields.take()?)?,
            ty::POINTER => address_space(fields.take()?).map(|()| Ty::POINTER)?,
            ty::FLOAT => Ty::Scalar(Scalar::Float),
            ty::DOUBLE => Ty::Scalar(Scalar::Double),
            ty::HALF => soft(Soft::Half),
            ty::BFLOAT => soft(Soft::Brain),
            ty::X86_FP80 => Ty::Scalar(Scalar::X87),
            ty::FP128 => soft(Soft::Quad),
            ty::ARRAY => {
                types.intern(Composite::Array { count: fields.take()?, element: self.get(fields.take()?)? })?
            }
            ty::VECTOR if record.field(2) != 0 => {
                return Err(unsupported("a scalable vector", "use a vector of fixed length"));
            }
            ty::VECTOR => Ty::vector(self.get(record.field(1))?, record.field(0))?,
            ty::STRUCT | ty::NAMED_STRUCT => {
                let is_packed = fields.take()? != 0;
                let fields = fields.0.iter().map(|&field| self.get(field)).collect::<Result<_>>()?;
                types.intern(Composite::Struct { fields, is_packed })?
            }
            ty::FUNCTION => {
                let (is_variadic, result) = (fields.take()? != 0, self.get(fields.take()?)?);
                let param = |&number| match self.0.get(number as usize) {
                    Some(Entry::Metadata) => Ok(None),
                    _ => self.get(number).map(Some),
                };
                let params = fields.0.iter().map(param).collect::<Result<_>>()?;
                return Ok(Entry::Function(Box::new(FunctionType { result, params, is_variadic })));
            }
            ty::TYPED_POINTER => {
                return Err(unsupported("a typed pointer", "use LLVM 15 or later, which writes `ptr`"));
            }
            ty::PPC_FP128 => return foreign("ppc_fp128"),
            ty::X86_MMX => return foreign("x86_mmx"),
            ty::X86_AMX => return foreign("x86_amx"),
            ty::TARGET => return foreign("target"),
            code => return Err(unknown("the kind of type", code)),
        }))
    }

    #[inline]
    pub fn get(&self, number: u64) -> Result<Ty> {
        match self.0.get(number as usize) {
            Some(&Entry::Plain(ty)) => Ok(ty),
            Some(Entry::Metadata | Entry::Function(_)) => Ok(Ty::Unsized),
            entry => Err(refusal(entry)),
        }
    }

    #[inline]
    pub fn function(&self, number: u64) -> Result<&FunctionType> {
        match self.0.get(number as usize) {
            Some(Entry::Function(function)) => Ok(function),
            entry => Err(refusal(entry)),
        }
    }
}

#[cold]
fn refusal(entry: Option<&Entry>) -> Diagnostic {
    match entry {
        Some(Entry::Refused(error)) => error.clone(),
        _ => damaged("a record names the wrong type"),
    }
}
