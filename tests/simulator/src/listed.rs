//! Enums whose variants can be gone through.

/// Declares an enum of plain variants, with `ALL` of them in their order.
macro_rules! listed {
    ($(#[$about:meta])* enum $name:ident { $($(#[$words:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $name {
            $($(#[$words])* $variant),*
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}
pub(crate) use listed;
