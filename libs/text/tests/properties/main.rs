//! Seeded properties of env files.

mod any_input;

use any_input::{quote_as_json, quote_with_backslashes, read_saved};
use orch_seeded::{Rng, awkward_text, for_each_seed, for_good_and_bad, jumble, mangle, pick};
use orch_text::env_file::{Variables, parse_rendered};

/// A well-formed file, and what its author meant.
#[derive(Debug, Default)]
struct File {
    text: String,
    meant: Variables,
}

/// `write` gives a value as it is written, and as it is meant.
fn file(random: &mut Rng, write: fn(&mut Rng) -> (String, String)) -> File {
    let mut file = File::default();
    for index in 0..random.usize(..6) {
        let name = format!("{}{index}", jumble(random, &["A", "b", "_", ".", "-", "export"], 3));
        let (written, meant) = write(random);
        file.text += &jumble(random, &["\n", " \t\n", "# A=\"\n", "  #\n"], 2);
        file.text += pick(random, &["", "  ", "export ", "\texport  "]);
        file.text += &format!("{name}{}{written}\n", pick(random, &["=", " = ", "=\t"]));
        file.meant.insert(name, meant);
    }
    file
}

fn bare_value(random: &mut Rng) -> String {
    let value = jumble(random, &["a", "é", " b", "=", "x#", "$B", "\\n", "it's", "5\""], 4);
    value.trim().into()
}

fn saved_file(random: &mut Rng) -> File {
    file(random, |random| {
        let mut meant = awkward_text(random).replace(['\r', '\u{feff}'], "");
        let written = match random.u8(..4) {
            0 => quote_with_backslashes(&meant),
            1 => quote_with_backslashes(&meant).replace('\n', "\\n").replace('$', "\\$"),
            2 if !meant.contains('\'') => format!("'{meant}'"),
            _ => {
                meant = bare_value(random);
                meant.clone()
            }
        };
        (written + pick(random, &["", "  ", " # it's \"so", "\t#"]), meant)
    })
}

fn rendered_file(random: &mut Rng) -> File {
    file(random, |random| {
        let awkward = awkward_text(random);
        let bare = bare_value(random);
        match random.u8(..3) {
            0 => (bare.clone(), bare),
            1 if !awkward.contains('\n') => (format!("'{awkward}'"), awkward),
            _ => (quote_as_json(&awkward), awkward),
        }
    })
}

#[test]
fn a_saved_file_gives_what_was_meant_however_an_editor_saves_it() {
    for_each_seed(3000, saved_file, |File { text, meant }| {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<_> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), from_windows.as_bytes(), &wide] {
            let text = orch_text::normalize_lines(&orch_text::decode(bytes).unwrap());
            assert_eq!(read_saved(&text).as_ref(), Ok(meant));
        }
    });
}

#[test]
fn a_rendered_file_gives_what_was_meant() {
    for_each_seed(5000, rendered_file, |File { text, meant }| {
        assert_eq!(parse_rendered(text).as_ref(), Ok(meant));
    });
}

#[test]
fn a_bad_line_between_good_ones_is_the_one_that_is_named() {
    let saved = (saved_file as fn(&mut Rng) -> File, read_saved as fn(&str) -> _);
    for (generate, parse) in [saved, (rendered_file, parse_rendered)] {
        let parts = |random: &mut Rng| {
            let bad = pick(random, &["=a", "a b=c", "UNSET", "é=1", "A: 1"]);
            (generate(random).text, bad, generate(random).text)
        };
        for_each_seed(2000, parts, |(before, bad, after)| {
            let mistake = parse(&format!("{before}{bad}\n{after}")).unwrap_err();
            assert_eq!(mistake.line, before.split('\n').count());
        });
    }
}

#[test]
fn a_mangled_file_round_trips_or_is_refused_at_its_first_bad_line() {
    let scraps = ["\"", "'", "\\", "\n", "\r", "=", " #", "\0", "\\u0000", "\nSET\n", "“"];
    for generate in [saved_file, rendered_file] {
        let mangled = |random: &mut Rng| {
            let text = generate(random).text;
            mangle(random, text, &scraps)
        };
        for_good_and_bad(2000, mangled, |text| any_input::check(text.as_bytes()));
    }
}
