//! The volumes, with the step that each claim has come to.

use maud::{Markup, html};
use orch_api::{Claim, Status, VolumeStatus, VolumeStep};

use crate::PageContext;
use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::listing::{Listing, filter_box};
use crate::parts::state::{State, Tone};
use crate::parts::text::{counted, prose, until};
use crate::parts::widgets::{card, empty, table};
use crate::summaries::VolumeSummary;

const PAGE_SIZE: usize = 20;
/// A volume that many nodes read has a claim from each.
const MOST_CLAIMS: usize = 20;

pub(crate) fn page(context: &PageContext) -> Result<Page, Status> {
    let mut volumes = context.summaries::<VolumeSummary>()?;
    volumes.sort_by_key(|volume| volume.state.tone.min(Tone::Busy));
    let total = volumes.len();
    let listing = Listing::filtered(context, volumes, PAGE_SIZE, |volume| &volume.words);
    let rows = html! { @for volume in &listing.shown { (rows(volume)) } };
    let list = table(&["Volume and claims", "State", "Node", "Step", ">Next retry"], &rows);
    let content = html! {
        header.heading { h1 { "Volumes" } }
        @if total == 0 {
            section.card { (empty(Icon::VOLUMES, "No volumes yet", &html! {
                p {
                    (prose("A group gets one with `local: {}`, or from a CSI plugin. \
                        `orchctl explain volume` lists its fields."))
                }
            })) }
        } @else { (card("volumes", &counted(total, "volume"), &filter_box(context), &listing.around(&list))) }
    };
    Ok(Page::live("Volumes", content))
}

fn rows(VolumeSummary { key, volume, state, .. }: &VolumeSummary) -> Markup {
    let spec = &volume.spec;
    let status = &volume.status;
    let mut claims = Vec::from_iter(&status.claims);
    claims.sort_by_key(|claim| State::of_claim(claim.state));
    let is_unclaimed = |step: &VolumeStep| !status.claims.iter().any(|claim| serves(step, claim));
    let nodes = status
        .attachments
        .iter()
        .map(|one| &one.node.name)
        .chain(status.folder.iter().map(|is| &is.node));
    let attached = Vec::from_iter(nodes.take(3).map(|node| node.0.as_str()));
    html! {
        tr.volume id={ "volume-" (key) } {
            td {
                strong.row tabindex="-1" { (key) }
                p.detail {
                    @match volume.folder() {
                        Some((folder, is)) => {
                            (folder.describe())
                            @if let Some(size) = is.size { " · " (size.approximate()) " used" }
                        },
                        None => { (spec.plugin) " · " (format!("{:?}", spec.access_mode)) },
                    }
                    @if let Some(size) = status.capacity.or(spec.capacity) { " · " (size.approximate()) }
                }
            }
            td { (state) }
            td { (attached.join(", ")) @if status.attachments.len() > attached.len() { ", …" } }
            @if let Some(cells) = step(status, is_unclaimed) { (cells) }
            @else { td.wide.muted colspan="2" { @if status.failures.is_empty() { (prose(&status.message)) } } }
        }
        @for claim in claims.iter().take(MOST_CLAIMS) {
            tr.claim {
                td { span.name { (claim.allocation) } @if claim.read_only { " " span.muted { "reads" } } }
                td { (State::of_claim(claim.state)) }
                td { (claim.node.name.0) }
                @if let Some(cells) = step(status, |step| serves(step, claim)) { (cells) } @else {
                    td.wide.muted colspan="2" {
                        @match status.attachment(claim.node.uid) {
                            Some(attachment) => { (format!("{:?}", attachment.state)) " on its node" },
                            None => "Not attached to its node yet",
                        }
                    }
                }
            }
        }
        @if claims.len() > MOST_CLAIMS {
            tr.claim { td.muted colspan="5" { (counted(claims.len() - MOST_CLAIMS, "more claim")) } }
        }
    }
}

/// Whether a step is about this claim, or about its node as a whole.
fn serves(step: &VolumeStep, claim: &Claim) -> bool {
    if step.allocation_uid.is_unset() {
        step.node.uid == claim.node.uid
    } else {
        step.allocation_uid == claim.allocation_uid
    }
}

/// The last two cells of a row, if one of its steps is failing or under way.
fn step(status: &VolumeStatus, is_own: impl Fn(&VolumeStep) -> bool) -> Option<Markup> {
    let call = status.call.as_ref().map(|call| &call.step).filter(|step| is_own(step));
    let failure = status.failures.iter().find(|failure| is_own(&failure.step));
    let step = failure.map(|failure| &failure.step).or(call)?;
    Some(html! {
        td.wide {
            (step)
            @if let Some(failure) = failure {
                p.detail { "Failed " (counted(failure.attempts as usize, "time")) ": " (failure.last_error) }
            }
        }
        td.numeric {
            @match failure {
                Some(failure) if call != Some(step) => {
                    @if let Some(next_try) = failure.next_try { (until(next_try)) } @else { "after a change" }
                },
                _ => "under way",
            }
        }
    })
}
