//! `Debug` for types that hold closures, handles or a user's types, and so cannot derive it.

/// `partial_debug!([generics] Type<..> { fields })` shows the type's name and those fields.
macro_rules! partial_debug {
    ($([$($generics:tt)*])? $name:ident $(<$($argument:tt),+>)? { $($field:ident),* }) => {
        impl $(<$($generics)*>)? std::fmt::Debug for $name $(<$($argument),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &self.$field))*.finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use partial_debug;
