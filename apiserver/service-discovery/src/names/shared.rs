//! The names that all namespaces share: plugin ids, and what proxies route by. Each stays with the namespace whose
//! job asked for it first, for as long as a job there asks for it, whether or not anything of that job runs.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{ObjectKey, ResourceVersion, Route, Text, Time};

use crate::names::claim::{Claim, CompetingClaim, Precedence, Rank};
use crate::names::name::{Name, Transport, pattern_matches};
use crate::traefik::tags::ElementPath;

/// Who asks for which name.
#[derive(Clone, Default)]
pub struct SharedNames {
    /// By the job that asks.
    pub(crate) claims: BTreeMap<Name, BTreeMap<ObjectKey, Claim>>,
    /// By namespace, the value of [`Self::SHARED_HOSTS`].
    pub(crate) shared_hosts: BTreeMap<Text, String>,
}

impl SharedNames {
    /// On a Namespace: the hosts, or `*` for every route, that it uses without holding them and whoever holds them.
    pub(crate) const SHARED_HOSTS: &str = "orch.dev/shared-hosts";

    /// Whether an administrator lets the namespace use the name without a claim.
    pub(crate) fn is_exempt(&self, namespace: &str, name: &Name) -> bool {
        let mut shared = self
            .shared_hosts
            .get(namespace)
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::trim);
        name.is_route()
            && shared.any(|one| one == "*" || matches!(name, Name::Host(it) if it.eq_ignore_ascii_case(one)))
    }

    fn own<'a>(&'a self, namespace: &'a str, name: &Name) -> impl Iterator<Item = &'a Claim> + use<'a> {
        let from = ObjectKey::new(namespace, "");
        let claims = self
            .claims
            .get(name)
            .map(|claims| claims.range(from..))
            .into_iter()
            .flatten();
        claims
            .take_while(move |(job, _)| job.namespace == namespace)
            .map(|(_, claim)| claim)
    }

    /// Adds what an instance uses, unless a job of its namespace has announced it.
    pub(crate) fn note_use(&mut self, namespace: &str, name: Name, since: Time) {
        if self.own(namespace, &name).next().is_none() {
            let rank = Rank {
                precedence: Precedence::Unannounced,
                since,
                order: ResourceVersion::default(),
            };
            let claim = Claim {
                rank,
                paths: BTreeSet::new(),
            };
            self.claims
                .entry(name)
                .or_default()
                .insert(ObjectKey::new(namespace, ""), claim);
        }
    }

    /// The paths for which jobs of the namespace ask for the name.
    pub(crate) fn paths_of(&self, namespace: &str, name: &Name) -> BTreeSet<String> {
        self.own(namespace, name)
            .flat_map(|claim| claim.paths.clone())
            .collect()
    }

    fn foreign<'a>(
        &'a self,
        namespace: &'a str,
        names: impl Iterator<Item = (&'a Name, &'a BTreeMap<ObjectKey, Claim>)>,
    ) -> impl Iterator<Item = CompetingClaim<'a>> {
        let all = names.flat_map(|(name, claims)| {
            claims.iter().map(move |(job, claim)| CompetingClaim {
                name,
                namespace: &job.namespace,
                claim,
            })
        });
        all.filter(move |it| it.namespace != namespace && !self.is_exempt(it.namespace, it.name))
    }

    /// The claims of other namespaces that clash with this one, whichever came first.
    fn contenders<'a>(&'a self, namespace: &'a str, name: &'a Name) -> impl Iterator<Item = CompetingClaim<'a>> {
        let wide = self
            .claims
            .range(Name::Pattern(String::new())..)
            .filter(move |(other, _)| *other != name);
        let names = self.claims.get_key_value(name).into_iter().chain(wide);
        let is_exempt = self.is_exempt(namespace, name);
        self.foreign(
            namespace,
            names.filter(move |(held, _)| !is_exempt && name.clashes_with(held)),
        )
    }

    fn is_ahead(&self, blocker: &CompetingClaim, namespace: &str, name: &Name) -> bool {
        self.own(namespace, name)
            .all(|own| (blocker.claim.rank, blocker.namespace) < (own.rank, namespace))
    }

    /// Those that keep the namespace from having the name, the holder first.
    pub(crate) fn blockers<'a>(&'a self, namespace: &'a str, name: &'a Name) -> Vec<CompetingClaim<'a>> {
        // A pattern keeps new hosts from being taken. It makes way for those that are, and for an earlier pattern.
        let has_announced = self
            .own(namespace, name)
            .any(|own| own.rank.precedence != Precedence::Unannounced);
        let makes_way = |blocker: &CompetingClaim| {
            let is_earlier = |own: &Name| !self.is_ahead(blocker, namespace, own) && name.clashes_with(own);
            let mut wide = self.claims.range(Name::Pattern(String::new())..).map(|(own, _)| own);
            matches!((name, blocker.name), (Name::Host(_), Name::Pattern(_))) && (has_announced || wide.any(is_earlier))
        };
        let ahead = self
            .contenders(namespace, name)
            .filter(|it| self.is_ahead(it, namespace, name) && !makes_way(it));
        let mut blockers: Vec<_> = ahead.collect();
        blockers.sort_by_key(|blocker| (blocker.claim.rank, blocker.namespace));
        blockers
    }

    /// Whether no other namespace is in the way. The route must be filled.
    pub fn may_route(&self, namespace: &str, route: &Route) -> bool {
        self.blockers(namespace, &Name::of_route(route)).is_empty()
    }

    /// What other namespaces hold of all that a rule for `wide` would take, and so must leave to them.
    pub(crate) fn exceptions<'a>(&'a self, namespace: &'a str, wide: &'a Name) -> Vec<CompetingClaim<'a>> {
        let is_for_any_host = matches!(wide, Name::Path(_) | Name::Port(Transport::Tls, _));
        if !is_for_any_host && !matches!(wide, Name::Pattern(_)) {
            return Vec::new();
        }
        let is_within = |blocker: &CompetingClaim| match (wide, blocker.name) {
            (_, Name::Host(_)) => {
                self.own(namespace, blocker.name).next().is_none() || self.is_ahead(blocker, namespace, blocker.name)
            }
            (_, Name::Pattern(_)) => is_for_any_host || self.is_ahead(blocker, namespace, wide),
            (Name::Path(prefix), Name::Path(path)) => path != prefix && path.starts_with(prefix),
            _ => false,
        };
        let routes = self.foreign(namespace, self.claims.range(Name::Host(String::new())..));
        let mut blockers: Vec<_> = routes
            .filter(|it| is_within(it) && !self.is_exempt(namespace, it.name))
            .collect();
        blockers.dedup_by_key(|blocker| blocker.name);
        blockers
    }

    /// What Traefik knows an element as, when the namespace names it. One that the namespace does not define is its
    /// holder's. No tag can give a name with a dot.
    pub(crate) fn known_as(&self, namespace: &str, place: &ElementPath) -> String {
        let name = Name::Element(place.clone());
        match self.own(namespace, &name).map(|claim| claim.rank.precedence).min() {
            Some(precedence) if precedence == Precedence::Loser || !self.blockers(namespace, &name).is_empty() => {
                format!("{}.{namespace}", place[2])
            }
            _ => place[2].clone(),
        }
    }

    /// The namespace's own service, under the name that is `written` or else the one `assumed` for it. One that nobody
    /// defines is left for Traefik to find.
    pub(crate) fn service_for(
        &self,
        namespace: &str,
        written: ElementPath,
        assumed: ElementPath,
    ) -> Result<ElementPath, String> {
        let is_own = |place: &&ElementPath| self.own(namespace, &Name::Element((*place).clone())).next().is_some();
        if let Some(own) = [&written, &assumed].into_iter().find(is_own) {
            return Ok(own.clone());
        }
        // With its dot, it is the name that a later namespace's service is known by.
        let plain = written[2].split('.').next().unwrap_or_default();
        let name = Name::Element([&written[0], &written[1], plain].map(String::from));
        let shares_all = self.is_exempt(namespace, &Name::Path(String::new()));
        match self.contenders(namespace, &name).next() {
            Some(holder) if !shares_all => Err(holder.explain(&name)),
            _ => Ok(written),
        }
    }

    /// Whether the namespace is the only one with a route.
    pub(crate) fn is_alone(&self, namespace: &str) -> bool {
        self.foreign(namespace, self.claims.range(Name::Host(String::new())..))
            .next()
            .is_none()
    }

    /// In words, what a namespace does not get of these.
    pub(crate) fn conflicts<'a>(&self, namespace: &str, names: impl Iterator<Item = &'a Name>) -> Vec<String> {
        let conflict = |name: &Name| {
            let is_taken = |blocker: &CompetingClaim| match (name, blocker.name) {
                (Name::Pattern(pattern), Name::Host(host)) => pattern_matches(pattern, host),
                (Name::Pattern(_), _) => false,
                _ => true,
            };
            let lost = self
                .blockers(namespace, name)
                .first()
                .map(|blocker| blocker.explain(name));
            lost.or_else(|| {
                let CompetingClaim {
                    name: held, namespace, ..
                } = self.exceptions(namespace, name).into_iter().find(is_taken)?;
                Some(format!(
                    "{name} leaves out what others hold, such as {held}, held by the namespace {namespace}"
                ))
            })
        };
        names
            .filter(|name| !matches!(name, Name::Element(_)))
            .filter_map(conflict)
            .collect()
    }

    /// Whether the namespace has the name. None if that is plain without a record.
    pub(crate) fn outcome(&self, namespace: &str, name: &Name) -> Option<bool> {
        let is_element = matches!(name, Name::Element(_));
        let precedence = self.own(namespace, name).map(|claim| claim.rank.precedence).min();
        // An element keeps the name that it was given, so that nothing which meant the holder's ever reaches it.
        if is_element && precedence == Some(Precedence::Loser) {
            return Some(false);
        }
        let may_win = |claim: &Claim| claim.rank.precedence != Precedence::Loser;
        if self
            .blockers(namespace, name)
            .iter()
            .any(|blocker| !is_element || may_win(blocker.claim))
        {
            return Some(false);
        }
        self.contenders(namespace, name)
            .any(|other| may_win(other.claim))
            .then_some(true)
    }
}
