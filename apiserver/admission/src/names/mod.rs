//! The names that all namespaces share: plugin ids, and what Traefik routes by. Each stays with the namespace whose
//! job asked for it first, for as long as a job there asks for it, whether or not anything of that job runs.

mod admission;
mod register;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use orch_api::{JobSpec, ObjectKey, ResourceVersion, Text, Time};

pub(crate) use self::admission::keep_record;
pub(crate) use self::register::Register;
use crate::services::{Place, names_in_tags, pattern_matches};

/// The order matters: those from `Pattern` on are few, and can be in the way of a name other than themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Plugin(String),
    /// A router, a service or a middleware. It is never refused: a later namespace gets one of its own.
    Element(Place),
    /// In lower case, and without a final dot.
    Host(String),
    /// A regular expression for hosts.
    Pattern(String),
    /// What the paths start with that a rule takes on any host.
    Path(String),
    /// Every connection to an entry point, whose name is empty for all of them.
    Port(Transport, String),
    /// Plain HTTP on an entry point, which any number of namespaces may have.
    Http(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Transport {
    Tcp,
    Tls,
    Udp,
}

/// Each with the paths that it is used for.
pub(crate) type Names = BTreeMap<Name, BTreeSet<String>>;

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let point =
            |name: &str| if name.is_empty() { "every entry point".into() } else { format!("the entry point {name}") };
        match self {
            Self::Plugin(id) => write!(formatter, "the plugin id {id}"),
            Self::Element(place) => write!(formatter, "traefik.{}", place.join(".")),
            Self::Host(host) => write!(formatter, "the host {host}"),
            Self::Pattern(pattern) => write!(formatter, "the host pattern {pattern}"),
            Self::Path(path) => write!(formatter, "the path {path} of any host"),
            Self::Port(Transport::Tcp, name) => write!(formatter, "all TCP on {}", point(name)),
            Self::Port(Transport::Tls, name) => write!(formatter, "all TLS on {}", point(name)),
            Self::Port(Transport::Udp, name) => write!(formatter, "all UDP on {}", point(name)),
            Self::Http(name) => write!(formatter, "HTTP on {}", point(name)),
        }
    }
}

impl Name {
    /// Whether this cannot be had while another namespace has `held`.
    fn clashes_with(&self, held: &Self) -> bool {
        match (self, held) {
            (Self::Host(host), Self::Pattern(pattern)) => pattern_matches(pattern, host),
            (Self::Path(path), Self::Path(prefix)) => path.starts_with(prefix),
            (Self::Port(one, point), Self::Port(other, theirs)) => {
                one == other && (point == theirs || point.is_empty() || theirs.is_empty())
            }
            // Traefik tries TCP routers first. Only it knows its entry points, so the usual names stand in for them.
            (Self::Port(Transport::Tcp, tcp), Self::Http(http))
            | (Self::Http(http), Self::Port(Transport::Tcp, tcp)) => {
                tcp == http || tcp.is_empty() || (http.is_empty() && ["web", "http"].contains(&tcp.as_str()))
            }
            (Self::Http(_), _) => false,
            _ => self == held,
        }
    }

    pub(crate) fn is_route(&self) -> bool {
        !matches!(self, Self::Plugin(_) | Self::Element(_))
    }
}

fn names_of(job: &ObjectKey, spec: &JobSpec) -> Names {
    let mut names = Names::new();
    for group in &spec.groups {
        let plugins = group.tasks.iter().filter_map(|task| task.csi_plugin.as_ref());
        names.extend(plugins.map(|plugin| (Name::Plugin(plugin.id.clone()), BTreeSet::new())));
        let fill = |text: &String| {
            let known = [("NAMESPACE", &job.namespace), ("JOB", &job.name), ("GROUP", &group.name)];
            known.iter().fold(text.clone(), |text, (name, value)| text.replace(&format!("${{ORCH_{name}}}"), value))
        };
        for service in &group.services {
            let tags = Vec::from_iter(service.tags.iter().map(fill));
            merge(&mut names, names_in_tags(&ObjectKey::new(&job.namespace, &fill(&service.name)), tags));
        }
    }
    names
}

pub(crate) fn merge(names: &mut Names, more: Names) {
    more.into_iter().for_each(|(name, paths)| names.entry(name).or_default().extend(paths));
}

