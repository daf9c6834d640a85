//! Arguments, as they are written in a template. Lists and maps are made anew, since a call may change them.

use fastrand::Rng;

pub(super) type Input = fn(&mut Rng) -> String;

/// One of the choices, which have `¦` between them.
pub(super) fn pick(random: &mut Rng, choices: &str) -> String {
    let index = random.usize(..=choices.matches('¦').count());
    choices.split('¦').nth(index).unwrap().into()
}

pub(super) fn some(random: &mut Rng, most: usize, separator: &str, input: impl Fn(&mut Rng) -> String) -> String {
    Vec::from_iter((0..random.usize(..=most)).map(|_| input(random))).join(separator)
}

pub(super) fn mix(random: &mut Rng, most: usize, choices: &str) -> String {
    some(random, most, "", |random| pick(random, choices))
}

pub(super) fn either(random: &mut Rng, inputs: &[Input]) -> String {
    inputs[random.usize(..inputs.len())](random)
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.as_bytes().escape_ascii().to_string().replace("\\'", "'"))
}

pub(super) fn word(random: &mut Rng) -> String {
    quoted(&pick(random, "¦a¦b¦ab¦aa¦,¦ ¦é¦\n"))
}

pub(super) fn words(random: &mut Rng) -> String {
    quoted(&mix(random, 6, "a¦a¦b¦ab¦,¦ ¦é¦\n"))
}

pub(super) fn text(random: &mut Rng) -> String {
    const PLAIN: &str = "a¦b¦Z¦word¦0¦12¦ ¦ ¦  ¦\n¦\t¦\r¦_¦-¦.¦:¦#¦'¦\"¦`¦\\¦<¦&¦%¦+¦*¦[¦{¦~¦/¦é¦à¦Ω¦世¦😀";
    const ODD: &str = "a¦ ¦ß¦İ¦ı¦Σ¦ǆ¦ᾳ¦ა¦ﬁ¦—¦\0¦\x07¦\x08¦\x0b¦\x0c¦\x1b¦\x1f¦\x7f¦\u{85}¦\u{a0}¦\u{ad}¦\u{301}¦\u{200b}¦\u{2028}¦\u{3000}¦\u{e000}¦\u{feff}¦\u{fffd}¦\u{10ffff}";
    match random.u8(..50) {
        0 => r#""a\xc3 \xff""#.into(),
        1..12 => quoted(&mix(random, 3, ODD)),
        _ => quoted(&mix(random, 6, PLAIN)),
    }
}

pub(super) fn identifier(random: &mut Rng) -> String {
    quoted(&mix(random, 6, "a¦bc¦D¦EF¦Gh¦HTTP¦1¦23¦_¦_¦-¦ ¦.¦/¦+¦é¦É¦ß¦世¦٣"))
}

pub(super) fn path(random: &mut Rng) -> String {
    quoted(&mix(random, 7, "/¦/¦/¦.¦..¦a¦b.c¦é"))
}

pub(super) fn boolean(random: &mut Rng) -> String {
    pick(random, "true¦false")
}

pub(super) fn small(random: &mut Rng) -> String {
    pick(random, "-5¦-2¦-1¦-1¦0¦0¦1¦1¦2¦2¦3¦4¦7¦20¦2.0¦(int .Values.n)¦(len `a`)")
}

pub(super) fn fraction(random: &mut Rng) -> String {
    pick(random, "0¦1¦0.1¦0.5¦-0.5¦0.9¦.Values.half")
}

pub(super) fn numeral(random: &mut Rng) -> String {
    const WHOLE: &str = "1.0¦1.00¦10.0¦1.¦.0¦1.50¦1.0.0¦1.0.¦-0¦+7¦010¦08¦0x1F¦0b11¦0o17¦1_000¦0x_f¦1e3¦1e999¦0x1.8p1¦inf¦-Infinity¦NaN¦+nan¦true¦9223372036854775807¦9223372036854775808¦-9223372036854775809";
    quoted(&either(
        random,
        &[
            |random| pick(random, WHOLE),
            |random| mix(random, 4, "0¦0¦1¦7¦9¦.¦.0¦-¦+¦_¦0x¦e¦p¦ "),
        ],
    ))
}

