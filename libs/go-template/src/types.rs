//! The types that Go gives to lists and maps. A chart can ask for them, and they decide what a function accepts.

#[derive(PartialEq)]
pub struct Type {
    /// As `%T` prints it.
    pub name: &'static str,
    /// A map stands for a `struct` or a `ptr` too. Then it has fields, but is no collection.
    pub kind: &'static str,
    /// The host's functions that are called as fields, with the value as their first argument.
    pub methods: &'static [&'static str],
    /// Go tells a list or map that was never made from an empty one: in JSON it is `null`.
    pub is_nil: bool,
}

impl Type {
    pub const LIST: Self = Self::new("[]interface {}", "slice");
    pub const NIL_LIST: Self = Self {
        is_nil: true,
        ..Self::LIST
    };
    pub const STRINGS: Self = Self::new("[]string", "slice");
    pub const NIL_STRINGS: Self = Self {
        is_nil: true,
        ..Self::STRINGS
    };
    pub const INTEGERS: Self = Self::new("[]int", "slice");
    pub const MAP: Self = Self::new("map[string]interface {}", "map");
    pub const NIL_MAP: Self = Self {
        is_nil: true,
        ..Self::MAP
    };
    pub const STRING_MAP: Self = Self::new("map[string]string", "map");
    /// Helm's own name for a plain map, which it passes for as an argument.
    pub const VALUES: Self = Self {
        methods: &["AsMap", "Encode", "PathValue", "Table", "YAML"],
        ..Self::new("common.Values", "map")
    };

    pub const fn new(name: &'static str, kind: &'static str) -> Self {
        Self {
            name,
            kind,
            methods: &[],
            is_nil: false,
        }
    }

    /// Whether its items or entries may be of any type, and so nil.
    pub fn holds_any(&self) -> bool {
        [Self::LIST.name, Self::MAP.name, Self::VALUES.name].contains(&self.name)
    }
}