/// Of two that ask for a name, the lesser has it. Admission refuses a second namespace, so this decides only about
/// the names of elements, and about conflicts that 0.1.0 stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    standing: Standing,
    since: Time,
    /// Times are in whole seconds.
    order: ResourceVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// Its job records that it had the name when it was last changed.
    Holds,
    Running,
    Stopped,
    /// Its job records that another had the name.
    Yields,
    /// Only an instance shows it, as when it comes from a variable of the node.
    Unannounced,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    rank: Rank,
    pub(crate) paths: BTreeSet<String>,
}

/// Another namespace's claim, which is in the way.
#[derive(Clone, Copy)]
pub(crate) struct Rival<'a> {
    pub(crate) name: &'a Name,
    namespace: &'a str,
    pub(crate) claim: &'a Claim,
}

impl Rival<'_> {
    pub(crate) fn explain(&self, wanted: &Name) -> String {
        match self.name == wanted {
            true => format!("{wanted} is held by the namespace {}", self.namespace),
            false => {
                format!("{wanted} conflicts with {}, which is held by the namespace {}", self.name, self.namespace)
            }
        }
    }
}

/// Who asks for which name.
#[derive(Clone, Default)]
pub struct Holdings {
    /// By the job that asks.
    claims: BTreeMap<Name, BTreeMap<ObjectKey, Claim>>,
    /// By namespace, the value of [`Self::SHARED_HOSTS`].
    guests: BTreeMap<Text, String>,
}

impl Holdings {
    /// On a Namespace: the hosts, or `*` for every route, that it uses without holding them and whoever holds them.
    const SHARED_HOSTS: &str = "orch.dev/shared-hosts";

    fn is_guest(&self, namespace: &str, name: &Name) -> bool {
        let mut shared = self.guests.get(namespace).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        name.is_route()
            && shared.any(|one| one == "*" || matches!(name, Name::Host(it) if it.eq_ignore_ascii_case(one)))
    }

