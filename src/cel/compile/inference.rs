//! Type inference. It makes the same choices as the API server's checker, because they decide
//! which expressions compile, and which overloads are known in time to be priced.

use crate::cel::types::{Signature, Type};

/// How many nodes of a type are looked at. A short expression can double a type's size at every
/// step; what lies beyond is treated as `dyn`.
const MAX_TYPE_NODES: usize = 256;

/// What is known about each type parameter.
#[derive(Default)]
pub(super) struct Inference {
    bindings: Vec<Option<Type>>,
    /// The earlier bindings, for undoing a match that fails half way.
    trail: Vec<(usize, Option<Type>)>,
    fuel: usize,
}

impl Inference {
    pub(super) fn fresh(&mut self) -> Type {
        self.bindings.push(None);
        Type::Parameter(self.bindings.len() - 1)
    }

    /// `ty` with what is known so far filled in.
    pub(super) fn resolve(&self, ty: &Type) -> Type {
        self.substitute(ty, false, &mut { MAX_TYPE_NODES })
    }

    /// `ty` with what is known filled in, and `dyn` for the rest.
    pub(super) fn finish(&self, ty: &Type) -> Type {
        self.substitute(ty, true, &mut { MAX_TYPE_NODES })
    }

    /// Whether the two types can be made to agree. If so, it remembers how.
    pub(super) fn unify(&mut self, a: &Type, b: &Type) -> bool {
        self.unify_all(std::slice::from_ref(a), std::slice::from_ref(b))
    }

    /// The type that holds values of both types.
    pub(super) fn join(&mut self, a: &Type, b: &Type) -> Type {
        if self.unify(a, b) { most_general(a, b).clone() } else { Type::Dyn }
    }

    /// The overloads that take `arguments`, and the type of the call; `None` if there are none.
    pub(super) fn select<'s, T>(
        &mut self,
        overloads: impl IntoIterator<Item = &'s T>,
        signature: impl Fn(&T) -> &Signature,
        arguments: &[Type],
    ) -> Option<(Vec<&'s T>, Type)> {
        let mut matching = Vec::new();
        let mut result = None;
        for overload in overloads {
            if let Some(ty) = self.apply(signature(overload), arguments) {
                matching.push(overload);
                result = Some(match result {
                    Some(earlier) if earlier != ty => Type::Dyn,
                    _ => ty,
                });
            }
        }
        Some((matching, result?))
    }

    fn apply(&mut self, signature: &Signature, arguments: &[Type]) -> Option<Type> {
        if signature.parameters.len() != arguments.len() {
            return None;
        }
        let first = self.bindings.len();
        self.bindings.extend([None, None]);
        let parameters = signature.parameters.iter();
        let parameters: Vec<_> = parameters.map(|ty| instantiate(ty, first)).collect();
        self.unify_all(arguments, &parameters)
            .then(|| self.resolve(&instantiate(&signature.result, first)))
    }

    fn unify_all(&mut self, left: &[Type], right: &[Type]) -> bool {
        self.trail.clear();
        self.fuel = 4 * MAX_TYPE_NODES;
        let agree = left.iter().zip(right).all(|(a, b)| self.agree(a, b));
        if !agree {
            for (parameter, earlier) in self.trail.drain(..).rev() {
                self.bindings[parameter] = earlier;
            }
        }
        agree
    }

    fn agree(&mut self, a: &Type, b: &Type) -> bool {
        let Some(fuel) = self.fuel.checked_sub(1) else {
            return true;
        };
        self.fuel = fuel;
        if let Type::Parameter(parameter) = *b {
            if self.constrain(parameter, a) {
                return true;
            }
            if self.bindings[parameter].is_some() {
                return false;
            }
        }
        match (a, b) {
            (Type::Parameter(parameter), _) => self.constrain(*parameter, b),
            (Type::Dyn, _) | (_, Type::Dyn) | (Type::Meta(_), Type::Meta(_)) => true,
            (Type::Null, other) | (other, Type::Null) => is_nullable(other),
            (Type::List(a), Type::List(b)) | (Type::Optional(a), Type::Optional(b)) => {
                self.agree(a, b)
            }
            (Type::Map(a_key, a_value), Type::Map(b_key, b_value)) => {
                self.agree(a_key, b_key) && self.agree(a_value, b_value)
            }
            _ => a == b,
        }
    }

    /// Binds `parameter` to `ty`, or widens its binding to hold `ty` too.
    fn constrain(&mut self, parameter: usize, ty: &Type) -> bool {
        if *ty == Type::Parameter(parameter) {
            return true;
        }
        let Some(bound) = self.bindings[parameter].clone() else {
            return self.bind(parameter, ty);
        };
        let agree = self.agree(ty, &bound);
        if agree {
            self.bind(parameter, most_general(ty, &bound));
        }
        agree
    }

    /// Refuses a type that contains the parameter itself.
    fn bind(&mut self, parameter: usize, ty: &Type) -> bool {
        if self.mentions(ty, parameter, &mut { MAX_TYPE_NODES }) {
            return false;
        }
        let earlier = self.bindings[parameter].replace(ty.clone());
        self.trail.push((parameter, earlier));
        true
    }

    fn mentions(&self, ty: &Type, parameter: usize, fuel: &mut usize) -> bool {
        if *fuel == 0 {
            return false;
        }
        *fuel -= 1;
        match ty {
            Type::Parameter(other) if *other == parameter => true,
            Type::Parameter(other) => self.bindings[*other]
                .as_ref()
                .is_some_and(|bound| self.mentions(bound, parameter, fuel)),
            Type::List(inner) | Type::Optional(inner) | Type::Meta(inner) => {
                self.mentions(inner, parameter, fuel)
            }
            Type::Map(key, value) => {
                self.mentions(key, parameter, fuel) || self.mentions(value, parameter, fuel)
            }
            _ => false,
        }
    }

    fn substitute(&self, ty: &Type, finish: bool, fuel: &mut usize) -> Type {
        if *fuel == 0 {
            return Type::Dyn;
        }
        *fuel -= 1;
        match ty {
            Type::Parameter(parameter) => match &self.bindings[*parameter] {
                Some(bound) => self.substitute(bound, finish, fuel),
                None if finish => Type::Dyn,
                None => ty.clone(),
            },
            _ => ty.map_parameters(|inner| self.substitute(inner, finish, fuel)),
        }
    }
}

/// Renumbers a signature's placeholders, so that each use has its own.
fn instantiate(ty: &Type, first: usize) -> Type {
    match ty {
        Type::Parameter(index) => Type::Parameter(first + index),
        _ => ty.map_parameters(|inner| instantiate(inner, first)),
    }
}

fn is_nullable(ty: &Type) -> bool {
    use Type::{Duration, Null, Object, Opaque, Optional, Timestamp};
    matches!(ty, Null | Duration | Timestamp | Optional(_) | Opaque(_) | Object(_))
}

fn most_general<'t>(a: &'t Type, b: &'t Type) -> &'t Type {
    if is_as_general(a, b) { a } else { b }
}

fn is_as_general(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Dyn | Type::Parameter(_), _) | (Type::Meta(_), Type::Meta(_)) => true,
        (Type::List(a), Type::List(b)) | (Type::Optional(a), Type::Optional(b)) => {
            is_as_general(a, b)
        }
        (Type::Map(a_key, a_value), Type::Map(b_key, b_value)) => {
            is_as_general(a_key, b_key) && is_as_general(a_value, b_value)
        }
        _ => a == b,
    }
}
