//! Static types.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The type of an input or an expression. It prints as it does in the API server's messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// Known only at run time.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    /// The type of a type, such as that of the expression `int`.
    Meta(Arc<Type>),
    /// A library's type, which has functions but no fields.
    Opaque(&'static str),
    Object(Arc<ObjectType>),
    /// A placeholder in a generic signature, or a type that is yet to be inferred.
    Parameter(usize),
}

/// A type with named fields.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ObjectType {
    name: String,
    /// `None` admits any field, as `dyn`.
    fields: Option<BTreeMap<String, Type>>,
}

impl Type {
    pub(crate) fn list(element: Type) -> Self {
        Self::List(Arc::new(element))
    }

    pub(crate) fn map(key: Type, value: Type) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    pub(crate) fn optional(value: Type) -> Self {
        Self::Optional(Arc::new(value))
    }

    /// A type with just these fields. At run time its values are plain JSON objects.
    pub(crate) fn object<'f>(
        name: &str,
        fields: impl IntoIterator<Item = (&'f str, Type)>,
    ) -> Self {
        let fields = fields.into_iter().map(|(name, ty)| (name.to_owned(), ty));
        Self::Object(Arc::new(ObjectType { name: name.to_owned(), fields: Some(fields.collect()) }))
    }

    /// A type with whatever fields it is given.
    pub(super) fn open_object(name: &str) -> Self {
        Self::Object(Arc::new(ObjectType { name: name.to_owned(), fields: None }))
    }

    pub(super) fn meta(of: Type) -> Self {
        Self::Meta(Arc::new(of))
    }

    /// The name of a value's type at run time, which has no parameters.
    pub(super) fn runtime_name(&self) -> &str {
        match self {
            Self::Dyn | Self::Parameter(_) => "dyn",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(..) => "map",
            Self::Optional(_) => "optional_type",
            Self::Meta(_) => "type",
            Self::Opaque(name) => name,
            Self::Object(object) => &object.name,
        }
    }

    /// The type as the checker's messages spell it.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Duration => "duration".to_owned(),
            Self::Timestamp => "timestamp".to_owned(),
            Self::Map(key, value) => format!("map({}, {})", key.describe(), value.describe()),
            Self::List(inner) | Self::Optional(inner) | Self::Meta(inner) => {
                format!("{}({})", self.runtime_name(), inner.describe())
            }
            _ => self.runtime_name().to_owned(),
        }
    }

    /// The same type with each of its direct parameters replaced.
    pub(super) fn map_parameters(&self, mut replace: impl FnMut(&Type) -> Type) -> Type {
        match self {
            Self::List(element) => Self::list(replace(element)),
            Self::Map(key, value) => Self::map(replace(key), replace(value)),
            Self::Optional(value) => Self::optional(replace(value)),
            Self::Meta(of) => Self::meta(replace(of)),
            _ => self.clone(),
        }
    }
}

impl ObjectType {
    pub(super) fn field(&self, name: &str) -> Option<Type> {
        match &self.fields {
            Some(fields) => fields.get(name).cloned(),
            None => Some(Type::Dyn),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.runtime_name())?;
        match self {
            Self::Map(key, value) => write!(f, "({key}, {value})"),
            Self::List(inner) | Self::Optional(inner) | Self::Meta(inner) => write!(f, "({inner})"),
            _ => Ok(()),
        }
    }
}

/// The parameters and the result of one overload of a function or an operator.
#[derive(Debug)]
pub(super) struct Signature {
    /// A method's receiver comes first.
    pub(super) parameters: Vec<Type>,
    pub(super) result: Type,
}

/// The placeholders of generic signatures.
pub(super) const A: Type = Type::Parameter(0);
pub(super) const B: Type = Type::Parameter(1);

impl Signature {
    pub(super) fn new(parameters: impl Into<Vec<Type>>, result: Type) -> Self {
        Self { parameters: parameters.into(), result }
    }
}
