//! Which inputs each function gets.

use fastrand::Rng;

use super::documents::{document, json, yaml};
use super::inputs::*;

/// Shows a result's type, also within it, and whether a list or map is nil.
const EXACTLY: &str = r#"printf "%T %#v" $r $r"#;
/// Go's order is random.
const SORTED: &str = r#"print (typeOf $r) (toStrings $r | sortAlpha)"#;
/// The parsers word their errors differently.
const MAP_OR_ERROR: &str = r#"hasKey $r "Error" | ternary "error" (printf "%#v" $r)"#;
const LIST_OR_ERROR: &str = r#"printf "%#v" $r | regexFind `^.{15}"(error |json: |invalid |unexpected |cannot parse: )` | empty | ternary (printf "%#v" $r) "error""#;
const VERSION: &str = r#"list $r (toJson $r) (quote $r) $r.Major $r.Minor $r.Patch $r.Prerelease $r.Metadata $r.Original (typeOf $r.Major) (kindOf $r)"#;

struct Row {
    names: &'static str,
    /// For methods.
    receiver: Option<Input>,
    arguments: &'static [Input],
    /// How many arguments at the end may be left out.
    optional: usize,
    /// A pipeline that prints the result, which is `$r`.
    view: &'static str,
    /// Calls for each name and round.
    weight: usize,
}

const fn row(names: &'static str, arguments: &'static [Input]) -> Row {
    Row {
        names,
        receiver: None,
        arguments,
        optional: 0,
        view: EXACTLY,
        weight: 1,
    }
}

