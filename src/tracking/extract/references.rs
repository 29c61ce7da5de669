//! What one reference finds in a parent, before anything is looked up.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
};

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::{
    cel::{self, Activation, Allowance, Budget, Pattern, Program},
    compact::Compact,
    manifest::FieldPath,
    tracking::{
        Reference,
        extract::{
            hit::Hit,
            places,
            pod_spec::{self, Mounts},
        },
        spec::reference::{Naming, Text, Tier},
    },
};

/// Bounds the labels on one parent, and the reads that one review can cause.
pub(in crate::tracking) const MAX_REFS: usize = 256;
/// Bounds the compiling that each read of a parent takes.
const MAX_PATTERNS: usize = 32;
const MAX_PATTERN_LENGTH: usize = 512;
/// Bounds the problems of one parent, each of which is compared with the others.
const MAX_KEYS: usize = 1024;
/// One line is enough to act on, and the API server drops warnings past a few kilobytes.
const MAX_FAULTS: usize = 5;
/// What the expressions over one [`Inputs`] may cost together, as those of one policy may.
const BUDGET: u64 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::tracking) struct Extraction {
    /// False if the reference's `when` is.
    pub(in crate::tracking) applies: bool,
    pub(in crate::tracking) refs: Vec<ExtractedRef>,
    /// What could not be followed, each with its place and cause.
    pub(in crate::tracking) faults: Vec<String>,
}

/// One object that the parent wants: all mentions of a name, a whole chain, or a selection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::tracking) struct ExtractedRef {
    /// Where it is first mentioned.
    pub(in crate::tracking) place: String,
    /// In order of preference. A selection has one, with no name.
    pub(in crate::tracking) candidates: Vec<Candidate>,
    /// The keys that the parent uses, sorted; `None` if some mention takes the whole object.
    pub(in crate::tracking) used_keys: Option<Vec<String>>,
    /// The keys that must be there, sorted; `None` if every mention is optional.
    pub(in crate::tracking) required_keys: Option<Vec<String>>,
    /// The same without the mentions in volumes that no container mounts.
    pub(in crate::tracking) keys_to_start: Option<Vec<String>>,
    /// For a `namePattern`, whose one candidate has no name.
    pub(in crate::tracking) matching: Option<Box<Matching>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::tracking) struct Matching {
    pub(in crate::tracking) pattern: String,
    pub(in crate::tracking) excluded: BTreeSet<String>,
}

/// How much a parent depends on an object that it mentions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Optional,
    /// It must exist, but pods start without it.
    Unmounted,
    Required,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::tracking) struct Candidate {
    /// Empty if nothing says where. It means nothing for a cluster-scoped kind.
    pub(in crate::tracking) namespace: String,
    pub(in crate::tracking) name: String,
    /// Whether the Tracker alone chose it.
    pub(in crate::tracking) is_fixed: bool,
}

/// What a Tracker's expressions see, and what they may still spend.
pub(in crate::tracking) struct Inputs<'a> {
    pub(in crate::tracking) object: &'a Value,
    related: &'a Value,
    /// Both as CEL reads them. Many Trackers have no expression.
    compact: OnceCell<[Compact; 2]>,
    budget: RefCell<Budget>,
    allowance: Option<&'a Allowance>,
    /// Only `suspendWhen` may know the time.
    pub(in crate::tracking) now: Option<jiff::Timestamp>,
}

impl<'a> Inputs<'a> {
    pub(in crate::tracking) fn new(
        object: &'a Value,
        related: &'a Value,
        allowance: Option<&'a Allowance>,
    ) -> Self {
        let budget = RefCell::new(Budget::new(BUDGET));
        Self { object, related, compact: OnceCell::new(), budget, allowance, now: None }
    }

    pub(in crate::tracking) fn eval(&self, program: &Program) -> Result<Value, String> {
        let compact = self.compact.get_or_init(|| [self.object, self.related].map(Compact::of));
        let inputs = compact.each_ref().map(|input| cel::Value::from_view(input.view()));
        let mut activation = Activation::of(program, &inputs).within(self.allowance);
        if let Some(now) = self.now {
            activation = activation.with_now(now);
        }
        let value = program.eval(&activation, &mut self.budget.borrow_mut());
        value.and_then(|value| value.to_json()).map_err(|error| error.redacted().to_owned())
    }

    pub(in crate::tracking) fn holds(&self, condition: Option<&Program>) -> Result<bool, String> {
        let Some(condition) = condition else {
            return Ok(true);
        };
        self.eval(condition)?.as_bool().ok_or_else(|| "the result is not a bool".to_owned())
    }

    fn text(&self, text: &Text) -> Result<String, String> {
        match text {
            Text::Literal(literal) => Ok(literal.clone()),
            Text::Computed(program) => self.string(program),
        }
    }

    pub(super) fn string(&self, program: &Program) -> Result<String, String> {
        match self.eval(program)? {
            Value::String(text) => Ok(text),
            _ => Err("the result is not a string".to_owned()),
        }
    }

