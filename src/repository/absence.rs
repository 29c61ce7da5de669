//! What it means that an environment lacks a Secret or ConfigMap.
//!
//! A repository can never prove that nobody makes one. It can show a mistake, though, since most
//! leave the intended object behind: under another name, in another place, or in a file that is not
//! listed. Such evidence decides. Without it, any sign of a maker that cannot be read makes the
//! reference unverified. The signs can be coarse, because an unverified reference is still reported.

use std::{cell::OnceCell, path::Path};

use super::{
    Manifest, Repository, roots,
    survey::{self, Provided, Stock, Survey},
    variables,
};
use crate::api::ObjectKey;

/// OpenShift and Istio put these ConfigMaps in every namespace.
const AUTHORITIES: [&str; 2] = ["openshift-service-ca.crt", "istio-ca-root-cert"];
/// More objects than this with one name are the overlays of one base. Comparing each with each would
/// take quadratic time.
const MAX_COMPARED: usize = 64;

pub(crate) enum Absence {
    /// With the evidence, if there is any besides that nothing could make it.
    Mistake(Option<String>),
    /// With what may make it.
    Unverified(String),
    /// Its name is hidden, or the platform's. Nobody could mend or declare it.
    Unknowable,
}

impl Absence {
    pub(crate) fn is_unknowable(&self) -> bool {
        matches!(self, Self::Unknowable)
    }
}

pub(crate) struct Absences<'a> {
    repository: &'a Repository,
    survey: OnceCell<Survey<'a>>,
}

impl<'a> Absences<'a> {
    pub(crate) fn new(repository: &'a Repository) -> Self {
        Self { repository, survey: OnceCell::new() }
    }

    /// `environment` is the place of `user`'s among the repository's.
    pub(crate) fn explain(
        &self,
        environment: usize,
        user: &Manifest,
        wanted: &ObjectKey,
    ) -> Absence {
        let Repository { environments, texts, .. } = self.repository;
        let survey = self.survey.get_or_init(|| Survey::of(environments, texts));
        let case = Case { survey, environment, own: &survey.stocks[environment], user, wanted };
        if case.is_unknowable() {
            return Absence::Unknowable;
        }
        let mistake = |evidence| Absence::Mistake(Some(evidence));
        let here = case.misspelt().or_else(|| case.misplaced());
        let evidence = here.or_else(|| case.unlisted()).or_else(|| case.met_elsewhere());
        // A sign that has the very name says more than a likeness does.
        evidence
            .map(mistake)
            .or_else(|| case.brought().or_else(|| case.named()).map(Absence::Unverified))
            .or_else(|| case.renamed().map(mistake))
            .or_else(|| case.unread().map(|it| Absence::Unverified(it.to_owned())))
            .unwrap_or(Absence::Mistake(None))
    }
}

/// A reference that is not met.
struct Case<'s, 'a> {
    survey: &'s Survey<'a>,
    environment: usize,
    own: &'s Stock<'a>,
    user: &'s Manifest,
    wanted: &'s ObjectKey,
}

