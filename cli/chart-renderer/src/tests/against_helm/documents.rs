//! Arguments for the functions that read and write JSON and YAML.

use fastrand::Rng;

use super::inputs::{Input, either, key, mix, pick, quoted, scalar, some, text, word};

fn json_text(random: &mut Rng) -> String {
    const SCALARS: &str = r#"null¦true¦0¦-0¦1¦1.0¦2.5¦1e3¦1E-7¦0.1234567890123456789¦2.2250738585072011e-308¦12345678901234567890123¦""¦"a"¦"é\n\u00e9\/"¦"\ud83d\ude00"¦"\ud83d"¦"\\ud83d\ude00""#;
    match random.u8(..30) {
        0 => pick(random, "¦01¦1e999¦'a'¦[1,]¦{¦1 2¦NaN¦\"\t\""),
        1..9 => format!("[{}]", some(random, 3, ", ", json_text)),
        9..17 => format!(
            "{{{}}}",
            some(random, 3, ",", |random| format!(
                "{}: {}",
                key(random),
                json_text(random)
            ))
        ),
        _ => pick(random, SCALARS),
    }
}

pub(super) fn json(random: &mut Rng) -> String {
    quoted(&json_text(random))
}

/// What YAML may take for something other than a string.
const BARE: &str = "a¦a b¦yes¦No¦y¦ON¦oN¦true¦TRUE¦tRUE¦null¦Null¦~¦¦0¦-0¦+1¦007¦08¦0o17¦0x1F¦0X1f¦-0x1¦0b11¦1_000¦1.0¦1.¦.5¦-.5¦._5¦1e3¦1E+3¦1e999¦1.2.3¦.inf¦-.INF¦.nan¦inf¦1:30¦1:60¦2001-01-01¦2001-13-01¦2001-1-2T3:04:05Z¦2001-01-01 10:00:00¦9223372036854775808¦0xFFFFFFFFFFFFFFFF¦123456789012345678901234¦=¦<<¦-¦?¦:a¦a:¦a: b¦a #b¦a#b¦- a¦---¦@a¦é";

pub(super) fn yaml(random: &mut Rng) -> String {
    const NODES: &str = "'yes'¦\"1\"¦\"a\\tb\\u00e9\"¦'it''s'¦!!str 1¦!!str yes¦!!int '1'¦!!float 1¦!own a¦[a, 1, no]¦{a: 1, 2: b, yes: c}¦{a: 1, a: 2}¦[&x {a: 1}, *x, {<<: *x, b: 2}]¦[&x {a: 1}, {a: 2, <<: *x}]¦*none¦|\n  a\n  b¦>-\n  a\n  b¦a\n  b¦1 # note¦[¦{a}¦{~: 1}¦{1.5: 1}";
    let node = |random: &mut Rng| {
        either(
            random,
            &[
                |random| pick(random, BARE),
                |random| pick(random, BARE),
                |random| pick(random, NODES),
            ],
        )
    };
    let text = match random.u8(..12) {
        0 => node(random),
        1..5 => format!("- {}\n- {}", node(random), node(random)),
        _ => format!("a: {}\nb: {}", node(random), node(random)),
    };
    quoted(&(text + &pick(random, "¦¦\n¦\n¦\n---\nc: 1\n")))
}

pub(super) fn document(random: &mut Rng) -> String {
    const KEYS: &str = "a¦B¦a2¦a10¦a01¦a-¦a_b¦b1c¦b12¦c100¦c19¦é¦/";
    let bare: Input = |random| quoted(&pick(random, BARE));
    let long: Input = |random| quoted(&mix(random, 50, "some ¦words ¦of ¦a-longer-kind ¦é ¦x"));
    let odd: Input =
        |random| quoted(&(mix(random, 40, "some ¦words ¦a-longer-kind ¦ ") + &mix(random, 3, "\n¦\t¦: ¦'¦ ¦x")));
    let entry = |random: &mut Rng| {
        let ordered: Input = |random| quoted(&pick(random, KEYS));
        format!(
            "{} {}",
            either(random, &[ordered, ordered, ordered, long, word]),
            document(random)
        )
    };
    match random.u8(..10) {
        0 => format!("(list {})", some(random, 3, " ", document)),
        1 | 2 => format!("(dict {})", some(random, 5, " ", entry)),
        3 => format!("(dict {} {})", either(random, &[bare, text, odd]), document(random)),
        _ => either(random, &[bare, bare, long, odd, text, scalar]),
    }
}