fn finite(random: &mut Rng) -> String {
    const KINDS: &str =
        ".Values.n¦.Values.zero¦.Values.minus¦.Values.f¦.Values.half¦.Values.big¦(index `a` 0)¦(semver `3`).Major";
    const EDGES: &str = "0.0¦-0.0¦0.1¦0.2¦2.5¦-1.5¦2.675¦1e-7¦0.00001¦123456.0¦1234567.5¦1e15¦1875862364191173.25¦1.2345678901234567e18¦1e19¦1e20¦1e21¦1e300¦5e-324¦65¦233¦128512¦9007199254740993¦9223372036854775807¦-9223372036854775808";
    let float: Input = |random| format!("{:?}", (random.f64() - 0.3) * 10_f64.powi(random.i32(-3..9)));
    either(
        random,
        &[small, float, |random| pick(random, KINDS), |random| pick(random, EDGES)],
    )
}

pub(super) fn number(random: &mut Rng) -> String {
    either(random, &[finite, finite, numeral])
}

fn nil(random: &mut Rng) -> String {
    pick(random, "nil¦.Values.absent¦(.Values.absent)")
}

/// Of every kind, and never so large that a count could harm helm.
pub(super) fn misfit(random: &mut Rng) -> String {
    const KINDS: &str = "true¦1¦1.5¦.Values.n¦.Values.f¦(add 1 1)¦`a`¦``¦`2`¦(list)¦(list 1)¦(dict)¦(dict `a` 1)¦(split `,` `a`)¦(until 2)";
    either(
        random,
        &[
            nil,
            |random| pick(random, KINDS),
            |random| pick(random, KINDS),
            |random| pick(random, KINDS),
        ],
    )
}

pub(super) fn comparable(random: &mut Rng) -> String {
    const VALUES: &str = "1¦3¦3¦3.0¦0.5¦.Values.n¦.Values.f¦(add 1 2)¦(semver `3`).Major¦(float64 `NaN`)¦`a`¦`a`¦`b`¦``¦true¦nil¦(list)¦(rest list)¦(list `a`)¦(splitList `,` `a`)¦(dict)";
    pick(random, VALUES)
}

pub(super) fn scalar(random: &mut Rng) -> String {
    let infinite: Input = |random| pick(random, "true¦false¦true¦false¦``¦``¦(float64 `NaN`)¦(float64 `-Inf`)");
    either(random, &[text, text, word, finite, finite, nil, infinite])
}

pub(super) fn any(random: &mut Rng) -> String {
    either(random, &[scalar, scalar, scalar, list, map])
}

fn item(random: &mut Rng) -> String {
    if random.u8(..6) == 0 {
        any(random)
    } else {
        either(random, &[comparable, comparable, scalar])
    }
}

pub(super) fn list(random: &mut Rng) -> String {
    const TYPED: &str = "(until 4)¦(splitList `,` `b,a,,b`)¦(rest list)¦(regexFindAll `a` `` -1)¦(chunk 1 (list 1 2))¦(deepCopy .Values.list)¦(deepCopy .Values.ints)";
    if random.u8(..4) == 0 {
        pick(random, TYPED)
    } else {
        format!("(list {})", some(random, 5, " ", item))
    }
}

pub(super) fn key(random: &mut Rng) -> String {
    quoted(&pick(random, "a¦a¦a¦b¦b¦c¦¦_0"))
}

pub(super) fn subscript(random: &mut Rng) -> String {
    either(random, &[key, |random| pick(random, "0¦0¦1¦2¦-1¦.Values.zero")])
}