    fn own<'a>(&'a self, namespace: &'a str, name: &Name) -> impl Iterator<Item = &'a Claim> + use<'a> {
        let from = ObjectKey::new(namespace, "");
        let claims = self.claims.get(name).map(|claims| claims.range(from..)).into_iter().flatten();
        claims.take_while(move |(job, _)| job.namespace == namespace).map(|(_, claim)| claim)
    }

    /// Adds what an instance uses, unless a job of its namespace has announced it.
    pub(crate) fn note_use(&mut self, namespace: &str, name: Name, since: Time) {
        if self.own(namespace, &name).next().is_none() {
            let rank = Rank { standing: Standing::Unannounced, since, order: ResourceVersion::default() };
            let claim = Claim { rank, paths: BTreeSet::new() };
            self.claims.entry(name).or_default().insert(ObjectKey::new(namespace, ""), claim);
        }
    }

    /// The paths for which jobs of the namespace ask for the name.
    pub(crate) fn paths_of(&self, namespace: &str, name: &Name) -> BTreeSet<String> {
        self.own(namespace, name).flat_map(|claim| claim.paths.clone()).collect()
    }

    fn foreign<'a>(
        &'a self,
        namespace: &'a str,
        names: impl Iterator<Item = (&'a Name, &'a BTreeMap<ObjectKey, Claim>)>,
    ) -> impl Iterator<Item = Rival<'a>> {
        let all = names.flat_map(|(name, claims)| {
            claims.iter().map(move |(job, claim)| Rival { name, namespace: &job.namespace, claim })
        });
        all.filter(move |it| it.namespace != namespace && !self.is_guest(it.namespace, it.name))
    }

    /// The claims of other namespaces that clash with this one, whichever came first.
    fn contenders<'a>(&'a self, namespace: &'a str, name: &'a Name) -> impl Iterator<Item = Rival<'a>> {
        let wide = self.claims.range(Name::Pattern(String::new())..).filter(move |(other, _)| *other != name);
        let names = self.claims.get_key_value(name).into_iter().chain(wide);
        let is_guest = self.is_guest(namespace, name);
        self.foreign(namespace, names.filter(move |(held, _)| !is_guest && name.clashes_with(held)))
    }

    fn is_ahead(&self, rival: &Rival, namespace: &str, name: &Name) -> bool {
        self.own(namespace, name).all(|own| (rival.claim.rank, rival.namespace) < (own.rank, namespace))
    }

    /// Those that keep the namespace from having the name, the holder first.
    pub(crate) fn rivals<'a>(&'a self, namespace: &'a str, name: &'a Name) -> Vec<Rival<'a>> {
        // A pattern keeps new hosts from being taken. It makes way for those that are, and for an earlier pattern.
        let has_announced = self.own(namespace, name).any(|own| own.rank.standing != Standing::Unannounced);
        let makes_way = |rival: &Rival| {
            let is_earlier = |own: &Name| !self.is_ahead(rival, namespace, own) && name.clashes_with(own);
            let mut wide = self.claims.range(Name::Pattern(String::new())..).map(|(own, _)| own);
            matches!((name, rival.name), (Name::Host(_), Name::Pattern(_))) && (has_announced || wide.any(is_earlier))
        };
        let ahead = self.contenders(namespace, name).filter(|it| self.is_ahead(it, namespace, name) && !makes_way(it));
        let mut rivals: Vec<_> = ahead.collect();
        rivals.sort_by_key(|rival| (rival.claim.rank, rival.namespace));
        rivals
    }

    /// What other namespaces hold of all that a rule for `wide` would take, and so must leave to them.
    pub(crate) fn exceptions<'a>(&'a self, namespace: &'a str, wide: &'a Name) -> Vec<Rival<'a>> {
        let is_for_any_host = matches!(wide, Name::Path(_) | Name::Port(Transport::Tls, _));
        if !is_for_any_host && !matches!(wide, Name::Pattern(_)) {
            return Vec::new();
        }
        let is_within = |rival: &Rival| match (wide, rival.name) {
            (_, Name::Host(_)) => {
                self.own(namespace, rival.name).next().is_none() || self.is_ahead(rival, namespace, rival.name)
            }
            (_, Name::Pattern(_)) => is_for_any_host || self.is_ahead(rival, namespace, wide),
            (Name::Path(prefix), Name::Path(path)) => path != prefix && path.starts_with(prefix),
            _ => false,
        };
        let routes = self.foreign(namespace, self.claims.range(Name::Host(String::new())..));
        let mut rivals: Vec<_> = routes.filter(|it| is_within(it) && !self.is_guest(namespace, it.name)).collect();
        rivals.dedup_by_key(|rival| rival.name);
        rivals
    }

    /// What Traefik knows an element as, when the namespace names it. One that the namespace does not define is its
    /// holder's. No tag can give a name with a dot.
    pub(crate) fn known_as(&self, namespace: &str, place: &Place) -> String {
        let name = Name::Element(place.clone());
        match self.own(namespace, &name).map(|claim| claim.rank.standing).min() {
            Some(standing) if standing == Standing::Yields || !self.rivals(namespace, &name).is_empty() => {
                format!("{}.{namespace}", place[2])
            }
            _ => place[2].clone(),
        }
    }

    /// The namespace's own service, under the name that is `written` or else the one `assumed` for it. One that nobody
    /// defines is left for Traefik to find.
    pub(crate) fn service_for(&self, namespace: &str, written: Place, assumed: Place) -> Result<Place, String> {
        let is_own = |place: &&Place| self.own(namespace, &Name::Element((*place).clone())).next().is_some();
        if let Some(own) = [&written, &assumed].into_iter().find(is_own) {
            return Ok(own.clone());
        }
        // With its dot, it is the name that a later namespace's service is known by.
        let plain = written[2].split('.').next().unwrap_or_default();
        let name = Name::Element([&written[0], &written[1], plain].map(String::from));
        let shares_all = self.is_guest(namespace, &Name::Path(String::new()));
        let holder = self.contenders(namespace, &name).next().filter(|_| !shares_all);
        holder.map_or(Ok(written), |holder| Err(holder.explain(&name)))
    }

    /// Whether the namespace is the only one with a route.
    pub(crate) fn is_alone(&self, namespace: &str) -> bool {
        self.foreign(namespace, self.claims.range(Name::Host(String::new())..)).next().is_none()
    }

    /// In words, what a namespace does not get of these.
    pub(crate) fn conflicts<'a>(&self, namespace: &str, names: impl Iterator<Item = &'a Name>) -> Vec<String> {
        let conflict = |name: &Name| {
            let is_taken = |rival: &Rival| match (name, rival.name) {
                (Name::Pattern(pattern), Name::Host(host)) => pattern_matches(pattern, host),
                (Name::Pattern(_), _) => false,
                _ => true,
            };
            let lost = self.rivals(namespace, name).first().map(|rival| rival.explain(name));
            lost.or_else(|| {
                let Rival { name: held, namespace, .. } =
                    self.exceptions(namespace, name).into_iter().find(is_taken)?;
                Some(format!("{name} leaves out what others hold, such as {held}, held by the namespace {namespace}"))
            })
        };
        names.filter(|name| !matches!(name, Name::Element(_))).filter_map(conflict).collect()
    }
}
