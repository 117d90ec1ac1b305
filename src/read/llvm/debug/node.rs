//! A metadata node with its own copy of its fields, and numbers in place of the words that only the text has.

use crate::ir::debug::vocabulary;
use crate::read::llvm::metadata::{Field, Metadata, NodeId};

/// The bits of `flags` and `spFlags` that are read.
pub mod flag {
    pub const ACCESS: u64 = 3;
    pub const FORWARD_DECLARATION: u64 = 1 << 2;
    pub const VIRTUAL: u64 = 1 << 5;
    pub const ARTIFICIAL: u64 = 1 << 6;
    pub const PROTOTYPED: u64 = 1 << 8;
    pub const VECTOR: u64 = 1 << 11;
    pub const STATIC_MEMBER: u64 = 1 << 12;
    pub const EXPORT_SYMBOLS: u64 = 1 << 15;
    pub const BIT_FIELD: u64 = 1 << 19;
    pub const NO_RETURN: u64 = 1 << 20;
    pub const PASS_BY_VALUE: u64 = 1 << 22;
    pub const PASS_BY_REFERENCE: u64 = 1 << 23;
    pub const ENUM_CLASS: u64 = 1 << 24;

    pub const VIRTUALITY: u64 = 3;
    pub const LOCAL_TO_UNIT: u64 = 1 << 2;
    pub const DEFINITION: u64 = 1 << 3;
    pub const MAIN: u64 = 1 << 8;
}

/// LLVM's own operation, which ends an expression that is for a part of a variable.
pub const FRAGMENT: u64 = 0x1000;