pub(super) fn map(random: &mut Rng) -> String {
    let entry = |random: &mut Rng| format!("{} {}", key(random), either(random, &[item, item, misfit, map]));
    match random.u8(..12) {
        0 => pick(
            random,
            "(deepCopy .Values.map)¦(deepCopy .Values.map)¦(split `,` `a,b`)¦(fromJson `null`)",
        ),
        _ => format!("(dict {})", some(random, 3, " ", entry)),
    }
}

pub(super) fn type_name(random: &mut Rng) -> String {
    quoted(&pick(
        random,
        "int¦int64¦float64¦string¦bool¦slice¦map¦invalid¦<nil>¦[]interface {}¦map[string]interface {}",
    ))
}

pub(super) fn format(random: &mut Rng) -> String {
    let verb = |random: &mut Rng| {
        let flags = mix(random, 2, "¦+¦-¦#¦ ¦0");
        let sizes = pick(random, "¦¦¦¦¦¦¦3¦8¦12¦.0¦.2¦.10¦9.3¦.¦[1]¦[2]¦[9]¦[x]¦[¦[2]3¦*¦.*");
        format!(
            "%{flags}{sizes}{}",
            pick(random, "v¦v¦v¦s¦s¦d¦d¦q¦q¦f¦f¦g¦e¦x¦X¦t¦T¦c¦U¦o¦O¦b¦E¦F¦G¦%¦z¦w¦é")
        )
    };
    quoted(&(verb(random) + "|" + &some(random, 2, "|", verb) + &pick(random, "¦¦¦¦¦¦¦%¦%.")))
}

pub(super) fn template_name(random: &mut Rng) -> String {
    pick(random, "`shown`¦`field`¦`absent`")
}

pub(super) fn template(random: &mut Rng) -> String {
    const PARTS: &str = "a¦ ¦{{ .Values.absent }}¦{{ .Values.n }}¦{{ .a }}¦{{ .a.b }}¦<no value>¦<no ¦value>¦{{- 1 -}}¦{{ include `shown` nil | len }}¦{{ tpl `{{ .absent }}` dict | len }}¦{{";
    quoted(&mix(random, 3, PARTS))
}

pub(super) fn scope(random: &mut Rng) -> String {
    either(random, &[|_| ".".into(), |_| ".".into(), map])
}

fn expression(random: &mut Rng) -> String {
    const ATOMS: &str = r"a¦a¦a¦b¦b¦ab¦A¦k¦é¦Ω¦1¦-¦ ¦.¦.¦^¦$¦\b¦\B¦\A¦\z¦\w¦\W¦\d¦\D¦\s¦\S¦\.¦\$¦\-¦\<¦\_¦\n¦\x61¦\x{e9}¦\141¦\0¦\Qa.\E¦\pL¦\PL¦\p{Lu}¦\p{^Greek}¦\p{letter}¦{¦}¦]¦{a}¦{,2}¦{01}¦(?i)¦(?s)¦(?m)¦(?U)¦(?-i)¦(?)";
    const FAULTS: &str = r"(¦)¦[¦*¦\¦\1¦\8¦\e¦\Z¦\C¦\u0061¦\é¦\x6¦\x{110000}¦\x{d800}¦\Q(¦\p{Grek}¦\p{Alphabetic}¦\p{Zl}¦\p{Any}¦(?x)¦(?-)¦(?=a)¦(?<!a)¦(?P<>a)¦a{1001}¦a{2,1}¦(a{50}){50}¦a++¦[[:nope:]]";
    const MEMBERS: &str =
        r"a¦b¦a-c¦A-Z¦0-9¦é¦-¦-¦.¦^¦[¦]¦&&¦~~¦\w¦\W¦\d¦\s¦\]¦\n¦\pL¦[:alpha:]¦[:^digit:]¦[:punct:]¦[:space:]";
    let term = |random: &mut Rng| {
        let atom = match random.u8(..40) {
            0 => pick(random, FAULTS),
            1..7 => format!("[{}{}]", pick(random, MEMBERS), mix(random, 2, MEMBERS)),
            7..16 => format!(
                "({}{})",
                pick(random, "¦¦¦?:¦?i:¦?P<x>¦?<name>¦?P<1x>"),
                expression(random)
            ),
            _ => pick(random, ATOMS),
        };
        atom + &pick(random, "¦¦¦¦¦¦¦¦¦*¦*¦+¦+¦?¦*?¦+?¦??¦{2}¦{0}¦{1,}¦{0,2}¦{1,2}?¦|¦|")
    };
    some(random, 3, "", term)
}