const ROWS: &[Row] = &[
    row("not empty kindOf typeOf len deepCopy mustDeepCopy", &[any]),
    Row {
        weight: 3,
        ..row("toString toJson toPrettyJson toRawJson mustToYaml", &[any])
    },
    Row {
        weight: 16,
        ..row("toYaml", &[document])
    },
    Row {
        optional: 3,
        ..row("and or default coalesce all any list tuple", &[any, any, any])
    },
    Row {
        optional: 3,
        weight: 2,
        ..row("print println urlquery cat quote squote", &[any, any, any])
    },
    Row {
        optional: 3,
        weight: 40,
        ..row("printf", &[format, any, any, any])
    },
    Row {
        weight: 2,
        ..row("ne lt le gt ge deepEqual", &[comparable, comparable])
    },
    Row {
        optional: 1,
        weight: 3,
        ..row("eq", &[comparable, comparable, comparable])
    },
    row("ternary", &[any, any, boolean]),
    row("kindIs typeIs", &[type_name, any]),
    row("required", &[word, any]),
    row("fail", &[word]),
    row("include", &[template_name, any]),
    Row {
        weight: 3,
        ..row("tpl", &[template, scope])
    },
    // Numbers.
    Row {
        weight: 4,
        ..row("int int64 float64 floor ceil add1", &[number])
    },
    Row {
        weight: 3,
        ..row("atoi", &[numeral])
    },
    row("sub div mod", &[number, number]),
    Row {
        optional: 3,
        weight: 2,
        ..row(
            "add mul min max addf subf mulf divf maxf minf",
            &[number, number, number],
        )
    },
    Row {
        optional: 1,
        weight: 4,
        ..row("round", &[number, small, fraction])
    },
    row("until", &[small]),
    row("untilStep", &[small, small, small]),
    Row {
        optional: 3,
        weight: 2,
        ..row("seq", &[small, small, small])
    },
    // Text.
    Row {
        weight: 2,
        ..row("upper lower title trim nospace regexQuoteMeta", &[text])
    },
    Row {
        weight: 6,
        ..row("snakecase kebabcase camelcase", &[identifier])
    },
    row("base dir ext clean isAbs", &[path]),
    row(
        "trimAll trimPrefix trimSuffix contains hasPrefix hasSuffix split splitList",
        &[word, words],
    ),
    row("replace", &[word, word, words]),
    Row {
        weight: 2,
        ..row("splitn", &[word, small, words])
    },
    row("repeat trunc indent nindent", &[small, text]),
    Row {
        weight: 2,
        ..row("substr", &[small, small, text])
    },
    row("plural", &[word, word, small]),
    row("join", &[word, list]),
    // Patterns.
    Row {
        weight: 8,
        ..row("regexMatch mustRegexMatch regexFind", &[pattern, haystack])
    },
    Row {
        weight: 8,
        ..row("regexFindAll regexSplit", &[pattern, haystack, small])
    },
    Row {
        weight: 8,
        ..row(
            "regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral",
            &[pattern, haystack, replacement],
        )
    },
    // Lists and maps.
    row(
        "first last rest initial reverse compact uniq sortAlpha toStrings",
        &[list],
    ),
    row("append prepend", &[list, any]),
    row("has", &[comparable, list]),
    row("chunk", &[small, list]),
    Row {
        optional: 2,
        weight: 2,
        ..row("without", &[list, comparable, comparable])
    },
    Row {
        optional: 2,
        ..row("concat", &[list, list])
    },
    Row {
        optional: 2,
        weight: 3,
        ..row("slice", &[list, small, small])
    },
    Row {
        optional: 2,
        weight: 6,
        ..row("index", &[any, subscript, subscript])
    },
    Row {
        optional: 4,
        ..row("dict", &[any, any, key, any])
    },
    row("get hasKey unset", &[map, key]),
    row("set", &[map, key, any]),
    Row {
        view: SORTED,
        ..row("values", &[map])
    },
    Row {
        optional: 2,
        view: SORTED,
        ..row("keys", &[map, map])
    },
    Row {
        optional: 2,
        ..row("pick omit", &[map, key, key])
    },
    Row {
        optional: 2,
        ..row("pluck", &[key, map, map])
    },
    Row {
        weight: 3,
        ..row("dig", &[key, key, any, map])
    },
    Row {
        optional: 2,
        weight: 3,
        ..row("merge mustMerge mergeOverwrite mustMergeOverwrite", &[map, map, map])
    },
    // Encodings.
    row("b64enc sha1sum sha256sum sha512sum", &[text]),
    Row {
        weight: 4,
        ..row("b64dec", &[base64])
    },
    Row {
        weight: 3,
        ..row("mustFromJson", &[json])
    },
    Row {
        weight: 2,
        view: MAP_OR_ERROR,
        ..row("fromJson", &[json])
    },
    Row {
        view: LIST_OR_ERROR,
        ..row("fromJsonArray", &[json])
    },
    Row {
        weight: 8,
        view: MAP_OR_ERROR,
        ..row("fromYaml", &[yaml])
    },
    Row {
        weight: 3,
        view: LIST_OR_ERROR,
        ..row("fromYamlArray", &[yaml])
    },
    Row {
        view: r#"regexReplaceAll "[a-zA-Z0-9]" $r "x""#,
        ..row("randAlphaNum", &[small])
    },
    Row {
        view: r#"regexReplaceAll "[a-zA-Z]" $r "x""#,
        ..row("randAlpha", &[small])
    },
    Row {
        view: r#"regexReplaceAll "[0-9]" $r "x""#,
        ..row("randNumeric", &[small])
    },
    Row {
        view: r#"regexReplaceAll "[ -~]" $r "x""#,
        ..row("randAscii", &[small])
    },
    Row {
        view: r#"regexMatch `^\w{8}-\w{4}-4\w{3}-[89ab]\w{3}-[0-9a-f]{12}$` $r"#,
        ..row("uuidv4", &[])
    },
    // Versions and objects.
    Row {
        weight: 3,
        view: VERSION,
        ..row("semver", &[version])
    },
    Row {
        weight: 24,
        ..row("semverCompare", &[constraint, version])
    },
    Row {
        receiver: Some(semver),
        ..row("Compare Equal LessThan GreaterThan", &[semver])
    },
    Row {
        receiver: Some(semver),
        ..row("String", &[])
    },
    Row {
        receiver: Some(files),
        ..row("Get Lines", &[file])
    },
    Row {
        receiver: Some(files),
        view: "list $r (typeOf $r) (quote $r) (toJson $r)",
        ..row("GetBytes", &[file])
    },
    Row {
        receiver: Some(files),
        view: "toJson $r",
        ..row("Glob", &[glob])
    },
    Row {
        receiver: Some(files),
        ..row("AsConfig AsSecrets", &[])
    },
    Row {
        receiver: Some(|_| ".Values".into()),
        ..row("AsMap", &[])
    },
    // Helm assumes the kinds of Kubernetes.
    Row {
        receiver: Some(|_| ".Capabilities.APIVersions".into()),
        ..row("Has", &[word])
    },
];

