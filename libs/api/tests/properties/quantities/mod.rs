mod any_input;

use std::time::Duration;

use any_input::{BYTE_UNITS, CPU_UNITS, TIME_UNITS};
use orch_api::{Bytes, Cpu, Span};
use orch_seeded::{Rng, for_each_seed, for_good_and_bad, mangle, pick};

const LONGEST_MILLISECONDS: u64 = 3650 * 86_400_000;

/// Of any size, and often round or at a limit.
fn amount(random: &mut Rng) -> u64 {
    let any = random.u64(..) >> random.u8(..64);
    let (_, size) = pick(random, BYTE_UNITS);
    pick(random, &[any, any / size * size, u64::MAX - any % 2, any % 2000])
}

fn term(random: &mut Rng, units: &[(&str, u64)]) -> String {
    let mut number = amount(random).to_string();
    if random.u8(..3) == 0 {
        number.insert(random.usize(..=number.len()), '.');
    }
    let names: Vec<_> = pick(random, units).0.split(' ').collect();
    format!("{number}{}{}", pick(random, &["", "", " "]), pick(random, &names))
}

#[test]
fn every_amount_prints_as_text_that_reads_back() {
    for_each_seed(20_000, amount, |&amount| {
        assert_eq!(Cpu(amount).to_string().parse(), Ok(Cpu(amount)));
        assert_eq!(Bytes(amount).to_string().parse(), Ok(Bytes(amount)));
        let span = Span(Duration::from_millis(amount));
        assert_eq!(
            span.to_string().parse().ok(),
            (amount <= LONGEST_MILLISECONDS).then_some(span)
        );
    });
}

#[test]
fn a_number_in_json_is_read_as_its_text_is() {
    for_each_seed(
        5000,
        |random| random.u64(..10_000_000),
        |&millicores| {
            let cores = serde_json::json!(millicores as f64 / 1000.0);
            assert_eq!(serde_json::from_value::<Cpu>(cores).unwrap(), Cpu(millicores));
        },
    );
}

#[test]
fn the_parts_of_a_duration_add_up_in_any_order() {
    let parts = |random: &mut Rng| {
        let part = |_| {
            (
                random.u64(..500),
                pick(random, &[("ms", 1), ("s", 1000), ("m", 60_000), ("d", 86_400_000)]),
            )
        };
        Vec::from_iter((0..5).map(part))
    };
    for_each_seed(5000, parts, |parts| {
        let text: String = parts
            .iter()
            .map(|(count, (unit, _))| format!("{count}{unit}"))
            .collect();
        let total = parts.iter().map(|(count, (_, size))| count * size).sum();
        assert_eq!(text.parse(), Ok(Span(Duration::from_millis(total))));
    });
}

#[test]
fn any_text_is_read_as_the_model_reads_it() {
    let scraps = [
        ".",
        " ",
        "-",
        "+",
        "e3",
        "0",
        "i",
        "M",
        "µ",
        "\u{a0}",
        "٣",
        "1000ms",
        "99999999999",
    ];
    for (units, terms) in [(CPU_UNITS, 1), (BYTE_UNITS, 1), (TIME_UNITS, 2)] {
        let text = |random: &mut Rng| {
            let text = (0..random.usize(1..=terms)).map(|_| term(random, units)).collect();
            mangle(random, text, &scraps)
        };
        for_good_and_bad(2500, text, |text| any_input::check(text));
    }
}

#[test]
fn a_huge_number_is_refused_rather_than_wrapped() {
    for digits in [40, 1 << 20] {
        let number = "9".repeat(digits);
        assert!(number.parse::<Cpu>().is_err() && number.parse::<Bytes>().is_err());
        assert!(format!("{number}s").parse::<Span>().is_err());
    }
}