pub(super) fn pattern(random: &mut Rng) -> String {
    quoted(
        &std::iter::repeat_with(|| expression(random))
            .take(3)
            .find(|it| !it.is_empty())
            .unwrap_or_default(),
    )
}

pub(super) fn haystack(random: &mut Rng) -> String {
    quoted(&mix(
        random,
        12,
        "a¦a¦a¦b¦b¦ab¦A¦K¦\u{212a}¦é¦É¦ω¦1¦-¦ ¦\n¦\x0b¦.¦$¦<¦_¦&¦{¦}¦[¦]¦{a}",
    ))
}

pub(super) fn replacement(random: &mut Rng) -> String {
    quoted(&format!(
        "<{}>",
        mix(
            random,
            3,
            r"$0¦$1¦$1¦$2¦${1}¦${2}¦$01¦$x¦${x}¦$name¦$$¦$¦${¦${}¦x¦é¦_¦|¦\1"
        )
    ))
}

pub(super) fn base64(random: &mut Rng) -> String {
    quoted(&mix(random, 4, "YWJj¦YWJj¦YQ==¦YR==¦YWI=¦/w==¦YQ¦Y¦=¦=¦\n¦\r\n¦ ¦-¦é"))
}

fn version_text(random: &mut Rng, numbers: &str) -> String {
    let core = Vec::from_iter((0..random.usize(1..=4).min(3)).map(|_| pick(random, numbers))).join(".");
    let suffix = match random.u8(..30) {
        0 => pick(random, "-¦-01¦-a..b¦+¦.4¦ ¦_¦.x"),
        _ => pick(random, "¦¦¦¦¦¦¦¦¦-0¦-rc.1¦-rc.10¦-a-b¦+b.01¦-1+b"),
    };
    format!("{}{core}{suffix}", pick(random, "¦¦¦v"))
}

pub(super) fn version(random: &mut Rng) -> String {
    quoted(&version_text(random, "0¦0¦0¦1¦1¦1¦2¦10¦01"))
}

pub(super) fn semver(random: &mut Rng) -> String {
    format!("(semver {})", version(random))
}

pub(super) fn constraint(random: &mut Rng) -> String {
    let term = |random: &mut Rng| {
        pick(random, "¦¦=¦!=¦!=¦>¦<¦>=¦=>¦<=¦=<¦~¦~>¦^¦^¦>= ") + &version_text(random, "0¦0¦0¦1¦1¦1¦2¦x¦*")
    };
    quoted(&match random.u8(..20) {
        0 => pick(random, "¦ ¦||¦1 ||¦==1¦>¦1,¦>1<2¦V1¦latest¦ 1 ¦1 , 2¦1,,2"),
        1..8 => format!("{}{}{}", term(random), pick(random, " ¦,¦, ¦ || ¦||¦ - "), term(random)),
        _ => term(random),
    })
}

pub(super) fn files(random: &mut Rng) -> String {
    pick(random, ".Files¦.Files¦(.Files.Glob `conf/**`)¦(.Files.Glob `none`)")
}

pub(super) fn file(random: &mut Rng) -> String {
    quoted(&pick(random, "a.txt¦conf/b.ini¦conf/deep/c.ini¦conf¦none¦values.yaml¦"))
}

pub(super) fn glob(random: &mut Rng) -> String {
    quoted(
        &(pick(random, "¦conf/¦*/¦**/¦conf/*/")
            + &pick(random, r"*¦**¦*.ini¦**.ini¦?.*¦[a-b].*¦[!a].*¦*.{txt,ini}¦a\.txt")),
    )
}
