//! Every function and method that a chart may call, as Helm declares it.

use std::collections::HashMap;
use std::convert::identity;
use std::sync::LazyLock;

use orch_go_template::Parameter::{self, Any, Bool, Float, Int, Map, Text};
use orch_go_template::{Convert, Signature, Type, Value};

/// Names with spaces between them, and what they share.
pub(crate) const SIGNATURES: &[(&str, Signature)] = &[
    ("uuidv4", takes(&[])),
    (
        "not empty kindOf typeOf toString len first last rest initial reverse compact uniq",
        takes(&[Any]),
    ),
    (
        "int float64 floor ceil deepCopy mustDeepCopy toJson toPrettyJson toRawJson toYaml mustToYaml",
        takes(&[Any]),
    ),
    ("sortAlpha toStrings", takes(&[Any])),
    ("ne lt le gt ge deepEqual append prepend has", takes(&[Any, Any])),
    ("ternary", takes(&[Any, Any, Bool])),
    (
        "print println urlquery cat quote squote coalesce all any list tuple concat dict dig addf",
        many(&[], Any),
    ),
    (
        "and or eq default index slice without subf mulf divf maxf minf",
        many(&[Any], Any),
    ),
    (
        "int64 add1",
        Signature {
            result: int64,
            ..takes(&[Any])
        },
    ),
    (
        "sub div mod",
        Signature {
            result: int64,
            ..takes(&[Any, Any])
        },
    ),
    (
        "add",
        Signature {
            result: int64,
            ..many(&[], Any)
        },
    ),
    (
        "mul min max",
        Signature {
            result: int64,
            ..many(&[Any], Any)
        },
    ),
    ("round", many(&[Any, Int], Float)),
    ("randAlphaNum randAlpha randNumeric randAscii", takes(&[Int])),
    (
        "until",
        Signature {
            result: integers,
            ..takes(&[Int])
        },
    ),
    (
        "untilStep",
        Signature {
            result: integers,
            ..takes(&[Int, Int, Int])
        },
    ),
    ("seq", many(&[], Int)),
    ("chunk", takes(&[Int, Any])),
    ("repeat trunc indent nindent", takes(&[Int, Text])),
    ("substr", takes(&[Int, Int, Text])),
    (
        "fail upper lower title trim nospace snakecase kebabcase camelcase base dir ext clean isAbs",
        takes(&[Text]),
    ),
    (
        "atoi b64enc b64dec sha1sum sha256sum sha512sum semver regexQuoteMeta",
        takes(&[Text]),
    ),
    (
        "fromJson mustFromJson fromJsonArray fromYaml fromYamlArray",
        takes(&[Text]),
    ),
    ("include tpl required kindIs typeIs join", takes(&[Text, Any])),
    ("printf", many(&[Text], Any)),
    (
        "trimAll trimPrefix trimSuffix contains hasPrefix hasSuffix semverCompare",
        takes(&[Text, Text]),
    ),
    ("regexMatch mustRegexMatch regexFind", takes(&[Text, Text])),
    (
        "splitList",
        Signature {
            result: strings,
            ..takes(&[Text, Text])
        },
    ),
    (
        "split",
        Signature {
            result: string_map,
            ..takes(&[Text, Text])
        },
    ),
    (
        "splitn",
        Signature {
            result: string_map,
            ..takes(&[Text, Int, Text])
        },
    ),
    ("plural regexFindAll regexSplit", takes(&[Text, Text, Int])),
    (
        "replace regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral",
        takes(&[Text, Text, Text]),
    ),
    ("pluck", many(&[Text], Map)),
    ("values", takes(&[Map])),
    (
        "keys",
        Signature {
            result: strings,
            ..many(&[], Map)
        },
    ),
    ("get hasKey unset", takes(&[Map, Text])),
    ("set", takes(&[Map, Text, Any])),
    ("pick omit", many(&[Map], Text)),
    ("merge mustMerge mergeOverwrite mustMergeOverwrite", many(&[Map], Map)),
    // Methods.
    ("AsConfig AsSecrets AsMap String", takes(&[])),
    ("Get GetBytes Glob Has", takes(&[Text])),
    (
        "Lines",
        Signature {
            result: strings,
            ..takes(&[Text])
        },
    ),
    ("Compare Equal LessThan GreaterThan", takes(&[Any])),
];

/// As Nomad spells them. Helm has none of these.
const FROM_NOMAD: &[(&str, Signature)] = &[
    ("toJSON", takes(&[Any])),
    (
        "parseJSON base64Encode base64Decode toUpper toLower trimSpace",
        takes(&[Text]),
    ),
    ("replaceAll", takes(&[Text, Text, Text])),
    ("subtract divide modulo", takes(&[Any, Any])),
];

pub(crate) fn find(name: &str) -> Option<Signature> {
    static BY_NAME: LazyLock<HashMap<&str, Signature>> = LazyLock::new(|| {
        let all = SIGNATURES.iter().chain(FROM_NOMAD);
        all.flat_map(|(names, signature)| names.split(' ').map(|name| (name, *signature)))
            .collect()
    });
    BY_NAME.get(name).copied()
}

const fn takes(fixed: &'static [Parameter]) -> Signature {
    Signature {
        fixed,
        rest: None,
        result: identity,
    }
}

const fn many(fixed: &'static [Parameter], rest: Parameter) -> Signature {
    Signature {
        rest: Some(rest),
        ..takes(fixed)
    }
}

fn int64(value: Value) -> Value {
    Value::Int64(value.to_integer())
}

fn integers(value: Value) -> Value {
    value.typed(&Type::INTEGERS)
}

fn strings(value: Value) -> Value {
    value.typed(&Type::STRINGS)
}

fn string_map(value: Value) -> Value {
    value.typed(&Type::STRING_MAP)
}