    fn names(&self, program: &Program) -> Result<BTreeSet<String>, String> {
        serde_json::from_value(self.eval(program)?)
            .map_err(|_| "the result is not a list of names".to_owned())
    }
}

/// `namespace` is the parent's.
pub(in crate::tracking) fn collect(
    reference: &Reference,
    namespace: &str,
    inputs: &Inputs<'_>,
) -> Extraction {
    let mut collector = Collector::new(reference, namespace);
    match inputs.holds(reference.when.as_ref()) {
        Ok(true) => collector.collect(inputs),
        Ok(false) => {}
        Err(cause) => collector.fault(&collector.own_place("when"), &cause),
    }
    collector.extraction.refs.shrink_to_fit();
    collector.extraction
}

/// What it would ask for if its `when` held.
pub(in crate::tracking) fn collect_regardless(
    reference: &Reference,
    namespace: &str,
    inputs: &Inputs<'_>,
) -> Extraction {
    let mut collector = Collector::new(reference, namespace);
    collector.collect(inputs);
    collector.extraction
}

/// The namespace is the one thing about a parent that its author cannot choose freely.
fn is_fixed<'a>(mut programs: impl Iterator<Item = &'a Program>) -> bool {
    programs.all(|program| program.paths().all(|path| path == "object.metadata.namespace"))
}

struct Collector<'a> {
    reference: &'a Reference,
    default_namespace: &'a str,
    extraction: Extraction,
    positions: HashMap<Vec<Candidate>, usize>,
    excluded: BTreeSet<String>,
    keys_named: usize,
    patterns_named: usize,
}

impl<'a> Collector<'a> {
    fn new(reference: &'a Reference, namespace: &'a str) -> Self {
        let namespace = if reference.among_namespaces().is_some() { "" } else { namespace };
        let default_namespace = reference.spec.namespace.as_deref().unwrap_or(namespace);
        Self {
            reference,
            default_namespace,
            extraction: Extraction::default(),
            positions: HashMap::new(),
            excluded: BTreeSet::new(),
            keys_named: 0,
            patterns_named: 0,
        }
    }

    fn collect(&mut self, inputs: &Inputs<'_>) {
        self.extraction.applies = true;
        match self.reference.exclude.as_ref().map(|program| inputs.names(program)) {
            Some(Ok(names)) => self.excluded = names,
            Some(Err(cause)) => self.fault(&self.own_place("exclude"), &cause),
            None => {}
        }
        match &self.reference.source {
            Naming::Paths(paths) => self.query(paths, inputs.object, Some(&FieldPath::default())),
            Naming::PodSpec(path) => {
                for (spec, place) in places::find(std::slice::from_ref(path), inputs.object) {
                    let at = place.map(|place| extend(&FieldPath::default(), &place));
                    self.query(pod_spec::paths(&self.reference.kind), spec, at.as_ref());
                }
            }
            Naming::Expression(program) => {
                let (place, is_fixed) =
                    (self.own_place("expression"), is_fixed([program].into_iter()));
                match inputs.eval(program) {
                    Ok(Value::Array(hits)) => {
                        for hit in &hits {
                            match hit["namePattern"].as_str() {
                                Some(pattern) => self.add_pattern(pattern, &place, is_fixed),
                                None => self.follow(hit, &place, is_fixed, Need::Required),
                            }
                        }
                    }
                    Ok(_) => self.fault(&place, "the result is not a list"),
                    Err(cause) => self.fault(&place, &cause),
                }
            }
            Naming::FirstOf(tiers) => {
                let place = self.own_place("firstOf");
                match tiers
                    .iter()
                    .filter_map(|tier| self.tier(tier, inputs).transpose())
                    .collect::<Result<Vec<_>, _>>()
                {
                    Ok(candidates) if candidates.is_empty() => {}
                    Ok(candidates) => self.add(&place, candidates, &[], Need::Required),
                    // Skipping the tier could let a less specific one win.
                    Err(cause) => self.fault(&place, &cause),
                }
            }
            Naming::Selector(_) => self.add(
                &self.own_place("selector"),
                vec![self.candidate(None, "", true)],
                &[],
                Need::Required,
            ),
        }
    }

    /// `at` is the place of `value`, if that is known.
    fn query(&mut self, paths: &[JsonPath], value: &Value, at: Option<&FieldPath>) {
        let mut mounts = Mounts::within(value);
        for (found, place) in places::find(paths, value) {
            let is_unmounted = place.as_ref().is_some_and(|place| mounts.is_unmounted(place));
            let need = if is_unmounted { Need::Unmounted } else { Need::Required };
            let place = match at.zip(place) {
                Some((at, place)) => extend(at, &place).to_string(),
                None => format!("the reference `{}`", self.reference.spec.name),
            };
            self.follow(found, &place, false, need);
        }
    }

