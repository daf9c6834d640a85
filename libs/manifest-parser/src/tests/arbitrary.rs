//! Properties over seeded random input.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n", "\r", "\t", " ", "  ", ": ", ":", "- ", "-", "? ", "#", ",", "[", "]", "{", "}", "'", "\"", "\\", "|", ">",
    "&a ", "*a", "<<: ", "!", "!!str ", "%", "---", "...", "~", "null", "no", "0", "1", ".", "e", "x", "_", "é", "𝄞", "“",
    "\u{a0}", "\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "\u{1b}", "99999999999999999999", "kind: List", "items: ",
];

fn random_text(random: &mut Rng) -> String {
    (0..random.usize(..6))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

#[test]
fn no_input_panics() {
    let json = format!("{:#}", json!(objects(JOB)[0]));
    for seed in 0..5000 {
        let mut random = Rng::with_seed(seed);
        let mut bytes = [JOB, &json, ""][random.usize(..3)].as_bytes().to_vec();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..8));
            let inserted = if random.u8(..10) == 0 {
                vec![random.u8(..)]
            } else {
                random_text(&mut random).into()
            };
            bytes.splice(start..end, inserted);
        }
        let outcome = std::panic::catch_unwind(|| crate::read("job.yaml", &bytes).map_err(|said| said.to_string()));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

#[test]
fn what_is_written_reads_back_the_same_here_and_in_another_parser() {
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let mut object = json!(objects(JOB)[0]);
        let task = &mut object["spec"]["groups"][0]["tasks"][0];
        task["args"] = json!([random_text(&mut random), random_text(&mut random)]);
        let name = Some(random_text(&mut random))
            .filter(|name| !name.is_empty())
            .unwrap_or("A".into());
        task["env"] = json!({name: random_text(&mut random)});
        let yaml = orch_yaml::to_yaml(&object);
        assert_eq!(json!(objects(&yaml)[0]), object, "seed {seed}");
        assert_eq!(json!(objects(object.to_string())[0]), object, "seed {seed}");
        assert_eq!(json!(objects(orch_yaml::to_json(&object))[0]), object, "seed {seed}");
        assert_eq!(serde_yaml::from_str::<Value>(&yaml).unwrap(), object, "seed {seed}");
    }
}