/// Defines an enum whose variants LLVM's text spells as given.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $spelling:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant,)* }

        impl $name {
            fn spelled(text: &[u8]) -> Option<Self> {
                match text {
                    $($spelling => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

spelled! {
    Kind {
        Tuple b""  BasicType b"DIBasicType"  CompileUnit b"DICompileUnit"  CompositeType b"DICompositeType"
        DerivedType b"DIDerivedType"  Enumerator b"DIEnumerator"  Expression b"DIExpression"
        GlobalVariable b"DIGlobalVariable"  GlobalVariableExpression b"DIGlobalVariableExpression"
        ImportedEntity b"DIImportedEntity"  LexicalBlock b"DILexicalBlock"  LexicalBlockFile b"DILexicalBlockFile"
        LocalVariable b"DILocalVariable"  Location b"DILocation"  Namespace b"DINamespace"  Subprogram b"DISubprogram"
        Subrange b"DISubrange"  SubroutineType b"DISubroutineType"  TemplateType b"DITemplateTypeParameter"
        TemplateValue b"DITemplateValueParameter"  File b"DIFile"
    }
}

spelled! {
    /// The fields that are read. A tuple and an expression have only `Operand`s.
    Key {
        Operand b""  Align b"align"  Arg b"arg"  BaseType b"baseType"  Column b"column"
        ContainingType b"containingType"  Count b"count"  Declaration b"declaration"  Directory b"directory"
        Discriminator b"discriminator"  Elements b"elements"  Encoding b"encoding"  Entity b"entity"  Enums b"enums"
        ExportSymbols b"exportSymbols"  Expr b"expr"  ExtraData b"extraData"  File b"file"  Filename b"filename"
        Flags b"flags"  Globals b"globals"  Imports b"imports"  InlinedAt b"inlinedAt"  IsDefinition b"isDefinition"
        IsLocal b"isLocal"  Language b"language"  Line b"line"  LinkageName b"linkageName"  LowerBound b"lowerBound"
        Name b"name"  Offset b"offset"  Producer b"producer"  RetainedNodes b"retainedNodes"
        RetainedTypes b"retainedTypes"  Scope b"scope"  Size b"size"  SpFlags b"spFlags"  Tag b"tag"
        TemplateParams b"templateParams"  Type b"type"  Types b"types"  Unit b"unit"  UpperBound b"upperBound"
        Value b"value"  Var b"var"  VirtualIndex b"virtualIndex"  VtableHolder b"vtableHolder"
    }
}

pub enum Item {
    Null,
    Number(i128),
    Text(Vec<u8>),
    Node(NodeId),
}

pub struct Node {
    pub kind: Kind,
    fields: Vec<(Key, Item)>,
}

impl Node {
    /// `None` if it is damaged, or of a kind that nothing reads.
    pub fn read(metadata: &mut dyn Metadata, id: NodeId) -> Option<Self> {
        let node = metadata.node(id)?;
        let (kind, mut fields) = (Kind::spelled(node.kind)?, Vec::with_capacity(node.fields.len()));
        for (name, field) in node.fields {
            let Some(key) = Key::spelled(name) else { continue };
            let item = match field {
                Field::Null => Item::Null,
                Field::Number(number) => Item::Number(number),
                Field::Word(word) => number_of(word).map_or(Item::Null, |number| Item::Number(number.into())),
                Field::Text(text) => Item::Text(text.into_owned()),
                Field::Node(id) => Item::Node(id),
            };
            match (fields.last_mut(), item) {
                (Some((last, Item::Number(flags))), Item::Number(more)) if *last == key && key != Key::Operand => {
                    *flags |= more;
                }
                (_, Item::Null) if key != Key::Operand => {}
                (_, item) => fields.push((key, item)),
            }
        }
        Some(Self { kind, fields })
    }

    pub fn get(&self, key: Key) -> &Item {
        self.fields.iter().find(|field| field.0 == key).map_or(&Item::Null, |field| &field.1)
    }

    pub fn node(&self, key: Key) -> Option<NodeId> {
        self.get(key).node()
    }

    /// Zero if it is left out.
    pub fn number(&self, key: Key) -> u64 {
        if let Item::Number(number) = *self.get(key) { number as u64 } else { 0 }
    }

    pub fn has(&self, flag: u64) -> bool {
        self.number(Key::Flags) & flag != 0
    }

    /// Empty if it is left out.
    pub fn text(&self, key: Key) -> &[u8] {
        if let Item::Text(text) = self.get(key) { text } else { &[] }
    }

    pub fn operands(&self) -> impl Iterator<Item = &Item> {
        self.fields.iter().filter(|field| field.0 == Key::Operand).map(|field| &field.1)
    }

    /// An expression's operations and their arguments. One that has no number here is `u64::MAX`.
    pub fn operations(&self) -> Vec<u64> {
        self.operands().map(|item| if let Item::Number(number) = *item { number as u64 } else { u64::MAX }).collect()
    }
}

impl Item {
    pub fn node(&self) -> Option<NodeId> {
        if let Item::Node(id) = *self { Some(id) } else { None }
    }
}

fn number_of(word: &[u8]) -> Option<u64> {
    Some(match word {
        b"DIFlagPrivate" | b"DISPFlagVirtual" => 1,
        b"DIFlagProtected" | b"DISPFlagPureVirtual" => 2,
        b"DIFlagPublic" => 3,
        b"DIFlagFwdDecl" => flag::FORWARD_DECLARATION,
        b"DIFlagVirtual" => flag::VIRTUAL,
        b"DIFlagArtificial" => flag::ARTIFICIAL,
        b"DIFlagPrototyped" => flag::PROTOTYPED,
        b"DIFlagVector" => flag::VECTOR,
        b"DIFlagStaticMember" => flag::STATIC_MEMBER,
        b"DIFlagExportSymbols" => flag::EXPORT_SYMBOLS,
        b"DIFlagBitField" => flag::BIT_FIELD,
        b"DIFlagNoReturn" => flag::NO_RETURN,
        b"DIFlagTypePassByValue" => flag::PASS_BY_VALUE,
        b"DIFlagTypePassByReference" => flag::PASS_BY_REFERENCE,
        b"DIFlagEnumClass" => flag::ENUM_CLASS,
        b"DISPFlagLocalToUnit" => flag::LOCAL_TO_UNIT,
        b"DISPFlagDefinition" => flag::DEFINITION,
        b"DISPFlagMainSubprogram" => flag::MAIN,
        b"DW_OP_LLVM_fragment" => FRAGMENT,
        b"DW_TAG_GNU_template_parameter_pack" => gimli::DW_TAG_GNU_template_parameter_pack.0.into(),
        b"DW_TAG_GNU_template_template_param" => gimli::DW_TAG_GNU_template_template_param.0.into(),
        _ => return vocabulary::number(word),
    })
}