    fn follow(&mut self, value: &Value, place: &str, is_fixed: bool, need: Need) {
        match Hit::read(value, &self.reference.kind, self.reference.spec.key_field.as_ref()) {
            Ok(Some(hit)) if !self.excluded.contains(hit.name) => self.add(
                place,
                vec![self.candidate(hit.namespace, hit.name, is_fixed)],
                &hit.keys,
                if hit.optional { Need::Optional } else { need },
            ),
            Ok(_) => {}
            Err(cause) => self.fault(place, &cause),
        }
    }

    fn add_pattern(&mut self, pattern: &str, place: &str, is_fixed: bool) {
        self.patterns_named += 1;
        let fault = if !self.reference.kind.holds_data() || !self.reference.is_input() {
            Some("`namePattern` is only for Secrets and ConfigMaps that are inputs".to_owned())
        } else if self.patterns_named > MAX_PATTERNS || pattern.len() > MAX_PATTERN_LENGTH {
            Some(format!(
                "only {MAX_PATTERNS} patterns of up to {MAX_PATTERN_LENGTH} characters are followed"
            ))
        } else {
            let number = self.patterns_named;
            Pattern::small(pattern)
                .err()
                .map(|error| format!("pattern {number}: {}", error.redacted()))
        };
        if let Some(cause) = fault {
            return self.fault(place, &cause);
        }
        let matching = Matching { pattern: pattern.to_owned(), excluded: self.excluded.clone() };
        self.extraction.refs.push(ExtractedRef {
            place: place.to_owned(),
            candidates: vec![self.candidate(None, "", is_fixed)],
            used_keys: None,
            required_keys: None,
            keys_to_start: None,
            matching: Some(Box::new(matching)),
        });
    }

    fn tier(&self, tier: &Tier, inputs: &Inputs<'_>) -> Result<Option<Candidate>, String> {
        let namespace = tier.namespace.as_ref().map(|text| inputs.text(text)).transpose()?;
        let named = serde_json::json!({"name": inputs.text(&tier.name)?, "namespace": namespace});
        let hit = Hit::read(&named, &self.reference.kind, None)?;
        Ok(hit.map(|hit| self.candidate(hit.namespace, hit.name, is_fixed(tier.programs()))))
    }

    fn candidate(&self, namespace: Option<&str>, name: &str, is_fixed: bool) -> Candidate {
        Candidate {
            namespace: namespace.unwrap_or(self.default_namespace).to_owned(),
            name: name.to_owned(),
            is_fixed: is_fixed && self.reference.custom.is_none(),
        }
    }

    fn add(&mut self, place: &str, candidates: Vec<Candidate>, mut keys: &[&str], need: Need) {
        self.keys_named += keys.len();
        if self.keys_named > MAX_KEYS && !keys.is_empty() {
            self.fault(
                place,
                &format!("past {MAX_KEYS} keys in a reference, whole objects are tracked"),
            );
            keys = &[];
        }
        let refs = &mut self.extraction.refs;
        let position = match self.positions.get(&candidates) {
            Some(position) => *position,
            None if refs.len() >= MAX_REFS => {
                return self.fault(
                    place,
                    &format!("only the first {MAX_REFS} objects of a reference are tracked"),
                );
            }
            None => {
                // The copy has no spare capacity.
                let kept = candidates.clone();
                self.positions.insert(candidates, refs.len());
                refs.push(ExtractedRef {
                    place: place.to_owned(),
                    candidates: kept,
                    used_keys: Some(Vec::new()),
                    required_keys: None,
                    keys_to_start: None,
                    matching: None,
                });
                refs.len() - 1
            }
        };
        let extracted = &mut refs[position];
        match &mut extracted.used_keys {
            Some(matched) if !keys.is_empty() => insert_sorted(matched, keys.iter().copied()),
            whole => *whole = None,
        }
        let always = self.reference.spec.required_keys.iter().map(String::as_str);
        let required = keys.iter().copied().chain(always);
        if need != Need::Optional {
            insert_sorted(extracted.required_keys.get_or_insert_default(), required.clone());
        }
        if need == Need::Required && self.reference.may_stop_pods() {
            insert_sorted(extracted.keys_to_start.get_or_insert_default(), required);
        }
    }

    fn fault(&mut self, place: &str, cause: &str) {
        if self.extraction.faults.len() < MAX_FAULTS {
            self.extraction.faults.push(format!("{place}: {cause}"));
        }
    }

    fn own_place(&self, field: &str) -> String {
        format!("`{field}` of the reference `{}`", self.reference.spec.name)
    }
}

fn insert_sorted<'a>(keys: &mut Vec<String>, more: impl Iterator<Item = &'a str>) {
    for key in more {
        if let Err(index) = keys.binary_search_by(|known| known.as_str().cmp(key)) {
            keys.insert(index, key.to_owned());
        }
    }
}

fn extend(start: &FieldPath, location: &[PathElement<'_>]) -> FieldPath {
    location.iter().fold(start.clone(), |path, element| match element {
        PathElement::Name(name) => path.key(name),
        PathElement::Index(index) => path.index(*index),
    })
}