/// What is not a matter of one function.
const OTHERS: &[&str] = &[
    "{{ range $k := list `Capabilities` `Chart` `Files` `Release` `Values` }}{{ typeOf (get $ $k) }}{{ kindOf (get $ $k) }}{{ end }}",
    r#"{{ printf "%#v %#v %#v" .Chart .Release .Values }}{{ typeOf .Release.Revision }}{{ typeOf . }}"#,
    "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.KubeVersion.String }}",
    "{{ .Capabilities.Absent }}",
    "{{ range $name, $data := .Files.Glob `*.txt` }}{{ $name }}{{ $data }}{{ toString $data }}{{ len $data }}{{ end }}",
    "{{ range .Files.GetBytes `a.txt` }}{{ typeOf . }}{{ end }}{{ range .Values.n }}{{ typeOf . }}{{ end }}",
    "{{ $a := .Values.absent }}{{ $a.b.c }}{{ hasKey $a `a` }}",
    "{{ range list nil }}{{ .a }}{{ end }}",
    "{{ range $a := list nil }}{{ hasKey $a `a` }}{{ end }}",
    "{{ range .Values.f }}{{ end }}",
    "{{ (split `,` `a`)._1 | typeOf }}{{ .Chart.Annotations.absent | typeOf }}",
    "{{ $a := dict }}{{ $_ := merge (dict `a` $a) (dict `a` (dict `b` 1)) }}{{ $a }}",
    "{{ dig `map` `a` 0 .Values }}",
    "{{ dig `map` `a` 0 (merge .Values) }}",
    "{{ semver (print `1-` (repeat 254 `a`)) }}",
    "{{ semver (print `1-` (repeat 255 `a`)) }}",
    "{{ semverCompare (repeat 256 `1 `) `1` }}",
    "{{ semverCompare (repeat 257 `1 `) `1` }}",
    "{{ semverCompare (print (repeat 31 `1||`) 1) `1` }}",
    "{{ semverCompare (print (repeat 32 `1||`) 1) `1` }}",
    "{{ regexMatch `(?:(?:a{600}){0}){2}` `` }} {{ regexMatch `\\p{Old_Italic}|a` `a` }}",
    "{{ $a := deepCopy . }}{{ typeOf $a }}{{ $a.Release.Name }}{{ $a.Capabilities.KubeVersion.Major }}",
    "{{ nil }}",
    "{{ 0x1p-2 }} {{ 1_0.5 }} {{ 0b11 }} {{ 0O17 }} {{ +1 }} {{ 1e3 | typeOf }}",
    "{{ 1__0 }}",
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().flat_map(|row| row.names.split(' '))
}

/// Templates, each with the name of the function that it tries.
pub(super) fn generate(random: &mut Rng, rounds: usize) -> Vec<(&'static str, String)> {
    let mut all = Vec::from_iter(OTHERS.iter().map(|text| ("", text.to_string())));
    for row in ROWS {
        for name in row.names.split(' ') {
            all.extend((0..rounds * row.weight).map(|_| (name, row.call(name, random))));
        }
    }
    all.sort();
    all.dedup();
    all
}

impl Row {
    /// Now and then with an argument of a wrong type, or with one too few or too many.
    fn call(&self, name: &str, random: &mut Rng) -> String {
        let count = self.arguments.len() - random.usize(..=self.optional).min(random.usize(..=self.optional));
        let argument = |input: &Input| {
            if random.u8(..16) == 0 {
                misfit(random)
            } else {
                input(random)
            }
        };
        let mut arguments = Vec::from_iter(self.arguments[..count].iter().map(argument));
        match random.u8(..60) {
            0 => drop(arguments.pop()),
            1 => arguments.push(misfit(random)),
            _ => {}
        }
        let piped = arguments
            .pop_if(|_| random.u8(..6) == 0)
            .map(|last| last + " | ")
            .unwrap_or_default();
        let receiver = self.receiver.map(|receiver| receiver(random) + ".").unwrap_or_default();
        format!(
            "{{{{ $r := {piped}{receiver}{name} {} }}}}{{{{ {} }}}}",
            arguments.join(" "),
            self.view
        )
    }
}