impl<'a> Case<'_, 'a> {
    fn is_unknowable(&self) -> bool {
        let ObjectKey { kind, namespace, name, .. } = self.wanted;
        let may_be_it = |it: &ObjectKey| {
            (it.namespace == *namespace || variables::is_hidden(&it.namespace))
                && name.contains(variables::longest_known_part(&it.name))
        };
        variables::is_hidden(name)
            || variables::is_hidden(namespace)
            || kind == "ConfigMap" && AUTHORITIES.contains(&&**name)
            || self.own.vaguely_named.iter().any(may_be_it)
    }

    /// One has the name but for a slip of the finger, or had it before kustomize added a hash or affix.
    fn misspelt(&self) -> Option<String> {
        let wanted = &*self.wanted.name;
        // Numbers tell the members of a series apart.
        let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        let is_meant = |name: &str| {
            name == wanted
                || name.len().abs_diff(wanted.len()) <= 1
                    && strsim::osa_distance(name, wanted) == 1
                    && letters(name) != letters(wanted)
        };
        let is_final = self.is_final();
        let found = self.own.beside(self.wanted).find(|it| {
            is_meant(&it.key.name)
                || is_final
                    && it.by.key() == it.key
                    && it.by.names().any(|(_, former)| is_meant(former))
        })?;
        Some(format!("did you mean {}?", found.key.name))
    }

    /// Another namespace has it, and no use for it.
    fn misplaced(&self) -> Option<String> {
        let (key, _) = self.in_own_environment().find(|(key, by)| {
            let mut users = self.own.mentions(&key.name, by);
            self.user.is_placed()
                && by.is_placed()
                && !users.any(|it| it.by.key().namespace == key.namespace)
        })?;
        Some(format!("the namespace {} has one that nothing there uses", key.namespace))
    }

    /// A file has it that lies among the environment's, but is not one of them.
    fn unlisted(&self) -> Option<String> {
        let own = self.own.environment;
        if self.is_part() && !own.is_root() {
            return None;
        }
        let (.., by) = self.in_other_environments().find(|(stock, key, by)| {
            let name = by.file().file_name().unwrap_or_default().to_string_lossy();
            // A plain Secret that a script or a note names too stands for one that is kept out of Git.
            let is_plain =
                by.value["kind"] == "Secret" && by.origin.document.value["sops"].is_null();
            let is_sample = ["example", "sample", "template"].iter().any(|it| name.contains(it))
                || is_plain && self.survey.text_with(&key.name).is_some();
            !is_sample
                && !stock.is_cluster
                && self.fits(key, by)
                && !self.has_user(stock, key)
                && !own.paths.contains(by.file())
                && by.file().ancestors().skip(1).take(2).any(|it| own.paths.contains(it))
        })?;
        Some(format!("{} has one, but is not deployed with it", by.location().file))
    }

    /// The same object finds it in another environment.
    fn met_elsewhere(&self) -> Option<String> {
        if self.is_part() || self.may_be_written() || self.survey.is_in_code(&self.wanted.name) {
            return None;
        }
        let mut others = self.in_other_environments();
        let (stock, ..) = others
            .find(|(stock, key, _)| stock.environment.is_root() && self.has_user(stock, key))?;
        Some(format!("{} has one", stock.environment.name))
    }

    /// One is deployed with the user, has a like name, and is used by nothing.
    fn renamed(&self) -> Option<String> {
        // A program that makes Secrets also reads some that no manifest names.
        if !self.is_final() || self.may_be_written() {
            return None;
        }
        let wanted: Vec<_> = self.wanted.name.split('-').collect();
        let is_alike = |it: &Provided<'_>| {
            let mut words = it.key.name.split('-');
            if it.by.file().parent() == self.user.file().parent() {
                words.any(|word| wanted.contains(&word))
            } else {
                it.by.batch == self.user.batch && words.next() == wanted.first().copied()
            }
        };
        let found = self.own.beside(self.wanted).find(|it| {
            is_alike(it)
                && !it.is_one_of_many
                && !std::ptr::eq(it.by, self.user)
                && self.own.mentions(&it.key.name, it.by).next().is_none()
                // Such as a chart's values.
                && !self.survey.is_in_code(&it.key.name)
        })?;
        Some(format!("did you mean {}, which nothing uses?", found.key.name))
    }

    /// Nothing says which roots and files are applied to one cluster.
    fn brought(&self) -> Option<String> {
        let own = self.own.environment;
        // With `db/prod` there, `db/staging` is not for `web/prod`.
        let has_twin = |other: &Path| {
            let twin = other.with_file_name(Path::new(&own.name).file_name().unwrap_or_default());
            twin != other && twin != Path::new(&own.name) && self.survey.roots.contains(&*twin)
        };
        let mut others = self.in_other_environments();
        let other = others.find(|(stock, key, by)| {
            self.is_part() || self.fits(key, by) && !has_twin(Path::new(&stock.environment.name))
        });
        if let Some((.., by)) = other {
            return Some(format!("{} has one, and may be applied too", by.location().file));
        }
        let (_, by) = self.in_own_environment().find(|(_, by)| own.is_root() && !by.is_placed())?;
        Some(format!("{} has one, and may be given that namespace", by.location().file))
    }

    /// Something that may be its maker has its name.
    fn named(&self) -> Option<String> {
        let name = &self.wanted.name;
        let mention = self.own.mentions(name, self.user).next().filter(|it| it.is_obscure);
        if let Some(by) = mention.map(|it| it.by).or_else(|| self.operated()) {
            let ObjectKey { kind, name, .. } = by.key();
            return Some(format!("it may be made for {kind} {name}"));
        }
        Some(format!("it may be made as {} says", self.survey.text_with(name)?.display()))
    }

    /// Something that cannot be read may make anything there.
    fn unread(&self) -> Option<&'static str> {
        if self.own.environment.unseen.iter().any(|it| it.may_make(self.wanted)) {
            Some("a chart, a remote base or another repository may have it")
        } else if self.may_be_written() {
            Some("a Role in its namespace lets a program make it")
        } else {
            self.is_part().then_some("whatever deploys this may bring it")
        }
    }

    /// An operator names what it makes after its resource.
    fn operated(&self) -> Option<&'a Manifest> {
        let ObjectKey { namespace, name, .. } = self.wanted;
        let words: Vec<_> = name.split(['-', '.']).collect();
        let runs = (1..=words.len().min(8)).flat_map(|length| words.windows(length));
        let keys = runs.map(|run| (namespace.clone(), run.join("-")));
        let keys = keys.chain([(String::new(), name.clone())]);
        let all = keys.filter_map(|key| self.survey.custom_resources.get(&key)).flatten();
        all.copied().find(|it| it.location() != self.user.location())
    }

    fn in_own_environment(&self) -> impl Iterator<Item = (&ObjectKey, &'a Manifest)> {
        let all = self.survey.namesakes(self.wanted);
        let own = all[all.partition_point(|it| it.0 < self.environment)..].iter();
        own.take_while(|it| it.0 == self.environment)
            .take(MAX_COMPARED)
            .map(|(_, key, by)| (key, *by))
    }

    fn in_other_environments(
        &self,
    ) -> impl Iterator<Item = (&Stock<'a>, &ObjectKey, &'a Manifest)> {
        // From the end, where the files are that no root reaches.
        let all = self.survey.namesakes(self.wanted).iter().rev().take(MAX_COMPARED);
        let others = all.filter(|(index, ..)| *index != self.environment);
        others.map(|(index, key, by)| (&self.survey.stocks[*index], key, *by))
    }

    /// Whoever applies a manifest chooses the namespace that it leaves open.
    fn fits(&self, key: &ObjectKey, by: &Manifest) -> bool {
        key.namespace == self.wanted.namespace || !by.is_placed() || !self.user.is_placed()
    }

    /// Whether that root has the user too, in the namespace of `key`.
    fn has_user(&self, stock: &Stock<'_>, key: &ObjectKey) -> bool {
        let user = (survey::identity(self.user), key.namespace.clone());
        stock.environment.is_root() && stock.objects.contains(&user)
    }

    fn may_be_written(&self) -> bool {
        self.wanted.kind == "Secret"
            && self.own.writable_namespaces.contains(&self.wanted.namespace)
    }

    /// False in a spare base, where an overlay may yet tell kustomize to rename the reference.
    fn is_final(&self) -> bool {
        !self.is_part() || !roots::is_in_base(Path::new(&*self.user.location().file))
    }

    fn is_part(&self) -> bool {
        self.own.environment.parts.contains(self.user.file())
    }
}
